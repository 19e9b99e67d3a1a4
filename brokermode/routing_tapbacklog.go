package brokermode

import (
	"bytes"
	"sync"
	"sync/atomic"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/internal/memory"
)

// backlogs accounts for the memory of the messages that all taps have yet to deliver. A publish never waits for a
// tap: when that memory runs out, the taps that are furthest behind are ended.
type backlogs struct {
	budget *memory.Budget
	// started counts the taps that have started, and so gives each its number.
	started atomic.Uint64

	mu   sync.Mutex
	taps map[*Tap]struct{}
}

// sharedRecord is one copy of a message for all the taps that take it. It is a copy so that a slow reader does not
// keep whole requests in memory.
type sharedRecord struct {
	data    []byte
	time    int64
	holders atomic.Int32
	memory  *memory.Reservation
}

// size is what the record counts toward the size of a tap's backlog.
func (r *sharedRecord) size() int { return len(r.data) + core.AnswerOverhead }

func (r *sharedRecord) release() {
	if r.holders.Add(-1) == 0 {
		r.memory.Release()
	}
}

// CountIn charges the taps' backlogs to a memory budget. Call it before the first tap starts.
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

// share adds a record to each receiver's backlog.
func (b *backlogs) share(record []byte, time int64, receivers []*Tap) {
	const receiverBytes = 16 // a pointer, in a list that may be half empty
	r := &sharedRecord{time: time, memory: b.budget.Reservation(memory.Backlogs, nil)}
	size := len(record) + core.AnswerOverhead + receiverBytes*len(receivers)
	for !r.memory.Cover(size) {
		if !b.dropFurthest() {
			r.memory.Set(size) // no backlog is left, so only publishes under way hold the memory
		}
	}

	r.data = bytes.Clone(record)
	r.holders.Store(int32(len(receivers)) + 1) // one for each tap, and one until this function ends
	defer r.release()
	for _, t := range receivers {
		if !t.push(r) {
			r.release()
		}
	}
}

// dropFurthest ends the taps that are more than half as far behind as the furthest. It reports whether any was
// behind.
func (b *backlogs) dropFurthest() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	furthest := 0
	for t := range b.taps {
		furthest = max(furthest, t.backlogBytes())
	}
	for t := range b.taps {
		if t.backlogBytes() > furthest/2 {
			t.drop(t.errBehind())
		}
	}
	return furthest > 0
}
