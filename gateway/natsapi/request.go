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

// call is a message from when its turn comes until it is answered.
type call struct {
	lane        *lane
	inbox, name string
	// op is nil if the subject names none.
	op *gateway.Operation
	// isNext is set if messages go out one by one, and asked is then how many were asked for.
	isNext bool
	asked  int
	// queue is the name or pattern that a receive takes from.
	queue api.Target
	// isSlow is set if it counts among the reads and receives under way.
	isSlow bool
}

func (ln *lane) handle(r *arrival) {
	l, d := ln.line, ln.line.door
	c := &call{lane: ln, inbox: r.inbox()}
	ln.unanswered.Add(1)
	decode, err := c.prepare(r)
	if err == nil && c.op.Slow {
		err = c.countSlow()
	}
	if err != nil {
		ln.pipeline.Add(gateway.Failed(err), c.respond)
		return
	}
	// A plain publish has nobody to give up on it, and would be lost by a refusal.
	bytes := len(r.Data)
	if c.inbox == "" {
		bytes = 0
	}
	ln.pipeline.Run(c.op, c.respond, func() gateway.Call {
		l.turns <- struct{}{}
		defer func() { <-l.turns }()
		return d.gateway.Begin(l.caller, c.op, bytes, time.Since(r.at), decode)
	})
}

// prepare finds the operation. Reading a large request is left to decode, which runs when the server has room for that.
func (c *call) prepare(r *arrival) (decode func() (any, error), err error) {
	d := c.lane.line.door
	if r.exchange != "" {
		c.name = r.exchange
		c.op, err = d.gateway.Lookup("exchanges.publish")
		return func() (any, error) {
			message, err := capturedMessage(r, d.limits)
			return &api.PublishRequest{Target: api.Target{Name: r.exchange}, Message: message, Captured: true}, err
		}, err
	}
	var operation string
	operation, c.name = splitSubject(r.Subject)
	if receipt, isAck := strings.CutPrefix(operation, ackWord+"."); isAck {
		operation, request, err := parseAck(receipt, c.name, &r.Message)
		if err != nil {
			return nil, err
		}
		c.op, err = d.gateway.Lookup(operation)
		return func() (any, error) { return request, nil }, err
	}
	if plain, isNext := plainOperation(operation); isNext {
		operation, c.isNext = plain, true
	}
	c.op, err = d.gateway.Lookup(operation, nextOfLog, nextOfQueue)
	return func() (any, error) { return c.decode(r) }, err
}

// countSlow lets every connection have one call under way, so that no other can shut it out.
func (c *call) countSlow() error {
	all := &c.lane.line.door.slowCalls
	if all.Add(1) > core.IntakeCalls && c.lane.slowCalls.Load() > 0 {
		all.Add(-1)
		return core.Errorf(core.Busy, "%d reads and receives are under way already; wait for some to end", core.IntakeCalls)
	}
	c.isSlow = true
	c.lane.slowCalls.Add(1)
	return nil
}

func (c *call) decode(r *arrival) (any, error) {
	d, op := c.lane.line.door, c.op
	if len(r.Data) > d.limits.RequestBytes {
		return nil, d.limits.ErrRequestTooLarge()
	}
	headers, err := decodeHeaders(r.Header, d.limits)
	if err != nil {
		return nil, err
	}
	request := op.NewRequest()
	if publish, ok := request.(*api.PublishRequest); ok {
		publish.Message, err = rawMessage(r.Data, headers, c.name, d.limits)
	} else {
		err = api.Bind(r.Data, request, d.limits)
	}
	if err != nil {
		return nil, err
	}
	if targeted, ok := request.(api.Targeted); ok && c.name != "" {
		targeted.Subject().Name = c.name
	} else if c.name != "" {
		return nil, core.Errorf(core.Invalid, "%s takes no name; end the subject at %s%s", op.Name, subjectPrefix, op.Name)
	}
	if !op.IsRawPublish() && len(headers) > 0 {
		if err := applyHeaders(request, headers, d.limits); err != nil {
			return nil, err
		}
	}
	if sized, ok := request.(api.Sized); ok {
		if r.Reply == "" {
			return nil, core.Errorf(core.Invalid, "%s needs a reply subject for its messages; send it as a request", op.Name)
		}
		sized.LimitBytes(d.maxPayload / (worstEscape + 1))
	}
	if receive, ok := request.(*api.ReceiveRequest); ok {
		c.queue = receive.Target
	}
	if c.isNext {
		c.asked = askedFor(request)
	}
	return request, nil
}

// applyHeaders is for a request in JSON.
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
