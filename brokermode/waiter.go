package brokermode

import (
	"cmp"
	"slices"

	"github.com/tandem-mq/tandem/core/store"
)

// waiter is a request that found no messages and waits for some. Whoever makes a message ready leases it to the
// waiter, so that a new message wakes one consumer and not all.
type waiter struct {
	receiveRequest
	engine     *Engine
	since      uint64 // the logical time at which it began to wait
	list       *waiterList
	prev, next *waiter
	// queueConsumer counts the waiter among its queue's consumers. It is nil for a pattern.
	queueConsumer *consumer

	// These are set before answered is closed.
	answered   chan struct{}
	deliveries []delivery
	ticket     store.Ticket
	err        error
}

// waiterList is first come, first served.
type waiterList struct{ first, last *waiter }

func (e *Engine) addWaiter(tx *store.Tx, req *receiveRequest) *waiter {
	e.logicalTime++
	w := &waiter{receiveRequest: *req, engine: e, since: e.logicalTime, answered: make(chan struct{})}
	if req.queue != nil {
		w.list = &req.queue.waiters
		w.queueConsumer = req.queue.consumer(tx, req.consumer)
		w.queueConsumer.waiting++
	} else {
		w.list = &e.waitersOn(req.selector.pattern).waiters
	}

	w.prev = w.list.last
	if w.prev == nil {
		w.list.first = w
	} else {
		w.prev.next = w
	}
	w.list.last = w
	if s := req.consumer.subscription; s != nil {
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
	w.list = nil
	w.prev, w.next = nil, nil

	if w.queueConsumer != nil {
		w.queueConsumer.stopWaiting(tx)
	} else {
		w.engine.dropIfEmpty(w.selector.pattern)
	}
	w.engine.notePatternUse(tx, &w.receiveRequest)
	if s := w.consumer.subscription; s != nil {
		s.waiter = nil
	}
	return true
}

// answer wakes the waiter. The caller must stage some change too, or the ticket would never complete.
func (w *waiter) answer(tx *store.Tx, deliveries []delivery, err error) {
	w.withdraw(tx)
	w.deliveries = deliveries
	w.ticket = tx.Ticket()
	w.err = err
	close(w.answered)
}

// dispatch serves those who wait on the queue by name or by pattern, longest waiting first. It leaves to the timers
// those for whom this hold of the write lock has no time.
func (q *Queue) dispatch(tx *store.Tx, patterns []*patternWaiters) {
	q.needsDispatch = false
	// heads has the next waiter of each list, the one to serve first at the end.
	heads := make([]*waiter, 0, 4)
	addHead := func(w *waiter) {
		if w != nil {
			at, _ := slices.BinarySearchFunc(heads, w, func(a, b *waiter) int { return cmp.Compare(b.since, a.since) })
			heads = slices.Insert(heads, at, w)
		}
	}
	addHead(q.waiters.first)
	for _, pw := range patterns {
		addHead(pw.waiters.first)
	}

	passedOver := false
	for q.readyCount() > 0 && !*q.Settings.Paused && len(heads) > 0 {
		if !tx.HasTime() {
			q.needsDispatch = true
			return
		}
		w := heads[len(heads)-1]
		heads = heads[:len(heads)-1]
		addHead(w.next)
		if s := w.consumer.subscription; s != nil && s.dirty {
			continue // its own flush follows, in which all its queues take turns
		}

		budget := w.available()
		deliveries, _ := q.lease(tx, &w.receiveRequest, &budget, budget.Messages, nil)
		if len(deliveries) == 0 {
			passedOver = true
			continue
		}
		tx.Spend(len(deliveries))
		w.answer(tx, deliveries, nil)
		// Those who were too busy for a solo attempt can take what was behind it.
		if passedOver && q.held[deliveries[0].First].isSolo() {
			q.needsDispatch = true
		}
	}
}
