package transport

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"golang.org/x/sync/semaphore"
)

const (
	// pendingBytes bounds what is held for clients to read, and incomingBytes the large messages that are still
	// arriving. Both grow if Options allow larger messages.
	pendingBytes  = 64 << 20
	incomingBytes = 32 << 20
	// smallMessage is the size up to which a message reserves no room, either on its way in or as an answer.
	smallMessage = 16 << 10
	// clientBacklog is how far a client may be behind before its next answer waits.
	clientBacklog = 2 << 20
	// While others wait for room, a client is cut off if one write to it has taken longer than stalledAfter, or one
	// message from it longer than slowAfter.
	stalledAfter = 3 * time.Second
	slowAfter    = 5 * time.Second
	// publisherPause is the most that a fast publisher is held up for each read.
	publisherPause = 10 * time.Millisecond
)

// buffers bounds the bytes that are held for all clients together. It has no goroutine of its own: whoever waits for
// room also looks for clients to cut off.
//
// The fuller the outboxes are, the more senders wait:
//
//   - Past a quarter of the limit, what bindings send to subjects waits.
//   - Past half, large answers and messages to many subscribers wait. Their threshold is higher so that a slow
//     subscriber to a binding does not hold them up.
//   - Past three quarters, all fast publishers wait.
//   - Past the limit, the outboxes stop reading from the NATS server; see fanout.go.
type buffers struct {
	listener *listener
	limit    int64
	// pending is in the outboxes, and reserved is on its way there.
	pending, reserved atomic.Int64
	// answers and broadcasts each queue the senders that wait for room, so that only the first of each kind polls.
	answers, broadcasts *semaphore.Weighted
	// taken is all that the outboxes have ever read from the NATS server.
	taken    atomic.Int64
	lagCheck lagCheck
	// traffic is the bytes into and out of the NATS server since awaitOutboxes last asked it about a client.
	traffic atomic.Int64
	// busy is a client that has lately been sent a lot, and so the one to ask about.
	busy     atomic.Pointer[Client]
	sampling sync.Mutex

	// The rest is about the large messages that clients are still sending. incoming is their size.
	incomingLimit int64
	incomingRoom  *semaphore.Weighted
	incoming      atomic.Int64
	// arriving maps each *Client that holds incoming room to when it got it.
	arriving sync.Map
	// incomingWaiters queues those who wait for incoming room, so that only the first looks for slow senders.
	incomingWaiters *semaphore.Weighted
}

func (b *buffers) init(l *listener) {
	b.listener = l
	b.limit = max(pendingBytes, int64(l.maxPayload)*5/2)
	b.incomingLimit = max(incomingBytes, int64(l.maxPayload))
	b.incomingRoom = semaphore.NewWeighted(b.incomingLimit)
	b.answers = semaphore.NewWeighted(1)
	b.broadcasts = semaphore.NewWeighted(1)
	b.incomingWaiters = semaphore.NewWeighted(1)
}

// BufferedBytes returns the size of what clients have yet to read, and of the large messages that they are sending.
func (s *Server) BufferedBytes() int64 { return s.buffers.pending.Load() + s.buffers.incoming.Load() }

// cutOffSlowest cuts off the client whose pending bytes times their age is greatest. Going by bytes alone would pick
// a client that has just been sent a large message. Clients that are less than grace behind are spared.
func (b *buffers) cutOffSlowest(grace time.Duration) {
	var slowest *Client
	var worst float64
	for _, c := range b.listener.all() {
		if pending := c.outbox.pending.Load(); pending > 0 {
			behind, _ := c.outbox.lag()
			if weight := float64(pending) * float64(behind); weight >= worst && behind >= grace {
				slowest = c
				worst = weight
			}
		}
	}
	if slowest != nil {
		slowest.cutOff("it is the slowest consumer, and the buffers for all clients are full")
	}
}

func (b *buffers) cutOffStalled() {
	for _, c := range b.listener.all() {
		if _, stalled := c.outbox.lag(); stalled > stalledAfter {
			c.CutOffStalled()
		}
	}
}

// poll returns when a condition holds or the context ends. It waits for the network, so it uses the machine's clock.
func poll(ctx context.Context, holds func() bool) {
	const firstPause, longestPause = 100 * time.Microsecond, 10 * time.Millisecond
	for pause := firstPause; !holds() && ctx.Err() == nil; pause = min(2*pause, longestPause) {
		time.Sleep(pause)
	}
}

// reserve waits, in the queue of waiters, until the buffers hold less than threshold, and then reserves size bytes.
// Once the context has ended it reserves without waiting. While it waits it keeps calling meanwhile, unless that is
// nil.
func (b *buffers) reserve(ctx context.Context, waiters *semaphore.Weighted, threshold, size int64, meanwhile func()) {
	if err := waiters.Acquire(ctx, 1); err == nil {
		defer waiters.Release(1)
	}
	defer b.reserved.Add(size)
	// A sender that reserves nothing does not wait for the room that others have reserved.
	hasRoom := func() bool {
		return b.pending.Load() < threshold && (size == 0 || b.pending.Load()+b.reserved.Load() < threshold)
	}
	if hasRoom() {
		return
	}

	began := time.Now()
	checked := began
	poll(ctx, func() bool {
		if meanwhile != nil {
			meanwhile()
		}
		if time.Since(checked) > stalledAfter/6 {
			checked = time.Now()
			b.cutOffStalled()
			if time.Since(began) > writeTimeout && b.pending.Load() >= threshold {
				b.cutOffSlowest(0)
			}
		}
		return hasRoom()
	})
}

// awaitOutboxes keeps fast senders from filling the NATS server faster than the outboxes empty it, which the total of
// pending bytes would not show. Asking the server about every client would cost too much, so after each stretch of
// traffic it asks about one that has just been sent a lot.
func (b *buffers) awaitOutboxes() {
	const stretch, backlog, longestPause = 1 << 20, 256 << 10, 100 * time.Millisecond
	if b.traffic.Load() < stretch {
		return
	}
	b.sampling.Lock()
	defer b.sampling.Unlock()
	if b.traffic.Load() < stretch {
		return
	}
	if c := b.busy.Load(); c != nil {
		pause, cancel := context.WithTimeout(context.Background(), longestPause)
		defer cancel()
		poll(pause, func() bool { return c.heldByServer() < backlog })
	}
	b.traffic.Store(0)
}

// yieldToReaders holds a fast publisher up for a moment if the buffers are nearly full.
func (b *buffers) yieldToReaders() {
	b.awaitOutboxes()
	hasRoom := func() bool { return b.pending.Load() < b.limit/4*3 }
	if !hasRoom() {
		pause, cancel := context.WithTimeout(context.Background(), publisherPause)
		defer cancel()
		poll(pause, hasRoom)
	}
}

// reserveIncoming waits for room for a whole message, since the NATS server allocates all of it once it has read the
// first line.
func (b *buffers) reserveIncoming(c *Client, size int) (release func()) {
	room := int64(size)
	acquired := b.incomingRoom.TryAcquire(room)
	if !acquired {
		_ = b.incomingWaiters.Acquire(context.Background(), 1) // it fails only with its context
		watch := time.NewTicker(slowAfter / 10)
		granted := make(chan struct{})
		go b.cutOffSlowSenders(watch.C, granted)
		_ = b.incomingRoom.Acquire(context.Background(), room)
		close(granted)
		watch.Stop()
		b.incomingWaiters.Release(1)
	}

	b.incoming.Add(room)
	b.arriving.Store(c, time.Now())
	return func() {
		b.arriving.Delete(c)
		b.incoming.Add(-room)
		b.incomingRoom.Release(room)
	}
}

func (b *buffers) cutOffSlowSenders(ticks <-chan time.Time, until <-chan struct{}) {
	for {
		select {
		case <-until:
			return
		case <-ticks:
		}
		for c, since := range b.arriving.Range {
			if time.Since(since.(time.Time)) > slowAfter {
				c.(*Client).cutOff("it sends a large message too slowly, and others wait for its room")
			}
		}
	}
}

// Sending is the buffer space that is reserved for one message on its way to clients. Call End to release it.
type Sending struct {
	buffers *buffers
	client  *Client
	bytes   int64
}

// BeginAnswer reserves room for an answer of about that size. It first waits until the client that asked, unless that
// is nil, has read most of its earlier answers. A small answer never waits for other clients, and no answer waits
// once the context has ended.
func (s *Server) BeginAnswer(ctx context.Context, client *Client, size int) Sending {
	if client != nil {
		client.answering.Lock()
		if int64(client.unchecked)+client.outbox.pending.Load() >= clientBacklog {
			poll(ctx, client.keepsUp)
			client.unchecked = 0
		}
	}
	sending := Sending{buffers: &s.buffers, client: client}
	sending.Resize(ctx, size)
	return sending
}

func (c *Client) keepsUp() bool {
	return c.outbox.pending.Load() < clientBacklog && c.heldByServer()+c.outbox.pending.Load() < clientBacklog
}

// heldByServer returns the bytes that the NATS server has yet to pass to the outbox. It is costly, since the server
// copies its map of clients to answer.
func (c *Client) heldByServer() int64 {
	listed, err := c.server.nats.Connz(&server.ConnzOptions{CID: c.id})
	if err != nil || len(listed.Conns) == 0 {
		return 0
	}
	return int64(listed.Conns[0].Pending)
}

// Resize waits for room again if an answer has turned out larger.
func (s *Sending) Resize(ctx context.Context, size int) {
	if int64(size) <= s.bytes {
		return
	}
	b := s.buffers
	if s.bytes > smallMessage {
		b.reserved.Add(-s.bytes)
	}
	s.bytes = int64(size)
	if s.bytes > smallMessage {
		b.reserve(ctx, b.answers, b.limit/2, s.bytes, nil)
	}
}

// End releases the reservation. Call it once the message has been published.
func (s *Sending) End() {
	if s.bytes > smallMessage {
		s.buffers.reserved.Add(-s.bytes)
	}
	if s.client != nil {
		s.client.unchecked += int(s.bytes)
		s.client.answering.Unlock()
	}
}

// AwaitSubscribers is called before a message of that size is sent to subscribers. It returns once clients have read
// most of what is pending, or the context ends.
func (s *Server) AwaitSubscribers(ctx context.Context, size int) {
	b := &s.buffers
	b.traffic.Add(int64(size))
	b.awaitOutboxes()
	if b.pending.Load() >= b.limit/4 {
		b.reserve(ctx, b.broadcasts, b.limit/4, 0, nil)
	}
}
