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
	// lingers is until when a caller without a connection counts as present.
	lingers time.Duration
}

// consumer finds or adds a consumer, and notes that it was seen.
func (q *Queue) consumer(tx *store.Tx, key consumerKey) *consumer {
	c := q.consumers[key]
	if c == nil && key.subscription == nil && len(q.consumers) >= core.NamedConsumers {
		if q.countConsumers(tx); len(q.consumers) >= core.NamedConsumers {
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
	return c
}

func (c *consumer) seen(tx *store.Tx) {
	c.lingers = tx.Uptime() + time.Duration(*c.queue.Settings.Lease)
}

func (c *consumer) isPresent(tx *store.Tx) bool {
	return c.subscription != nil || c.waiting > 0 || c.leased > 0 || tx.Uptime() < c.lingers
}

func (c *consumer) hold(messages int) {
	c.leased += messages
	if c.subscription != nil {
		c.subscription.leased += messages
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
		case key == consumerKey{}:
			count += max(1, c.waiting)
		default:
			count++
		}
	}
	for w := q.engine.patternWaiters.first; w != nil; w = w.next {
		if q.consumers[w.consumer] == nil && w.selector.covers(q) {
			count++
		}
	}
	return count
}
