package relay

import (
	"container/list"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tandem-mq/tandem/core"
)

// pendingTimeout is how long a request waits for a leader. It is long enough to hide an orderly handover, and short
// enough that a caller hears of an election.
const pendingTimeout = 2 * time.Second

// route is a way to the leader: this node's own Term, or a link to another node.
type route interface {
	// offer reports whether the route has accepted the request. Once it has refused one, it refuses all.
	offer(*request) bool
}

// pendingQueue passes requests to the route in the order in which they come, and keeps them while there is none.
type pendingQueue struct {
	codec *codec
	// limit bounds bytes.
	limit int
	// route is set only after the queue has been emptied into it, so a request that skips mu overtakes none.
	route atomic.Pointer[route]

	mu       sync.Mutex
	requests list.List
	bytes    int
	timer    *time.Timer
	// routed is closed while there is a route.
	routed chan struct{}
	closed bool
}

// submit offers a request to the route, and queues it if there is none or the route refuses.
func (q *pendingQueue) submit(req *request) {
	tried := q.route.Load()
	for {
		if tried != nil {
			accepted := (*tried).offer(req)
			if accepted {
				return
			}
		}

		q.mu.Lock()
		current := q.route.Load()
		if current == tried {
			q.enqueue(req, false)
			q.mu.Unlock()
			return
		}
		q.mu.Unlock()
		tried = current
	}
}

// enqueue puts a request at the back of the queue, or at the front if it is older than all that wait. An older one is
// taken even if the queue is full. A request that must not go to another leader fails instead. The caller holds mu.
func (q *pendingQueue) enqueue(req *request, older bool) {
	const overhead = 256
	if req.isTiedToLeader() || req.withdrawn.Load() || q.closed {
		req.complete(nil, errTermOver)
		return
	}

	req.queuedAt = time.Now()
	req.bytes = overhead + len(q.codec.append(nil, req.payload))
	switch {
	case older || q.requests.Len() == 0:
		req.element = q.requests.PushFront(req)
	case q.bytes+req.bytes <= q.limit:
		req.element = q.requests.PushBack(req)
	default:
		req.complete(nil, core.Errorf(core.Unavailable,
			"the cluster has no leader, and this node holds all the requests that it can; try again shortly"))
		return
	}
	q.bytes += req.bytes
	if q.timer == nil {
		q.timer = time.AfterFunc(pendingTimeout, q.expire)
	}
}

// remove takes a request out of the queue. The caller holds mu.
func (q *pendingQueue) remove(req *request) {
	q.requests.Remove(req.element)
	req.element = nil
	q.bytes -= req.bytes
}

// failMatching fails the queued requests that match. The caller holds mu.
func (q *pendingQueue) failMatching(matches func(*request) bool) {
	for element := q.requests.Front(); element != nil; {
		req := element.Value.(*request)
		element = element.Next()
		if matches(req) {
			q.remove(req)
			req.complete(nil, errNoLeader)
		}
	}
}

// expire fails the requests that have waited too long, and runs again for as long as any are left.
func (q *pendingQueue) expire() {
	const interval = pendingTimeout / 20
	q.mu.Lock()
	defer q.mu.Unlock()
	q.failMatching(func(req *request) bool { return time.Since(req.queuedAt) >= pendingTimeout })
	q.timer = nil
	if q.requests.Len() > 0 {
		q.timer = time.AfterFunc(interval, q.expire)
	}
}

// withdraw makes a request end soon, whether it is queued or in flight on a link.
func (q *pendingQueue) withdraw(req *request) {
	req.withdrawn.Store(true)
	q.mu.Lock()
	if req.element != nil {
		q.remove(req)
		req.complete(nil, errNoLeader)
	}
	q.mu.Unlock()
	if l := req.link.Load(); l != nil {
		l.cancel(req)
	}
}

// setRoute gives a new route the queued requests, and then makes it the route for all that follow.
// If the route refuses one, the rest stay queued and there is still no route.
func (q *pendingQueue) setRoute(to route) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for q.requests.Len() > 0 {
		req := q.requests.Front().Value.(*request)
		q.remove(req)
		q.mu.Unlock()
		accepted := to.offer(req)
		q.mu.Lock()
		if !accepted {
			q.enqueue(req, true)
			return
		}
	}
	q.route.Store(&to)
	close(q.routed)
}

// clearRoute is called when a route has ended. The requests to resend are older than all that wait, so they go first.
func (q *pendingQueue) clearRoute(resend []*request) {
	q.mu.Lock()
	defer q.mu.Unlock()
	old := q.route.Swap(nil)
	if old != nil {
		q.routed = make(chan struct{})
	}
	for _, req := range slices.Backward(resend) {
		q.enqueue(req, true)
	}
}

// awaitRoute waits for a route, for as long as a request would.
func (q *pendingQueue) awaitRoute() error {
	q.mu.Lock()
	routed := q.routed
	q.mu.Unlock()
	select {
	case <-routed:
		return nil
	case <-time.After(pendingTimeout):
		return errNoLeader
	}
}

func (q *pendingQueue) close() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.closed = true
	q.failMatching(func(*request) bool { return true })
}
