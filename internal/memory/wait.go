package memory

import (
	"context"
	"time"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/internal/fair"
	"github.com/tandem-mq/tandem/internal/interrupt"
)

// maxWait is how long a request waits for memory, after which its client has probably given up.
const maxWait = 10 * time.Second

// ErrBusy refuses work for which the budget has no room.
var ErrBusy = core.Errorf(core.Busy,
	"the server's memory for work in progress is taken; "+
		"try again shortly, ask for less at a time, or raise --max-memory")

// waiter is a reservation that waits to grow to bytes.
type waiter struct {
	reservation *Reservation
	bytes       int64
	// granted is closed once it has grown.
	granted chan struct{}
}

func (p *pool) queueFor(bytes int64) *fair.Queue[*waiter] {
	if bytes <= SmallBytes {
		return &p.small
	}
	return &p.large
}

// admits reports whether a reservation may grow without waiting: it fits, nobody is queued before it, and its client
// is under its limit. The caller holds mu.
func (b *Budget) admits(r *Reservation, bytes int64) bool {
	return b.pools[r.pool].queueFor(bytes).IsEmpty() && !r.client.isFull(r.bytes) && b.fits(r, bytes)
}

// Await gives back what the reservation holds, and waits until it has that size or ctx ends.
func (r *Reservation) Await(ctx context.Context, bytes int) error {
	if r.Cover(bytes) {
		return nil
	}
	r.Release()
	if err := r.client.beginWait(ctx); err != nil {
		return err
	}
	defer r.client.endWait()

	b := r.budget
	w := &waiter{reservation: r, bytes: int64(bytes), granted: make(chan struct{})}
	queue := b.pools[r.pool].queueFor(w.bytes)
	b.mu.Lock()
	place := queue.Push(r.token, w)
	b.waiters++
	b.serveWaiters()
	b.watchForStalls()
	b.mu.Unlock()

	select {
	case <-w.granted:
		return nil
	case <-ctx.Done():
	}

	b.mu.Lock()
	defer b.mu.Unlock()
	if r.bytes > 0 {
		return nil // it was granted meanwhile
	}
	queue.Remove(place)
	b.waiters--
	b.serveWaiters()
	return interrupted(ctx)
}

// AwaitBriefly is Await for a request that has changed nothing yet, and so can be refused as busy.
func (r *Reservation) AwaitBriefly(bytes int) error {
	if r.Cover(bytes) {
		return nil
	}
	ctx, cancel := context.WithTimeoutCause(context.Background(), maxWait, ErrBusy)
	defer cancel()
	return r.Await(ctx, bytes)
}

// AwaitShare is Await for a worst case that is rarely reached. It takes at most a quarter of the pool,
// so that limits far above the defaults do not make all work go one at a time.
func (r *Reservation) AwaitShare(ctx context.Context, bytes int) error {
	if r == nil {
		return nil
	}
	return r.Await(ctx, min(bytes, int(r.budget.pools[r.pool].ceiling/4)))
}

// AwaitUpToCeiling is Await for a worst case that may be larger than the pool. It then waits for the whole pool.
func (r *Reservation) AwaitUpToCeiling(bytes int) {
	if r == nil {
		return
	}
	ceiling := int(r.budget.pools[r.pool].ceiling)
	_ = r.Await(context.Background(), min(bytes, ceiling)) // it fails only with its context
}

// serveWaiters grants all that fits now. The caller holds mu.
func (b *Budget) serveWaiters() {
	// The later pools go first, since the work that waits there holds memory already.
	for i := Pools - 1; i >= 0 && b.waiters > 0; i-- {
		b.serve(&b.pools[i].large)
		b.serve(&b.pools[i].small)
	}
}

func (b *Budget) serve(queue *fair.Queue[*waiter]) {
	for !queue.IsEmpty() {
		w := queue.Peek()
		if !b.fitsAtHead(w) {
			return
		}
		queue.Pop()
		b.waiters--
		b.resize(w.reservation, w.bytes)
		close(w.granted)
	}
}

// fitsAtHead is fits for the waiter at the head of a queue. What its token holds does not count, since the queue is
// fair already. A nearly empty pool counts as empty, since small reservations might never let it drain completely.
func (b *Budget) fitsAtHead(w *waiter) bool {
	p := &b.pools[w.reservation.pool]
	return p.used <= p.floor/8 || b.fits(&Reservation{pool: w.reservation.pool}, w.bytes)
}

// interrupted returns the error for a wait whose context has ended.
func interrupted(ctx context.Context) error { return interrupt.Error(ctx, "waited for memory") }
