package brokermode

import (
	"cmp"
	"time"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/expr"
	"github.com/tandem-mq/tandem/core/store"
)

// receiveRequest is what a receive or a subscription asks for, once checked.
type receiveRequest struct {
	selector selector
	// queue is the one that the selector names, or nil for a pattern.
	queue    *Queue
	consumer consumerKey
	budget   api.Budget
	// lease is 0 to use each queue's own setting.
	lease time.Duration
	// filter is nil if any message will do.
	filter *expr.Filter
	// cohort counts the unsettled messages of the answer that this receive is building; see solo.go.
	cohort *cohort
}

// available is the request's budget, cut down to what is left of its subscription's prefetch.
func (req *receiveRequest) available() api.Budget {
	budget := req.budget
	if s := req.consumer.subscription; s != nil {
		budget.Messages = min(budget.Messages, s.prefetch-s.leased)
	}
	return budget
}

// delivery is a run of consecutive messages that have been chosen for an answer. Their records are read later,
// outside the write lock.
type delivery struct {
	api.Run
	batch  store.BatchID
	record int // the index of the first record in the batch
	// bytes is the size of its records.
	bytes  int
	origin *origin
}

// leaseFor leases what the request can get at once.
func (e *Engine) leaseFor(tx *store.Tx, req *receiveRequest) (deliveries []delivery) {
	defer e.saveIfBehind(tx)
	budget := req.available()
	if req.queue == nil {
		return e.leaseByPattern(tx, req, &budget)
	}
	req.queue.advance(tx)
	deliveries, _ = req.queue.lease(tx, req, &budget, budget.Messages, nil)
	return deliveries
}

// leasable is how many more messages the queue may lease to the request's consumer.
func (q *Queue) leasable(tx *store.Tx, req *receiveRequest) int {
	if *q.Settings.Paused {
		return 0
	}
	if *q.Settings.Exclusive && (req.consumer.isAnonymous() || q.consumer(tx, req.consumer) != q.active) {
		return 0
	}
	if s := req.consumer.subscription; s != nil && s.soloQueue != nil && s.soloQueue != q {
		return 0
	}
	if q.leaseSetOf(req).holdsSolo() {
		return 0
	}
	return core.LeasedMessages - int(q.tallies[leased].messages)
}

// lease appends up to most messages to an answer, highest priority first, and then lowest seq. heldBack reports
// that it has ended the answer because the next message must be delivered alone.
func (q *Queue) lease(
	tx *store.Tx, req *receiveRequest, budget *api.Budget, most int, deliveries []delivery,
) (_ []delivery, heldBack bool) {
	most = min(most, q.leasable(tx, req))
	priority := core.MaxPriority
	expiries := 0
	for priority >= 0 && most > 0 && q.readyCount() > 0 && expiries < core.TimerParcels {
		head, limit := q.head(tx, priority)
		if head == nil {
			priority--
			continue
		}
		if head.isPastTTL(tx) {
			if !tx.HasTime() {
				break
			}
			tx.Spend(1)
			q.expireByTTL(tx, head) // the timers are behind; they will do what this has no time for
			expiries++
			continue
		}

		isSolo := q.needsSolo(head)
		if isSolo && !q.admitsSolo(req, deliveries) {
			return deliveries, q.holdBack(req, budget, deliveries)
		}
		if isSolo {
			most = 1
		}

		count := 0
		for _, m := range head.messages {
			if count == most || m.seq >= limit || !budget.Take(int(m.size)) {
				break
			}
			count++
		}
		if count == 0 {
			break
		}
		most -= count
		p := q.detachFirst(tx, head, count)
		deliveries = q.startLease(tx, req, p, deliveries)
		if isSolo {
			budget.Messages = 0
		}
	}
	return deliveries, false
}

// startLease leases a detached parcel, and appends its messages to an answer.
func (q *Queue) startLease(tx *store.Tx, req *receiveRequest, p *parcel, deliveries []delivery) []delivery {
	p.attempts++
	p.deliveryCount++
	p.lease = cmp.Or(req.lease, time.Duration(*q.Settings.Lease))
	p.until = tx.Uptime() + p.lease
	p.holder = q.consumer(tx, req.consumer)
	p.leasedAt = q.engine.logicalTime
	p.sent = req.consumer.subscription.nextDelivery(p)
	p.joinCohorts(req, deliveries)
	q.attach(tx, p, leased)

	run := api.Run{Source: q.Name, Attempt: p.attempts, Queue: uint64(q.ID), Delivery: p.deliveryCount}
	return appendDeliveries(deliveries, p, p.messages, run)
}

// appendDeliveries adds a delivery for each run of messages whose seqs and records are consecutive. run is their
// template.
func appendDeliveries(deliveries []delivery, p *parcel, messages []message, run api.Run) []delivery {
	run.Mode = api.QueueMode
	run.Time = p.time
	for i, m := range messages {
		if i == 0 || m.seq != messages[i-1].seq+1 || m.record != messages[i-1].record+1 {
			run.First = m.seq
			deliveries = append(deliveries, delivery{Run: run, batch: p.batch, record: int(m.record), origin: p.origin})
		}
		last := &deliveries[len(deliveries)-1]
		last.Count++
		last.bytes += int(m.size)
	}
	return deliveries
}

// expireLease ends the lease of a detached parcel that was neither acked nor nacked. The attempt is spent.
func (q *Queue) expireLease(tx *store.Tx, p *parcel, detail string) {
	q.usedUntil = max(q.usedUntil, tx.Uptime())
	p.noteLoss()
	if q.follower != nil && p.sent.forgotten && q.isOutOfAttempts(p) {
		p.attempts-- // the restart took the lease away, so the message must not die of it
	}
	switch {
	case q.isOutOfAttempts(p):
		q.deadLetter(tx, p, reasonAttempts, detail)
	case q.follower != nil:
		q.attach(tx, p, ready) // only a lease's holder can settle it there, so it need not stay in memory
	default:
		q.attach(tx, p, leaseExpired)
	}
}

func (q *Queue) isOutOfAttempts(p *parcel) bool {
	most := *q.Settings.MaxAttempts
	return most > 0 && p.attempts >= most
}
