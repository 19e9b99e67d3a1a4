package relay

import (
	"context"
	"maps"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/gateway"
	"github.com/tandem-mq/tandem/gateway/access"
	"github.com/tandem-mq/tandem/internal/memory"
)

// mostTries bounds how often an order is sent again after the loss of a leader, in case it is the cause.
const mostTries = 3

// An answer that finds no room waits for gracePeriod before a client is cut off for it, and for answerWait in all.
// That is longer than a client that has stopped reading is given.
const (
	gracePeriod = 250 * time.Millisecond
	answerWait  = 5 * time.Second
)

// link is a node's end of its connection to the leader.
type link struct {
	relay *Relay
	wire  *wire

	mu     sync.Mutex
	lastID uint64
	// pending is nil once the link has ended.
	pending map[uint64]*order
}

// take implements route.
func (l *link) take(o *order) bool {
	if o.isCaptured() {
		o.settle(nil, errTermOver)
		return true
	}
	// Encoded first, since the order is another goroutine's once it is pending.
	body := l.relay.buffers.Get()
	defer l.relay.buffers.Put(body)
	o.begin()
	*body = l.encode(*body, o)
	l.mu.Lock()
	if l.pending == nil {
		l.mu.Unlock()
		return false
	}
	l.lastID++
	id := l.lastID
	l.pending[id] = o
	o.id.Store(id)
	o.link.Store(l)
	l.mu.Unlock()
	l.wire.send(o.kind, id, func(dst []byte) []byte { return append(dst, *body...) })
	if o.withdrawn.Load() {
		l.cancel(o)
	}
	return true
}

func (l *link) encode(dst []byte, o *order) []byte {
	if o.kind == kindNext || o.kind == kindClose {
		return core.AppendUvarints(dst, o.subscription)
	}
	name := ""
	if o.op != nil {
		name = o.op.Name
	}
	return l.relay.codec.append(core.AppendSized(core.AppendSized(dst, name), o.digest()), o.request)
}

func (l *link) cancel(o *order) {
	id := o.id.Load()
	l.mu.Lock()
	isPending := l.pending[id] == o
	l.mu.Unlock()
	if isPending {
		l.wire.send(kindCancel, id, nil)
	}
}

// readLoop waits only for the leader, and briefly for memory. It calls greeted at the first roster, and reports whether the leader said goodbye.
func (l *link) readLoop(greeted func()) (bye bool) {
	for greeted = sync.OnceFunc(greeted); ; {
		f, err := l.wire.read()
		if err != nil {
			return false
		}
		switch f.kind {
		case kindAnswer, kindError:
			l.settle(f)
		case kindRoster:
			var roster []access.Listing
			if err := l.relay.codec.decode(f.body, &roster, false); err != nil || l.relay.adopt(roster) != nil {
				return false
			}
			greeted()
			fallthrough
		case kindPing:
			l.wire.send(kindNoted, f.id, nil)
		case kindBye:
			return true
		}
	}
}

func (l *link) settle(f frame) {
	l.mu.Lock()
	o := l.pending[f.id]
	delete(l.pending, f.id)
	l.mu.Unlock()
	if o == nil {
		return
	}
	if o.kind == kindCall || o.kind == kindNext {
		o.memory = l.reserve(len(f.body))
	}
	if f.kind == kindError {
		o.settle(nil, decodeError(f.body))
		return
	}
	var answer any = &api.Nothing{}
	switch o.kind {
	case kindCall:
		answer = reflect.New(o.op.Answer).Interface()
	case kindNext:
		answer = &api.Push{}
	case kindSubscribe:
		answer = &api.Subscribed{}
	}
	if err := l.relay.codec.decode(f.body, answer, false); err != nil {
		o.settle(nil, err)
	} else if subscribed, ok := answer.(*api.Subscribed); ok {
		o.settle(l.subscription(f.id, *subscribed), nil)
	} else {
		o.settle(answer, nil)
	}
}

// reserve counts an answer that has come from the leader. While there is no room it holds up the link, and so the leader,
// until clients have taken their answers or been cut off. The answer cannot be refused, so it is then counted in any case.
func (l *link) reserve(bytes int) *memory.Reservation {
	reserved := l.relay.memory.Reservation(memory.Messages, nil)
	await := func(longest time.Duration) bool {
		ctx, cancel := context.WithTimeout(l.relay.ctx, longest)
		defer cancel()
		return reserved.Await(ctx, bytes) == nil
	}
	if reserved.Cover(bytes) || await(gracePeriod) {
		return reserved
	}
	l.relay.memory.CutOffGreediest()
	if !await(answerWait) {
		reserved.Set(bytes)
	}
	return reserved
}

// subscription asks for each delivery, so that a slow client holds nothing but its own subscription up.
func (l *link) subscription(id uint64, subscribed api.Subscribed) *gateway.Subscription {
	ask := func(ctx context.Context, k kind) (any, error) {
		o := newOrder(k, nil, nil, nil)
		o.subscription = id
		if !l.take(o) {
			return nil, errTermOver
		}
		return l.relay.await(ctx, o)
	}
	return &gateway.Subscription{
		Subscribed: subscribed,
		Next: func(ctx context.Context) (*api.Push, error) {
			answer, err := ask(ctx, kindNext)
			push, _ := answer.(*api.Push)
			return push, err
		},
		Close: func() { _, _ = ask(context.Background(), kindClose) }, // a leader that has lost the link closes it by itself
	}
}

// end returns the orders that another leader may be given, oldest first, and fails the rest.
func (l *link) end(bye bool) (back []*order) {
	l.wire.tunnel.CloseWith(nil)
	l.mu.Lock()
	pending := l.pending
	l.pending = nil
	l.mu.Unlock()
	for _, id := range slices.Sorted(maps.Keys(pending)) {
		switch o := pending[id]; {
		case bye, o.isHarmless() && o.tries < mostTries:
			back = append(back, o)
		case o.isHarmless():
			o.settle(nil, errNoLeader)
		default:
			o.settle(nil, errLinkLost)
		}
	}
	return back
}
