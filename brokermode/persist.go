package brokermode

import (
	"errors"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/store"
)

func (q *Queue) key(table store.Table, numbers ...uint64) string {
	return store.Key(q.ID, 0, table, numbers...)
}

func (q *Queue) keyOf(p *parcel) string {
	first := uint64(p.first())
	switch p.state {
	case ready:
		return q.key(tableReady, uint64(p.priority), first)
	case delayed:
		return q.key(tableDelayed, uint64(p.at), first)
	case dead:
		return q.key(tableDead, uint64(p.at), first)
	default:
		return q.key(tableHeld, first)
	}
}

// touch notes that a parcel's key is behind. Keys catch up once an entry, or before a scan.
func (q *Queue) touch(tx *store.Tx, p *parcel) {
	if !p.dirty {
		p.dirty = true
		q.changed = append(q.changed, p)
	}
	q.markDirty(tx)
}

func (q *Queue) markDirty(tx *store.Tx) {
	if !q.dirty {
		q.dirty = true
		tx.BeforeSeal(q)
	}
}

// Flush implements store.Flusher. Serving waiters here puts a message and its
// lease into the same entry, so a delivery waits for one sync and not two.
func (q *Queue) Flush(tx *store.Tx) {
	if !q.deleted {
		q.closeArrivals(tx)
		q.dispatch(tx)
		q.save(tx)
		tx.Put(q.key(tableSummary), q.encodeSummary())
		q.schedule(tx)
	}
	q.dirty = false
}

// save brings the keys up to date. Old keys go first, since a parcel may take over another's.
func (q *Queue) save(tx *store.Tx) {
	q.closeArrivals(tx)
	keys := make([]string, len(q.changed))
	for i, p := range q.changed {
		if len(p.members) > 0 {
			keys[i] = q.keyOf(p)
		}
		if p.key != "" && p.key != keys[i] {
			tx.Delete(p.key)
			tx.Release(p.batch)
		}
	}
	for i, p := range q.changed {
		switch keys[i] {
		case "":
		case p.key:
			tx.Put(p.key, p.encode())
		default:
			tx.Insert(keys[i], p.encode())
			tx.Retain(p.batch)
		}
		p.key, p.dirty = keys[i], false
	}
	q.changed = nil
}

// scan visits stored parcels in the writer's turn. visit must change nothing.
func (q *Queue) scan(tx *store.Tx, prefix, from string, visit func(*parcel) bool) {
	q.save(tx)
	tx.Scan(prefix, from, func(key string, value []byte) bool {
		p, err := decodeParcel(key, value)
		tx.Must(err)
		return visit(p)
	})
}

// encodeSummary includes where each table's live keys start, so that no seek crosses what was consumed.
func (q *Queue) encodeSummary() []byte {
	out := core.AppendUvarints(make([]byte, 0, 64), uint64(q.nextSeq))
	for _, t := range q.tallies {
		out = core.AppendUvarints(out, uint64(t.messages), uint64(t.bytes))
	}
	for i := range q.lanes {
		out = core.AppendUvarints(out, uint64(q.lanes[i].floor()))
	}
	for _, s := range q.schedules() {
		out = core.AppendUvarints(out, uint64(s.time), uint64(s.seq))
	}
	return out
}

func (q *Queue) schedules() []*schedule { return []*schedule{&q.delayed, &q.dead} }

func (q *Queue) load(tx *store.Tx) error {
	value := tx.Get(q.key(tableSummary))
	if value == nil {
		return nil
	}
	d := core.Decode(value)
	q.nextSeq = d.Int()
	for s := range q.tallies {
		q.tallies[s] = tally{messages: d.Int(), bytes: d.Int()}
	}
	for i := range q.lanes {
		q.lanes[i].beyond = d.Int()
	}
	for _, s := range q.schedules() {
		s.time, s.seq = d.Int(), d.Int()
	}
	if !d.OK() {
		return errors.New("its summary is damaged")
	}
	if missing := q.tallies[leased].messages + q.tallies[lapsed].messages; missing > 0 {
		q.tallies[leased], q.tallies[lapsed] = tally{}, tally{}
		q.scan(tx, q.key(tableHeld), "", func(p *parcel) bool {
			p.until = tx.Uptime() + p.lease
			q.index(p)
			q.enter(p)
			missing -= int64(len(p.members))
			return missing > 0
		})
	}
	q.schedule(tx)
	return nil
}
