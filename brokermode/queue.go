package brokermode

import (
	"cmp"
	"time"

	"github.com/tidwall/btree"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
)

type tally struct{ messages, bytes int64 }

func (t tally) plus(other tally, sign int64) tally {
	return tally{t.messages + sign*other.messages, t.bytes + sign*other.bytes}
}

func (p *parcel) tally() tally { return tally{int64(len(p.members)), p.bytes} }

// end is how a message left its queue.
type end uint8

const (
	acked end = iota
	purged
	dropped
	endCount
)

// Queue is one queue. Leased and lapsed parcels are all in memory; of the ready
// ones only a window is, and of the others none.
type Queue struct {
	engine *Engine
	store.Definition[api.QueueSettings]
	deleted bool

	nextSeq int64
	tallies [stateCount]tally
	ended   [endCount]int64
	epochs  [tableEnd - tableSummary]uint64
	lanes   [core.MaxPriority + 1]lane
	delayed schedule
	dead    schedule
	expiry  schedule
	// held finds the parcel of each message whose receipt holds.
	held   map[int64]*parcel
	leases *btree.BTreeG[*parcel]

	arrivals arrivals
	// changed lists the parcels whose keys are behind.
	changed []*parcel
	dirty   bool

	// pins counts the prepared transactions that need the queue, and reserved is the room that they hold.
	pins     int
	reserved tally
	// roomMade is closed at the next change. It is nil while nobody waits for room.
	roomMade chan struct{}

	consumers map[consumerKey]*consumer
	// active is the consumer that an exclusive queue serves.
	active *consumer
	// attended is until when the queue had, or is sure to have, a consumer.
	attended time.Duration
	watchers map[*watcher]struct{}
	// fresh holds, for watchers, the seqs that became deliverable in this entry.
	fresh   [core.MaxPriority + 1]seqRanges
	waiters waiterList
	// lastServed is the engine's turn at which a pattern last took from this queue.
	lastServed uint64
	// stocked is set while the queue is in the engine's index of that name.
	stocked bool
	// temporarySince is the engine's turn at which idle_timeout was last set.
	temporarySince uint64
	// blocking has the subscriptions by pattern that get nothing until they can take a solo attempt from here.
	blocking map[*Subscription]struct{}
	// owesDispatch is set while waiters are left over from an earlier turn.
	owesDispatch bool
	// isUnsaved is set while the queue is in the engine's unsaved.
	isUnsaved  bool
	changeMark store.ChangeMark
}

func (e *Engine) newQueue(tx *store.Tx, definition store.Definition[api.QueueSettings]) *Queue {
	q := blankQueue(definition)
	q.engine, e.byID[q.ID] = e, q
	q.followIdleTimeout(tx)
	return q
}

func blankQueue(definition store.Definition[api.QueueSettings]) *Queue {
	return &Queue{
		Definition: definition, nextSeq: 1, watchers: map[*watcher]struct{}{},
		delayed: schedule{table: tableDelayed}, dead: schedule{table: tableDead}, expiry: schedule{table: tableExpiry},
		held: map[int64]*parcel{}, consumers: map[consumerKey]*consumer{},
		leases: btree.NewBTreeGOptions(func(a, b *parcel) bool {
			return cmp.Or(cmp.Compare(a.until, b.until), cmp.Compare(a.first(), b.first())) < 0
		}, btree.Options{NoLocks: true}),
	}
}

// enter files a parcel under its state. leave is its opposite; between the two
// the parcel belongs to the caller, who may change anything in it.
func (q *Queue) enter(p *parcel) {
	q.count(p, 1)
	if p.canExpire() {
		q.expiry.note(p.expires, p.first())
	}
	switch p.state {
	case ready, lapsed:
		q.lanes[p.priority].insert(p)
		q.stock()
	case leased:
		q.leases.Set(p)
	case delayed:
		q.delayed.note(p.at, p.first())
	case dead:
		q.dead.note(p.at, p.first())
	}
}

func (q *Queue) leave(p *parcel) {
	q.count(p, -1)
	switch p.state {
	case ready, lapsed:
		q.lanes[p.priority].remove(p)
	case leased:
		q.leases.Delete(p)
	}
}

func (q *Queue) count(p *parcel, sign int64) {
	q.tallies[p.state] = q.tallies[p.state].plus(p.tally(), sign)
	if p.state == leased {
		p.cohorts.countLeased(int(sign) * len(p.members))
	}
	if p.holder != nil {
		p.holder.hold(p, int(sign))
	}
}

// detach takes count members, those for which take is true, out of the queue's
// books and returns them as a parcel. The caller must attach or discard it.
func (q *Queue) detach(tx *store.Tx, p *parcel, count int, take func(i int) bool) *parcel {
	q.leave(p)
	q.touch(tx, p)
	part := p
	if count < len(p.members) {
		part = p.splitOff(count, take)
		q.enter(p)
	}
	for i := range part.members {
		part.members[i].picked = false
		if part.isHeld() {
			delete(q.held, part.members[i].seq)
		}
	}
	if part.holder != nil {
		part.holder.letGo(tx)
	}
	return part
}

func (q *Queue) detachAll(tx *store.Tx, p *parcel) *parcel {
	return q.detach(tx, p, len(p.members), nil)
}

// attach puts a new or detached parcel into a state.
func (q *Queue) attach(tx *store.Tx, p *parcel, to state) {
	p.state = to
	if to != leased {
		p.holder, p.cohorts = nil, cohorts{}
	}
	if !p.isHeld() {
		p.sent = sending{}
	}
	if to == ready || to == lapsed {
		q.fresh[p.priority].add(p.first(), p.last())
	}
	q.index(p)
	q.enter(p)
	q.touch(tx, p)
}

func (q *Queue) index(p *parcel) {
	if p.isHeld() {
		for _, m := range p.members {
			q.held[m.seq] = p
		}
	}
}

// discard ends a detached parcel's messages for good.
func (q *Queue) discard(tx *store.Tx, p *parcel, how end) {
	q.ended[how] += int64(len(p.members))
	tx.NoteDeadRecords(p.batch)
	p.members = nil
	q.touch(tx, p)
	if p.leadsGroup() {
		q.unblock(tx, p.group)
	}
}

// kill makes a detached parcel dead.
func (q *Queue) kill(tx *store.Tx, p *parcel, reason, detail string) {
	led := p.leadsGroup()
	p.reason, p.detail, p.at = reason, detail, tx.Now()
	q.attach(tx, p, dead)
	if led {
		q.unblock(tx, p.group)
	}
}

// readyCount is how many messages could be delivered now.
func (q *Queue) readyCount() int64 { return q.tallies[ready].messages + q.tallies[lapsed].messages }

// inState adds up the states that users know by one name.
func (q *Queue) inState(public api.State) (sum tally) {
	for s, t := range q.tallies {
		if public == api.AllStates || state(s).public() == public {
			sum = sum.plus(t, 1)
		}
	}
	return sum
}

// alive is what counts toward the queue's limits.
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
	tx.Spend(q.leases.Len())
	q.leases.Scan(func(p *parcel) bool {
		if p.holder != nil {
			p.holder.hold(p, -1)
		}
		return true
	})
	for s := range q.blocking {
		s.blockOn(nil)
		s.markDirty(tx)
	}
	for _, c := range q.consumers {
		c.letGo(tx)
		if c.subscription != nil {
			delete(c.subscription.consumers, q)
		}
	}
	for q.waiters.first != nil {
		q.waiters.first.answer(tx, nil, q.errDeleted())
	}
	for w := range q.watchers {
		w.signal.Send()
	}
	q.announceRoom()
	q.unstock()
	q.engine.temporary.remove(q, 0)
	q.engine.timers.Remove(q)
	q.engine.alarms.Remove(q)
	q.engine.changes.Note(q, &q.changeMark)
	delete(q.engine.byID, q.ID)
	q.engine.queues.Remove(tx, q.Definition)
}

func (q *Queue) errDeleted() error {
	return core.Errorf(core.NotFound, "queue %q has been deleted; create it again, then receive", q.Name)
}

// Describe returns the queue's settings and staged counts.
func (q *Queue) Describe(tx *store.Tx) api.Queue {
	q.advance(tx)
	stats := api.QueueStats{
		Ready: q.inState(api.Ready).messages, Leased: q.inState(api.Leased).messages, Delayed: q.tallies[delayed].messages,
		Dead: q.tallies[dead].messages, Bytes: q.alive().bytes, Consumers: q.countConsumers(tx),
		Published: q.nextSeq - 1, Acked: q.ended[acked], Purged: q.ended[purged], Dropped: q.ended[dropped],
	}
	for priority := range q.lanes {
		if head, _ := q.head(tx, priority); head != nil && (stats.Oldest == nil || core.Time(head.time).Before(*stats.Oldest)) {
			stats.Oldest = new(core.Time(head.time))
		}
	}
	return api.Queue{Identity: api.Identity{Name: q.Name, Created: core.Time(q.Created)}, QueueSettings: q.Settings, Stats: stats}
}
