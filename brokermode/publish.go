package brokermode

import (
	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
)

// terms are what messages must share to share a parcel.
type terms struct {
	priority         int
	delay, deliverAt int64
}

func termsOf(fields core.Fields) terms {
	priority, _ := fields.Number(core.FieldPriority)
	t := terms{priority: int(priority)}
	t.delay, _ = fields.Number(core.FieldDelay)
	t.deliverAt, _ = fields.Number(core.FieldDeliverAt)
	return t
}

type arrival struct {
	*parcel
	terms terms
}

// arrivals are the parcels that still take messages. They join the queue's
// books when another operation or the seal comes, so small publishes share one.
type arrivals struct {
	packer store.Packer
	list   []arrival
	// byTerms finds the newest parcel of each kind. It is nil while all have had the same terms.
	byTerms map[terms]*parcel
}

// open returns a parcel that has room for a record of that batch.
func (a *arrivals) open(t terms, batch store.BatchID, expected int) *parcel {
	var p *parcel
	if n := len(a.list); n > 0 && a.list[n-1].terms == t {
		p = a.list[n-1].parcel
	} else if n > 0 {
		if a.byTerms == nil {
			a.byTerms = map[terms]*parcel{}
		}
		a.byTerms[a.list[n-1].terms] = a.list[n-1].parcel
		p, expected = a.byTerms[t], 1
	}
	if p == nil || p.batch != batch || len(p.members) == core.ParcelMessages {
		p = &parcel{batch: batch, priority: t.priority, members: make([]member, 0, min(expected, core.ParcelMessages))}
		a.list = append(a.list, arrival{p, t})
	}
	return p
}

func (q *Queue) closeArrivals(tx *store.Tx) {
	list := q.arrivals.list
	q.arrivals.list, q.arrivals.byTerms = nil, nil
	for _, a := range list {
		if due := max(a.time+a.terms.delay, a.terms.deliverAt); due > tx.Now() {
			a.at = due
			q.attach(tx, a.parcel, delayed)
		} else {
			q.attach(tx, a.parcel, ready)
		}
	}
}

// Enqueue is a publish to one queue that has been checked and cannot fail.
type Enqueue struct {
	queue *Queue
	cargo store.Cargo
}

// Check decides whether the queue takes the messages, and changes nothing.
func (q *Queue) Check(_ *store.Tx, cargo store.Cargo) (Enqueue, error) {
	return Enqueue{queue: q, cargo: cargo}, nil
}

// Apply stages the messages and returns their seqs.
func (e *Enqueue) Apply(tx *store.Tx) api.Results {
	q, batch, count := e.queue, e.cargo.Batch, e.cargo.Len()
	results := api.Results{Mode: api.QueueMode}
	if count == 0 {
		return results
	}
	results.Add(api.ResultRun{First: q.nextSeq, Count: count})
	hasTerms := batch.Uses.Has(core.FieldPriority, core.FieldDelay, core.FieldDeliverAt)
	for n := range count {
		i := e.cargo.Index(n)
		var t terms
		if hasTerms {
			t = termsOf(batch.Record(i).Fields)
		}
		slot, size := e.cargo.Place(tx, &q.arrivals.packer, i), batch.Size(i)
		p := q.arrivals.open(t, slot.Batch, count-n)
		p.members = append(p.members, member{seq: q.nextSeq, record: uint16(slot.Record), size: uint32(size)})
		p.bytes += int64(size)
		p.time = tx.Now()
		q.nextSeq++
	}
	q.markDirty(tx)
	return results
}
