package relay

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/gateway"
	"github.com/tandem-mq/tandem/gateway/access"
)

const (
	// drainTime is how long an ending term waits for the calls that it has started.
	drainTime = 300 * time.Millisecond
	// notifyTimeout is how long a change of tokens or captures waits for a node that does not confirm it.
	notifyTimeout = time.Second
)

// Term is one period in which this node is the leader. It runs the calls of all nodes.
type Term struct {
	relay   *Relay
	gateway *gateway.Gateway
	store   *store.Store
	// ctx ends with the term, and interrupts the calls that wait.
	ctx       context.Context
	interrupt context.CancelCauseFunc
	// Calls hold starting for reading while they start, and reading while they may read the store. End locks both
	// and never unlocks them: first no call can start, and then none can read.
	starting, reading sync.RWMutex
	// unfinished counts the calls and deliveries that End waits for, up to drainTime.
	unfinished atomic.Int64

	// mu guards sessions. It is held while a roster is sent, so that all nodes get rosters in the same order.
	mu       sync.Mutex
	sessions map[*session]struct{}
}

// Lead begins a term: g, whose engines run on s, takes the calls of all nodes until End.
func (r *Relay) Lead(g *gateway.Gateway, s *store.Store) (*Term, error) {
	t := &Term{relay: r, gateway: g, store: s, sessions: map[*session]struct{}{}}
	t.ctx, t.interrupt = context.WithCancelCause(context.Background())
	if err := g.Tokens.UseSlots(s); err != nil {
		return nil, err
	}
	if err := r.applyRoster(g.Tokens.Roster()); err != nil {
		return nil, err
	}
	g.ConnectNATS(func() {
		r.nats.Recapture()
		t.notify(kindPing)
	})
	r.term.Store(t)
	r.nats.Recapture()
	r.elected.Send()
	return t, nil
}

// End stops new calls, gives those that have started a moment to finish, and resigns the store. The leases and group
// members of subscriptions are left in place for the next leader.
func (t *Term) End() {
	// Stop capturing first, so that the NATS messages that are already on their way can still be stored.
	t.relay.term.Store(nil)
	t.relay.nats.Recapture()

	t.starting.Lock()
	t.interrupt(errTermOver)
	deadline := time.Now().Add(drainTime)
	for t.unfinished.Load() > 0 && time.Now().Before(deadline) {
		time.Sleep(time.Millisecond)
	}

	t.store.Resign()
	t.reading.Lock()
}

// offer implements route.
func (t *Term) offer(req *request) bool {
	if req.kind == kindListen {
		req.complete(nil, nil) // the caller is connected to this node, which already listens for it
		return true
	}
	var op *gateway.Operation
	if req.op != nil {
		op, _ = t.gateway.Forwarded(req.op.Name) // cannot fail: both gateways have the same operations
	}
	req.beginAttempt()
	call, started := t.start(op, req.digest(), req.payload)
	if started {
		req.local = &call
		close(req.done)
	}
	return started
}

// callerOf finds the caller with a token's digest. No digest means the admin.
func callerOf(tokens *access.Tokens, digest []byte) (*access.Caller, error) {
	if len(digest) == 0 {
		return tokens.Admin(), nil // nodes trust each other
	}
	if len(digest) != len(access.Digest{}) {
		return nil, core.Errorf(core.Unauthorized, "another node has sent a malformed token; try again")
	}
	return tokens.ByDigest(access.Digest(digest))
}

// start begins an operation, or a subscription if op is nil. It reports false, and has done nothing, if the term is
// ending.
func (t *Term) start(op *gateway.Operation, digest []byte, payload any) (gateway.Call, bool) {
	if !t.starting.TryRLock() {
		return gateway.Call{}, false
	}
	defer t.starting.RUnlock()
	mark := t.store.Mark()
	t.unfinished.Add(1)

	var call gateway.Call
	caller, err := callerOf(t.gateway.Tokens, digest)
	switch {
	case err != nil:
		call = gateway.Failed(err)
	case op == nil:
		call = t.gateway.Subscribe(caller, payload.(*api.SubscribeRequest))
	case op.Action == access.Administer && op.Method != http.MethodGet:
		call = t.changingTokens(op.Start(caller, payload))
	default:
		call = op.Start(caller, payload)
	}

	req := request{op: op, payload: payload}
	safeToRetry := req.isSafeToRetry()
	return gateway.Deferred(func(ctx context.Context) (answer any, err error) {
		defer t.unfinished.Add(-1)
		if op != nil && op.Slow {
			// If the term has ended, runInterruptible never calls Finish, and the call must still free what it holds.
			defer call.Abandon()
			answer, err = t.runInterruptible(ctx, call.Finish)
			// A long-running write commits in several steps, and some of them may be done.
			if !safeToRetry && errors.Is(err, core.Unavailable) && t.isOver() {
				return nil, errInterrupted
			}
		} else {
			answer, err = call.Finish(ctx)
		}

		if sub, ok := answer.(*gateway.Subscription); ok {
			return t.confirmSubscription(mark, sub)
		}
		// A read waits for the commit of other callers' writes. If their outcome is unknown, the read has simply
		// not happened.
		if (op == nil || op.Method == http.MethodGet) && errors.Is(err, core.OutcomeUnknown) {
			return nil, errTermOver
		}
		return t.confirm(mark, answer, err)
	}), true
}

func (t *Term) isOver() bool {
	select {
	case <-t.store.Failed():
		return true
	default:
		return t.ctx.Err() != nil
	}
}

// confirm passes an outcome on only once a majority has shown that this node still led after mark. That keeps a leader
// that was replaced without knowing it from giving a stale answer. After a write it costs nothing: the commit shows it.
func (t *Term) confirm(mark store.Mark, answer any, err error) (any, error) {
	// These errors say nothing about the data, so they cannot be stale.
	if err != nil && (isLeaderLost(err) || errors.Is(err, core.Busy)) {
		return nil, err
	}
	if deposed := t.store.Confirm(mark); deposed != nil {
		return nil, errTermOver
	}
	return answer, err
}

func (t *Term) confirmSubscription(mark store.Mark, sub *gateway.Subscription) (any, error) {
	answer, err := t.confirm(mark, t.bindToTerm(sub), nil)
	if err != nil {
		sub.Abandon()
	}
	return answer, err
}

// runInterruptible runs a step that may wait and may read the store. The end of the term interrupts it, and End waits
// for it to return.
func (t *Term) runInterruptible(ctx context.Context, finish func(context.Context) (any, error)) (any, error) {
	if !t.reading.TryRLock() {
		return nil, errTermOver
	}
	defer t.reading.RUnlock()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stop := context.AfterFunc(t.ctx, func() { cancel(errTermOver) })
	defer stop()
	return finish(ctx)
}

// bindToTerm wraps a subscription so that it does not use the store after the term has ended.
func (t *Term) bindToTerm(sub *gateway.Subscription) *gateway.Subscription {
	return &gateway.Subscription{
		Subscribed: sub.Subscribed,
		Next: func(ctx context.Context) (*api.Push, error) {
			// Counted, so that what an interrupted delivery has leased is given back before the term ends.
			t.unfinished.Add(1)
			defer t.unfinished.Add(-1)
			if t.ctx.Err() != nil {
				return nil, errTermOver
			}
			answer, err := t.runInterruptible(ctx, func(ctx context.Context) (any, error) { return sub.Next(ctx) })
			push, _ := answer.(*api.Push)
			return push, err
		},
		Close: func() {
			if !t.starting.TryRLock() {
				sub.Abandon()
				return
			}
			defer t.starting.RUnlock()
			sub.Close()
		},
	}
}

// changingTokens wraps a call that may change tokens. It sends all nodes the new roster as soon as the change is on
// disk, however late the caller asks for the answer.
func (t *Term) changingTokens(call gateway.Call) gateway.Call {
	outcome := sync.OnceValues(func() (any, error) {
		answer, err := call.Finish(t.ctx)
		if err == nil {
			t.notify(kindRoster)
		}
		return answer, err
	})
	go outcome() //nolint:errcheck // the caller gets it
	return gateway.Deferred(func(context.Context) (any, error) { return outcome() })
}

// notify sends every follower the current roster or a ping, and waits up to notifyTimeout for them to confirm it.
// A follower that confirms a ping has received all that this node sent before it.
func (t *Term) notify(k kind) {
	var confirmations []<-chan struct{}
	t.mu.Lock()
	var roster []access.Listing
	if k == kindRoster && t.ctx.Err() == nil {
		roster = t.gateway.Tokens.Roster()
		_ = t.relay.applyRoster(roster) // it logs its own error
	} else {
		k = kindPing
	}
	for s := range t.sessions {
		confirmations = append(confirmations, s.notify(k, roster))
	}
	t.mu.Unlock()

	ctx, cancel := context.WithTimeout(t.ctx, notifyTimeout)
	defer cancel()
	for _, confirmed := range confirmations {
		select {
		case <-confirmed:
		case <-ctx.Done():
		}
	}
}
