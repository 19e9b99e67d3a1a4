package natsapi

import (
	"context"
	"slices"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/transport"
	"github.com/tandem-mq/tandem/gateway/load"
	"github.com/tandem-mq/tandem/gateway/monitor"
)

// respond implements gateway.Respond. It blocks while the client is far behind, which holds up only its own lane.
func (c *call) respond(answer any, err error) {
	ln, l := c.lane, c.lane.line
	defer ln.unanswered.Add(-1)
	if c.isSlow {
		defer ln.slowCalls.Add(-1)
		defer l.door.slowCalls.Add(-1)
	}
	if c.inbox == "" {
		l.refuse("", err)
		return
	}
	l.door.gateway.Counters.CountFailure(monitor.NATS, err)
	switch {
	case c.isNext:
		c.deliver(answer, err)
	case err != nil:
		c.reply(nil, err)
	case c.op.IsRawPublish():
		result, _ := answer.(*api.OneResult)
		c.reply(&api.PublishAck{OneResult: result, Stream: c.name}, nil)
	default:
		c.reply(answer, nil)
	}
}

// reply sends an answer as JSON. Messages that it would lease to nobody are given back.
func (c *call) reply(answer any, err error) {
	l, d := c.lane.line, c.lane.line.door
	size := 0
	if err == nil && load.SizeOf(answer) > 0 {
		size = load.JSONSize(answer)
	}
	sending := d.server.BeginAnswer(d.ctx, c.lane.client, size)
	defer sending.End()
	received, _ := answer.(*api.ReceiveAnswer)
	isLeasing := received != nil && received.Len() > 0
	if size > 0 && !isLeasing && !l.account.HasSubscriber(c.inbox) {
		return
	}
	buffer := d.buffers.Get()
	defer d.buffers.Put(buffer)
	if err == nil {
		*buffer, err = api.AppendJSON(slices.Grow(*buffer, size), answer)
	}
	if err == nil && len(*buffer) > d.maxPayload {
		err = core.Errorf(core.TooLarge, "the answer does not fit in a NATS message; ask for less with \"max\", or use HTTP")
	}
	if err != nil {
		*buffer = api.AppendError((*buffer)[:0], err)
	}
	sending.Resize(d.ctx, len(*buffer))
	message := &transport.Message{Subject: c.inbox, Data: *buffer}
	if !isLeasing {
		l.send(message)
		return
	}
	if !c.offer(message) || err != nil {
		c.release(received.Receipts())
	}
}

// release makes messages that reached nobody ready again. They would otherwise be out of reach for a lease, and lose an attempt.
func (c *call) release(receipts []api.Receipt) {
	g := c.lane.line.door.gateway
	nack, _ := g.Lookup("queues.nack") // the table has it
	started := nack.Start(g.Tokens.Admin(), &api.NackRequest{AckRequest: api.AckRequest{Target: c.queue, Receipts: receipts}, Release: true})
	_, _ = started.Finish(context.Background()) // if it fails, the leases run out
}

// offer sends a message only if a client subscribes to the inbox.
func (c *call) offer(message *transport.Message) bool {
	l := c.lane.line
	return l.link.Offer(transport.Inbox{Subject: c.inbox, Requester: c.lane.client, IsCaptured: l.door.captures.takes(c.inbox)}, message)
}

// refuse tells of a failure, if there is one, without waiting for room. One that has nobody to hear of it is counted.
func (l *line) refuse(inbox string, err error) {
	if err == nil {
		return
	}
	l.door.gateway.Counters.CountFailure(monitor.NATS, err)
	if inbox == "" {
		l.door.losses.add(err)
		return
	}
	l.send(&transport.Message{Subject: inbox, Data: api.AppendError(nil, err)})
}

func (l *line) send(message *transport.Message) {
	if err := l.link.Publish(message); err != nil && l.caller.Life().Err() == nil {
		l.door.losses.add(err)
	}
}
