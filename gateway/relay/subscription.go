package relay

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/gateway"
	"github.com/tandem-mq/tandem/gateway/access"
)

// A subscription that has lost its leader tries again every resumePause for resumeTime, which outlasts an election.
const (
	resumeTime  = 30 * time.Second
	resumePause = 50 * time.Millisecond
)

// resumable is a subscription that survives a change of leader by subscribing again.
type resumable struct {
	relay  *Relay
	caller *access.Caller
	// request is kept up to date, so that it always continues after the last delivery.
	request api.SubscribeRequest
	// current is the subscription on the present leader, or nil between leaders.
	current *gateway.Subscription
}

// Subscribe implements gateway.Forwarder.
func (r *Relay) Subscribe(caller *access.Caller, payload *api.SubscribeRequest) gateway.Call {
	s := &resumable{relay: r, caller: caller, request: *payload}
	first := s.subscribe()
	return gateway.Deferred(func(ctx context.Context) (any, error) {
		if err := s.awaitSubscribed(ctx, first); err != nil {
			return nil, err
		}
		return &gateway.Subscription{Subscribed: s.current.Subscribed, Next: s.next, Close: s.close}, nil
	})
}

func (s *resumable) subscribe() *request {
	req := newRequest(kindSubscribe, nil, s.caller, new(s.request))
	s.relay.pending.submit(req)
	return req
}

// awaitSubscribed waits for the answer to a subscribe. It keeps the member name and the position that the leader
// chose, so that the next leader is asked for the same.
func (s *resumable) awaitSubscribed(ctx context.Context, req *request) error {
	answer, err := s.relay.await(ctx, req)
	if err != nil {
		return err
	}
	s.current = answer.(*gateway.Subscription)
	s.request.Member = cmp.Or(s.current.Member, s.request.Member)
	s.request.From = cmp.Or(s.current.Subscribed.Next, s.request.From)
	return nil
}

func isLeaderLost(err error) bool {
	return errors.Is(err, core.Unavailable) || errors.Is(err, core.OutcomeUnknown)
}

func (s *resumable) next(ctx context.Context) (*api.Push, error) {
	for {
		push, err := s.current.Next(ctx)
		switch {
		case err == nil && s.request.Group != "":
			s.request.After = push.Next
			return push, nil
		case err == nil:
			s.request.From = push.Next
			return push, nil
		case ctx.Err() != nil || !isLeaderLost(err):
			return nil, err
		case s.request.Exchange != "":
			// An exchange stores nothing, so resuming would hide a gap from the client.
			return nil, core.Errorf(core.Unavailable,
				"the cluster's leader has changed, so messages may have passed unseen; subscribe again")
		}
		if err := s.resume(ctx); err != nil {
			return nil, err
		}
	}
}

// resume subscribes at the next leader.
func (s *resumable) resume(ctx context.Context) error {
	s.close()
	deadline := time.Now().Add(resumeTime)
	for {
		select {
		case <-ctx.Done():
			return store.Interrupted(ctx)
		case <-time.After(resumePause):
		}
		req := s.subscribe()
		err := s.awaitSubscribed(ctx, req)
		if !isLeaderLost(err) {
			return err
		}
		if time.Now().After(deadline) {
			return errNoLeader
		}
	}
}

func (s *resumable) close() {
	if s.current != nil {
		s.current.Close()
		s.current = nil
	}
}
