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

// Queue is one queue. Leased and lapsed parcels are all in memory; of the ready
// ones only a window is, and of the others none.
type Queue struct {
	engine *Engine
	store.Definition[api.QueueSettings]
	deleted bool

	nextSeq int64
	tallies [stateCount]tally
	lanes   [core.MaxPriority + 1]lane
	delayed schedule
	dead    schedule
	// held finds the parcel of each message whose receipt holds.
	held   map[int64]*parcel
	leases *btree.BTreeG[*parcel]

	arrivals arrivals
	// changed lists the parcels whose keys are behind.
	changed []*parcel
	dirty   bool

	consumers map[consumerKey]*consumer
	waiters   waiterList
	// lastServed is the engine's turn at which a pattern last took from this queue.
	lastServed uint64
	// wake is when the queue next has something to do, if it is in the engine's timers.
	wake *time.Duration
}

func (e *Engine) newQueue(definition store.Definition[api.QueueSettings]) *Queue {
	q := &Queue{
		engine: e, Definition: definition, nextSeq: 1,
		delayed: schedule{table: tableDelayed}, dead: schedule{table: tableDead},
		held: map[int64]*parcel{}, consumers: map[consumerKey]*consumer{},
		leases: btree.NewBTreeGOptions(func(a, b *parcel) bool {
			return cmp.Or(cmp.Compare(a.until, b.until), cmp.Compare(a.first(), b.first())) < 0
		}, btree.Options{NoLocks: true}),
	}
	e.byID[q.ID] = q
	return q
}

// enter files a parcel under its state. leave is its opposite; between the two
// the parcel belongs to the caller, who may change anything in it.
func (q *Queue) enter(p *parcel) {
	q.count(p, 1)
	switch p.state {
	case ready, lapsed:
		q.lanes[p.priority].insert(p)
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
	q.tallies[p.state].messages += sign * int64(len(p.members))
	q.tallies[p.state].bytes += sign * p.bytes
	if p.holder != nil {
		p.holder.hold(int(sign) * len(p.members))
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
		if part.members[i].picked = false; part.isHeld() {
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
	if p.state = to; to != leased {
		p.holder = nil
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
func (p *parcel) discard() { p.members = nil }

// readyCount includes the messages whose lease has lapsed.
func (q *Queue) readyCount() int64 { return q.tallies[ready].messages + q.tallies[lapsed].messages }

// Delete removes the queue and ends the calls that wait on it. Its space comes back in the background.
func (q *Queue) Delete(tx *store.Tx) {
	q.save(tx)
	q.deleted = true
	for _, c := range q.consumers {
		c.hold(-c.leased)
		c.letGo(tx)
		if c.subscription != nil {
			delete(c.subscription.consumers, q)
		}
	}
	for q.waiters.first != nil {
		q.waiters.first.answer(tx, nil, q.errDeleted())
	}
	q.engine.setTimer(q, nil)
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
		Ready: q.readyCount(), Leased: q.tallies[leased].messages, Delayed: q.tallies[delayed].messages,
		Dead: q.tallies[dead].messages, Consumers: q.countConsumers(tx),
	}
	for s, t := range q.tallies {
		if state(s) != dead {
			stats.Bytes += t.bytes
		}
	}
	for priority := range q.lanes {
		if head, _ := q.head(tx, priority); head != nil && (stats.Oldest == nil || core.Time(head.time).Before(*stats.Oldest)) {
			stats.Oldest = new(core.Time(head.time))
		}
	}
	return api.Queue{Identity: api.Identity{Name: q.Name, Created: core.Time(q.Created)}, QueueSettings: q.Settings, Stats: stats}
}
