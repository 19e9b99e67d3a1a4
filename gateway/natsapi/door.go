// Package natsapi is the NATS door: every operation as a request on
// tandem.OPERATION.NAME, raw publishes, and messages that stock clients can ack.
package natsapi

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/transport"
	"github.com/tandem-mq/tandem/gateway"
)

const (
	subjectPrefix = "tandem."
	// worstEscape is how much a byte can grow in JSON: to \u0000.
	worstEscape = 6
	// longestReply leaves room for an ack subject in NATS's protocol line of 4096 bytes. A longer line would end the door's connection.
	longestReply = 3 << 10
)

// MaxPayload is the size of NATS message that holds any request, and any one message as JSON.
func MaxPayload(limits core.Limits) int {
	const slack = 1 << 20
	return max(limits.RequestBytes, worstEscape*(limits.MessageBytes+limits.HeaderBytes+limits.KeyBytes*int(core.FieldHeader))) + slack
}

// Door serves the subjects under "tandem.".
type Door struct {
	// ctx ends the calls that wait.
	ctx        context.Context
	gateway    *gateway.Gateway
	limits     *core.Limits
	maxPayload int
	server     *transport.Server
	logger     *slog.Logger
	lines      lines
	captures   captures
	losses     *losses
	buffers    gateway.Buffers
	// slowCalls counts the reads and receives under way, and deep has a token for each deep pipeline.
	slowCalls atomic.Int64
	deep      chan struct{}

	// launching keeps a lane from starting while the door closes.
	launching sync.RWMutex
	closed    chan struct{}
	lanes     sync.WaitGroup
}

// Open subscribes. Calls that wait end when ctx does.
func Open(ctx context.Context, g *gateway.Gateway, server *transport.Server, logger *slog.Logger) (*Door, error) {
	d := &Door{
		ctx: ctx, gateway: g, limits: g.Limits(), maxPayload: MaxPayload(*g.Limits()), server: server, logger: logger,
		losses: &losses{logger: logger, count: g.Counters.CountDrop}, deep: make(chan struct{}, deepPipelines), closed: make(chan struct{}),
	}
	d.captures.init()
	if _, err := d.lineOf(g.Tokens.Admin()); err != nil {
		return nil, errors.Join(err, d.Close())
	}
	if err := d.captures.update(g); err != nil {
		return nil, errors.Join(err, d.Close())
	}
	server.Admit(d.admit)
	return d, nil
}

// Clients counts the connections other than the door's own.
func (d *Door) Clients() int { return max(0, d.server.Clients()-len(d.lines.all())) }

// BufferedBytes is the size of what clients have yet to read, and of the large messages that they are sending.
func (d *Door) BufferedBytes() int64 { return d.server.BufferedBytes() }

func (d *Door) isClosed() bool {
	select {
	case <-d.closed:
		return true
	default:
		return false
	}
}

// launch runs a lane, unless the door has closed.
func (d *Door) launch(run func()) bool {
	d.launching.RLock()
	defer d.launching.RUnlock()
	if d.isClosed() {
		return false
	}
	d.lanes.Go(run)
	return true
}

// Close takes no more requests and answers those that it has.
func (d *Door) Close() (err error) {
	lines := d.lines.close()
	d.captures.close()
	for _, l := range lines {
		l.link.UnsubscribeAll()
		// Behind this, all that was captured is in a lane.
		err = errors.Join(err, l.link.Sync())
	}
	d.launching.Lock()
	close(d.closed)
	d.launching.Unlock()
	d.lanes.Wait()
	for _, l := range lines {
		l.link.Close()
	}
	d.losses.report()
	return err
}
