package brokermode

import (
	"slices"
	"time"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/store"
)

// consumerKey identifies a consumer by its subscription, or by the name that its receives give. All receives that
// give none count as one anonymous consumer.
type consumerKey struct {
	name         string
	subscription *Subscription
}

// consumer is what one queue knows of one of its consumers.
type consumer struct {
	consumerKey
	queue   *Queue
	waiting int // calls that wait for messages
	leased  int // messages
	// leases is used only by a consumer with a name; a subscription has its own.
	leases leaseSet
	// presentUntil is for a consumer without a connection, which counts as present for one lease after each call.
	presentUntil time.Duration
	// beforeRestart marks the stand-in for a subscription from before a restart. It is present only while its
	// leases last.
	beforeRestart bool
}

// consumer finds or adds a consumer, and notes that it was seen. If the queue is exclusive and free, the consumer
// becomes its active one. Beyond the limit on names, a new consumer counts as anonymous.
func (q *Queue) consumer(tx *store.Tx, key consumerKey) *consumer {
	c := q.consumers[key]
	if c == nil && key.subscription == nil && len(q.consumers) >= core.NamedConsumers {
		q.countConsumers(tx)
		if len(q.consumers) >= core.NamedConsumers {
			key.name = ""
			c = q.consumers[key]
		}
	}
	if c == nil {
		c = &consumer{consumerKey: key, queue: q}
		q.consumers[key] = c
		if key.subscription != nil {
			key.subscription.consumers[q] = c
		}
	}

	c.markSeen(tx)
	if *q.Settings.Exclusive && !key.isAnonymous() && (q.active == nil || !q.active.isPresent(tx)) {
		q.active = c
		q.markDirty(tx)
	}
	return c
}

// restoreActive keeps an exclusive queue for its consumer across a restart. A
// subscription does not come back, but its leases hold the others off until they end.
func (q *Queue) restoreActive(tx *store.Tx, name string) {
	q.active = &consumer{consumerKey: consumerKey{name: name}, queue: q, beforeRestart: name == ""}
	if name != "" {
		q.consumers[q.active.consumerKey] = q.active
		q.active.markSeen(tx)
	}
}

func (k consumerKey) isAnonymous() bool { return k == consumerKey{} }

// markSeen notes a call by the consumer, which keeps it present and puts off the queue's idle_timeout.
func (c *consumer) markSeen(tx *store.Tx) {
	q := c.queue
	if c.subscription == nil && !c.beforeRestart {
		c.presentUntil = tx.Uptime() + time.Duration(*q.Settings.Lease)
	}
	q.usedUntil = max(q.usedUntil, tx.Uptime(), c.presentUntil)
}

func (c *consumer) isBusy() bool { return c.subscription != nil || c.waiting > 0 || c.leased > 0 }

func (c *consumer) isPresent(tx *store.Tx) bool { return c.isBusy() || tx.Uptime() < c.presentUntil }

// stopWaiting is called when one of the consumer's waits ends.
func (c *consumer) stopWaiting(tx *store.Tx) {
	c.waiting--
	c.markSeen(tx)
	if c == c.queue.active && !c.queue.deleted {
		c.queue.setTimers(tx)
	}
}

// countLeased adds a leased parcel to the consumer's leases, or with a sign of -1 takes it out.
func (c *consumer) countLeased(p *parcel, sign int) {
	c.leased += sign * len(p.messages)
	if c.subscription != nil {
		c.subscription.leased += sign * len(p.messages)
	}
	set := c.leaseSet()
	if set == nil {
		return
	}
	if sign > 0 {
		set.add(p)
	} else {
		set.remove(p)
	}
}

// noteLeaseEnded wakes the consumer's subscription, whose prefetch has room again.
func (c *consumer) noteLeaseEnded(tx *store.Tx) {
	if c.subscription != nil {
		c.subscription.markDirty(tx)
	}
}

// countConsumers also forgets those that are no longer present.
func (q *Queue) countConsumers(tx *store.Tx) int {
	count := 0
	for key, c := range q.consumers {
		switch {
		case !c.isPresent(tx):
			delete(q.consumers, key)
		case key.isAnonymous():
			count += max(1, c.waiting)
		default:
			count++
		}
	}

	// Those who wait on a pattern are not in q.consumers until the queue delivers to them.
	for _, pw := range q.matchingPatterns() {
		for w := pw.waiters.first; w != nil; w = w.next {
			if q.consumers[w.consumer] == nil {
				count++
			}
		}
		for fc := range pw.filtered {
			if q.consumers[fc.request.consumer] == nil {
				count++
			}
		}
	}
	return count
}

// leaseSet is the leases that one worker holds, and would lose together if it crashed. A worker is a subscription,
// across all its queues, or the receives that give one consumer name at one queue.
type leaseSet struct {
	parcels []*parcel
	cohort  *cohort
}

func (l *leaseSet) add(p *parcel) {
	p.leaseSetIndex = len(l.parcels)
	l.parcels = append(l.parcels, p)
}

// remove moves the last parcel into the gap.
func (l *leaseSet) remove(p *parcel) {
	last := len(l.parcels) - 1
	l.parcels[p.leaseSetIndex] = l.parcels[last]
	l.parcels[p.leaseSetIndex].leaseSetIndex = p.leaseSetIndex
	l.parcels = slices.Delete(l.parcels, last, last+1)
}

// isEmpty is true of nil, which stands for a worker that the server cannot tell from others.
func (l *leaseSet) isEmpty() bool { return l == nil || len(l.parcels) == 0 }

// leaseSet is nil for an anonymous consumer.
func (c *consumer) leaseSet() *leaseSet {
	switch {
	case c.subscription != nil:
		return &c.subscription.leases
	case c.name != "":
		return &c.leases
	}
	return nil
}

// leaseSetOf returns what the worker behind a request holds, or nil.
func (q *Queue) leaseSetOf(req *receiveRequest) *leaseSet {
	if s := req.consumer.subscription; s != nil {
		return &s.leases
	}
	if c := q.consumers[req.consumer]; c != nil {
		return c.leaseSet()
	}
	return nil
}
