package brokermode

import (
	"math"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
)

// arrival is a new parcel that can still take messages with the same terms.
type arrival struct {
	parcel
	terms terms
}

// arrivals are a queue's newest parcels, which have no state yet. They get one when another operation comes or the
// journal entry is sealed, so that small publishes in between can share a parcel.
type arrivals struct {
	packer store.Packer
	list   []*arrival
	tally  tally
	// byKind finds the newest parcel of each kind. It is nil while all are of one kind.
	byKind map[terms]*arrival
}

// open returns a parcel with those terms that has room for a record of that batch. expected is how many records may
// follow, and only sizes a new parcel.
func (a *arrivals) open(t terms, batch store.BatchID, expected int) *parcel {
	var found *arrival
	if n := len(a.list); n > 0 {
		found = a.list[n-1]
		if found.terms.kind() != t.kind() {
			if a.byKind == nil {
				a.byKind = map[terms]*arrival{}
			}
			a.byKind[found.terms.kind()] = found
			found = a.byKind[t.kind()]
			expected = 1
		}
	}
	if found != nil && found.terms != t {
		expected = 1
	}

	if found == nil || found.terms != t || found.batch != batch || len(found.messages) == core.ParcelMessages {
		found = &arrival{terms: t, parcel: parcel{
			batch: batch, priority: t.priority, ttl: t.ttl, group: t.group,
			messages: make([]message, 0, min(expected, core.ParcelMessages)),
		}}
		a.list = append(a.list, found)
	}
	return &found.parcel
}

// closeArrivals gives the new parcels their first state.
func (q *Queue) closeArrivals(tx *store.Tx) {
	list := q.arrivals.list
	q.arrivals = arrivals{packer: q.arrivals.packer}
	for _, a := range list {
		p := &a.parcel
		p.deliveryCount = q.engine.firstDelivery
		if a.terms.failure == "" {
			q.admit(tx, p, max(p.time+a.terms.delay, a.terms.deliverAt))
		} else {
			p.state = dead // so that deadLetter does not take it for the leader of its group
			q.deadLetter(tx, p, reasonTransform, a.terms.failure)
		}
	}
}

// admit starts the life of a new or redriven parcel. Its TTL counts from when it is due.
func (q *Queue) admit(tx *store.Tx, p *parcel, due int64) {
	p.at = due
	p.expires = 0
	if p.ttl != 0 {
		p.expires = min(due, math.MaxInt64-p.ttl) + p.ttl
	}
	if due <= tx.Now() {
		p.at = p.time
	}
	if p.group != "" {
		q.joinGroup(tx, p)
	} else {
		q.readyWhenDue(tx, p)
	}
}

// hasNoDelay reports that the parcel is due whatever the time, even if the clock has been set back since it was
// admitted.
func (p *parcel) hasNoDelay() bool { return p.at == p.time }

// readyWhenDue makes a detached parcel ready, or delayed if it is not due yet.
func (q *Queue) readyWhenDue(tx *store.Tx, p *parcel) {
	if p.at > tx.Now() && !p.hasNoDelay() {
		q.attach(tx, p, delayed)
	} else {
		q.attach(tx, p, ready)
	}
}

// Enqueue is a publish to one queue.
type Enqueue struct {
	// Queue is the destination.
	Queue *Queue
	// Cargo is the records to publish.
	Cargo store.Cargo
	// Failures has, by index in Cargo, the messages that arrive dead, each with why its transform failed.
	Failures map[int]string
	// Terms may be shared by all queues that take records of the same batch. It may be nil.
	Terms *TermsCache
}

// Apply stages the messages and returns their seqs. It does not check for room; [Enqueue.Check] does.
func (e *Enqueue) Apply(tx *store.Tx) api.Results {
	q := e.Queue
	count := e.Cargo.Len()
	results := api.Results{Mode: api.QueueMode}
	if count == 0 {
		return results
	}
	results.Add(api.ResultRun{First: q.nextSeq, Count: count})
	// Behind a long backlog, the records would be evicted from the store's cache before anybody reads them.
	q.arrivals.packer.Hot = q.tallies[ready].bytes < core.CacheBytes/2

	t := q.adapt(terms{})
	varies := e.hasTerms()
	opened := len(q.arrivals.list)
	for n := range count {
		i := e.Cargo.Index(n)
		if varies {
			t = e.termsOf(i)
		}
		slot := e.Cargo.Place(tx, &q.arrivals.packer, i)
		size := e.Cargo.Batch.Size(i)
		t.failure = e.Failures[n]
		if t.failure == "" {
			q.arrivals.tally = q.arrivals.tally.plus(tally{1, int64(size)}, 1)
		}
		p := q.arrivals.open(t, slot.Batch, count-n)
		p.messages = append(p.messages, message{seq: q.nextSeq, record: uint16(slot.Record), size: uint32(size)})
		p.bytes += int64(size)
		p.time = tx.Now()
		q.nextSeq++
	}

	q.markDirty(tx)
	q.listNonEmpty()
	q.noteUnsaved(len(q.arrivals.list) - opened)
	q.trim(tx, count+core.TimerParcels)
	q.engine.saveIfBehind(tx)
	return results
}
