package brokermode

import (
	"cmp"
	"math"

	"github.com/tandem-mq/tandem/core"
)

// terms are the delivery options of a message. Only messages with equal terms can share a parcel.
type terms struct {
	priority              int
	delay, deliverAt, ttl int64
	group                 string
	// failure is why the messages arrive dead.
	failure string
}

// kind is what an open parcel is found by. An order group has only one open parcel, whatever the other terms, so
// that its parcels never interleave.
func (t terms) kind() terms {
	if t.group != "" {
		return terms{group: t.group}
	}
	return t
}

// readTerms returns what a record asks for. It reads only the fields in batch.Uses, so a feed can leave out those
// that were meant for the first publish. The key, which may need hashing, is read only if withKey is set.
func readTerms(batch *core.Batch, record int, withKey bool) (t terms) {
	fields := batch.Record(record).Fields
	number := func(field core.Field) (value int64) {
		if batch.Uses.Has(field) {
			value, _ = fields.Number(field)
		}
		return value
	}
	t.priority = int(number(core.FieldPriority))
	t.delay = number(core.FieldDelay)
	t.deliverAt = number(core.FieldDeliverAt)
	t.ttl = number(core.FieldTTL)
	if !withKey {
		return t
	}
	if key := fields.Get(core.FieldKey); key != nil {
		t.group = groupOf(key)
	}
	return t
}

// adapt applies the queue's settings to what a record asks for.
func (q *Queue) adapt(t terms) terms {
	if most := q.Settings.TTL; most != nil {
		t.ttl = min(cmp.Or(t.ttl, math.MaxInt64), int64(*most))
	}
	if *q.Settings.Ordered {
		t.priority = 0
	} else {
		t.group = ""
	}
	return t
}

// TermsCache has the priority, delay, TTL and key of each record of one batch read once, however many queues take
// it. The zero TermsCache is ready.
//
// Without it, a publish of 500 messages with priorities takes 1.2 times the CPU for ten queues, and 1.8 times if they
// are ordered. For two queues that are not ordered it takes 0.9 times.
type TermsCache struct{ byRecord []*terms }

func (c *TermsCache) read(batch *core.Batch, record int) terms {
	if c.byRecord == nil {
		c.byRecord = make([]*terms, batch.Len())
	}
	if c.byRecord[record] == nil {
		c.byRecord[record] = new(readTerms(batch, record, true))
	}
	return *c.byRecord[record]
}

// hasTerms is false if the records cannot differ in their terms.
func (e *Enqueue) hasTerms() bool {
	return *e.Queue.Settings.Ordered ||
		e.Cargo.Batch.Uses.Has(core.FieldPriority, core.FieldDelay, core.FieldDeliverAt, core.FieldTTL)
}

func (e *Enqueue) termsOf(record int) terms {
	if e.Terms != nil {
		return e.Queue.adapt(e.Terms.read(e.Cargo.Batch, record))
	}
	return e.Queue.adapt(readTerms(e.Cargo.Batch, record, *e.Queue.Settings.Ordered))
}
