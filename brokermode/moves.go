package brokermode

import (
	"github.com/tandem-mq/tandem/core/store"
)

// track adds a parcel to the counts and to the index of its state. untrack undoes that, and must come before any
// change to the parcel that an index depends on.
func (q *Queue) track(p *parcel) {
	q.count(p, 1)
	if p.canExpire() {
		q.expiry.lowerFloor(p.expires, p.first())
	}
	switch p.state {
	case ready, leaseExpired:
		q.levels[p.priority].insert(p)
		q.listNonEmpty()
	case leased:
		q.leases.Set(p)
	case delayed:
		q.delayed.lowerFloor(p.at, p.first())
	case dead:
		q.dead.lowerFloor(p.at, p.first())
	}
}

func (q *Queue) untrack(p *parcel) {
	q.count(p, -1)
	switch p.state {
	case ready, leaseExpired:
		q.levels[p.priority].remove(p)
	case leased:
		q.leases.Delete(p)
	}
}

// count adds a parcel to the counts of its state, its cohorts and its consumer, or with a sign of -1 takes it out.
func (q *Queue) count(p *parcel, sign int64) {
	q.tallies[p.state] = q.tallies[p.state].plus(p.tally(), sign)
	if p.state == leased {
		p.cohorts.countLeased(int(sign) * len(p.messages))
	}
	if p.state == leased && q.follower != nil {
		q.engine.followerLeases += int(sign) * len(p.messages)
	}
	if p.holder != nil {
		p.holder.countLeased(p, int(sign))
	}
}

// detach takes count of a parcel's messages, those for which take is true, out of the queue's counts and indexes.
// It returns them as a parcel, which is p itself if that was all of them. The caller may change anything in it, and
// must then attach or discard it.
func (q *Queue) detach(tx *store.Tx, p *parcel, count int, take func(i int) bool) *parcel {
	q.untrack(p)
	q.markChanged(tx, p)
	part := p
	if count < len(p.messages) {
		part = p.splitOff(count, take)
		q.track(p)
	}

	for i := range part.messages {
		part.messages[i].marked = false
		if part.isHeld() {
			delete(q.held, part.messages[i].seq)
		}
	}
	if part.holder != nil {
		part.holder.noteLeaseEnded(tx)
	}
	return part
}

func (q *Queue) detachAll(tx *store.Tx, p *parcel) *parcel {
	return q.detach(tx, p, len(p.messages), nil)
}

func (q *Queue) detachFirst(tx *store.Tx, p *parcel, count int) *parcel {
	return q.detach(tx, p, count, func(i int) bool { return i < count })
}

func (q *Queue) detachMarked(tx *store.Tx, p *parcel, count int) *parcel {
	return q.detach(tx, p, count, func(i int) bool { return p.messages[i].marked })
}

// attach puts a new or detached parcel into a state.
func (q *Queue) attach(tx *store.Tx, p *parcel, to state) {
	p.state = to
	if to != leased {
		p.holder = nil
		p.cohorts = cohorts{}
	}
	if !p.isHeld() {
		p.sent = lastDelivery{}
	}
	if to == ready || to == leaseExpired {
		addBounded(&q.newlyReady[p.priority], p.first(), p.last())
	}
	if q.follower != nil {
		q.follower.note(p)
	}
	q.indexHeld(p)
	q.track(p)
	q.markChanged(tx, p)
}

func (q *Queue) indexHeld(p *parcel) {
	if p.isHeld() {
		for _, m := range p.messages {
			q.held[m.seq] = p
		}
	}
}

// discard removes a detached parcel's messages for good.
func (q *Queue) discard(tx *store.Tx, p *parcel, how removal) {
	q.removed[how] += int64(len(p.messages))
	tx.NoteDeadRecords(p.batch)
	p.messages = nil
	q.markChanged(tx, p)
	if p.leadsGroup() {
		q.unblock(tx, p.group)
	}
}

// deadLetter makes a detached parcel dead.
func (q *Queue) deadLetter(tx *store.Tx, p *parcel, reason, detail string) {
	led := p.leadsGroup()
	p.reason, p.detail = reason, detail
	p.at = tx.Now()
	q.attach(tx, p, dead)
	if led {
		q.unblock(tx, p.group)
	}
}
