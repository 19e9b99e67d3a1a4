package kafka

import (
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/gateway/load"
	"github.com/tandem-mq/tandem/internal/memory"
)

// queuedRequests is how many requests of one connection may wait for their turn before it is no longer read.
const queuedRequests = 256

// exchange is one request, from when its frame begins to arrive until its response has been encoded.
type exchange struct {
	header
	// contents is valid once isInspected is set.
	contents    frameContents
	isInspected bool
	claim       load.Claim
	// heavy is set if the claim also counts toward those of all heavy requests.
	heavy *memory.Reservation
	// weight is the memory that was claimed for the frame and for what it decodes to.
	weight int
	// frame is set if the request points into a pooled buffer.
	frame  *[]byte
	finish finisher
	// hasStarted is set if the reader has begun its work, so that finish must run whatever happens.
	hasStarted bool
}

// isBarrier reports whether later requests must not start before this one has finished. A Fetch changes nothing, and
// a client that produces and consumes over one connection would otherwise have each Produce wait for it.
func (e *exchange) isBarrier() bool { return !e.hasStarted && kmsg.Key(e.key) != kmsg.Fetch }

// backlog is a connection's unanswered requests. The reader adds to it and may wait for it to shrink. It needs no way
// out of that wait, since the answerer always gets to the end of the queue.
type backlog struct {
	queue chan *exchange

	mu     sync.Mutex
	shrunk sync.Cond
	// These count the request that the answerer is working on too.
	requests, barriers, bytes int
	// lastAnswer is when a request last left.
	lastAnswer time.Time
}

func (b *backlog) init() {
	b.queue = make(chan *exchange, queuedRequests)
	b.shrunk.L = &b.mu
}

func (b *backlog) add(e *exchange) {
	b.mu.Lock()
	b.count(e, 1)
	b.mu.Unlock()
	b.queue <- e
}

func (b *backlog) remove(e *exchange) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.count(e, -1)
	b.lastAnswer = time.Now()
	b.shrunk.Signal()
}

// count adds a request to the counts, or with a sign of -1 takes it out. The caller holds mu.
func (b *backlog) count(e *exchange, sign int) {
	b.requests += sign
	b.bytes += sign * e.weight
	if e.isBarrier() {
		b.barriers += sign
	}
}

// awaitRoom returns when another request may be read. A client that sends without reading thus cannot use up the
// server's memory for requests. If the request will start at once, it also waits for those that it must not overtake.
func (b *backlog) awaitRoom(startsAtOnce bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for b.bytes >= core.SocketBytes || startsAtOnce && b.barriers > 0 {
		b.shrunk.Wait()
	}
}

func (b *backlog) awaitEmpty() {
	b.mu.Lock()
	defer b.mu.Unlock()
	for b.requests > 0 {
		b.shrunk.Wait()
	}
}

// idleSince returns since when the client has had nothing to wait for.
func (b *backlog) idleSince() time.Time {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.requests > 0 {
		return time.Now()
	}
	return b.lastAnswer
}
