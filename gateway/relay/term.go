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
	// noticeTime is how long a change of tokens or captures waits for a node that does not confirm it.
	noticeTime = time.Second
)

// Term is this node's time as the leader.
type Term struct {
	relay   *Relay
	gateway *gateway.Gateway
	store   *store.Store
	// ctx ends the calls that wait.
	ctx       context.Context
	interrupt context.CancelCauseFunc
	// The gates are locked for good when the term ends: first no call starts, then none reads the store.
	starting, reading sync.RWMutex
	unfinished        atomic.Int64

	// mu also keeps rosters in order.
	mu       sync.Mutex
	sessions map[*session]struct{}
}

// Lead has g, whose engines run on s, take the calls of all nodes until End.
func (r *Relay) Lead(g *gateway.Gateway, s *store.Store) (*Term, error) {
	t := &Term{relay: r, gateway: g, store: s, sessions: map[*session]struct{}{}}
	t.ctx, t.interrupt = context.WithCancelCause(context.Background())
	if err := g.Tokens.UseSlots(s); err != nil {
		return nil, err
	}
	if err := r.adopt(g.Tokens.Roster()); err != nil {
		return nil, err
	}
	g.ConnectNATS(func() {
		r.door.Recapture()
		t.notify(kindPing)
	})
	r.term.Store(t)
	r.door.Recapture()
	r.elected.Send()
	return t, nil
}

// End answers what it can, and resigns. Leases and members of subscriptions stay, for the next leader.
func (t *Term) End() {
	// Captured messages stop coming first, so that those on their way are still taken.
	t.relay.term.Store(nil)
	t.relay.door.Recapture()
	t.starting.Lock()
	t.interrupt(errTermOver)
	for deadline := time.Now().Add(drainTime); t.unfinished.Load() > 0 && time.Now().Before(deadline); {
		time.Sleep(time.Millisecond)
	}
	t.store.Resign()
	t.reading.Lock()
}

// take implements route.
func (t *Term) take(o *order) bool {
	if o.kind == kindAttend {
		o.settle(nil, nil) // this node's door is the leader's
		return true
	}
	var op *gateway.Operation
	if o.op != nil {
		op, _ = t.gateway.Forwarded(o.op.Name) // the table is the same
	}
	o.begin()
	call, started := t.start(op, o.digest(), o.request)
	if started {
		o.local = &call
		close(o.done)
	}
	return started
}

func callerOf(tokens *access.Tokens, digest []byte) (*access.Caller, error) {
	if len(digest) != len(access.Digest{}) {
		return tokens.Admin(), nil // nodes trust each other
	}
	return tokens.ByDigest(access.Digest(digest))
}

// start begins an operation, or without one a subscription, unless the term is ending.
func (t *Term) start(op *gateway.Operation, digest []byte, request any) (gateway.Call, bool) {
	if !t.starting.TryRLock() {
		return gateway.Call{}, false
	}
	defer t.starting.RUnlock()
	mark := t.store.Mark()
	t.unfinished.Add(1)
	var call gateway.Call
	switch caller, err := callerOf(t.gateway.Tokens, digest); {
	case err != nil:
		call = gateway.Failed(err)
	case op == nil:
		call = t.gateway.Subscribe(caller, request.(*api.SubscribeRequest))
	case op.Action == access.Administer && op.Method != http.MethodGet:
		call = t.changingTokens(op.Start(caller, request))
	default:
		call = op.Start(caller, request)
	}
	harmless := (&order{op: op, request: request}).isHarmless()
	return gateway.Deferred(func(ctx context.Context) (answer any, err error) {
		defer t.unfinished.Add(-1)
		if op != nil && op.Slow {
			// Once the term has ended, read does not finish the call.
			defer call.Abandon()
			// A write of several turns may have had some of them.
			if answer, err = t.read(ctx, call.Finish); !harmless && errors.Is(err, core.Unavailable) && t.isOver() {
				return nil, errCutShort
			}
		} else {
			answer, err = call.Finish(ctx)
		}
		if sub, ok := answer.(*gateway.Subscription); ok {
			return t.confirmSubscription(mark, sub)
		}
		// A read waits for others' writes, and their fate is not its own.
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

// confirm keeps a leader that has been replaced without knowing it from answering. It is free after a write.
func (t *Term) confirm(mark store.Mark, answer any, err error) (any, error) {
	if err != nil && (errors.Is(err, core.OutcomeUnknown) || errors.Is(err, core.Unavailable) || errors.Is(err, core.Busy)) {
		return nil, err
	}
	if t.store.Confirm(mark) != nil {
		return nil, errTermOver
	}
	return answer, err
}

func (t *Term) confirmSubscription(mark store.Mark, sub *gateway.Subscription) (any, error) {
	answer, err := t.confirm(mark, t.guard(sub), nil)
	if err != nil {
		sub.Abandon()
	}
	return answer, err
}

// read runs what may wait, and may read the store, for no longer than the term.
func (t *Term) read(ctx context.Context, finish func(context.Context) (any, error)) (any, error) {
	if !t.reading.TryRLock() {
		return nil, errTermOver
	}
	defer t.reading.RUnlock()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(t.ctx, func() { cancel(errTermOver) })()
	return finish(ctx)
}

func (t *Term) guard(sub *gateway.Subscription) *gateway.Subscription {
	return &gateway.Subscription{
		Subscribed: sub.Subscribed,
		Next: func(ctx context.Context) (*api.Push, error) {
			// Counted, so that what an interrupted delivery has leased is given back before the term ends.
			t.unfinished.Add(1)
			defer t.unfinished.Add(-1)
			if t.ctx.Err() != nil {
				return nil, errTermOver
			}
			answer, err := t.read(ctx, func(ctx context.Context) (any, error) { return sub.Next(ctx) })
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

// changingTokens tells all nodes as soon as the change is on disk, however late its caller comes for the answer.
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

// notify returns when every node has the roster, or has heard all that this one sent before a ping.
func (t *Term) notify(k kind) {
	var noted []<-chan struct{}
	t.mu.Lock()
	var roster []access.Listing
	if k == kindRoster && t.ctx.Err() == nil {
		roster = t.gateway.Tokens.Roster()
		_ = t.relay.adopt(roster) // it has logged the fault
	} else {
		k = kindPing
	}
	for s := range t.sessions {
		noted = append(noted, s.notify(k, roster))
	}
	t.mu.Unlock()
	patience, cancel := context.WithTimeout(t.ctx, noticeTime)
	defer cancel()
	for _, each := range noted {
		select {
		case <-each:
		case <-patience.Done():
		}
	}
}
