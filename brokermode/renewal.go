package brokermode

import (
	"cmp"
	"slices"
	"time"

	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
)

// A subscriber works through its prefetched messages one by one, so a lease must not expire merely because its
// message waits behind others. Settling a message therefore renews the leases of those that were delivered after it
// on the same subscription.
//
// A settlement only records its position and time, as a renewal. A lease looks the renewals up when its own time is
// over. Nothing is stored, since a restart starts every lease afresh anyway.

// position orders the messages that one subscription has been sent.
type position struct {
	// ordinal numbers the subscription's leased parcels, from 1.
	ordinal uint64
	seq     int64
}

func (a position) compare(b position) int {
	return cmp.Or(cmp.Compare(a.ordinal, b.ordinal), cmp.Compare(a.seq, b.seq))
}

// lastDelivery is a parcel's last delivery. It outlasts the lease, because a late ack still shows that the subscriber
// is making progress.
type lastDelivery struct {
	// to is nil unless it went to a subscription.
	to      *Subscription
	ordinal uint64
	// repeated is set if the subscriber may still be working through an earlier delivery of these messages.
	repeated bool
	// forgotten is set if the delivery was made before a restart or by another node of the cluster, so that its
	// subscription is not known.
	forgotten bool
}

// renewal says that all that was delivered after a position was renewed at a time.
type renewal struct {
	after position
	at    time.Duration
}

// nextDelivery describes the delivery of a parcel that is about to be leased. s is nil for a receive.
func (s *Subscription) nextDelivery(p *parcel) lastDelivery {
	if s == nil {
		return lastDelivery{}
	}
	s.parcelsSent++
	repeated := p.state == leaseExpired && (p.sent.to == s || p.sent.forgotten)
	return lastDelivery{to: s, ordinal: s.parcelsSent, repeated: repeated}
}

// renewForStale counts a stale receipt as progress if its message has been delivered to the subscription again. A
// subscriber that has once fallen behind its leases works through outdated deliveries for a while. If that renewed
// nothing, the repeats would expire as well, and so on until all the messages were dead.
func (e *Engine) renewForStale(tx *store.Tx, s selector, r api.Receipt) {
	q := e.byID[store.ResourceID(r.Queue)]
	if q == nil || !s.covers(q) {
		return
	}
	if p := q.held[r.Seq]; p != nil && p.sent.repeated && r.Delivery < p.deliveryCount {
		p.sent.to.renew(tx, position{})
	}
}

// renew renews the leases after a position. It drops the renewals that this one supersedes, so the list stays in
// the order of both position and time.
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
		for _, m := range p.messages {
			needed[s.renewalsBefore(position{p.sent.ordinal, m.seq})] = true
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

// renewedUntil is when the lease of one of the parcel's messages expires. It is never earlier for a higher seq.
func (p *parcel) renewedUntil(m message) time.Duration {
	if p.holder == nil || p.holder.subscription == nil {
		return p.until
	}
	s := p.holder.subscription
	count := s.renewalsBefore(position{p.sent.ordinal, m.seq})
	if count == 0 {
		return p.until
	}
	return max(p.until, s.renewals[count-1].at+p.lease)
}

// reviewLease is called for a leased parcel whose time is over. It expires the leases that have not been renewed,
// and moves the deadline of the rest.
func (q *Queue) reviewLease(tx *store.Tx, p *parcel) {
	renewed := slices.IndexFunc(p.messages, func(m message) bool { return p.renewedUntil(m) > tx.Uptime() })
	if renewed < 0 {
		q.expireLease(tx, q.detachAll(tx, p), detailExpired)
		return
	}
	if renewed > 0 {
		q.expireLease(tx, q.detachFirst(tx, p, renewed), detailExpired)
	}
	q.leases.Delete(p)
	p.until = p.renewedUntil(p.messages[0])
	q.leases.Set(p)
}
