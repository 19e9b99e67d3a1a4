package natsapi

import (
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/gateway"
)

// splitSubject takes tandem.queues.receive.jobs.eu apart into queues.receive and jobs.eu.
func splitSubject(subject string) (operation, name string) {
	rest := strings.TrimPrefix(subject, subjectPrefix)
	kind, afterKind, _ := strings.Cut(rest, ".")
	verb, name, _ := strings.Cut(afterKind, ".")
	return rest[:min(len(rest), len(kind)+1+len(verb))], name
}

// call is a message from when its dispatcher starts it until it is answered.
type call struct {
	dispatcher *dispatcher
	// inbox is where the answer goes, and name the log, queue or exchange in the subject. Either may be empty.
	inbox, name string
	// op is nil if the subject names none.
	op *gateway.Operation
	// isNext is set for logs.next and queues.next (next.go), and asked is then how many messages were asked for.
	isNext bool
	asked  int
	// queue is the name or pattern that a receive takes from.
	queue api.Target
	// isSlow is set if it counts among the reads and receives under way.
	isSlow bool
}

// handle starts a message's operation, or queues its refusal.
func (dp *dispatcher) handle(r *inbound) {
	conn := dp.conn
	p := conn.protocol
	c := &call{dispatcher: dp, inbox: r.inbox()}
	dp.unanswered.Add(1)
	decode, err := c.prepare(r)
	if err == nil && c.op.Slow {
		err = c.countSlow()
	}
	if err != nil {
		dp.pipeline.Add(gateway.Failed(err), c.respond)
		return
	}

	// The gateway may refuse a large request that has waited too long. A publish without an inbox would be lost by
	// that, and has no sender who might have given up, so it passes as small.
	bytes := len(r.Data)
	if c.inbox == "" {
		bytes = 0
	}
	dp.pipeline.Run(c.op, c.respond, func() gateway.Call {
		conn.starting <- struct{}{}
		defer func() { <-conn.starting }()
		return p.gateway.Begin(conn.caller, c.op, bytes, time.Since(r.arrived), decode)
	})
}

// prepare finds the operation. It leaves the parsing of the request to decode, which the gateway runs when it has
// room for that.
func (c *call) prepare(r *inbound) (decode func() (any, error), err error) {
	p := c.dispatcher.conn.protocol
	if r.exchange != "" {
		c.name = r.exchange
		c.op, err = p.gateway.Lookup("exchanges.publish")
		decode = func() (any, error) {
			message, err := capturedMessage(r, p.limits)
			return &api.PublishRequest{Target: api.Target{Name: r.exchange}, Message: message, Captured: true}, err
		}
		return decode, err
	}

	var operation string
	operation, c.name = splitSubject(r.Subject)
	if receipt, isAck := strings.CutPrefix(operation, ackWord+"."); isAck {
		operation, request, err := parseAck(receipt, c.name, &r.Message)
		if err != nil {
			return nil, err
		}
		c.op, err = p.gateway.Lookup(operation)
		return func() (any, error) { return request, nil }, err
	}
	if underlying, isNext := operationBehindNext(operation); isNext {
		operation = underlying
		c.isNext = true
	}
	c.op, err = p.gateway.Lookup(operation, nextOfLog, nextOfQueue)
	return func() (any, error) { return c.decode(r) }, err
}

// countSlow counts a read or a receive against the limit for all clients. A connection may always have one under way,
// so that others cannot shut it out.
func (c *call) countSlow() error {
	all := &c.dispatcher.conn.protocol.slowCalls
	total := all.Add(1)
	if total > core.IntakeCalls && c.dispatcher.slowCalls.Load() > 0 {
		all.Add(-1)
		return core.Errorf(core.Busy,
			"%d reads and receives are under way already; wait for some to end", core.IntakeCalls)
	}
	c.isSlow = true
	c.dispatcher.slowCalls.Add(1)
	return nil
}

func (c *call) decode(r *inbound) (any, error) {
	p := c.dispatcher.conn.protocol
	op := c.op
	if len(r.Data) > p.limits.RequestBytes {
		return nil, p.limits.ErrRequestTooLarge()
	}
	headers, err := decodeHeaders(r.Header, p.limits)
	if err != nil {
		return nil, err
	}

	request := op.NewRequest()
	if publish, ok := request.(*api.PublishRequest); ok {
		publish.Message, err = rawMessage(r.Data, headers, c.name, p.limits)
	} else {
		err = api.Bind(r.Data, request, p.limits)
	}
	if err != nil {
		return nil, err
	}

	if targeted, ok := request.(api.Targeted); ok && c.name != "" {
		targeted.Subject().Name = c.name
	} else if c.name != "" {
		return nil, core.Errorf(core.Invalid,
			"%s takes no name; end the subject at %s%s", op.Name, subjectPrefix, op.Name)
	}
	if !op.IsRawPublish() && len(headers) > 0 {
		if err := applyHeaders(request, headers, p.limits); err != nil {
			return nil, err
		}
	}

	if sized, ok := request.(api.Sized); ok {
		if r.Reply == "" {
			return nil, core.Errorf(core.Invalid,
				"%s needs a reply subject for its messages; send it as a request", op.Name)
		}
		sized.LimitBytes(p.maxPayload / (worstEscape + 1))
	}
	if receive, ok := request.(*api.ReceiveRequest); ok {
		c.queue = receive.Target
	}
	if c.isNext {
		c.asked = askedFor(request)
	}
	return request, nil
}

// applyHeaders takes the id and the trace context of a JSON request from its NATS headers.
func applyHeaders(request any, headers nats.Header, limits *core.Limits) (err error) {
	switch request := request.(type) {
	case *api.BatchRequest:
		err = setRequestID(&request.ID, headers, "a batch", request.Name)
	case *api.TransactionRequest:
		err = setRequestID(&request.ID, headers, "a transaction", "")
	}
	if err == nil {
		api.CarryTrace(request, func(name string) string { return headerInAnyCase(headers, name) }, limits)
	}
	return err
}
