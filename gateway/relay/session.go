package relay

import (
	"context"
	"errors"
	"strings"
	"sync"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/transport"
	"github.com/tandem-mq/tandem/gateway"
	"github.com/tandem-mq/tandem/gateway/access"
	"github.com/tandem-mq/tandem/internal/memory"
)

// linkUnreadBytes bounds the messages that the leader loads for a node and that the node has not taken yet.
const linkUnreadBytes = 4 * core.TunnelBytes

// session is the leader's end of a follower's link. The follower's own limits bound what it asks for.
type session struct {
	term *Term
	conn *frameConn
	// ctx ends with the term, or when the link breaks.
	ctx context.Context

	// intakeMu is held while a frame is handled, so that nothing is added to the pipeline after closed is set.
	intakeMu sync.Mutex
	closed   bool
	pipeline *gateway.Pipeline
	// async counts the goroutines that answer outside the pipeline's order.
	async sync.WaitGroup
	// lastCaller is the last caller whose captured messages were waited for, and lastArrival was conn.arrivals then.
	// Frames of one caller that arrived together need only one such wait. Waiting for each frame would make
	// pipelined NATS publishes through a follower take 38% more CPU.
	lastCaller  *access.Caller
	lastArrival uint64

	mu sync.Mutex
	// cancels has the requests that may wait, and subscriptions those that are open, both by the request's id.
	cancels       map[uint64]context.CancelFunc
	subscriptions map[uint64]*gateway.Subscription
	// unconfirmed has a channel for each roster or ping that the node has yet to confirm, oldest first.
	unconfirmed []chan struct{}
}

// serve runs the session of one follower, until its link breaks or the term ends.
func (r *Relay) serve(tunnel *transport.Tunnel) error {
	t := r.term.Load()
	if t == nil {
		return errTermOver
	}
	ctx, _ := t.gateway.Load.Memory.Connect(t.ctx, linkUnreadBytes, nil)
	ctx, cancel := context.WithCancelCause(ctx)
	s := &session{
		term:          t,
		conn:          newFrameConn(tunnel),
		ctx:           ctx,
		cancels:       map[uint64]context.CancelFunc{},
		subscriptions: map[uint64]*gateway.Subscription{},
	}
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
	s.shutDown()
	return nil
}

// shutDown says goodbye only after every call that was started has finished. The follower relies on that when it sends
// the unanswered ones to the next leader.
func (s *session) shutDown() {
	s.intakeMu.Lock()
	s.closed = true
	s.intakeMu.Unlock()
	s.pipeline.Close()
	s.async.Wait()

	s.conn.send(kindBye, 0, nil)
	s.conn.close()

	for _, sub := range s.subscriptions {
		s.async.Go(sub.Close) // concurrently, so that they share a commit
	}
	s.async.Wait()
}

// notify sends a roster or a ping. The channel is closed when the follower has confirmed it.
func (s *session) notify(k kind, roster []access.Listing) <-chan struct{} {
	confirmed := make(chan struct{})
	s.mu.Lock()
	s.unconfirmed = append(s.unconfirmed, confirmed)
	s.mu.Unlock()
	s.conn.send(k, 0, func(dst []byte) []byte { return s.term.relay.codec.append(dst, &roster) })
	return confirmed
}

func (s *session) readLoop() error {
	for {
		f, err := s.conn.read()
		if err != nil {
			return errTermOver
		}
		s.intakeMu.Lock()
		if !s.closed {
			s.handle(f)
		}
		s.intakeMu.Unlock()
	}
}

func (s *session) handle(f frame) {
	switch f.kind {
	case kindCall, kindSubscribe, kindListen:
		if err := s.start(f); err != nil {
			s.pipeline.Add(gateway.Failed(err), func(_ any, err error) { s.answer(f.id, nil, err) })
		}
	case kindNext, kindClose:
		s.useSubscription(f)
	case kindCancel:
		s.endWaiting(f.id)
	case kindAck:
		s.mu.Lock()
		defer s.mu.Unlock()
		if len(s.unconfirmed) > 0 {
			close(s.unconfirmed[0])
			s.unconfirmed = s.unconfirmed[1:]
		}
	}
}

// start decodes a call, a subscribe or a listen, and begins it. The caller answers with the error, if there is one.
func (s *session) start(f frame) (err error) {
	codec := &s.term.relay.codec
	d := core.Decode(f.body)
	name := string(d.Sized())
	digest := d.Sized()
	if f.kind == kindListen {
		return s.listen(f.id, digest)
	}

	req := request{kind: f.kind, payload: &api.SubscribeRequest{}}
	if f.kind == kindCall {
		req.op, err = s.term.gateway.Forwarded(strings.TrimSuffix(name, wideSuffix))
		if err != nil {
			return err
		}
		req.payload = req.op.NewRequest()
	}
	if err := codec.decode(d.Rest(), req.payload, true); err != nil {
		return err
	}

	s.orderAfterCaptured(digest)
	call, started := s.term.start(req.op, digest, req.payload)
	if !started {
		return nil // left unanswered, so that the follower sends it again after the goodbye
	}

	safeToRetry := req.isSafeToRetry()
	respond := func(answer any, err error) {
		if sub, ok := answer.(*gateway.Subscription); ok {
			s.mu.Lock()
			s.subscriptions[f.id] = sub
			s.mu.Unlock()
			answer = &sub.Subscribed
		}
		leaveToNextLeader := safeToRetry && errors.Is(err, errTermOver) && s.ctx.Err() != nil
		if !leaveToNextLeader {
			s.answer(f.id, answer, err)
		}
	}
	if !req.isSlow() {
		s.pipeline.Add(call, respond)
		return nil
	}

	ctx := s.beginWaiting(f.id)
	s.pipeline.Run(req.op, respond, func() gateway.Call {
		return gateway.Deferred(func(finishing context.Context) (any, error) {
			defer s.endWaiting(f.id)
			return call.Finish(memory.WithHold(ctx, memory.HoldOf(finishing)))
		})
	})
	return nil
}

// orderAfterCaptured keeps a caller's next call from overtaking its captured NATS messages, which reach the leader by
// another way: the call starts after them, and is answered after they are on disk.
func (s *session) orderAfterCaptured(digest []byte) {
	r := s.term.relay
	caller, err := callerOf(r.tokens, digest)
	if err != nil || caller == s.lastCaller && s.conn.arrivals == s.lastArrival {
		return
	}
	s.lastCaller = caller
	s.lastArrival = s.conn.arrivals
	stored := r.nats.AwaitCaptured(caller)
	if stored != nil {
		s.pipeline.Add(gateway.Call{}, func(any, error) { <-stored })
	}
}

// listen makes the leader listen for the NATS messages of a caller that is connected to the follower.
func (s *session) listen(id uint64, digest []byte) error {
	caller, err := callerOf(s.term.relay.tokens, digest)
	if err != nil {
		return err
	}
	s.async.Go(func() {
		err := s.term.relay.nats.Listen(caller)
		s.answer(id, &api.Nothing{}, err)
	})
	return nil
}

// useSubscription handles a next or a close.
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
	s.async.Go(func() {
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

// beginWaiting returns a context that a kindCancel frame with that id ends. endWaiting must follow.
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
		s.conn.sendError(id, err)
		return
	}
	s.conn.send(kindAnswer, id, func(dst []byte) []byte { return s.term.relay.codec.append(dst, answer) })
}
