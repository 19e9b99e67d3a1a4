package brokermode

import (
	"cmp"
	"math"
	"slices"

	"github.com/tidwall/btree"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/store"
)

// lane is the deliverable parcels of one priority, in the order of their first seqs.
type lane struct {
	// window holds every ready parcel that starts before beyond.
	window         []*parcel
	windowMessages int
	// beyond is where the parcels that are only on disk start, or 0 if there are none.
	beyond int64
	lapsed btree.Map[int64, *parcel]
}

func (l *lane) find(first int64) (int, bool) {
	return slices.BinarySearchFunc(l.window, first, func(p *parcel, first int64) int { return cmp.Compare(p.first(), first) })
}

func (l *lane) insert(p *parcel) {
	if p.state == lapsed {
		l.lapsed.Set(p.first(), p)
		return
	}
	if l.beyond != 0 && p.first() >= l.beyond {
		return
	}
	at, _ := l.find(p.first())
	l.window = slices.Insert(l.window, at, p)
	l.windowMessages += len(p.members)
	for len(l.window) > core.WindowParcels || l.windowMessages > core.WindowMessages {
		last := l.window[len(l.window)-1]
		l.remove(last)
		l.beyond = last.first()
	}
}

func (l *lane) remove(p *parcel) {
	if p.state == lapsed {
		l.lapsed.Delete(p.first())
	} else if at, found := l.find(p.first()); found {
		l.window = slices.Delete(l.window, at, at+1)
		l.windowMessages -= len(p.members)
	}
}

// floor is where the lane's keys start, or 0 if it has none.
func (l *lane) floor() int64 {
	if len(l.window) > 0 {
		return l.window[0].first()
	}
	return l.beyond
}

// head returns the lane's first parcel, and the seq up to which its members come before all others.
func (q *Queue) head(tx *store.Tx, priority int) (head *parcel, limit int64) {
	l := &q.lanes[priority]
	if len(l.window) == 0 && l.beyond != 0 {
		q.refill(tx, priority)
	}
	limit = cmp.Or(l.beyond, math.MaxInt64)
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
	for i := range min(2, l.lapsed.Len()) {
		_, p, _ := l.lapsed.GetAt(i)
		consider(p)
	}
	return head, limit
}

func (q *Queue) refill(tx *store.Tx, priority int) {
	l := &q.lanes[priority]
	q.save(tx)
	from := q.key(tableReady, uint64(priority), uint64(l.beyond))
	l.beyond = 0
	q.scan(tx, q.key(tableReady, uint64(priority)), from, func(p *parcel) bool {
		l.insert(p)
		return l.beyond == 0
	})
}
