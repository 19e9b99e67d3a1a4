package relay

import (
	"context"
	"errors"
	"sync"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/transport"
	"github.com/tandem-mq/tandem/gateway"
	"github.com/tandem-mq/tandem/gateway/access"
	"github.com/tandem-mq/tandem/internal/memory"
)

// linkUnreadBytes of messages are loaded for a node before it has taken them.
const linkUnreadBytes = 4 * core.TunnelBytes

// session is the leader's end of a node's link. That node's own limits bound what it asks for.
type session struct {
	term *Term
	wire *wire
	ctx  context.Context

	// intake guards the pipeline's input against its closing.
	intake   sync.Mutex
	closed   bool
	pipeline *gateway.Pipeline
	aside    sync.WaitGroup
	// ordered is the last caller whose captured messages were waited for, at that count of the wire's arrivals.
	ordered   *access.Caller
	orderedAt uint64

	mu            sync.Mutex
	cancels       map[uint64]context.CancelFunc
	subscriptions map[uint64]*gateway.Subscription
	// unnoted has a channel for each roster or ping that the node has yet to confirm, oldest first.
	unnoted []chan struct{}
}

// serve takes one node's link, until it breaks or the term ends.
func (r *Relay) serve(tunnel *transport.Tunnel) error {
	t := r.term.Load()
	if t == nil {
		return errTermOver
	}
	ctx, _ := t.gateway.Load.Memory.Connect(t.ctx, linkUnreadBytes, nil)
	ctx, cancel := context.WithCancelCause(ctx)
	s := &session{term: t, wire: newWire(tunnel), ctx: ctx, cancels: map[uint64]context.CancelFunc{}, subscriptions: map[uint64]*gateway.Subscription{}}
	widest := core.WidestLimits()
	s.pipeline = gateway.NewPipeline(ctx, core.IntakeReplies, widest.WaitingCalls+widest.Connections)
	t.mu.Lock()
	t.sessions[s] = struct{}{}
	s.notify(kindRoster, t.gateway.Tokens.Roster())
	t.mu.Unlock()
	go func() { cancel(s.readLoop()) }()
	<-ctx.Done()
	t.mu.Lock()
	delete(t.sessions, s)
	t.mu.Unlock()
	s.intake.Lock()
	s.closed = true
	s.intake.Unlock()
	s.pipeline.Close()
	s.aside.Wait()
	s.wire.send(kindBye, 0, nil)
	s.wire.close()
	for _, sub := range s.subscriptions {
		s.aside.Go(sub.Close) // together, so that they share a commit
	}
	s.aside.Wait()
	return nil
}

func (s *session) notify(k kind, roster []access.Listing) <-chan struct{} {
	noted := make(chan struct{})
	s.mu.Lock()
	s.unnoted = append(s.unnoted, noted)
	s.mu.Unlock()
	s.wire.send(k, 0, func(dst []byte) []byte { return s.term.relay.codec.append(dst, &roster) })
	return noted
}

func (s *session) readLoop() error {
	for {
		f, err := s.wire.read()
		if err != nil {
			return errTermOver
		}
		s.intake.Lock()
		if !s.closed {
			s.handle(f)
		}
		s.intake.Unlock()
	}
}

func (s *session) handle(f frame) {
	switch f.kind {
	case kindCall, kindSubscribe, kindAttend:
		if err := s.start(f); err != nil {
			s.pipeline.Add(gateway.Failed(err), func(_ any, err error) { s.answer(f.id, nil, err) })
		}
	case kindNext, kindClose:
		s.useSubscription(f)
	case kindCancel:
		s.endWaiting(f.id)
	case kindNoted:
		s.mu.Lock()
		defer s.mu.Unlock()
		if len(s.unnoted) > 0 {
			close(s.unnoted[0])
			s.unnoted = s.unnoted[1:]
		}
	}
}

func (s *session) start(f frame) (err error) {
	d, r := core.Decode(f.body), s.term.relay
	name, digest := string(d.Sized()), d.Sized()
	o := order{kind: f.kind, request: &api.SubscribeRequest{}}
	if f.kind == kindAttend {
		return s.attend(f.id, digest)
	}
	if f.kind == kindCall {
		o.op, err = s.term.gateway.Forwarded(name)
		if err != nil {
			return err
		}
		o.request = o.op.NewRequest()
	}
	if err := r.codec.decode(d.Rest(), o.request, true); err != nil {
		return err
	}
	if caller, err := callerOf(r.tokens, digest); err == nil && (caller != s.ordered || s.wire.arrivals != s.orderedAt) {
		s.ordered, s.orderedAt = caller, s.wire.arrivals
		if stored := r.door.AwaitCaptured(caller); stored != nil {
			s.pipeline.Add(gateway.Call{}, func(any, error) { <-stored })
		}
	}
	call, started := s.term.start(o.op, digest, o.request)
	if !started {
		return nil // the goodbye hands it back
	}
	harmless := o.isHarmless()
	respond := func(answer any, err error) {
		if sub, ok := answer.(*gateway.Subscription); ok {
			s.mu.Lock()
			s.subscriptions[f.id], answer = sub, &sub.Subscribed
			s.mu.Unlock()
		}
		if !harmless || !errors.Is(err, errTermOver) || s.ctx.Err() == nil {
			s.answer(f.id, answer, err)
		}
	}
	if !o.isSlow() {
		s.pipeline.Add(call, respond)
		return nil
	}
	ctx := s.beginWaiting(f.id)
	s.pipeline.Run(o.op, respond, func() gateway.Call {
		return gateway.Deferred(func(finishing context.Context) (any, error) {
			defer s.endWaiting(f.id)
			return call.Finish(memory.WithHold(ctx, memory.HoldOf(finishing)))
		})
	})
	return nil
}

func (s *session) attend(id uint64, digest []byte) error {
	caller, err := callerOf(s.term.relay.tokens, digest)
	if err == nil {
		s.aside.Go(func() { s.answer(id, &api.Nothing{}, s.term.relay.door.Listen(caller)) })
	}
	return err
}

func (s *session) useSubscription(f frame) {
	d := core.Decode(f.body)
	id := d.Uint()
	s.mu.Lock()
	sub := s.subscriptions[id]
	if f.kind == kindClose {
		delete(s.subscriptions, id)
	}
	s.mu.Unlock()
	ctx := s.beginWaiting(f.id)
	s.aside.Go(func() {
		defer s.endWaiting(f.id)
		switch {
		case sub == nil:
			s.answer(f.id, nil, errTermOver)
		case f.kind == kindClose:
			sub.Close()
			s.answer(f.id, &api.Nothing{}, nil)
		default:
			ctx, hold := memory.NewHold(ctx)
			defer hold.Release()
			push, err := sub.Next(ctx)
			s.answer(f.id, push, err)
		}
	})
}

func (s *session) beginWaiting(id uint64) context.Context {
	ctx, cancel := context.WithCancel(s.ctx)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cancels[id] = cancel
	return ctx
}

func (s *session) endWaiting(id uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if cancel := s.cancels[id]; cancel != nil {
		cancel()
		delete(s.cancels, id)
	}
}

func (s *session) answer(id uint64, answer any, err error) {
	if err != nil {
		s.wire.sendError(id, err)
		return
	}
	s.wire.send(kindAnswer, id, func(dst []byte) []byte { return s.term.relay.codec.append(dst, answer) })
}
