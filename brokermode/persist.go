package brokermode

import (
	"encoding/binary"
	"strings"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
)

// tableKey is key for a table as it was at an epoch.
func (q *Queue) tableKey(table store.Table, epoch uint64, numbers ...uint64) string {
	var all [3]uint64
	all[0] = epoch
	return store.Key(q.ID, 0, table, all[:1+copy(all[1:], numbers)]...)
}

func (q *Queue) epoch(table store.Table) *uint64 {
	return &q.epochs[table&^store.HoldsBatch-tableSummary]
}

func (q *Queue) key(table store.Table, numbers ...uint64) string {
	return q.tableKey(table, *q.epoch(table), numbers...)
}

// dropTable stages one marker, however much the table holds. The keys must be up to date.
func (q *Queue) dropTable(tx *store.Tx, table store.Table) {
	tx.Drop(q.key(table), store.PrefixEnd(q.key(table)))
	*q.epoch(table)++
	q.markDirty(tx)
}

// Every parcel's key ends in its first seq. shelfOf is all that comes before that.
const seqBytes = 8

func shelfOf(key string) string { return key[:len(key)-seqBytes] }

func withSeq(shelf string, seq int64) string {
	return string(binary.BigEndian.AppendUint64([]byte(shelf), uint64(seq)))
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
	case blocked:
		return withSeq(q.key(tableBlocked)+p.group, p.first())
	default:
		return q.key(tableHeld, first)
	}
}

// expiryKeyOf needs no turn, because the expiry table keeps its first epoch.
func (q *Queue) expiryKeyOf(p *parcel) string {
	if !p.canExpire() {
		return ""
	}
	return q.tableKey(tableExpiry, 0, uint64(p.expires), uint64(p.first()))
}

// touch notes that a parcel's key is behind. Keys catch up once an entry, or before a scan.
func (q *Queue) touch(tx *store.Tx, p *parcel) {
	if !p.dirty {
		p.dirty = true
		q.changed = append(q.changed, p)
		q.noteUnsaved(1)
	}
	q.markDirty(tx)
}

func (q *Queue) noteUnsaved(parcels int) {
	e := q.engine
	e.unsavedParcels += parcels
	if !q.isUnsaved {
		q.isUnsaved = true
		e.unsaved = append(e.unsaved, q)
	}
}

// saveIfBehind brings all keys up to date once many are behind. Otherwise the seal would do the work of any number
// of requests in one turn, and the store could not count them against its bounds. No parcel may be detached.
func (e *Engine) saveIfBehind(tx *store.Tx) {
	const mostUnsaved = 2048
	if e.unsavedParcels < mostUnsaved {
		return
	}
	for _, q := range e.unsaved {
		if !q.deleted {
			q.save(tx)
		}
	}
	e.forgetUnsaved()
}

func (e *Engine) forgetUnsaved() {
	for _, q := range e.unsaved {
		q.isUnsaved = false
	}
	clear(e.unsaved)
	e.unsaved, e.unsavedParcels = e.unsaved[:0], 0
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
		q.wakeBlocked(tx)
		audiences := q.audiences()
		q.dispatch(tx, audiences)
		q.save(tx)
		tx.Put(q.key(tableSummary), q.encodeSummary())
		q.schedule(tx)
		q.tellWatchers(audiences)
		q.announceRoom()
		q.engine.changes.Note(q, &q.changeMark)
	}
	q.engine.forgetUnsaved() // the seal flushes them all
	q.dirty = false
}

// save brings the keys up to date. Old keys go first, since a parcel may take over another's.
func (q *Queue) save(tx *store.Tx) {
	q.closeArrivals(tx)
	wanted := make([]footprint, len(q.changed))
	for i, p := range q.changed {
		if len(p.members) > 0 {
			wanted[i] = footprint{key: q.keyOf(p), expiryKey: q.expiryKeyOf(p), batch: p.batch}
		}
		if p.stored == wanted[i] || p.stored.key == "" {
			continue
		}
		tx.Delete(p.stored.key)
		tx.Release(p.stored.batch)
		if p.stored.expiryKey != "" {
			tx.Delete(p.stored.expiryKey)
		}
	}
	for i, p := range q.changed {
		switch now := wanted[i]; {
		case now.key == "":
		case now == p.stored:
			tx.Put(now.key, p.encode())
		default:
			tx.Insert(now.key, p.encode())
			tx.Retain(now.batch)
			if now.expiryKey != "" {
				tx.Insert(now.expiryKey, []byte(now.key))
			}
		}
		p.stored, p.dirty = wanted[i], false
	}
	q.changed = nil
}

// scan visits stored parcels in the writer's turn. visit must change nothing.
func (q *Queue) scan(tx *store.Tx, prefix, from string, visit func(*parcel) bool) {
	q.save(tx)
	tx.Scan(prefix, from, func(key string, value []byte) bool {
		p, err := q.decodeParcel(key, value)
		tx.Must(err)
		return visit(p)
	})
}

// firstFrom returns the first parcel of a scan, ready to be changed, or nil.
func (q *Queue) firstFrom(tx *store.Tx, prefix, from string) (first *parcel) {
	q.scan(tx, prefix, from, func(p *parcel) bool { first = q.resident(p); return false })
	return first
}

// fetch returns the parcel under a key, ready to be changed, or nil.
func (q *Queue) fetch(tx *store.Tx, key string) *parcel {
	q.save(tx)
	if !q.isCurrent(key) {
		return nil
	}
	value := tx.Get(key)
	if value == nil {
		return nil
	}
	p, err := q.decodeParcel(key, value)
	tx.Must(err)
	return q.resident(p)
}

// isCurrent is false for a key of a table that has been purged since, which the sweeper now owns.
func (q *Queue) isCurrent(key string) bool {
	for _, table := range [...]store.Table{tableReady, tableHeld, tableDelayed, tableDead, tableBlocked} {
		if strings.HasPrefix(key, q.key(table)) {
			return true
		}
	}
	return false
}

// resident swaps a parcel that was just decoded for the one in memory, if there is one.
func (q *Queue) resident(p *parcel) *parcel {
	if p.isHeld() {
		return q.held[p.first()]
	}
	if l := &q.lanes[p.priority]; p.state == ready {
		if at, found := l.find(p.first()); found {
			return l.window[at]
		}
	}
	return p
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
	for _, count := range q.ended {
		out = core.AppendUvarints(out, uint64(count))
	}
	out = core.AppendUvarints(out, q.epochs[:]...)
	if q.active != nil {
		out = core.AppendSized(out, q.active.name)
	}
	return out
}

// decodeSummary returns the name of an exclusive queue's consumer, if it has one.
func (q *Queue) decodeSummary(value []byte) (active *string, ok bool) {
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
	for i := range q.ended {
		q.ended[i] = d.Int()
	}
	for i := range q.epochs {
		q.epochs[i] = d.Uint()
	}
	if d.More() {
		active = new(string(d.Sized()))
	}
	return active, d.OK()
}

func (q *Queue) schedules() []*schedule { return []*schedule{&q.delayed, &q.dead, &q.expiry} }

func (q *Queue) load(tx *store.Tx) error {
	defer q.schedule(tx)
	value := tx.Get(q.key(tableSummary))
	if value == nil {
		return nil
	}
	active, ok := q.decodeSummary(value)
	if active != nil {
		q.restoreActive(tx, *active)
	}
	if !ok {
		return store.Damagef("its summary is damaged")
	}
	q.loadHeld(tx)
	if q.readyCount() > 0 {
		q.stock()
	}
	return nil
}

func (q *Queue) loadHeld(tx *store.Tx) {
	missing := q.inState(api.Leased).messages + q.tallies[lapsed].messages
	if missing == 0 {
		return
	}
	q.tallies[leased], q.tallies[lapsed], q.tallies[pinned] = tally{}, tally{}, tally{}
	q.scan(tx, q.key(tableHeld), "", func(p *parcel) bool {
		p.until = tx.Uptime() + p.lease
		if p.state == leased {
			p.holder = q.active
		}
		p.sent.forgotten = true
		if p.state == leased {
			p.cohorts = cohorts{&q.engine.restored}
		}
		q.index(p)
		q.enter(p)
		missing -= int64(len(p.members))
		return missing > 0
	})
}
