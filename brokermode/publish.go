package brokermode

import (
	"math"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
)

type arrival struct {
	parcel
	terms terms
}

// arrivals are the parcels that still take messages. They join the queue's
// books when another operation or the seal comes, so small publishes share one.
type arrivals struct {
	packer store.Packer
	list   []*arrival
	tally  tally
	// byKind finds the newest parcel of each kind. It is nil while all have been of one.
	byKind map[terms]*arrival
}

// open returns a parcel that has room for a record of that batch.
func (a *arrivals) open(t terms, batch store.BatchID, expected int) *parcel {
	var found *arrival
	if n := len(a.list); n > 0 {
		found = a.list[n-1]
		if found.terms.kind() != t.kind() {
			if a.byKind == nil {
				a.byKind = map[terms]*arrival{}
			}
			a.byKind[found.terms.kind()] = found
			found, expected = a.byKind[t.kind()], 1
		}
	}
	if found != nil && found.terms != t {
		expected = 1
	}
	if found == nil || found.terms != t || found.batch != batch || len(found.members) == core.ParcelMessages {
		found = &arrival{terms: t, parcel: parcel{
			batch: batch, priority: t.priority, ttl: t.ttl, group: t.group,
			members: make([]member, 0, min(expected, core.ParcelMessages)),
		}}
		a.list = append(a.list, found)
	}
	return &found.parcel
}

func (q *Queue) closeArrivals(tx *store.Tx) {
	list := q.arrivals.list
	q.arrivals = arrivals{packer: q.arrivals.packer}
	for _, a := range list {
		p := &a.parcel
		p.deliveries = q.engine.firstDelivery
		if a.terms.failure == "" {
			q.admit(tx, p, max(p.time+a.terms.delay, a.terms.deliverAt))
		} else {
			p.state = dead
			q.kill(tx, p, reasonTransform, a.terms.failure)
		}
	}
}

// admit starts the life of a new or redriven parcel.
func (q *Queue) admit(tx *store.Tx, p *parcel, due int64) {
	p.at, p.expires = due, 0
	if p.ttl != 0 {
		p.expires = min(due, math.MaxInt64-p.ttl) + p.ttl
	}
	if due <= tx.Now() {
		p.at = p.time
	}
	if p.group != "" {
		q.joinGroup(tx, p)
	} else {
		q.offer(tx, p)
	}
}

// hasNoDelay reports that the parcel is due whatever the time, even if the clock has been set back since it was admitted.
func (p *parcel) hasNoDelay() bool { return p.at == p.time }

// offer makes a detached parcel ready, now or when it is due.
func (q *Queue) offer(tx *store.Tx, p *parcel) {
	if p.at > tx.Now() && !p.hasNoDelay() {
		q.attach(tx, p, delayed)
	} else {
		q.attach(tx, p, ready)
	}
}

// Enqueue is a publish to one queue.
type Enqueue struct {
	Queue *Queue
	Cargo store.Cargo
	// Failures maps the place in the cargo of each message that arrives dead to why its transform failed.
	Failures map[int]string
	// Terms may be shared by all queues that take records of the same batch. It may be nil.
	Terms *TermsCache
}

// Apply stages the messages and returns their seqs. It does not ask for room; [Enqueue.Check] does.
func (e *Enqueue) Apply(tx *store.Tx) api.Results {
	q, batch, count := e.Queue, e.Cargo.Batch, e.Cargo.Len()
	results := api.Results{Mode: api.QueueMode}
	if count == 0 {
		return results
	}
	results.Add(api.ResultRun{First: q.nextSeq, Count: count})
	// Behind a backlog, they would be out of the cache before their turn.
	q.arrivals.packer.Hot = q.tallies[ready].bytes < core.CacheBytes/2
	t, opened, varies := q.adapt(terms{}), len(q.arrivals.list), e.hasTerms()
	for n := range count {
		i := e.Cargo.Index(n)
		if varies {
			t = e.termsOf(i)
		}
		slot, size := e.Cargo.Place(tx, &q.arrivals.packer, i), batch.Size(i)
		t.failure = e.Failures[n]
		if t.failure == "" {
			q.arrivals.tally = q.arrivals.tally.plus(tally{1, int64(size)}, 1)
		}
		p := q.arrivals.open(t, slot.Batch, count-n)
		p.members = append(p.members, member{seq: q.nextSeq, record: uint16(slot.Record), size: uint32(size)})
		p.bytes += int64(size)
		p.time = tx.Now()
		q.nextSeq++
	}
	q.markDirty(tx)
	q.stock()
	q.noteUnsaved(len(q.arrivals.list) - opened)
	q.trim(tx, count+core.TimerParcels)
	q.engine.saveIfBehind(tx)
	return results
}
