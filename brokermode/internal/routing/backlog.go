package routing

import (
	"bytes"
	"sync"
	"sync/atomic"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/internal/memory"
)

// backlogs is what all subscriptions to exchanges have yet to deliver. A publish never waits for
// them: when their memory runs out, the subscriptions that are furthest behind are ended.
type backlogs struct {
	budget *memory.Budget
	// started numbers the subscriptions.
	started atomic.Uint64

	mu   sync.Mutex
	taps map[*Tap]struct{}
}

// sharedRecord is one copy of a message for all the subscriptions that take it.
// It is a copy, so that a slow reader does not keep whole requests in memory.
type sharedRecord struct {
	data    []byte
	time    int64
	holders atomic.Int32
	memory  *memory.Reservation
}

// size is what the record counts toward a delivery.
func (r *sharedRecord) size() int { return len(r.data) + core.AnswerOverhead }

func (r *sharedRecord) release() {
	if r.holders.Add(-1) == 0 {
		r.memory.Release()
	}
}

// CountIn has the backlogs of subscriptions count toward a budget. It must come before the first subscription.
func (r *Router) CountIn(budget *memory.Budget) { r.backlogs.budget = budget }

func (b *backlogs) add(t *Tap) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.taps == nil {
		b.taps = map[*Tap]struct{}{}
	}
	b.taps[t] = struct{}{}
}

// remove reports whether the tap was there.
func (b *backlogs) remove(t *Tap) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	_, found := b.taps[t]
	delete(b.taps, t)
	return found
}

// share adds a record to each taker's backlog.
func (b *backlogs) share(record []byte, time int64, takers []*Tap) {
	const takerBytes = 16 // a pointer, in a list that may be half empty
	r := &sharedRecord{time: time, memory: b.budget.Reservation(memory.Backlogs, nil)}
	size := len(record) + core.AnswerOverhead + takerBytes*len(takers)
	for !r.memory.Cover(size) {
		if !b.dropFurthest() {
			r.memory.Set(size) // only publishes under way hold the rest
		}
	}
	r.data = bytes.Clone(record)
	r.holders.Store(int32(len(takers)) + 1)
	defer r.release()
	for _, t := range takers {
		if !t.push(r) {
			r.release()
		}
	}
}

// dropFurthest ends the subscriptions that are more than half as far behind as the furthest, and reports whether any was behind.
func (b *backlogs) dropFurthest() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	furthest := 0
	for t := range b.taps {
		furthest = max(furthest, t.behind())
	}
	for t := range b.taps {
		if t.behind() > furthest/2 {
			t.drop(t.errBehind())
		}
	}
	return furthest > 0
}
