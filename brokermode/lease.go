package brokermode

import (
	"cmp"
	"time"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/expr"
	"github.com/tandem-mq/tandem/core/store"
)

// order is what a receive asks for.
type order struct {
	selector selector
	// queue is the one that the selector names, or nil for a pattern.
	queue    *Queue
	consumer consumerKey
	budget   api.Budget
	// lease is 0 for each queue's own.
	lease time.Duration
	// filter is nil if any message will do.
	filter *expr.Filter
	// cohort is that of the answer that is being filled.
	cohort *cohort
}

// room is the order's budget, less what its subscription holds already.
func (o *order) room() api.Budget {
	budget := o.budget
	if s := o.consumer.subscription; s != nil {
		budget.Messages = min(budget.Messages, s.prefetch-s.leased)
	}
	return budget
}

// pick is a run of messages whose records are still to be read.
type pick struct {
	api.Run
	batch  store.BatchID
	record int
	// bytes is the size of its records.
	bytes int
}

// fill leases what the order can get now.
func (e *Engine) fill(tx *store.Tx, o *order) (picks []pick) {
	defer e.saveIfBehind(tx)
	budget := o.room()
	if o.queue == nil {
		return e.fillByPattern(tx, o, &budget)
	}
	o.queue.advance(tx)
	picks, _ = o.queue.lease(tx, o, &budget, budget.Messages, nil)
	return picks
}

// leasable is how many more messages the queue may lease to the order's consumer.
func (q *Queue) leasable(tx *store.Tx, o *order) int {
	if *q.Settings.Paused || *q.Settings.Exclusive && (o.consumer.isAnonymous() || q.consumer(tx, o.consumer) != q.active) {
		return 0
	}
	if s := o.consumer.subscription; s != nil && s.blockedBy != nil && s.blockedBy != q {
		return 0
	}
	if q.leaseSetOf(o).holdsSolo() {
		return 0
	}
	return core.LeasedMessages - int(q.tallies[leased].messages)
}

// lease takes up to most messages, highest priority and then lowest seq first.
// heldBack reports that it has ended the answer before a message that must go alone.
func (q *Queue) lease(tx *store.Tx, o *order, budget *api.Budget, most int, picks []pick) (_ []pick, heldBack bool) {
	most = min(most, q.leasable(tx, o))
	for priority, expiries := core.MaxPriority, 0; priority >= 0 && most > 0 && q.readyCount() > 0 && expiries < core.TimerParcels; {
		head, limit := q.head(tx, priority)
		if head == nil {
			priority--
			continue
		}
		if head.hasExpired(tx) {
			if !tx.HasTime() {
				break
			}
			tx.Spend(1)
			q.expire(tx, head) // the timers are behind; they go on where this gives up
			expiries++
			continue
		}
		isSolo := q.needsSolo(head)
		if isSolo && !q.admitsSolo(o, picks) {
			return picks, q.holdBack(o, budget, picks)
		}
		if isSolo {
			most = 1
		}
		count := 0
		for _, m := range head.members {
			if count == most || m.seq >= limit || !budget.Take(int(m.size)) {
				break
			}
			count++
		}
		if count == 0 {
			break
		}
		most -= count
		picks = q.grant(tx, o, q.detach(tx, head, count, func(i int) bool { return i < count }), picks)
		if isSolo {
			budget.Messages = 0
		}
	}
	return picks, false
}

// grant starts the next delivery of a detached parcel.
func (q *Queue) grant(tx *store.Tx, o *order, p *parcel, picks []pick) []pick {
	p.attempts++
	p.deliveries++
	p.lease = cmp.Or(o.lease, time.Duration(*q.Settings.Lease))
	p.until, p.holder = tx.Uptime()+p.lease, q.consumer(tx, o.consumer)
	p.granted = q.engine.turns
	p.sent = o.consumer.subscription.nextSending(p)
	p.joinCohorts(o, picks)
	q.attach(tx, p, leased)
	return appendPicks(picks, p, p.members, api.Run{Source: q.Name, Attempt: p.attempts, Queue: uint64(q.ID), Delivery: p.deliveries})
}

// appendPicks adds a pick like run for each stretch of members that follow each other.
func appendPicks(picks []pick, p *parcel, members []member, run api.Run) []pick {
	run.Mode, run.Time = api.QueueMode, p.time
	for i, m := range members {
		if i == 0 || m.seq != members[i-1].seq+1 || m.record != members[i-1].record+1 {
			run.First = m.seq
			picks = append(picks, pick{Run: run, batch: p.batch, record: int(m.record)})
		}
		picks[len(picks)-1].Count++
		picks[len(picks)-1].bytes += int(m.size)
	}
	return picks
}

// lapse ends the lease of a detached parcel that was neither acked nor nacked. The attempt is spent.
func (q *Queue) lapse(tx *store.Tx, p *parcel, detail string) {
	q.attended = max(q.attended, tx.Uptime())
	p.noteLoss()
	if q.isOutOfAttempts(p) {
		q.kill(tx, p, reasonAttempts, detail)
	} else {
		q.attach(tx, p, lapsed)
	}
}

func (q *Queue) isOutOfAttempts(p *parcel) bool {
	most := *q.Settings.MaxAttempts
	return most > 0 && p.attempts >= most
}
