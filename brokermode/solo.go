package brokermode

import (
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
)

// A worker that crashes loses all its leases, and the server cannot tell which message was at fault. If they were
// delivered together again and again, they would all be dead-lettered with the poison message. So a message that
// has once been lost with others makes its last attempt solo: in an answer of its own, to a worker that holds
// nothing else and gets nothing else until that lease ends. The message keeps its place in the queue. A busy worker
// gets nothing from behind it, and so in time holds nothing and can take it.
//
// No message gets an attempt beyond max_attempts for this. If its last attempt is the first to be lost, as always
// with max_attempts 1, it is dead-lettered with the others.

// lostWithOthers is stored as the reason of a parcel that is not dead. Builds that do not know this mark can share
// a cluster with those that do: they show a reason only for the dead, and keep it until a death or a redrive.
const lostWithOthers = "company"

// needsSolo reports that the next attempt of a waiting parcel's messages must be made alone.
func (q *Queue) needsSolo(p *parcel) bool {
	most := *q.Settings.MaxAttempts
	return p.reason == lostWithOthers && most > 0 && p.attempts+1 >= most
}

// holdsSolo reports that the worker is busy with a solo attempt.
func (l *leaseSet) holdsSolo() bool {
	return l != nil && len(l.parcels) == 1 && l.parcels[0].isSolo()
}

// isSolo reports that the parcel's current attempt is a solo one. The parcel must have a holder.
func (p *parcel) isSolo() bool {
	return p.reason == lostWithOthers && p.holder.queue.isOutOfAttempts(p)
}

// admitsSolo reports that the answer is empty so far, and its worker holds nothing.
func (q *Queue) admitsSolo(req *receiveRequest, deliveries []delivery) bool {
	return len(deliveries) == 0 && q.leaseSetOf(req).isEmpty()
}

// holdBack is called when a request could not take a solo attempt. A pattern's other queues might keep the worker
// busy for ever, so it ends the answer and has this queue served first next time. It reports whether it has done
// so.
func (q *Queue) holdBack(req *receiveRequest, budget *api.Budget, deliveries []delivery) bool {
	s := req.consumer.subscription
	if req.queue != nil || s == nil && len(deliveries) == 0 {
		return false // only leases of this queue are in the way
	}
	budget.Messages = 0
	q.serveFirst()
	if s != nil {
		s.waitForSolo(q)
	}
	return true
}

// cohort counts the unsettled messages among some that were out together: those of one answer, or those that a
// worker has got since it last held none. They are still leased, or lost because their leases expired.
type cohort struct{ leased, lost int }

// cohorts are those of a lease: its answer's and its worker's. Either may be nil.
type cohorts [2]*cohort

// joinCohorts is called for a parcel that is about to be leased and added to an answer.
func (p *parcel) joinCohorts(req *receiveRequest, deliveries []delivery) {
	if len(deliveries) == 0 {
		req.cohort = &cohort{}
	}
	p.cohorts = cohorts{req.cohort}
	if set := p.holder.leaseSet(); set != nil {
		if set.isEmpty() || set.cohort == nil {
			set.cohort = &cohort{}
		}
		p.cohorts[1] = set.cohort
	}
}

func (all cohorts) countLeased(messages int) {
	for _, c := range all {
		if c != nil {
			c.leased += messages
		}
	}
}

// noteLoss marks a detached parcel whose lease has expired as lost with others, unless it was the only unsettled
// message of its cohorts.
func (p *parcel) noteLoss() {
	for _, c := range p.cohorts {
		if c == nil {
			continue
		}
		c.lost += len(p.messages)
		if c.lost+c.leased > 1 {
			p.reason = lostWithOthers
		}
	}
}

// waitForSolo keeps the other queues of a pattern from filling the subscription while q has a solo attempt for it. A
// nil q ends that.
func (s *Subscription) waitForSolo(q *Queue) {
	if s.soloQueue != nil {
		delete(s.soloQueue.soloWaiters, s)
	}
	s.soloQueue = q
	if q == nil {
		return
	}
	if q.soloWaiters == nil {
		q.soloWaiters = map[*Subscription]struct{}{}
	}
	q.soloWaiters[s] = struct{}{}
}

// wakeSoloWaiters has the subscriptions that wait for a solo attempt look again, since the message may have gone
// elsewhere.
func (q *Queue) wakeSoloWaiters(tx *store.Tx) {
	for s := range q.soloWaiters {
		s.markDirty(tx)
	}
}
