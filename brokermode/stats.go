package brokermode

import (
	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
)

// Counts returns how many messages the queue has in each state, and how many have been published and acked. Unlike
// [Queue.Describe], it runs no timers and changes nothing.
func (q *Queue) Counts() (api.Counts, api.Flow) {
	alive := q.alive()
	counts := api.Counts{
		Backlog:  alive.messages,
		Messages: alive.messages + q.tallies[dead].messages,
		Bytes:    alive.bytes,
		Ready:    q.inState(api.Ready).messages + q.arrivals.tally.messages,
		Leased:   q.inState(api.Leased).messages,
		Delayed:  q.tallies[delayed].messages,
		Dead:     q.tallies[dead].messages,
	}
	return counts, api.Flow{In: q.nextSeq - 1, Out: q.removed[acked]}
}

// TakeChanged returns the queues that have been made, changed or deleted since the last call. The first call only
// starts the tracking. It does not need the write lock.
func (e *Engine) TakeChanged() []*Queue { return e.changes.Take() }

// IsDeleted reports whether the queue has been deleted. Ask it of a queue that was found before the write lock was
// last released.
func (q *Queue) IsDeleted() bool { return q.deleted }

// Describe returns the queue's settings and counts, including changes that are not on disk yet.
func (q *Queue) Describe(tx *store.Tx) api.Queue {
	q.advance(tx)
	stats := api.QueueStats{
		Ready:     q.inState(api.Ready).messages,
		Leased:    q.inState(api.Leased).messages,
		Delayed:   q.tallies[delayed].messages,
		Dead:      q.tallies[dead].messages,
		Bytes:     q.alive().bytes,
		Consumers: q.countConsumers(tx),
		Published: q.nextSeq - 1,
		Acked:     q.removed[acked],
		Purged:    q.removed[purged],
		Dropped:   q.removed[dropped],
	}
	for priority := range q.levels {
		head, _ := q.head(tx, priority)
		if head != nil && (stats.Oldest == nil || core.Time(head.time).Before(*stats.Oldest)) {
			stats.Oldest = new(core.Time(head.time))
		}
	}
	identity := api.Identity{Name: q.Name, Created: core.Time(q.Created)}
	return api.Queue{Identity: identity, QueueSettings: q.Settings, Stats: stats}
}
