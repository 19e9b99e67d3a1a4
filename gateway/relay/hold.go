package relay

import (
	"container/list"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tandem-mq/tandem/core"
)

// holdTime is how long an order waits for a leader. It covers a handover; a caller should hear of an election.
const holdTime = 2 * time.Second

// route is a leader: this node's own term, or a link to another's.
type route interface {
	// take reports false, now and from now on, once the leader takes no more.
	take(*order) bool
}

// hold gives orders to the route in the order in which they come, and keeps them while there is none.
type hold struct {
	codec *codec
	limit int
	// route is set only while nothing is held.
	route atomic.Pointer[route]

	mu     sync.Mutex
	orders list.List
	bytes  int
	timer  *time.Timer
	// routed is closed while there is a route.
	routed chan struct{}
	closed bool
}

func (h *hold) submit(o *order) {
	for tried := h.route.Load(); tried == nil || !(*tried).take(o); {
		h.mu.Lock()
		if now := h.route.Load(); now != tried {
			h.mu.Unlock()
			tried = now
			continue
		}
		h.keep(o, false)
		h.mu.Unlock()
		return
	}
}

// keep holds an order behind all others, or, if it is older than they are, before them. The caller holds mu.
func (h *hold) keep(o *order, older bool) {
	const overhead = 256
	if o.isPinned() || o.withdrawn.Load() || h.closed {
		o.settle(nil, errTermOver)
		return
	}
	o.heldSince, o.bytes = time.Now(), overhead+len(h.codec.append(nil, o.request))
	switch {
	case older || h.orders.Len() == 0:
		o.place = h.orders.PushFront(o)
	case h.bytes+o.bytes <= h.limit:
		o.place = h.orders.PushBack(o)
	default:
		o.settle(nil, core.Errorf(core.Unavailable, "the cluster has no leader, and this node holds all the requests that it can; try again shortly"))
		return
	}
	h.bytes += o.bytes
	if h.timer == nil {
		h.timer = time.AfterFunc(holdTime, h.expire)
	}
}

// release takes a held order out. The caller holds mu.
func (h *hold) release(o *order) {
	h.orders.Remove(o.place)
	o.place, h.bytes = nil, h.bytes-o.bytes
}

// refuse ends the held orders that match. The caller holds mu.
func (h *hold) refuse(matches func(*order) bool) {
	for place := h.orders.Front(); place != nil; {
		o := place.Value.(*order)
		place = place.Next()
		if matches(o) {
			h.release(o)
			o.settle(nil, errNoLeader)
		}
	}
}

func (h *hold) expire() {
	const look = holdTime / 20
	h.mu.Lock()
	defer h.mu.Unlock()
	h.refuse(func(o *order) bool { return time.Since(o.heldSince) >= holdTime })
	h.timer = nil
	if h.orders.Len() > 0 {
		h.timer = time.AfterFunc(look, h.expire)
	}
}

// withdraw has an order end soon, wherever it is.
func (h *hold) withdraw(o *order) {
	o.withdrawn.Store(true)
	h.mu.Lock()
	if o.place != nil {
		h.release(o)
		o.settle(nil, errNoLeader)
	}
	h.mu.Unlock()
	if l := o.link.Load(); l != nil {
		l.cancel(o)
	}
}

// open gives a new route what is held, and then all that comes.
func (h *hold) open(to route) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for h.orders.Len() > 0 {
		o := h.orders.Front().Value.(*order)
		h.release(o)
		h.mu.Unlock()
		taken := to.take(o)
		h.mu.Lock()
		if !taken {
			h.keep(o, true)
			return
		}
	}
	h.route.Store(&to)
	close(h.routed)
}

// shut follows a route's end. What comes back from it is older than all that is held.
func (h *hold) shut(back []*order) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.route.Swap(nil) != nil {
		h.routed = make(chan struct{})
	}
	for _, o := range slices.Backward(back) {
		h.keep(o, true)
	}
}

// awaitRoute waits as long as an order would.
func (h *hold) awaitRoute() error {
	h.mu.Lock()
	routed := h.routed
	h.mu.Unlock()
	select {
	case <-routed:
		return nil
	case <-time.After(holdTime):
		return errNoLeader
	}
}

func (h *hold) close() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.closed = true
	h.refuse(func(*order) bool { return true })
}
