package transport

// The NATS server copies a message for all its subscribers at once, so one message can be more than the outboxes may hold.
// Three things keep that bounded without cutting off clients that read:
//
//   - A publisher waits for room before its message is passed on, and keeps the room until the outboxes have taken the copies.
//   - Past the limit an outbox takes more only as its client reads. The rest stays in the NATS server, and is not copied again.
//   - Meanwhile the waiting outboxes and publishers cut off the clients that have stalled or stay far behind.

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats-server/v2/server"
)

const (
	// wideFanOut is the size of all copies together from which a message reserves room. Less is not worth a round trip to the server.
	wideFanOut = 1 << 20
	// reviewInterval is how often the clients are looked at while something waits for room.
	reviewInterval = 25 * time.Millisecond
)

// review is what is remembered between two looks at the clients.
type review struct {
	mu   sync.Mutex
	last time.Time
	// least is the smallest backlog that each client has had in the NATS server, since it has had one.
	least map[*Client]int64
}

// fanOut sends that many bytes to a subject once there is room. The message may be a sample that stands for several small ones.
// settle must return only when the NATS server has acted on what send wrote.
func (a *Account) fanOut(ctx context.Context, subject string, size int, send, settle func() error) error {
	b := &a.server.buffers
	// This counts all members of a queue group, and may stop at a wildcard. It is corrected below.
	estimate := int64(size) * int64(a.inner.Interest(subject))
	if estimate < wideFanOut {
		if estimate > 0 && b.pending.Load() >= b.limit/4*3 {
			b.reserveForPublisher(ctx, b.limit/4*3, 0)
		}
		return send()
	}
	b.reserveForPublisher(ctx, b.limit/2, estimate)
	sentBefore, takenBefore := a.sentToClients(), b.taken.Load()
	err := cmp.Or(send(), settle())
	// One copy may be for the link, which has no outbox.
	copies := a.sentToClients() - sentBefore - int64(size)
	if copies < wideFanOut {
		b.reserved.Add(-estimate)
		return err
	}
	b.reserved.Add(copies - estimate)
	go func() {
		defer b.reserved.Add(-copies)
		b.awaitTaken(takenBefore + copies)
	}()
	return err
}

// sentToClients is the bytes of all messages that the NATS server has queued for the account's connections to this node.
func (a *Account) sentToClients() int64 {
	listed, err := a.server.nats.AccountStatz(&server.AccountStatzOptions{Accounts: []string{a.inner.Name}, IncludeUnused: true})
	if err != nil || len(listed.Accounts) == 0 {
		return 0
	}
	sent := listed.Accounts[0].Sent
	return sent.Bytes - sent.Routes.Bytes
}

// reserveForPublisher takes turns with large answers, so that neither keeps the other waiting for good.
func (b *buffers) reserveForPublisher(ctx context.Context, mark, size int64) {
	b.reserve(ctx, b.answers, mark, size, b.cutOffLagging)
}

// awaitTaken returns when the outboxes have taken that many bytes in all, or the rest will not come because its clients have gone.
func (b *buffers) awaitTaken(total int64) {
	ctx, cancel := context.WithTimeout(context.Background(), writeTimeout)
	defer cancel()
	asked := time.Now()
	poll(ctx, func() bool {
		if b.taken.Load() >= total {
			return true
		}
		if time.Since(asked) < reviewInterval {
			return false
		}
		var held int64
		for _, backlog := range b.serverBacklogs() {
			held += backlog
		}
		asked = time.Now()
		return held < wideFanOut
	})
}

// serverBacklogs is what the NATS server holds for each client. It counts a batch whole until the outbox has taken the last of it.
func (b *buffers) serverBacklogs() map[*Client]int64 {
	clients := b.listener.all()
	if len(clients) == 0 {
		return nil
	}
	listed, err := clients[0].server.nats.Connz(&server.ConnzOptions{Limit: math.MaxInt32})
	if err != nil {
		return nil // only an order to sort by can be refused
	}
	byID := map[uint64]int64{}
	for _, conn := range listed.Conns {
		byID[conn.Cid] = int64(conn.Pending)
	}
	backlogs := map[*Client]int64{}
	for _, c := range clients {
		if byID[c.id] >= chunkBytes {
			backlogs[c] = byID[c.id]
		}
	}
	return backlogs
}

// cutOffLagging is for those who wait for room to call as often as they like.
func (b *buffers) cutOffLagging() {
	r := &b.review
	if !r.mu.TryLock() {
		return
	}
	defer r.mu.Unlock()
	if time.Since(r.last) < reviewInterval {
		return
	}
	if time.Since(r.last) > stalledAfter {
		r.least = nil
	}
	b.cutOffStalled()
	b.cutOffSlowest(writeTimeout)
	if b.pending.Load() > b.limit {
		b.cutOffFlooded()
	} else {
		r.least = nil
	}
	r.last = time.Now()
}

// cutOffFlooded bounds what piles up in the NATS server from senders that cannot be held back, such as another node.
// It goes by growth, since a client's first backlog may be a single message.
func (b *buffers) cutOffFlooded() {
	least, growth := b.serverBacklogs(), map[*Client]int64{}
	excess := -b.limit - b.reserved.Load()
	for c, backlog := range least {
		if before, isKnown := b.review.least[c]; isKnown && before < backlog {
			least[c], growth[c] = before, backlog-before
			excess += growth[c]
		}
	}
	b.review.least = least
	mostFirst := func(x, y *Client) int { return cmp.Compare(growth[y], growth[x]) }
	for _, c := range slices.SortedFunc(maps.Keys(growth), mostFirst) {
		if excess <= 0 {
			return
		}
		c.cutOff("it falls ever further behind, and the buffers for all clients are full")
		excess -= growth[c]
	}
}

// Broadcast is Publish for a message that may have many subscribers. It waits for room for their copies, until the context ends.
func (l *Link) Broadcast(ctx context.Context, message *Message) error {
	l.account.server.AwaitSubscribers(ctx, message.Size())
	if message.Size() <= smallMessage && l.unsampled.Add(int64(message.Size())) < chunkBytes {
		return l.Publish(message)
	}
	size := max(message.Size(), int(l.unsampled.Swap(0)))
	settle := func() error {
		l.mu.Lock()
		defer l.mu.Unlock()
		return l.writer.settle()
	}
	return l.account.fanOut(ctx, message.Subject, size, func() error { return l.Publish(message) }, settle)
}
