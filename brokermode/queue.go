package brokermode

import (
	"cmp"
	"time"

	"github.com/tidwall/btree"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
)

// tally is a number of messages and their size.
type tally struct{ messages, bytes int64 }

// plus adds other if sign is 1, and subtracts it if sign is -1.
func (t tally) plus(other tally, sign int64) tally {
	return tally{t.messages + sign*other.messages, t.bytes + sign*other.bytes}
}

func (p *parcel) tally() tally { return tally{int64(len(p.messages)), p.bytes} }

// removal is how a message left its queue.
type removal uint8

const (
	acked removal = iota
	purged
	dropped
	removalCount
)

// Queue is one queue. Its held parcels are all in memory. Of the ready ones only a window is, and the others are
// only in the store. Use it under the write lock.
type Queue struct {
	engine *Engine
	store.Definition[api.QueueSettings]
	deleted bool
	// follower is nil unless the queue follows a log.
	follower *Follower

	nextSeq int64
	tallies [stateCount]tally
	removed [removalCount]int64
	// generations has each table's current generation, which a purge of the whole table increases.
	generations [tableEnd - tableSummary]uint64
	levels      [core.MaxPriority + 1]priorityLevel
	delayed     timeIndex
	dead        timeIndex
	expiry      timeIndex
	// held finds, by seq, the parcel of each message that has a valid receipt.
	held map[int64]*parcel
	// leases has the leased parcels, in the order in which their leases expire.
	leases *btree.BTreeG[*parcel]

	arrivals arrivals
	// changed lists the parcels whose keys are out of date.
	changed []*parcel
	// dirty is set while a call of Flush is pending.
	dirty bool

	// pins counts the prepared transactions that need the queue, and reserved is the room that they hold.
	pins     int
	reserved tally
	// roomMade is closed at the next change. It is nil while nobody waits for room.
	roomMade chan struct{}

	consumers map[consumerKey]*consumer
	// active is the consumer that an exclusive queue serves.
	active *consumer
	// usedUntil is the uptime until which the queue had, or is sure to have, a consumer. idle_timeout counts from
	// it.
	usedUntil time.Duration
	filtered  map[*filteredConsumer]struct{}
	// newlyReady covers, for filtered consumers, the seqs that became deliverable since the last Flush.
	newlyReady [core.MaxPriority + 1]store.Spans
	waiters    waiterList
	// lastServed is the logical time at which a receive by pattern or with a filter last took from this queue.
	lastServed uint64
	// isListed is set while the queue is in Engine.nonEmpty.
	isListed bool
	// temporarySince is the logical time at which idle_timeout was last set.
	temporarySince uint64
	// soloWaiters has the subscriptions by pattern that get nothing until they can take a solo attempt from here.
	soloWaiters map[*Subscription]struct{}
	// needsDispatch is set if the last dispatch left waiters that could be served. The timers then run another.
	needsDispatch bool
	// isUnsaved is set while the queue is in Engine.unsaved.
	isUnsaved  bool
	changeMark store.ChangeMark
}

func (e *Engine) newQueue(tx *store.Tx, definition store.Definition[api.QueueSettings]) *Queue {
	q := blankQueue(definition)
	q.engine = e
	if isFollowerName(q.Name) {
		q.follower = &Follower{queue: q, partitions: map[int]*followed{}}
	}
	e.byID[q.ID] = q
	q.followIdleTimeout(tx)
	return q
}

// blankQueue returns an empty queue that belongs to no engine.
func blankQueue(definition store.Definition[api.QueueSettings]) *Queue {
	return &Queue{
		Definition: definition,
		nextSeq:    1,
		delayed:    timeIndex{table: tableDelayed},
		dead:       timeIndex{table: tableDead},
		expiry:     timeIndex{table: tableExpiry},
		held:       map[int64]*parcel{},
		consumers:  map[consumerKey]*consumer{},
		filtered:   map[*filteredConsumer]struct{}{},
		leases: btree.NewBTreeGOptions(func(a, b *parcel) bool {
			return cmp.Or(cmp.Compare(a.until, b.until), cmp.Compare(a.first(), b.first())) < 0
		}, btree.Options{NoLocks: true}),
	}
}

// readyCount is how many messages could be delivered now.
func (q *Queue) readyCount() int64 {
	return q.tallies[ready].messages + q.tallies[leaseExpired].messages
}

// inState adds up the states that users know by one name.
func (q *Queue) inState(public api.State) (sum tally) {
	for s, t := range q.tallies {
		if public == api.AllStates || state(s).public() == public {
			sum = sum.plus(t, 1)
		}
	}
	return sum
}

// alive is the messages that are not dead. Only they count toward the queue's limits.
func (q *Queue) alive() tally {
	return q.inState(api.AllStates).plus(q.tallies[dead], -1).plus(q.arrivals.tally, 1)
}

func (q *Queue) isEmpty(tx *store.Tx) bool {
	q.closeArrivals(tx)
	return q.inState(api.AllStates).messages+q.reserved.messages == 0
}

// Delete removes the queue and ends the calls that wait on it. Its space comes back in the background.
func (q *Queue) Delete(tx *store.Tx) {
	q.save(tx)
	q.deleted = true
	if q.follower != nil {
		q.engine.followerLeases -= int(q.tallies[leased].messages)
	}

	tx.Spend(q.leases.Len())
	q.leases.Scan(func(p *parcel) bool {
		if p.holder != nil {
			p.holder.countLeased(p, -1)
		}
		return true
	})
	for s := range q.soloWaiters {
		s.waitForSolo(nil)
		s.markDirty(tx)
	}
	for _, c := range q.consumers {
		c.noteLeaseEnded(tx)
		if c.subscription != nil {
			delete(c.subscription.consumers, q)
		}
	}

	for q.waiters.first != nil {
		q.waiters.first.answer(tx, nil, q.errDeleted())
	}
	for fc := range q.filtered {
		fc.signal.Send()
	}
	q.signalRoom()

	q.unlistNonEmpty()
	q.engine.temporary.remove(q, 0)
	q.engine.uptimeTimers.Remove(q)
	q.engine.wallTimers.Remove(q)
	q.engine.changes.Note(q, &q.changeMark)
	delete(q.engine.byID, q.ID)
	q.engine.queues.Remove(tx, q.Definition)
}

func (q *Queue) errDeleted() error {
	return core.Errorf(core.NotFound, "queue %q has been deleted; create it again, then receive", q.Name)
}
