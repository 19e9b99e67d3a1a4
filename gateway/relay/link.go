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

// maxAttempts bounds how often a call is tried when leaders are lost under it, in case the call is the cause.
const maxAttempts = 3

// When an answer finds no room in the memory budget, the link waits gracePeriod, disconnects the client that holds the
// most, and then waits up to answerWait. By then any client that has stopped reading has been disconnected too.
const (
	gracePeriod = 250 * time.Millisecond
	answerWait  = 5 * time.Second
)

// link is a follower's end of its connection to the leader. The other end is a session.
type link struct {
	relay *Relay
	conn  *frameConn

	mu     sync.Mutex
	lastID uint64
	// inFlight has the requests that await an answer, by id. It is nil once the link has ended.
	inFlight map[uint64]*request
}

// offer implements route.
func (l *link) offer(req *request) bool {
	if req.isCaptured() {
		req.complete(nil, errTermOver)
		return true
	}
	// Encode it first: once it is in flight, another goroutine may complete or resend it.
	body := l.relay.buffers.Get()
	defer l.relay.buffers.Put(body)
	req.beginAttempt()
	*body = l.encode(*body, req)
	l.mu.Lock()
	if l.inFlight == nil {
		l.mu.Unlock()
		return false
	}
	l.lastID++
	id := l.lastID
	l.inFlight[id] = req
	req.id.Store(id)
	req.link.Store(l)
	l.mu.Unlock()
	l.conn.send(req.kind, id, func(dst []byte) []byte { return append(dst, *body...) })
	if req.withdrawn.Load() {
		l.cancel(req)
	}
	return true
}

func (l *link) encode(dst []byte, req *request) []byte {
	if req.kind == kindNext || req.kind == kindClose {
		return core.AppendUvarints(dst, req.subscription)
	}
	dst = core.AppendSized(dst, req.wireName())
	dst = core.AppendSized(dst, req.digest())
	return l.relay.codec.append(dst, req.payload)
}

// cancel asks the leader to stop waiting for a request. The leader still answers it.
func (l *link) cancel(req *request) {
	id := req.id.Load()
	l.mu.Lock()
	isInFlight := l.inFlight[id] == req
	l.mu.Unlock()
	if isInFlight {
		l.conn.send(kindCancel, id, nil)
	}
}

// readLoop handles the leader's frames until the link ends, and reports whether the leader said goodbye. It calls
// onReady after the first roster. It blocks only on the leader, and briefly for memory.
func (l *link) readLoop(onReady func()) (bye bool) {
	onReady = sync.OnceFunc(onReady)
	for {
		f, err := l.conn.read()
		if err != nil {
			return false
		}
		switch f.kind {
		case kindAnswer, kindError:
			l.handleAnswer(f)
		case kindRoster:
			var roster []access.Listing
			if err := l.relay.codec.decode(f.body, &roster, false); err != nil {
				return false
			}
			if err := l.relay.applyRoster(roster); err != nil {
				return false
			}
			onReady()
			l.conn.send(kindAck, f.id, nil)
		case kindPing:
			l.conn.send(kindAck, f.id, nil)
		case kindBye:
			return true
		}
	}
}

// handleAnswer completes the request that an answer or error frame belongs to.
func (l *link) handleAnswer(f frame) {
	l.mu.Lock()
	req := l.inFlight[f.id]
	delete(l.inFlight, f.id)
	l.mu.Unlock()
	if req == nil {
		return
	}
	if req.kind == kindCall || req.kind == kindNext {
		req.memory = l.reserve(len(f.body))
	}
	if f.kind == kindError {
		req.complete(nil, decodeError(f.body))
		return
	}
	var answer any = &api.Nothing{}
	switch req.kind {
	case kindCall:
		answer = reflect.New(req.op.Answer).Interface()
	case kindNext:
		answer = &api.Push{}
	case kindSubscribe:
		answer = &api.Subscribed{}
	}
	if err := l.relay.codec.decode(f.body, answer, false); err != nil {
		req.complete(nil, err)
	} else if subscribed, ok := answer.(*api.Subscribed); ok {
		req.complete(l.subscription(f.id, *subscribed), nil)
	} else {
		req.complete(answer, nil)
	}
}

// reserve counts an answer from the leader in the node's memory budget. While there is no room it holds up the link,
// and so the leader, until clients have taken their answers or been disconnected. The answer has already arrived and
// cannot be refused, so in the end it is counted even without room.
func (l *link) reserve(bytes int) *memory.Reservation {
	reserved := l.relay.memory.Reservation(memory.Messages, nil)
	await := func(longest time.Duration) bool {
		ctx, cancel := context.WithTimeout(l.relay.ctx, longest)
		defer cancel()
		return reserved.Await(ctx, bytes) == nil
	}
	covered := reserved.Cover(bytes)
	if !covered {
		covered = await(gracePeriod)
	}
	if covered {
		return reserved
	}
	l.relay.memory.CutOffGreediest()
	covered = await(answerWait)
	if !covered {
		reserved.Set(bytes)
	}
	return reserved
}

// subscription returns the local handle of a subscription on the leader. It asks for each delivery separately, so a
// slow client holds up only its own subscription and not the link.
func (l *link) subscription(id uint64, subscribed api.Subscribed) *gateway.Subscription {
	ask := func(ctx context.Context, k kind) (any, error) {
		req := newRequest(k, nil, nil, nil)
		req.subscription = id
		accepted := l.offer(req)
		if !accepted {
			return nil, errTermOver
		}
		return l.relay.await(ctx, req)
	}
	return &gateway.Subscription{
		Subscribed: subscribed,
		Next: func(ctx context.Context) (*api.Push, error) {
			answer, err := ask(ctx, kindNext)
			push, _ := answer.(*api.Push)
			return push, err
		},
		// An error does not matter: a leader that has lost the link closes the subscription by itself.
		Close: func() { _, _ = ask(context.Background(), kindClose) },
	}
}

// end closes the link. It returns the unanswered requests that may go to another leader, oldest first, and fails the
// rest.
func (l *link) end(bye bool) (resend []*request) {
	l.conn.tunnel.CloseWith(nil)
	l.mu.Lock()
	unanswered := l.inFlight
	l.inFlight = nil
	l.mu.Unlock()

	for _, id := range slices.Sorted(maps.Keys(unanswered)) {
		req := unanswered[id]
		switch {
		case bye, req.isSafeToRetry() && req.attempts < maxAttempts:
			resend = append(resend, req)
		case req.isSafeToRetry():
			req.complete(nil, errNoLeader)
		default:
			req.complete(nil, errLinkLost)
		}
	}
	return resend
}
