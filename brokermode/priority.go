package brokermode

import (
	"cmp"
	"math"
	"slices"

	"github.com/tidwall/btree"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/store"
)

// priorityLevel is the deliverable parcels of one priority, in the order of their first seqs.
type priorityLevel struct {
	// window is the front of the level, in memory: every ready parcel that starts before diskFrom. With room for
	// only one, publishing, receiving and acking 500 parcels takes 1.5 times the CPU.
	window         []*parcel
	windowMessages int
	// diskFrom is the seq at which the parcels that are only in the store start, or 0 if there are none.
	diskFrom int64
	// leaseExpired has the parcels in that state, by first seq. They are all in memory.
	leaseExpired btree.Map[int64, *parcel]
}

func (l *priorityLevel) find(first int64) (int, bool) {
	return slices.BinarySearchFunc(l.window, first, func(p *parcel, first int64) int {
		return cmp.Compare(p.first(), first)
	})
}

// insert adds a parcel, and evicts from the back of the window what no longer fits.
func (l *priorityLevel) insert(p *parcel) {
	if p.state == leaseExpired {
		l.leaseExpired.Set(p.first(), p)
		return
	}
	if l.diskFrom != 0 && p.first() >= l.diskFrom {
		return
	}

	at, _ := l.find(p.first())
	l.window = slices.Insert(l.window, at, p)
	l.windowMessages += len(p.messages)
	for len(l.window) > core.WindowParcels || l.windowMessages > core.WindowMessages {
		last := l.window[len(l.window)-1]
		l.remove(last)
		l.diskFrom = last.first()
	}
}

func (l *priorityLevel) remove(p *parcel) {
	if p.state == leaseExpired {
		l.leaseExpired.Delete(p.first())
	} else if at, found := l.find(p.first()); found {
		l.window = slices.Delete(l.window, at, at+1)
		l.windowMessages -= len(p.messages)
	}
}

// floor is the seq at which the level's keys in tableReady start, or 0 if it has none.
func (l *priorityLevel) floor() int64 {
	if len(l.window) > 0 {
		return l.window[0].first()
	}
	return l.diskFrom
}

// head returns a level's first parcel, or nil. Parcels may interleave, so it also returns where the next one
// starts: only the head's messages below limit come before all others.
func (q *Queue) head(tx *store.Tx, priority int) (head *parcel, limit int64) {
	l := &q.levels[priority]
	if len(l.window) == 0 && l.diskFrom != 0 {
		q.refill(tx, priority)
	}

	limit = cmp.Or(l.diskFrom, math.MaxInt64)
	consider := func(p *parcel) {
		if head == nil || p.first() < head.first() {
			head, p = p, head
		}
		if p != nil {
			limit = min(limit, p.first())
		}
	}
	for _, p := range l.window[:min(2, len(l.window))] {
		consider(p)
	}
	for i := range min(2, l.leaseExpired.Len()) {
		_, p, _ := l.leaseExpired.GetAt(i)
		consider(p)
	}
	return head, limit
}

// refill loads an empty window from the store.
func (q *Queue) refill(tx *store.Tx, priority int) {
	l := &q.levels[priority]
	q.save(tx)
	from := q.key(tableReady, uint64(priority), uint64(l.diskFrom))
	l.diskFrom = 0
	q.scan(tx, q.key(tableReady, uint64(priority)), from, func(p *parcel) bool {
		l.insert(p)
		return l.diskFrom == 0
	})
}
