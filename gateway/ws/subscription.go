package ws

import (
	"context"
	"errors"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/gateway"
	"github.com/tandem-mq/tandem/internal/interrupt"
	"github.com/tandem-mq/tandem/internal/memory"
)

var errUnsubscribed = errors.New("unsubscribed")

// subscription is one of a socket's open subscriptions. ref is that of the request that opened it, and ended is
// closed after its last delivery.
type subscription struct {
	ref    api.Ref
	ctx    context.Context
	cancel context.CancelCauseFunc
	ended  chan struct{}
}

func (s *socket) subscribe(frame []byte, ref api.Ref, respond gateway.Respond) error {
	var request api.SubscribeRequest
	if err := s.bind(frame, &request); err != nil {
		return err
	}
	sub, err := s.register(ref)
	if err != nil {
		return err
	}

	call := s.protocol.gateway.Subscribe(s.caller.Load(), &request)
	s.pipeline.Add(call, func(answer any, err error) {
		if err != nil {
			s.forget(sub)
			s.end(sub)
			respond(nil, err)
			return
		}
		source := answer.(*gateway.Subscription)
		source.Sub = ref
		respond(source.Subscribed, nil)
		s.pumps.Go(func() { s.pump(sub, source) })
	})
	return nil
}

func (s *socket) register(ref api.Ref) (*subscription, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case ref == noRef:
		return nil, core.Errorf(core.Invalid, `"ref" is missing; a subscription's deliveries carry it as "sub"`)
	case s.subscriptions[ref] != nil:
		return nil, core.Errorf(core.Conflict,
			"a subscription with ref %s is open already; use another ref, or unsubscribe first", core.Quote(ref))
	case len(s.subscriptions) >= core.SocketSubscriptions:
		return nil, core.Errorf(core.Busy,
			"a socket takes at most %d subscriptions; end some, use a pattern, or open another socket",
			core.SocketSubscriptions)
	}

	if err := s.protocol.gateway.Load.Subscriptions.Take(); err != nil {
		return nil, err
	}
	sub := &subscription{ref: ref, ended: make(chan struct{})}
	sub.ctx, sub.cancel = context.WithCancelCause(s.ctx)
	s.subscriptions[ref] = sub
	return sub, nil
}

// forget cancels a subscription and frees its ref, unless a later subscription has taken that.
func (s *socket) forget(sub *subscription) {
	sub.cancel(errUnsubscribed)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.subscriptions[sub.ref] == sub {
		delete(s.subscriptions, sub.ref)
	}
}

// end frees a subscription's place in the server's quota, and lets its unsubscribe be answered.
func (s *socket) end(sub *subscription) {
	s.protocol.gateway.Load.Subscriptions.Give()
	close(sub.ended)
}

// pump pushes a subscription's deliveries until it ends. It then tells the client why, unless the client has
// unsubscribed.
func (s *socket) pump(sub *subscription, source *gateway.Subscription) {
	defer s.end(sub)
	err := s.deliver(sub, source)
	source.Close()
	unsubscribed := errors.Is(context.Cause(sub.ctx), errUnsubscribed)
	s.forget(sub)
	if !unsubscribed {
		s.send(nil, func(dst []byte) []byte { return appendFailure(dst, "sub", sub.ref, err) })
	}
}

// deliver sends deliveries one at a time, and returns the error that ended them.
func (s *socket) deliver(sub *subscription, source *gateway.Subscription) error {
	ctx, deliveryMemory := memory.NewHold(sub.ctx)
	defer deliveryMemory.Release()
	for ctx.Err() == nil {
		s.protocol.gateway.Load.Answers.AwaitCalm(ctx)
		push, err := source.Next(ctx)
		if err != nil {
			return err
		}
		push.Sub = sub.ref
		if len(push.Runs) > 0 || push.Skipped > 0 {
			s.send(push, func(dst []byte) []byte {
				dst, _ = api.AppendJSON(dst, push) // only the ref could be invalid, and it has been checked
				return dst
			})
		}
		deliveryMemory.Release()
	}
	return interrupt.Error(sub.ctx, "waited")
}

// unsubscribe answers after the subscription's last delivery.
func (s *socket) unsubscribe(frame []byte, respond gateway.Respond) error {
	var request api.UnsubscribeRequest
	if err := s.bind(frame, &request); err != nil {
		return err
	}
	s.mu.Lock()
	sub := s.subscriptions[request.Sub]
	s.mu.Unlock()
	if sub == nil {
		return core.Errorf(core.NotFound,
			`no subscription %s is open on this socket; give the ref of its subscribe request as "sub"`,
			core.Quote(request.Sub))
	}
	s.forget(sub)
	s.pipeline.Add(gateway.Call{}, func(any, error) {
		<-sub.ended
		respond(api.Subscribed{Sub: sub.ref}, nil)
	})
	return nil
}
