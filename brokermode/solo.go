package brokermode

import (
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
)

// A worker that crashes loses all its leases, and the server cannot tell which message was at fault.
// Delivered together again and again, they would all die. So a message that has once been lost in
// company makes its last attempt solo: in an answer of its own, to a worker that holds nothing else
// and gets nothing else until that lease ends. It keeps its place in the queue, so a busy worker
// gets nothing past it, and thereby comes to hold nothing.
//
// No message gets an attempt beyond max_attempts for this. If its last attempt is the first one
// to be lost, as always with max_attempts 1, it dies with its company.

// lostInCompany is stored as the reason of a parcel that is not dead. Builds that do not know the mark
// show a reason only for the dead, and keep it until a death or a redrive, so they can share a cluster.
const lostInCompany = "company"

// needsSolo reports that the next attempt of a waiting parcel's messages must be made alone.
func (q *Queue) needsSolo(p *parcel) bool {
	most := *q.Settings.MaxAttempts
	return p.reason == lostInCompany && most > 0 && p.attempts+1 >= most
}

// holdsSolo reports that the worker is busy with a solo attempt.
func (l *leaseSet) holdsSolo() bool {
	return l != nil && len(l.parcels) == 1 && l.parcels[0].isSolo()
}

// isSolo is for a parcel that has a holder.
func (p *parcel) isSolo() bool { return p.reason == lostInCompany && p.holder.queue.isOutOfAttempts(p) }

// admitsSolo reports that a message would be alone if it were added to an order's picks.
func (q *Queue) admitsSolo(o *order, picks []pick) bool {
	return len(picks) == 0 && q.leaseSetOf(o).isEmpty()
}

// holdBack follows a solo attempt that an order could not take. A pattern's other queues might keep the worker
// busy for ever, so it ends the answer and puts the queue first in line. It reports whether it has done so.
func (q *Queue) holdBack(o *order, budget *api.Budget, picks []pick) bool {
	s := o.consumer.subscription
	if o.queue != nil || s == nil && len(picks) == 0 {
		return false // only leases of this queue are in the way
	}
	budget.Messages = 0
	q.serveFirst()
	if s != nil {
		s.blockOn(q)
	}
	return true
}

// cohort counts the messages that went out together and were not settled: those of one answer,
// or those that a worker has got since it last held none.
type cohort struct{ leased, lost int }

// cohorts are those of a lease: its answer's and its worker's. Either may be nil.
type cohorts [2]*cohort

// joinCohorts is for a parcel that is about to be leased.
func (p *parcel) joinCohorts(o *order, picks []pick) {
	if len(picks) == 0 {
		o.cohort = &cohort{}
	}
	p.cohorts = cohorts{o.cohort}
	if held := p.holder.leaseSet(); held != nil {
		if held.isEmpty() || held.cohort == nil {
			held.cohort = &cohort{}
		}
		p.cohorts[1] = held.cohort
	}
}

func (all cohorts) countLeased(messages int) {
	for _, c := range all {
		if c != nil {
			c.leased += messages
		}
	}
}

// noteLoss marks a detached parcel whose lease has ended, unless it was the only message left unsettled.
func (p *parcel) noteLoss() {
	for _, c := range p.cohorts {
		if c == nil {
			continue
		}
		c.lost += len(p.members)
		if c.lost+c.leased > 1 {
			p.reason = lostInCompany
		}
	}
}

// blockOn keeps the other queues of a pattern from filling the subscription while q waits for it to be empty.
// With nil it ends that.
func (s *Subscription) blockOn(q *Queue) {
	if s.blockedBy != nil {
		delete(s.blockedBy.blocking, s)
	}
	s.blockedBy = q
	if q == nil {
		return
	}
	if q.blocking == nil {
		q.blocking = map[*Subscription]struct{}{}
	}
	q.blocking[s] = struct{}{}
}

// wakeBlocked has the subscriptions that the queue blocks look again, since the message may have gone elsewhere.
func (q *Queue) wakeBlocked(tx *store.Tx) {
	for s := range q.blocking {
		s.markDirty(tx)
	}
}
