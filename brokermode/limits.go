package brokermode

import (
	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
)

// excess is by how much an amount is over the queue's max_messages and max_bytes. It is negative where there is
// room.
func (q *Queue) excess(amount tally) tally {
	over := tally{-1 << 62, -1 << 62}
	if most := q.Settings.MaxMessages; most != nil {
		over.messages = amount.messages - *most
	}
	if most := q.Settings.MaxBytes; most != nil {
		over.bytes = amount.bytes - int64(*most)
	}
	return over
}

func (t tally) isPositive() bool { return t.messages > 0 || t.bytes > 0 }

func (q *Queue) isLimited() bool { return q.Settings.MaxMessages != nil || q.Settings.MaxBytes != nil }

// occupied is the room that is taken by live messages or reserved by prepared transactions.
func (q *Queue) occupied() tally { return q.alive().plus(q.reserved, 1) }

// amount is the room that the publish needs. Messages that arrive dead need none.
func (e *Enqueue) amount() (amount tally) {
	for n := range e.Cargo.Len() {
		if e.Failures[n] == "" {
			size := e.Cargo.Batch.Size(e.Cargo.Index(n))
			amount = amount.plus(tally{1, int64(size)}, 1)
		}
	}
	return amount
}

// Check refuses a publish for which the queue has no room, and stages none of it. draft is nil outside a
// transaction.
func (e *Enqueue) Check(tx *store.Tx, draft *Draft) error {
	q := e.Queue
	if q.follower != nil {
		return errFollower(q.Name, "publish to the log")
	}
	if !q.isLimited() {
		return nil
	}
	amount := e.amount()
	if *q.Settings.Overflow == api.DropOldest {
		// Dropping makes room for anything but a message that would itself be dropped at once.
		for n := range e.Cargo.Len() {
			if size := e.Cargo.Batch.Size(e.Cargo.Index(n)); q.excess(tally{0, int64(size)}).isPositive() {
				return core.Errorf(core.QueueFull, "a message of %d bytes is larger than the max_bytes of queue %q; "+
					"raise that", size, q.Name).With("queue", q.Name)
			}
		}
		return nil
	}

	isFull := func() bool {
		after := q.occupied().plus(draft.change(q), 1).plus(amount, 1)
		return amount.messages > 0 && q.excess(after).isPositive()
	}
	if isFull() && draft == nil {
		q.advance(tx) // some may have expired
	}
	if isFull() {
		return q.errFull(amount)
	}
	draft.add(q, amount, 1)
	return nil
}

func (q *Queue) errFull(amount tally) error {
	now := q.occupied()
	advice := "try again once consumers have caught up, or raise its max_messages or max_bytes"
	if q.excess(amount).isPositive() {
		advice = "they would not fit even if it were empty, so send fewer at a time, " +
			"or raise its max_messages or max_bytes"
	}
	return core.Errorf(core.QueueFull,
		"queue %q holds %d messages in %d bytes and has no room for %d more in %d bytes; %s",
		q.Name, now.messages, now.bytes, amount.messages, amount.bytes, advice).With("queue", q.Name)
}

// AwaitRoom returns a channel that is closed when the queue next changes.
func (q *Queue) AwaitRoom() <-chan struct{} {
	if q.roomMade == nil {
		q.roomMade = make(chan struct{})
	}
	return q.roomMade
}

func (q *Queue) signalRoom() {
	if q.roomMade != nil {
		close(q.roomMade)
		q.roomMade = nil
	}
}

func (q *Queue) isOverflowing() bool {
	return *q.Settings.Overflow == api.DropOldest && q.isLimited() && q.excess(q.alive()).isPositive()
}

// needsTrim reports whether the timers should call trim. It is false while only one message waits, since that may
// be the newest, which trim spares. If it is not, the next operation drops it.
func (q *Queue) needsTrim() bool { return q.isOverflowing() && q.waiting() > 1 }

// waiting counts the messages that are ready, delayed or blocked.
func (q *Queue) waiting() int64 { return q.alive().messages - q.inState(api.Leased).messages }

// trim implements drop_oldest. It drops the oldest waiting messages, from at most that many parcels, until the
// queue is within its limits, and leaves to the timers what it has no time for. Leased messages stay, and so does
// the newest: otherwise leases could fill the queue, and each publish would be confirmed and dropped at once.
func (q *Queue) trim(tx *store.Tx, parcels int) {
	for ; parcels > 0 && q.isOverflowing() && q.waiting() > 0 && tx.HasTime(); parcels-- {
		q.closeArrivals(tx)
		p, limit := q.oldestWaiting(tx)
		if p == nil {
			return
		}
		tx.Spend(1)
		if p.isPastTTL(tx) {
			q.expireByTTL(tx, p) // the timers are behind, and on_expiry decides what becomes of it
			continue
		}

		count := 0
		over := q.excess(q.alive())
		for over.isPositive() && count < len(p.messages) && (count == 0 || p.messages[count].seq < limit) {
			over = over.plus(tally{1, int64(p.messages[count].size)}, -1)
			count++
		}
		q.discard(tx, q.detachFirst(tx, p, count), dropped)
	}
}

// oldestWaiting returns the parcel to drop from, and the seq below which its messages are the oldest. Of the
// delayed messages it looks only at the next one due, and at blocked ones only if there is nothing else. It skips
// the queue's newest message, and returns nil if no other waits.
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

	for priority := range q.levels {
		head, levelLimit := q.head(tx, priority)
		consider(head)
		limit = min(limit, levelLimit)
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
