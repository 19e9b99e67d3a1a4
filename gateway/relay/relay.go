package relay

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/replica"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/core/transport"
	"github.com/tandem-mq/tandem/gateway"
	"github.com/tandem-mq/tandem/gateway/access"
	"github.com/tandem-mq/tandem/internal/memory"
)

const (
	service = "relay"
	// redialPause keeps a node from hammering a leader that turns it away.
	redialPause = 20 * time.Millisecond
)

// Door is what the relay needs of the node's NATS protocol server.
type Door interface {
	// Recapture makes the node capture the subjects that [Relay.Captures] lists.
	Recapture()
	// Listen makes the node hear a token's NATS clients, even if none is connected to this node.
	Listen(*access.Caller) error
	// AwaitCaptured returns once the messages that were captured from a caller so far have been started.
	// stored, unless nil, is closed when they are on disk.
	AwaitCaptured(*access.Caller) (stored <-chan struct{})
	// Callers lists the callers that this node listens for.
	Callers() []*access.Caller
}

// Relay is a node's gateway.Forwarder.
type Relay struct {
	logger  *slog.Logger
	tokens  *access.Tokens
	codec   codec
	buffers gateway.Buffers
	memory  *memory.Budget
	pending pendingQueue
	nats    Door
	// term is set while this node leads, and elected fires when it becomes set.
	term    atomic.Pointer[Term]
	elected store.Signal
	// rosterMu lets one roster, the leader's list of tokens, be applied at a time.
	rosterMu sync.Mutex

	ctx     context.Context
	stop    context.CancelFunc
	running sync.WaitGroup
}

// New returns a relay that has no route yet. Calls wait in its pending queue until Run has found a leader.
func New(adminSecret string, limits core.Limits, logger *slog.Logger) *Relay {
	r := &Relay{logger: logger, elected: store.NewSignal()}
	r.pending.codec = &r.codec
	r.pending.limit = limits.InFlightBytes
	r.pending.routed = make(chan struct{})
	r.tokens = access.NewMirror(adminSecret, r.pending.awaitRoute)
	r.ctx, r.stop = context.WithCancel(context.Background())
	return r
}

// CountIn makes the answers that come from the leader count toward a memory budget. Call it before Run.
func (r *Relay) CountIn(budget *memory.Budget) { r.memory = budget }

// Tokens returns what the node's protocols check secrets against: a mirror of the leader's tokens.
func (r *Relay) Tokens() *access.Tokens { return r.tokens }

// applyRoster replaces the node's tokens with the leader's.
func (r *Relay) applyRoster(roster []access.Listing) error {
	r.rosterMu.Lock()
	defer r.rosterMu.Unlock()
	err := r.tokens.Adopt(roster)
	if err != nil {
		r.logger.Error("the leader's tokens cannot be read; run the same release on all nodes", "error", err)
	}
	return err
}

// Run makes the relay follow the cluster's leader until Close. Call it before the node's Start.
func (r *Relay) Run(node *replica.Node, tunnels *transport.Tunnels, nats Door) {
	r.nats = nats
	tunnels.Handle(service, r.serve)
	r.running.Go(func() {
		for r.ctx.Err() == nil {
			leader, changed := node.Leader()
			if t := r.term.Load(); t != nil {
				r.useTerm(t)
				continue
			}

			var redial <-chan time.Time
			if leader != "" && leader != node.View().Self.Name {
				r.useLink(tunnels.Dial(leader, service))
				redial = time.After(redialPause)
			}
			select {
			case <-redial:
			case <-changed:
			case <-r.elected:
			case <-r.ctx.Done():
			}
		}
	})
}

// useTerm routes requests to this node's own term, and returns when that has ended.
func (r *Relay) useTerm(t *Term) {
	r.pending.setRoute(t)
	select {
	case <-t.ctx.Done():
	case <-r.ctx.Done():
	}
	r.pending.clearRoute(nil)
}

// useLink routes requests over a tunnel to the leader, and returns when the link has ended.
func (r *Relay) useLink(tunnel *transport.Tunnel) {
	stop := context.AfterFunc(r.ctx, func() { tunnel.CloseWith(nil) })
	defer stop()

	l := &link{relay: r, conn: newFrameConn(tunnel), inFlight: map[uint64]*request{}}
	var opening sync.WaitGroup
	bye := l.readLoop(func() {
		// Sending may block until the leader's answers are read, so it must not hold up the read loop.
		opening.Go(func() {
			r.pending.setRoute(l)
			for _, caller := range r.nats.Callers() {
				l.offer(newRequest(kindListen, nil, caller, &api.Nothing{}))
			}
		})
	})

	resend := l.end(bye)
	opening.Wait()
	r.pending.clearRoute(resend)
}

// Ready returns nil if the node has a route to a leader, and otherwise the reason why it cannot serve.
func (r *Relay) Ready() error {
	if r.pending.route.Load() == nil {
		return errNoLeader
	}
	return nil
}

// Start implements gateway.Forwarder. The package's doc says when the call may be sent again.
func (r *Relay) Start(op *gateway.Operation, caller *access.Caller, payload any) gateway.Call {
	req := newRequest(kindCall, op, caller, payload)
	r.pending.submit(req)
	return gateway.Deferred(func(ctx context.Context) (any, error) {
		for {
			answer, err := r.await(ctx, req)
			if errors.Is(err, core.Unavailable) && req.isCaptured() {
				return nil, errCaptured
			}

			// Only calls that this node's own term interrupted are retried here. link.end handles those of a link.
			interrupted := errors.Is(err, errTermOver) && req.local != nil
			if !interrupted || !req.isSafeToRetry() || req.attempts >= maxAttempts || ctx.Err() != nil {
				return answer, err
			}
			retry := newRequest(kindCall, op, caller, payload)
			retry.attempts = req.attempts
			retry.sent = req.sent
			req = retry
			r.pending.submit(req)
		}
	})
}

// await returns a request's outcome. The end of the context withdraws only a request that may take long.
func (r *Relay) await(ctx context.Context, req *request) (any, error) {
	if req.isSlow() {
		select {
		case <-req.done:
		case <-ctx.Done():
			r.pending.withdraw(req)
		}
	}
	<-req.done

	if req.local != nil {
		return req.local.Finish(ctx)
	}
	memory.HoldOf(ctx).Adopt(req.memory)
	if req.withdrawn.Load() && errors.Is(req.err, core.Unavailable) {
		return nil, store.Interrupted(ctx)
	}
	return req.answer, req.err
}

// Captures implements gateway.Forwarder. Only the leader captures NATS messages.
func (r *Relay) Captures() ([]gateway.Capture, error) {
	t := r.term.Load()
	if t == nil {
		return nil, nil
	}
	captures, err := t.gateway.Captures()
	if errors.Is(err, core.Unavailable) {
		return nil, nil
	}
	return captures, err
}

// Leading returns the gateway that has the engines, or nil unless this node leads.
func (r *Relay) Leading() *gateway.Gateway {
	if t := r.term.Load(); t != nil {
		return t.gateway
	}
	return nil
}

// Attend implements gateway.Forwarder: it asks the leader to listen for a caller's NATS messages.
// Without a route it does nothing, since each new link tells its leader of all callers.
func (r *Relay) Attend(caller *access.Caller) {
	req := newRequest(kindListen, nil, caller, &api.Nothing{})
	to := r.pending.route.Load()
	if to == nil {
		return
	}
	accepted := (*to).offer(req)
	if accepted {
		<-req.done
	}
}

// Close stops following the leader, and fails the calls that still wait.
func (r *Relay) Close() {
	r.stop()
	r.running.Wait()
	r.pending.close()
}
