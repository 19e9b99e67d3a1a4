package brokermode

import (
	"cmp"
	"slices"

	"github.com/tandem-mq/tandem/core/store"
)

// waiter is an order that could not be filled yet. The writer fills it, so
// that a new message wakes one consumer and not all.
type waiter struct {
	order
	engine     *Engine
	turn       uint64
	list       *waiterList
	prev, next *waiter
	// present counts the waiter among its queue's consumers.
	present *consumer

	// These are set before answered is closed.
	answered chan struct{}
	picks    []pick
	ticket   store.Ticket
	err      error
}

// waiterList is first come, first served.
type waiterList struct{ first, last *waiter }

func (e *Engine) enlist(tx *store.Tx, o *order) *waiter {
	e.turns++
	w := &waiter{order: *o, engine: e, turn: e.turns, answered: make(chan struct{})}
	if o.queue != nil {
		w.list, w.present = &o.queue.waiters, o.queue.consumer(tx, o.consumer)
		w.present.waiting++
	} else {
		w.list = &e.audienceOf(o.selector.pattern).waiters
	}
	w.prev = w.list.last
	if w.prev == nil {
		w.list.first = w
	} else {
		w.prev.next = w
	}
	w.list.last = w
	if s := o.consumer.subscription; s != nil {
		s.waiter = w
	}
	return w
}

// withdraw takes the waiter off its list and reports whether it was still on it.
func (w *waiter) withdraw(tx *store.Tx) bool {
	if w.list == nil {
		return false
	}
	if w.prev == nil {
		w.list.first = w.next
	} else {
		w.prev.next = w.next
	}
	if w.next == nil {
		w.list.last = w.prev
	} else {
		w.next.prev = w.prev
	}
	w.list, w.prev, w.next = nil, nil, nil
	if w.present != nil {
		w.present.stopWaiting(tx)
	} else {
		w.engine.dropIfEmpty(w.selector.pattern)
	}
	w.engine.attend(tx, &w.order)
	if s := w.consumer.subscription; s != nil {
		s.waiter = nil
	}
	return true
}

// answer is called only in a turn that stages something, so the ticket will complete.
func (w *waiter) answer(tx *store.Tx, picks []pick, err error) {
	w.withdraw(tx)
	w.picks, w.ticket, w.err = picks, tx.Ticket(), err
	close(w.answered)
}

// dispatch serves those who wait on the queue by name or by pattern, longest waiting first.
// Those for whom the turn has no time are left to the timers.
func (q *Queue) dispatch(tx *store.Tx, audiences []*audience) {
	q.owesDispatch = false
	// heads has the next waiter of each list, the one to serve first at the end.
	heads := make([]*waiter, 0, 4)
	addHead := func(w *waiter) {
		if w != nil {
			at, _ := slices.BinarySearchFunc(heads, w, func(a, b *waiter) int { return cmp.Compare(b.turn, a.turn) })
			heads = slices.Insert(heads, at, w)
		}
	}
	addHead(q.waiters.first)
	for _, a := range audiences {
		addHead(a.waiters.first)
	}
	passedOver := false
	for q.readyCount() > 0 && !*q.Settings.Paused && len(heads) > 0 {
		if !tx.HasTime() {
			q.owesDispatch = true
			return
		}
		w := heads[len(heads)-1]
		heads = heads[:len(heads)-1]
		addHead(w.next)
		if s := w.consumer.subscription; s != nil && s.dirty {
			continue // its own flush follows, in which all its queues take turns
		}
		budget := w.room()
		picks, _ := q.lease(tx, &w.order, &budget, budget.Messages, nil)
		if len(picks) == 0 {
			passedOver = true
			continue
		}
		tx.Spend(len(picks))
		w.answer(tx, picks, nil)
		// Those who were too busy for a solo attempt can take what was behind it.
		if passedOver && q.held[picks[0].First].isSolo() {
			q.owesDispatch = true
		}
	}
}
