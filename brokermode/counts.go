package brokermode

import (
	"github.com/tandem-mq/tandem/core/api"
)

// Counts is the part of [Queue.Describe] that costs next to nothing and changes nothing.
func (q *Queue) Counts() (api.Counts, api.Flow) {
	alive, arriving := q.alive(), q.arrivals.tally.messages
	return api.Counts{
		Backlog: alive.messages, Messages: alive.messages + q.tallies[dead].messages, Bytes: alive.bytes,
		Ready: q.inState(api.Ready).messages + arriving, Leased: q.inState(api.Leased).messages,
		Delayed: q.tallies[delayed].messages, Dead: q.tallies[dead].messages,
	}, api.Flow{In: q.nextSeq - 1, Out: q.ended[acked]}
}

// TakeChanged returns the queues that have been made, changed or deleted since the last call. It needs no turn.
// The first call only starts the count.
func (e *Engine) TakeChanged() []*Queue { return e.changes.Take() }

// IsDeleted is for a queue that was found in an earlier turn.
func (q *Queue) IsDeleted() bool { return q.deleted }
