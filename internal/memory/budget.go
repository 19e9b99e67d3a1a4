package memory

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/tandem-mq/tandem/internal/fair"
)

// Pool is the part of the budget for one purpose.
type Pool int

// The pools. Work that holds memory in one may wait only in those after it.
const (
	// Waiting is what subscriptions and long polls keep between deliveries, compiled filters, and large HTTP headers.
	Waiting Pool = iota
	// Requests have arrived and are not yet answered.
	Requests
	// Results are the answers that have no messages, such as lists.
	Results
	// Routing is the copies that exchanges make, the plans of prepared transactions, and their results.
	Routing
	// Feeds is the messages that feeds are moving.
	Feeds
	// Backlogs is the messages that subscriptions to exchanges have yet to take.
	Backlogs
	// Messages are loaded for answers and deliveries that have yet to be written.
	Messages
	// Scans is the stored batch that each read is working through.
	Scans
	// Expressions is the large values that filters and transforms decode and build.
	Expressions
	// Output is answers in their encoded form.
	Output
	// Coordination is the members of groups, their sessions, and transactions. Nothing waits in it; see [Account].
	Coordination

	// Pools is how many there are.
	Pools
)

// DefaultBytes is the size of the budget that the figures in layout are for.
const DefaultBytes = 224 << 20

// SmallBytes is the size up to which a reservation may use the last eighth of its pool.
const SmallBytes = 32 << 10

// layout gives each pool's floor and ceiling in MiB. They grow and shrink with the budget.
var layout = [Pools]struct {
	name           string
	floor, ceiling int64
	// heldByReaders is set if a client that does not read can keep the pool full.
	heldByReaders bool
}{
	Waiting:      {"waiting", 8, DefaultBytes >> 20, false},
	Requests:     {"requests", 16, 96, false},
	Results:      {"results", 8, 32, true},
	Routing:      {"routing", 8, 96, true},
	Feeds:        {"feeds", 4, 56, false},
	Backlogs:     {"backlogs", 4, 48, false},
	Messages:     {"messages", 8, 64, true},
	Scans:        {"scans", 12, 48, false},
	Expressions:  {"expressions", 0, 64, false},
	Output:       {"output", 8, 48, true},
	Coordination: {"coordination", 0, 96, false},
}

// String returns the name of the pool.
func (p Pool) String() string { return layout[p].name }

// Budget accounts for the memory of all pools. It is safe for concurrent use.
type Budget struct {
	limit int64
	// created is the origin of the clients' write times.
	created time.Time
	// largestRecord is the most that ExpectRecords has been told.
	largestRecord atomic.Int64

	mu    sync.Mutex
	pools [Pools]pool
	// shared is what is left of the part that is no pool's floor. A reservation that must fit can take it below 0.
	shared int64
	// waiters counts the waiters of all pools.
	waiters int
	clients map[*Client]struct{}
	// stallTimer is set while somebody waits. It looks for clients that have stopped reading.
	stallTimer *time.Timer
}

type pool struct {
	floor, ceiling, used int64
	// smallUsed is the part of used that is in small reservations.
	smallUsed int64
	// byToken is how much of used each token holds.
	byToken map[any]int64
	// Small waiters have a queue of their own, so that they never wait behind a large one.
	small, large fair.Queue[*waiter]
}

// New returns a budget of that many bytes, in which requests may take up to requestBytes.
func New(bytes, requestBytes int64) *Budget {
	b := &Budget{limit: bytes, created: time.Now(), shared: bytes, clients: map[*Client]struct{}{}}
	mebibyte := bytes / (DefaultBytes >> 20)
	for i := range b.pools {
		p := &b.pools[i]
		p.floor = layout[i].floor * mebibyte
		p.ceiling = layout[i].ceiling * mebibyte
		p.byToken = map[any]int64{}
		b.shared -= p.floor
	}
	b.pools[Requests].ceiling = requestBytes
	return b
}

// Limit is the size of the budget.
func (b *Budget) Limit() int64 { return b.limit }

// Used is how much of a pool is reserved.
func (b *Budget) Used(p Pool) int64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.pools[p].used
}

// Reservation returns an empty reservation. The token is any comparable value that identifies its owner, or nil.
func (b *Budget) Reservation(p Pool, token any) *Reservation {
	if b == nil {
		return nil
	}
	return &Reservation{budget: b, pool: p, token: token}
}

// fits reports whether the reservation may grow to that size now. The caller holds mu.
func (b *Budget) fits(r *Reservation, bytes int64) bool {
	p := &b.pools[r.pool]
	more := bytes - r.bytes
	if p.used == r.bytes {
		return true // it is alone in its pool
	}
	// Small reservations can always have a quarter of the floor. Large ones may have taken all of the floor before
	// another pool used up the shared part, which would otherwise leave nothing for them.
	if bytes <= SmallBytes && p.smallUsed+bytes <= p.floor/4 && p.used+more <= p.ceiling {
		return true
	}

	room := min(p.ceiling, max(p.floor, p.used+b.shared))
	eighth := room / 8
	if bytes > SmallBytes {
		room -= eighth
	}
	if r.token != nil && p.byToken[r.token] > eighth {
		room -= eighth
	}
	return p.used+more <= room
}

// resize sets a reservation's size and updates every count that includes it. The caller holds mu.
func (b *Budget) resize(r *Reservation, bytes int64) {
	p := &b.pools[r.pool]
	change := bytes - r.bytes
	// Only what a pool uses above its floor comes out of the shared part.
	b.shared += max(0, p.used-p.floor)
	p.used += change
	b.shared -= max(0, p.used-p.floor)
	p.smallUsed += ifSmall(bytes) - ifSmall(r.bytes)
	r.bytes = bytes
	if r.token != nil {
		p.byToken[r.token] += change
		if p.byToken[r.token] == 0 {
			delete(p.byToken, r.token)
		}
	}
	r.client.add(change)
	if change < 0 {
		b.serveWaiters()
	}
}

func ifSmall(bytes int64) int64 {
	if bytes > SmallBytes {
		return 0
	}
	return bytes
}
