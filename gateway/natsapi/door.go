// Package natsapi is the NATS door: every operation as a request on
// tandem.OPERATION.NAME, raw publishes, and messages that stock clients can ack.
package natsapi

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/transport"
	"github.com/tandem-mq/tandem/gateway"
)

const (
	subjectPrefix = "tandem."
	// worstEscape is how much a byte can grow in JSON: to \u0000.
	worstEscape = 6
)

// MaxPayload is the size of NATS message that holds any request, and any one message as JSON.
func MaxPayload(limits core.Limits) int {
	const slack = 1 << 20
	return max(limits.RequestBytes, worstEscape*(limits.MessageBytes+limits.HeaderBytes+limits.KeyBytes*int(core.FieldHeader))) + slack
}

// Door serves the subjects under "tandem.".
type Door struct {
	gateway  *gateway.Gateway
	limits   *core.Limits
	server   *transport.Server
	conn     *nats.Conn
	sub      *nats.Subscription
	captures captures
	// arrivals is shared by all subscriptions, which keeps each connection's messages in order. Nil ends it.
	arrivals chan *nats.Msg
	intake   *intake
	pipeline *gateway.Pipeline
	losses   *losses
	buffers  gateway.Buffers
	worker   sync.WaitGroup
}

// Open subscribes. Calls that wait end when ctx does.
func Open(ctx context.Context, g *gateway.Gateway, server *transport.Server, logger *slog.Logger) (*Door, error) {
	d := &Door{gateway: g, limits: g.Limits(), server: server, intake: newIntake(), losses: newLosses(logger)}
	d.arrivals = make(chan *nats.Msg, core.IntakeArrivals)
	var err error
	// Without NoEcho, a reply subject under "tandem." would turn an answer into a request.
	d.conn, err = server.Connect(nats.Name("tandem"), nats.NoEcho(), nats.MaxReconnects(-1), nats.ReconnectWait(time.Millisecond), nats.ReconnectJitter(0, 0),
		nats.ReconnectHandler(func(*nats.Conn) {
			logger.Error("the NATS door fell so far behind that it was cut off; publishes and requests in flight were lost uncounted")
		}),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) {
			logger.Error("the NATS door has a fault", "error", err)
		}))
	if err != nil {
		return nil, err
	}
	if d.sub, err = d.conn.ChanSubscribe(subjectPrefix+">", d.arrivals); err == nil {
		err = errors.Join(d.recapture(), d.conn.Flush())
	}
	if err != nil {
		d.conn.Close()
		return nil, err
	}
	d.pipeline = gateway.NewPipeline(ctx, core.IntakeReplies, core.IntakeCalls)
	g.ConnectNATS(func() {
		if err := d.recapture(); err != nil {
			logger.Error("the captured subjects could not be updated", "error", err)
		}
	}, d.sendToSubject)
	d.worker.Go(d.accept)
	d.worker.Go(func() {
		for message := range d.intake.drain {
			d.handle(message)
		}
	})
	return d, nil
}

// accept only enqueues: NATS drops the messages of a subscriber that falls behind.
func (d *Door) accept() {
	defer d.intake.close()
	for message := range d.arrivals {
		if message == nil {
			return
		}
		if (message.Sub == d.sub || d.captures.asPublish(message)) && !d.intake.add(message) {
			d.reply(message.Reply, nil, core.Errorf(core.Busy, "requests arrive over NATS faster than they can be stored; slow down and send this one again"))
		}
	}
}

// reply answers a request. A failure that has nobody to hear of it is counted.
func (d *Door) reply(inbox string, answer any, err error) {
	if inbox == "" {
		if err != nil {
			d.losses.add(err)
		}
		return
	}
	buffer := d.buffers.Get()
	defer d.buffers.Put(buffer)
	if err == nil {
		*buffer, err = api.AppendJSON(*buffer, answer)
	}
	if err == nil && int64(len(*buffer)) > d.conn.MaxPayload() {
		err = core.Errorf(core.TooLarge, "the answer does not fit in a NATS message; ask for less with \"max\", or use HTTP")
	}
	if err != nil {
		*buffer = api.AppendError((*buffer)[:0], err)
	}
	d.send(&nats.Msg{Subject: inbox, Data: *buffer})
}

func (d *Door) send(message *nats.Msg) {
	if err := d.conn.PublishMsg(message); err != nil {
		d.losses.add(err)
	}
}

// Close takes no more requests and answers those that it has.
func (d *Door) Close() error {
	var err error
	for _, sub := range append(d.captures.close(), d.sub) {
		err = errors.Join(err, sub.Drain())
	}
	// Behind this round trip, all that the NATS server had taken for the door is in arrivals.
	err = errors.Join(err, d.conn.Flush())
	d.arrivals <- nil
	d.worker.Wait()
	d.pipeline.Close()
	err = errors.Join(err, d.conn.Flush())
	d.conn.Close()
	d.losses.report()
	return err
}
