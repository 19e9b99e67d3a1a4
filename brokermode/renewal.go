package brokermode

import (
	"cmp"
	"slices"
	"time"

	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
)

// A subscriber works through its prefetched messages in turn, so a lease must not run out merely
// because its message waits behind others. Settling a message therefore renews the leases of those
// that were delivered after it on the same subscription.
//
// A settlement only notes its position and time. A lease looks those notes up when its own time is
// over. Nothing is stored, since a restart starts every lease afresh anyway.

// position orders the messages that one subscription has been sent.
type position struct {
	// grant numbers the subscription's leased parcels, from 1.
	grant uint64
	seq   int64
}

func (a position) compare(b position) int {
	return cmp.Or(cmp.Compare(a.grant, b.grant), cmp.Compare(a.seq, b.seq))
}

// sending is a parcel's last delivery. It outlasts the lease, because a late ack still shows progress.
type sending struct {
	// to is nil unless it went to a subscription.
	to    *Subscription
	grant uint64
	// repeated is set if the subscriber may still be working through an earlier delivery of these messages.
	repeated bool
	// forgotten is set if it was made before a restart or by another leader.
	forgotten bool
}

// renewal says that all that was delivered after a position was renewed at a time.
type renewal struct {
	after position
	at    time.Duration
}

// nextSending is for a parcel that is about to be leased to a subscription, or to nil for a receive.
func (s *Subscription) nextSending(p *parcel) sending {
	if s == nil {
		return sending{}
	}
	s.grants++
	return sending{to: s, grant: s.grants, repeated: p.state == lapsed && (p.sent.to == s || p.sent.forgotten)}
}

// renewForStale follows a stale receipt. A subscriber that has once fallen behind its leases settles
// superseded deliveries for a while. If that did not count, their repeats would run out in turn, until all were dead.
func (e *Engine) renewForStale(tx *store.Tx, s selector, r api.Receipt) {
	q := e.byID[store.ResourceID(r.Queue)]
	if q == nil || !s.covers(q) {
		return
	}
	if p := q.held[r.Seq]; p != nil && p.sent.repeated && r.Delivery < p.deliveries {
		p.sent.to.renew(tx, position{})
	}
}

// renew keeps the renewals in the order of both their positions and their times.
func (s *Subscription) renew(tx *store.Tx, after position) {
	const slack = 16
	if s.closed {
		return
	}
	s.renewals = append(s.renewals[:s.renewalsBefore(after)], renewal{after, tx.Uptime()})
	if len(s.renewals) > 2*s.leased+slack {
		s.pruneRenewals()
	}
}

// renewalsBefore counts the renewals that cover a position. The last of them is the newest.
func (s *Subscription) renewalsBefore(p position) int {
	count, _ := slices.BinarySearchFunc(s.renewals, p, func(r renewal, p position) int { return r.after.compare(p) })
	return count
}

// pruneRenewals keeps only those that are the newest for some leased message.
func (s *Subscription) pruneRenewals() {
	needed := make([]bool, len(s.renewals)+1)
	for _, p := range s.leases.parcels {
		for _, m := range p.members {
			needed[s.renewalsBefore(position{p.sent.grant, m.seq})] = true
		}
	}
	kept := s.renewals[:0]
	for i, r := range s.renewals {
		if needed[i+1] {
			kept = append(kept, r)
		}
	}
	s.renewals = kept
}

// renewedUntil is when the lease of one of the parcel's messages ends. It does not fall from one member to the next.
func (p *parcel) renewedUntil(m member) time.Duration {
	if p.holder == nil || p.holder.subscription == nil {
		return p.until
	}
	s := p.holder.subscription
	count := s.renewalsBefore(position{p.sent.grant, m.seq})
	if count == 0 {
		return p.until
	}
	return max(p.until, s.renewals[count-1].at+p.lease)
}

// reviewLease is for a leased parcel whose time is over. It ends the leases that have not been renewed.
func (q *Queue) reviewLease(tx *store.Tx, p *parcel) {
	renewed := slices.IndexFunc(p.members, func(m member) bool { return p.renewedUntil(m) > tx.Uptime() })
	if renewed < 0 {
		q.lapse(tx, q.detachAll(tx, p), detailExpired)
		return
	}
	if renewed > 0 {
		q.lapse(tx, q.detach(tx, p, renewed, func(i int) bool { return i < renewed }), detailExpired)
	}
	q.leases.Delete(p)
	p.until = p.renewedUntil(p.members[0])
	q.leases.Set(p)
}
