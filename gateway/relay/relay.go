// Package relay takes the calls of a cluster's node to the leader, whichever node that is. Calls keep
// their order, also across a handover, and no write is sent twice unless the first leader said that it never began.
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

// Door is the node's NATS door.
type Door interface {
	Recapture()
	Listen(*access.Caller) error
	AwaitCaptured(*access.Caller) (stored <-chan struct{})
	Callers() []*access.Caller
}

// Relay is a node's gateway.Forwarder.
type Relay struct {
	logger  *slog.Logger
	tokens  *access.Tokens
	codec   codec
	buffers gateway.Buffers
	memory  *memory.Budget
	hold    hold
	door    Door
	// term is set while this node leads, and elected fires when it is.
	term    atomic.Pointer[Term]
	elected store.Signal
	// adopting admits one roster at a time.
	adopting sync.Mutex

	ctx     context.Context
	stop    context.CancelFunc
	running sync.WaitGroup
}

// New holds all calls until Start.
func New(adminSecret string, limits core.Limits, logger *slog.Logger) *Relay {
	r := &Relay{logger: logger, elected: store.NewSignal()}
	r.hold.codec, r.hold.limit, r.hold.routed = &r.codec, limits.InFlightBytes, make(chan struct{})
	r.tokens = access.NewMirror(adminSecret, r.hold.awaitRoute)
	r.ctx, r.stop = context.WithCancel(context.Background())
	return r
}

// CountIn has the answers that come from the leader count toward a budget. It must come before Run.
func (r *Relay) CountIn(budget *memory.Budget) { r.memory = budget }

// Tokens are what the node's doors check secrets against. They follow the leader's.
func (r *Relay) Tokens() *access.Tokens { return r.tokens }

func (r *Relay) adopt(roster []access.Listing) error {
	r.adopting.Lock()
	defer r.adopting.Unlock()
	err := r.tokens.Adopt(roster)
	if err != nil {
		r.logger.Error("the leader's tokens cannot be read; run the same release on all nodes", "error", err)
	}
	return err
}

// Run has the relay follow the node's leader until Close. It must come before the node's Start.
func (r *Relay) Run(node *replica.Node, tunnels *transport.Tunnels, door Door) {
	r.door = door
	tunnels.Handle(service, r.serve)
	r.running.Go(func() {
		for r.ctx.Err() == nil {
			leader, changed := node.Leader()
			var again <-chan time.Time
			if t := r.term.Load(); t != nil {
				r.useTerm(t)
				continue
			} else if leader != "" && leader != node.View().Self.Name {
				r.useLink(tunnels.Dial(leader, service))
				again = time.After(redialPause)
			}
			select {
			case <-again:
			case <-changed:
			case <-r.elected:
			case <-r.ctx.Done():
			}
		}
	})
}

func (r *Relay) useTerm(t *Term) {
	r.hold.open(t)
	select {
	case <-t.ctx.Done():
	case <-r.ctx.Done():
	}
	r.hold.shut(nil)
}

func (r *Relay) useLink(tunnel *transport.Tunnel) {
	defer context.AfterFunc(r.ctx, func() { tunnel.CloseWith(nil) })()
	l := &link{relay: r, wire: newWire(tunnel), pending: map[uint64]*order{}}
	var opening sync.WaitGroup
	bye := l.readLoop(func() {
		opening.Go(func() {
			r.hold.open(l)
			for _, caller := range r.door.Callers() {
				l.take(newOrder(kindAttend, nil, caller, &api.Nothing{}))
			}
		})
	})
	back := l.end(bye)
	opening.Wait()
	r.hold.shut(back)
}

// Ready says why the node cannot serve now, if so.
func (r *Relay) Ready() error {
	if r.hold.route.Load() == nil {
		return errNoLeader
	}
	return nil
}

// Start implements gateway.Forwarder.
func (r *Relay) Start(op *gateway.Operation, caller *access.Caller, request any) gateway.Call {
	o := newOrder(kindCall, op, caller, request)
	r.hold.submit(o)
	return gateway.Deferred(func(ctx context.Context) (any, error) {
		for {
			answer, err := r.await(ctx, o)
			if errors.Is(err, core.Unavailable) && o.isCaptured() {
				return nil, errCaptured
			}
			// A link's orders are handed back by its goodbye. Those of this node's own term come back here.
			if !errors.Is(err, errTermOver) || o.local == nil || !o.isHarmless() || o.tries >= mostTries || ctx.Err() != nil {
				return answer, err
			}
			again := newOrder(kindCall, op, caller, request)
			again.tries, again.sent = o.tries, o.sent
			o = again
			r.hold.submit(o)
		}
	})
}

// await returns an order's outcome. Only one that may take long ends with the context.
func (r *Relay) await(ctx context.Context, o *order) (any, error) {
	if o.isSlow() {
		select {
		case <-o.done:
		case <-ctx.Done():
			r.hold.withdraw(o)
		}
	}
	<-o.done
	if o.local != nil {
		return o.local.Finish(ctx)
	}
	memory.HoldOf(ctx).Adopt(o.memory)
	if o.withdrawn.Load() && errors.Is(o.err, core.Unavailable) {
		return nil, store.Interrupted(ctx)
	}
	return o.answer, o.err
}

// Captures implements gateway.Forwarder.
func (r *Relay) Captures() ([]gateway.Capture, error) {
	if t := r.term.Load(); t != nil {
		if captures, err := t.gateway.Captures(); !errors.Is(err, core.Unavailable) {
			return captures, err
		}
	}
	return nil, nil
}

// Leading returns the gateway that has the engines, or nil unless this node leads.
func (r *Relay) Leading() *gateway.Gateway {
	if t := r.term.Load(); t != nil {
		return t.gateway
	}
	return nil
}

// Attend implements gateway.Forwarder. Each new link tells its leader of all callers anyway.
func (r *Relay) Attend(caller *access.Caller) {
	if o, to := newOrder(kindAttend, nil, caller, &api.Nothing{}), r.hold.route.Load(); to != nil && (*to).take(o) {
		<-o.done
	}
}

// Close fails the calls that are left.
func (r *Relay) Close() {
	r.stop()
	r.running.Wait()
	r.hold.close()
}
