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

// respond implements gateway.Respond. It blocks while the client is far behind in reading, which holds up only that
// client's dispatcher.
func (c *call) respond(answer any, err error) {
	dp := c.dispatcher
	conn := dp.conn
	defer dp.unanswered.Add(-1)
	if c.isSlow {
		defer dp.slowCalls.Add(-1)
		defer conn.protocol.slowCalls.Add(-1)
	}

	if c.inbox == "" {
		conn.refuse("", err)
		return
	}
	conn.protocol.gateway.Counters.CountFailure(monitor.NATS, err)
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

// reply sends an answer as JSON. If the answer leases messages and reaches nobody, they are released.
func (c *call) reply(answer any, err error) {
	conn := c.dispatcher.conn
	p := conn.protocol
	size := 0
	if err == nil && load.SizeOf(answer) > 0 {
		size = load.JSONSize(answer)
	}
	sending := p.server.BeginAnswer(p.ctx, c.dispatcher.client, size)
	defer sending.End()
	received, _ := answer.(*api.ReceiveAnswer)
	isLeasing := received != nil && received.Len() > 0
	if size > 0 && !isLeasing && !conn.account.HasSubscriber(c.inbox) {
		return
	}

	buffer := p.buffers.Get()
	defer p.buffers.Put(buffer)
	if err == nil {
		*buffer, err = api.AppendJSON(slices.Grow(*buffer, size), answer)
	}
	if err == nil && len(*buffer) > p.maxPayload {
		err = core.Errorf(core.TooLarge,
			"the answer does not fit in a NATS message; ask for less with \"max\", or use HTTP")
	}
	if err != nil {
		*buffer = api.AppendError((*buffer)[:0], err)
	}

	sending.Resize(p.ctx, len(*buffer))
	message := &transport.Message{Subject: c.inbox, Data: *buffer}
	if !isLeasing {
		conn.send(message)
		return
	}
	delivered := c.offer(message)
	if !delivered || err != nil {
		c.release(received.Receipts())
	}
}

// release makes leased messages that reached nobody ready again. They would otherwise be out of reach until their
// lease expires, and lose an attempt.
func (c *call) release(receipts []api.Receipt) {
	g := c.dispatcher.conn.protocol.gateway
	nack, _ := g.Lookup("queues.nack") // the table has it
	request := &api.NackRequest{AckRequest: api.AckRequest{Target: c.queue, Receipts: receipts}, Release: true}
	started := nack.Start(g.Tokens.Admin(), request)
	_, _ = started.Finish(context.Background()) // if it fails, the leases expire
}

// offer sends a message only if a client subscribes to the inbox, and reports whether it did.
func (c *call) offer(message *transport.Message) bool {
	conn := c.dispatcher.conn
	isCaptured := conn.protocol.captures.matches(c.inbox)
	inbox := transport.Inbox{Subject: c.inbox, Requester: c.dispatcher.client, IsCaptured: isCaptured}
	return conn.link.Offer(inbox, message)
}

// refuse sends an error to an inbox, without waiting for room in the buffers. Without an inbox it counts a dropped
// message. It does nothing if err is nil.
func (conn *accountConn) refuse(inbox string, err error) {
	if err == nil {
		return
	}
	conn.protocol.gateway.Counters.CountFailure(monitor.NATS, err)
	if inbox == "" {
		conn.protocol.drops.add(err)
		return
	}
	conn.send(&transport.Message{Subject: inbox, Data: api.AppendError(nil, err)})
}

// send publishes a message. A failure is logged as a drop, unless the token has been revoked.
func (conn *accountConn) send(message *transport.Message) {
	if err := conn.link.Publish(message); err != nil && conn.caller.Life().Err() == nil {
		conn.protocol.drops.add(err)
	}
}
