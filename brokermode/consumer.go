package brokermode

import (
	"time"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/store"
)

// consumerKey is a subscription, or the name that receives give. All that give none share the empty name.
type consumerKey struct {
	name         string
	subscription *Subscription
}

// consumer is one queue's knowledge of somebody who takes from it.
type consumer struct {
	consumerKey
	queue   *Queue
	waiting int
	leased  int
	// leases is used only if it has a name.
	leases leaseSet
	// lingers is until when a caller without a connection counts as present.
	lingers time.Duration
	// gone marks a subscription from before a restart. It counts only while its leases last.
	gone bool
}

// consumer finds or adds a consumer, and notes that it was seen.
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
	c.seen(tx)
	if *q.Settings.Exclusive && !key.isAnonymous() && (q.active == nil || !q.active.isPresent(tx)) {
		q.active = c
		q.markDirty(tx)
	}
	return c
}

// restoreActive keeps an exclusive queue for its consumer across a restart. A
// subscription does not come back, but its leases hold the others off until they end.
func (q *Queue) restoreActive(tx *store.Tx, name string) {
	q.active = &consumer{consumerKey: consumerKey{name: name}, queue: q, gone: name == ""}
	if name != "" {
		q.consumers[q.active.consumerKey] = q.active
		q.active.seen(tx)
	}
}

func (k consumerKey) isAnonymous() bool { return k == consumerKey{} }

func (c *consumer) seen(tx *store.Tx) {
	q := c.queue
	if c.subscription == nil && !c.gone {
		c.lingers = tx.Uptime() + time.Duration(*q.Settings.Lease)
	}
	q.attended = max(q.attended, tx.Uptime(), c.lingers)
}

func (c *consumer) isBusy() bool { return c.subscription != nil || c.waiting > 0 || c.leased > 0 }

func (c *consumer) isPresent(tx *store.Tx) bool { return c.isBusy() || tx.Uptime() < c.lingers }

// stopWaiting follows a wait, from which on the consumer lingers.
func (c *consumer) stopWaiting(tx *store.Tx) {
	c.waiting--
	c.seen(tx)
	if c == c.queue.active && !c.queue.deleted {
		c.queue.schedule(tx)
	}
}

// hold counts a leased parcel as the consumer's, or with a sign of -1 stops doing so.
func (c *consumer) hold(p *parcel, sign int) {
	c.leased += sign * len(p.members)
	if c.subscription != nil {
		c.subscription.leased += sign * len(p.members)
	}
	switch held := c.leaseSet(); {
	case held == nil:
	case sign > 0:
		held.add(p)
	default:
		held.remove(p)
	}
}

// letGo follows the end of a lease, which gives a subscription room for more.
func (c *consumer) letGo(tx *store.Tx) {
	if c.subscription != nil {
		c.subscription.markDirty(tx)
	}
}

// countConsumers also forgets those that have gone.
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
	for _, a := range q.audiences() {
		for w := a.waiters.first; w != nil; w = w.next {
			if q.consumers[w.consumer] == nil {
				count++
			}
		}
		for w := range a.watchers {
			if q.consumers[w.order.consumer] == nil {
				count++
			}
		}
	}
	return count
}
