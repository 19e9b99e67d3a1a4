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
	fc := &filteredConsumer{
		engine: e, request: *req, scanner: filterScan{filter: req.filter}, signal: store.NewSignal(),
		pending: pendingSeqs{}, nextRound: pendingSeqs{},
	}
	if q := req.queue; q != nil {
		q.filtered[fc] = struct{}{}
		fc.queueConsumer = q.consumer(tx, req.consumer)
		fc.queueConsumer.waiting++
		fc.startOn(tx, q)
		return fc
	}

	e.waitersOn(req.selector.pattern).filtered[fc] = struct{}{}
	search := e.searchNonEmpty(tx, req.selector.pattern)
	for q := nextNonEmpty(&search); q != nil; q = nextNonEmpty(&search) {
		fc.startOn(tx, q)
	}
	return fc
}

func (fc *filteredConsumer) startOn(tx *store.Tx, q *Queue) {
	q.advance(tx)
	for priority := range q.levels {
		if l := &q.levels[priority]; l.floor() != 0 || l.leaseExpired.Len() > 0 {
			fc.pending.add(q, priority, store.Span{First: 1, Last: q.nextSeq - 1})
		}
	}
}

func (fc *filteredConsumer) stop(tx *store.Tx) error {
	if q := fc.request.queue; q != nil {
		delete(q.filtered, fc)
		fc.queueConsumer.stopWaiting(tx)
	} else {
		delete(fc.engine.waitersOn(fc.request.selector.pattern).filtered, fc)
		fc.engine.dropIfEmpty(fc.request.selector.pattern)
	}
	fc.engine.notePatternUse(tx, &fc.request)
	return nil
}

// notifyFiltered tells the filtered consumers what has become deliverable. It also wakes those that have older seqs
// pending, since any change may have lifted what kept them from leasing.
func (q *Queue) notifyFiltered(patterns []*patternWaiters) {
	tell := func(fc *filteredConsumer) {
		fc.nextRound.addAll(q, &q.newlyReady)
		if fc.nextRound[q] != nil || fc.pending[q] != nil {
			fc.signal.Send()
		}
	}
	for fc := range q.filtered {
		tell(fc)
	}
	for _, pw := range patterns {
		for fc := range pw.filtered {
			tell(fc)
		}
	}
	for priority := range q.newlyReady {
		q.newlyReady[priority] = q.newlyReady[priority][:0]
	}
}

func (fc *filteredConsumer) startRound() {
	for q, levels := range fc.nextRound {
		fc.pending.addAll(q, levels)
	}
	clear(fc.nextRound)
}

// next waits for matches and leases them. It returns once it has some and the answer is full, the round is over or
// the scan's budget is spent. The leases are then on disk.
//
// It alternates between two steps. Under the write lock, it claims what the last scan found and chooses the next
// range. Outside the lock, it scans that range.
func (fc *filteredConsumer) next(ctx context.Context, deadline *store.Patience) ([]delivery, error) {
	var deliveries []delivery
	var r *scanRange
	var results []scanResult
	var budget api.Budget
	fc.scanner.owner = memory.HoldOf(ctx).Messages()
	fc.scanner.startSlice()
	for {
		err := fc.engine.store.Do(func(tx *store.Tx) error {
			if q := fc.request.queue; q != nil && q.deleted {
				return q.errDeleted()
			}
			if len(deliveries) == 0 {
				budget = fc.request.available()
			}
			if r != nil {
				deliveries = fc.claim(tx, r, results, &budget, deliveries)
			} else {
				fc.startRound()
			}
			r = nil
			if !budget.Spent() && ctx.Err() == nil && (len(deliveries) == 0 || !fc.scanner.isBudgetSpent()) {
				r = fc.nextRange(tx)
			}
			return nil
		})

		switch {
		case err != nil:
			return nil, err
		case r != nil:
			if fc.scanner.isBudgetSpent() {
				fc.scanner.startSlice()
			}
			results, err = fc.scan(r, budget.Messages)
			if err != nil && len(deliveries) == 0 {
				return nil, err
			}
		case ctx.Err() != nil:
			err = fc.engine.releaseUnseen(fc.request.selector, deliveries)
			return nil, cmp.Or(err, store.Interrupted(ctx))
		case len(deliveries) > 0:
			return deliveries, nil
		default:
			again, err := deadline.Await(ctx, fc.signal)
			if !again {
				return nil, err
			}
		}
	}
}
