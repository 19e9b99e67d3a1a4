package brokermode

import (
	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
)

// excess is by how much a load passes the queue's limits; it is negative where there is room.
func (q *Queue) excess(load tally) tally {
	over := tally{-1 << 62, -1 << 62}
	if most := q.Settings.MaxMessages; most != nil {
		over.messages = load.messages - *most
	}
	if most := q.Settings.MaxBytes; most != nil {
		over.bytes = load.bytes - int64(*most)
	}
	return over
}

func (t tally) isPositive() bool { return t.messages > 0 || t.bytes > 0 }

func (q *Queue) isLimited() bool { return q.Settings.MaxMessages != nil || q.Settings.MaxBytes != nil }

func (e *Enqueue) load() (load tally) {
	for n := range e.Cargo.Len() {
		if e.Failures[n] == "" {
			load = load.plus(tally{1, int64(e.Cargo.Batch.Size(e.Cargo.Index(n)))}, 1)
		}
	}
	return load
}

// Check decides whether the queue has room, and changes nothing. draft is nil outside a transaction.
func (e *Enqueue) Check(tx *store.Tx, draft *Draft) error {
	q := e.Queue
	if !q.isLimited() {
		return nil
	}
	load := e.load()
	if *q.Settings.Overflow == api.DropOldest {
		// Dropping makes room for anything but a message that would itself be dropped at once.
		for n := range e.Cargo.Len() {
			if size := e.Cargo.Batch.Size(e.Cargo.Index(n)); q.excess(tally{0, int64(size)}).isPositive() {
				return core.Errorf(core.QueueFull, "a message of %d bytes is larger than the max_bytes of queue %q; raise that", size, q.Name).With("queue", q.Name)
			}
		}
		return nil
	}
	isFull := func() bool {
		return load.messages > 0 && q.excess(q.alive().plus(q.reserved, 1).plus(draft.change(q), 1).plus(load, 1)).isPositive()
	}
	if isFull() && draft == nil {
		q.advance(tx) // some may have expired
	}
	if isFull() {
		return q.errFull(load)
	}
	draft.add(q, load, 1)
	return nil
}

func (q *Queue) errFull(load tally) error {
	now, cure := q.alive().plus(q.reserved, 1), "try again once consumers have caught up, or raise its max_messages or max_bytes"
	if q.excess(load).isPositive() {
		cure = "they would not fit even if it were empty, so send fewer at a time, or raise its max_messages or max_bytes"
	}
	return core.Errorf(core.QueueFull, "queue %q holds %d messages in %d bytes and has no room for %d more in %d bytes; %s",
		q.Name, now.messages, now.bytes, load.messages, load.bytes, cure).With("queue", q.Name)
}

// AwaitRoom returns a channel that is closed when the queue next changes.
func (q *Queue) AwaitRoom() <-chan struct{} {
	if q.roomMade == nil {
		q.roomMade = make(chan struct{})
	}
	return q.roomMade
}

func (q *Queue) announceRoom() {
	if q.roomMade != nil {
		close(q.roomMade)
		q.roomMade = nil
	}
}

func (q *Queue) isOverflowing() bool {
	return *q.Settings.Overflow == api.DropOldest && q.isLimited() && q.excess(q.alive()).isPositive()
}

// owesTrim is false while only one message waits. That may be the newest, and if not, the next operation drops it.
func (q *Queue) owesTrim() bool { return q.isOverflowing() && q.waiting() > 1 }

// waiting counts the messages that are ready, delayed or blocked.
func (q *Queue) waiting() int64 { return q.alive().messages - q.inState(api.Leased).messages }

// trim drops the oldest waiting messages, out of at most that many parcels, until the queue is within its limits.
// What the turn has no time for is left to the timers. Leased messages stay, and so does the newest: otherwise
// leases could fill the queue, and each publish would be confirmed and dropped at once.
func (q *Queue) trim(tx *store.Tx, parcels int) {
	for ; parcels > 0 && q.isOverflowing() && q.waiting() > 0 && tx.HasTime(); parcels-- {
		q.closeArrivals(tx)
		p, limit := q.oldestWaiting(tx)
		if p == nil {
			return
		}
		tx.Spend(1)
		if p.hasExpired(tx) {
			q.expire(tx, p) // the timers are behind, and on_expiry decides its end
			continue
		}
		count := 0
		for over := q.excess(q.alive()); over.isPositive() && count < len(p.members) && (count == 0 || p.members[count].seq < limit); count++ {
			over = over.plus(tally{1, int64(p.members[count].size)}, -1)
		}
		q.discard(tx, q.detach(tx, p, count, func(i int) bool { return i < count }), dropped)
	}
}

// oldestWaiting returns the parcel to drop from, and the seq up to which its members are the oldest.
// Of the delayed messages it looks at the next one due, and at blocked ones only if there is nothing else.
// It passes over the queue's newest message, and returns nil if no other waits.
func (q *Queue) oldestWaiting(tx *store.Tx) (oldest *parcel, limit int64) {
	newest := q.nextSeq - 1
	limit = newest
	consider := func(p *parcel) {
		if p == nil || p.first() == newest {
			return
		}
		if oldest == nil || p.first() < oldest.first() {
			oldest, p = p, oldest
		}
		if p != nil {
			limit = min(limit, p.first())
		}
	}
	for priority := range q.lanes {
		head, laneLimit := q.head(tx, priority)
		consider(head)
		limit = min(limit, laneLimit)
	}
	if q.tallies[delayed].messages > 0 {
		next := q.firstFrom(tx, q.key(tableDelayed), q.floorKey(&q.delayed))
		q.delayed.time, q.delayed.seq = next.at, next.first()
		if next.first() == newest {
			next = q.firstFrom(tx, q.key(tableDelayed), store.After(next.stored.key))
		}
		consider(next)
	}
	if oldest == nil && q.tallies[blocked].messages > 0 {
		oldest = q.firstFrom(tx, q.key(tableBlocked), "")
		if oldest.first() == newest {
			oldest = q.firstFrom(tx, q.key(tableBlocked), store.After(oldest.stored.key))
		}
	}
	return oldest, limit
}
