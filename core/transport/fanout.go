package transport

// The NATS server copies a message for all its subscribers at once, so one message can be more than the outboxes may
// hold. Three things keep that bounded without cutting off clients that do read:
//
//   - A publisher waits for room before its message is passed on, and keeps the room until the outboxes have taken
//     the copies.
//   - Past the limit, an outbox takes more only as its client reads. The rest stays in the NATS server, and is not
//     copied again.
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
	// wideFanOut is the size of all copies together from which a message reserves room. Less is not worth a round
	// trip to the NATS server.
	wideFanOut = 1 << 20
	// lagCheckInterval is how often the clients are checked for lag while something waits for room.
	lagCheckInterval = 25 * time.Millisecond
)

// lagCheck is what cutOffLagging remembers from one run to the next.
type lagCheck struct {
	mu   sync.Mutex
	last time.Time
	// least is the smallest backlog that each client has had in the NATS server, since it last had none.
	least map[*Client]int64
}

// fanOut calls send once there is room for a copy of size bytes for each subscriber of a subject. size may stand for
// several small messages together. settle must return only when the NATS server has acted on what send wrote.
func (a *Account) fanOut(ctx context.Context, subject string, size int, send, settle func() error) error {
	b := &a.server.buffers
	// Interest counts all members of a queue group, and may stop at a wildcard. The estimate is corrected below.
	estimate := int64(size) * int64(a.nats.Interest(subject))
	if estimate < wideFanOut {
		if estimate > 0 && b.pending.Load() >= b.limit/4*3 {
			b.reserveForPublisher(ctx, b.limit/4*3, 0)
		}
		return send()
	}

	b.reserveForPublisher(ctx, b.limit/2, estimate)
	sentBefore := a.sentToClients()
	takenBefore := b.taken.Load()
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

// sentToClients returns the bytes of all messages that the NATS server has ever queued for the account's connections
// to this node.
func (a *Account) sentToClients() int64 {
	options := &server.AccountStatzOptions{Accounts: []string{a.nats.Name}, IncludeUnused: true}
	listed, err := a.server.nats.AccountStatz(options)
	if err != nil || len(listed.Accounts) == 0 {
		return 0
	}
	sent := listed.Accounts[0].Sent
	return sent.Bytes - sent.Routes.Bytes
}

// reserveForPublisher waits in the same queue as large answers, so that neither can starve the other.
func (b *buffers) reserveForPublisher(ctx context.Context, threshold, size int64) {
	b.reserve(ctx, b.answers, threshold, size, b.cutOffLagging)
}

// awaitTaken returns when the outboxes have read total bytes since the start, or when the rest will not come because
// its clients have gone.
func (b *buffers) awaitTaken(total int64) {
	ctx, cancel := context.WithTimeout(context.Background(), writeTimeout)
	defer cancel()
	asked := time.Now()
	poll(ctx, func() bool {
		if b.taken.Load() >= total {
			return true
		}
		if time.Since(asked) < lagCheckInterval {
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

// serverBacklogs returns the bytes that the NATS server holds for each client, leaving out small amounts. The server
// counts a batch in full until the outbox has taken the last of it.
func (b *buffers) serverBacklogs() map[*Client]int64 {
	clients := b.listener.all()
	if len(clients) == 0 {
		return nil
	}
	listed, err := clients[0].server.nats.Connz(&server.ConnzOptions{Limit: math.MaxInt32})
	if err != nil {
		return nil // it fails only on an invalid sort option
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

// cutOffLagging cuts off the clients that have stalled or are far behind. Those who wait for room may call it as
// often as they like, since it runs at most once in lagCheckInterval.
func (b *buffers) cutOffLagging() {
	r := &b.lagCheck
	if !r.mu.TryLock() {
		return
	}
	defer r.mu.Unlock()
	if time.Since(r.last) < lagCheckInterval {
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
// It goes by how much a backlog has grown, since a client's first backlog may be a single large message.
func (b *buffers) cutOffFlooded() {
	least := b.serverBacklogs()
	growth := map[*Client]int64{}
	excess := -b.limit - b.reserved.Load()
	for c, backlog := range least {
		if before, isKnown := b.lagCheck.least[c]; isKnown && before < backlog {
			least[c] = before
			growth[c] = backlog - before
			excess += growth[c]
		}
	}
	b.lagCheck.least = least

	mostFirst := func(x, y *Client) int { return cmp.Compare(growth[y], growth[x]) }
	for _, c := range slices.SortedFunc(maps.Keys(growth), mostFirst) {
		if excess <= 0 {
			return
		}
		c.cutOff("it falls ever further behind, and the buffers for all clients are full")
		excess -= growth[c]
	}
}

// Broadcast is Publish for a message that may have many subscribers. It waits for room for their copies, until the
// context ends.
func (l *Link) Broadcast(ctx context.Context, message *Message) error {
	l.account.server.AwaitSubscribers(ctx, message.Size())
	if message.Size() <= smallMessage {
		unreserved := l.unreserved.Add(int64(message.Size()))
		if unreserved < chunkBytes {
			return l.Publish(message)
		}
	}

	unreserved := l.unreserved.Swap(0)
	size := max(message.Size(), int(unreserved))
	settle := func() error {
		l.mu.Lock()
		defer l.mu.Unlock()
		return l.writer.awaitProcessed()
	}
	return l.account.fanOut(ctx, message.Subject, size, func() error { return l.Publish(message) }, settle)
}
