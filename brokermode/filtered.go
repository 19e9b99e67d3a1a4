package brokermode

import (
	"cmp"
	"context"

	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/internal/memory"
)

// filteredConsumer is a receive or a subscription with a filter. Filters are too slow for the write lock, so it
// scans a snapshot, then takes the lock to claim what matched. It remembers which seqs it has yet to look at, so a
// backlog that does not match is scanned once and not each time that it wakes.
type filteredConsumer struct {
	engine  *Engine
	request receiveRequest
	scanner filterScan
	// signal fires when there may be something new to lease.
	signal store.Signal
	// queueConsumer counts it among its queue's consumers. It is nil for a pattern.
	queueConsumer *consumer
	// A round of scanning goes through pending. What becomes ready meanwhile waits in nextRound, so that a round
	// ends however busy the queue is. The write lock guards both.
	pending, nextRound pendingSeqs
}

// startFiltered registers a filtered consumer, with all that its queues could deliver as pending.
func (e *Engine) startFiltered(tx *store.Tx, req *receiveRequest) *filteredConsumer {
	w := &filteredConsumer{
		engine: e, request: *req, scanner: filterScan{filter: req.filter}, signal: store.NewSignal(),
		pending: pendingSeqs{}, nextRound: pendingSeqs{},
	}
	if q := req.queue; q != nil {
		q.filtered[w] = struct{}{}
		w.queueConsumer = q.consumer(tx, req.consumer)
		w.queueConsumer.waiting++
		w.startOn(tx, q)
		return w
	}

	e.waitersOn(req.selector.pattern).filtered[w] = struct{}{}
	search := e.searchNonEmpty(tx, req.selector.pattern)
	for q := nextNonEmpty(&search); q != nil; q = nextNonEmpty(&search) {
		w.startOn(tx, q)
	}
	return w
}

func (w *filteredConsumer) startOn(tx *store.Tx, q *Queue) {
	q.advance(tx)
	for priority := range q.levels {
		if l := &q.levels[priority]; l.floor() != 0 || l.leaseExpired.Len() > 0 {
			w.pending.add(q, priority, store.Span{First: 1, Last: q.nextSeq - 1})
		}
	}
}

func (w *filteredConsumer) stop(tx *store.Tx) error {
	if q := w.request.queue; q != nil {
		delete(q.filtered, w)
		w.queueConsumer.stopWaiting(tx)
	} else {
		delete(w.engine.waitersOn(w.request.selector.pattern).filtered, w)
		w.engine.dropIfEmpty(w.request.selector.pattern)
	}
	w.engine.notePatternUse(tx, &w.request)
	return nil
}

// notifyFiltered tells the filtered consumers what has become deliverable. It also wakes those that have older seqs
// pending, since any change may have lifted what kept them from leasing.
func (q *Queue) notifyFiltered(patterns []*patternWaiters) {
	tell := func(w *filteredConsumer) {
		w.nextRound.addAll(q, &q.newlyReady)
		if w.nextRound[q] != nil || w.pending[q] != nil {
			w.signal.Send()
		}
	}
	for w := range q.filtered {
		tell(w)
	}
	for _, a := range patterns {
		for w := range a.filtered {
			tell(w)
		}
	}
	for priority := range q.newlyReady {
		q.newlyReady[priority] = q.newlyReady[priority][:0]
	}
}

func (w *filteredConsumer) startRound() {
	for q, levels := range w.nextRound {
		w.pending.addAll(q, levels)
	}
	clear(w.nextRound)
}

// next waits for matches and leases them. It returns once it has some and the answer is full, the round is over or
// the scan's budget is spent. The leases are then on disk.
//
// It alternates between two steps. Under the write lock, it claims what the last scan found and chooses the next
// range. Outside the lock, it scans that range.
func (w *filteredConsumer) next(ctx context.Context, deadline *store.Patience) ([]delivery, error) {
	var deliveries []delivery
	var s *scanRange
	var results []scanResult
	var budget api.Budget
	w.scanner.owner = memory.HoldOf(ctx).Messages()
	w.scanner.startSlice()
	for {
		err := w.engine.store.Do(func(tx *store.Tx) error {
			if q := w.request.queue; q != nil && q.deleted {
				return q.errDeleted()
			}
			if len(deliveries) == 0 {
				budget = w.request.available()
			}
			if s != nil {
				deliveries = w.claim(tx, s, results, &budget, deliveries)
			} else {
				w.startRound()
			}
			s = nil
			if !budget.Spent() && ctx.Err() == nil && (len(deliveries) == 0 || !w.scanner.isBudgetSpent()) {
				s = w.nextRange(tx)
			}
			return nil
		})

		switch {
		case err != nil:
			return nil, err
		case s != nil:
			if w.scanner.isBudgetSpent() {
				w.scanner.startSlice()
			}
			results, err = w.scan(s, budget.Messages)
			if err != nil && len(deliveries) == 0 {
				return nil, err
			}
		case ctx.Err() != nil:
			err = w.engine.releaseUnseen(w.request.selector, deliveries)
			return nil, cmp.Or(err, store.Interrupted(ctx))
		case len(deliveries) > 0:
			return deliveries, nil
		default:
			again, err := deadline.Await(ctx, w.signal)
			if !again {
				return nil, err
			}
		}
	}
}
