package brokermode

import (
	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
)

// markChanged notes that a parcel's keys are out of date. save writes them, once for each journal entry or before a
// scan.
func (q *Queue) markChanged(tx *store.Tx, p *parcel) {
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

// saveIfBehind writes the keys of all changed parcels once there are many. Otherwise sealing an entry would do the
// work of any number of requests in one hold of the write lock, and the store could not count that work against its
// bounds. No parcel may be detached.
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

// markDirty has the store call Flush before it seals the journal entry.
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
		q.wakeSoloWaiters(tx)
		patterns := q.matchingPatterns()
		q.dispatch(tx, patterns)
		q.save(tx)
		tx.Put(q.key(tableSummary), q.encodeSummary())
		q.setTimers(tx)
		q.notifyFiltered(patterns)
		q.signalRoom()
		q.engine.changes.Note(q, &q.changeMark)
	}
	q.engine.forgetUnsaved() // the seal flushes them all
	q.dirty = false
}

// save brings the keys up to date. It deletes old keys before it writes any, since a parcel may take over
// another's.
func (q *Queue) save(tx *store.Tx) {
	q.closeArrivals(tx)
	wanted := make([]storedKeys, len(q.changed))
	for i, p := range q.changed {
		if len(p.messages) > 0 {
			wanted[i] = storedKeys{key: q.keyOf(p), expiryKey: q.expiryKeyOf(p), batch: p.batch}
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
		case now.key == "": // it was discarded
		case now == p.stored:
			tx.Put(now.key, p.encode())
		default:
			tx.Insert(now.key, p.encode())
			tx.Retain(now.batch)
			if now.expiryKey != "" {
				tx.Insert(now.expiryKey, []byte(now.key))
			}
		}
		p.stored = wanted[i]
		p.dirty = false
	}
	q.changed = nil
}

// scan visits copies of the stored parcels, under the write lock. visit must change no key.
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
	q.scan(tx, prefix, from, func(p *parcel) bool {
		first = q.inMemory(p)
		return false
	})
	return first
}

// parcelAt returns the parcel under a key, ready to be changed, or nil.
func (q *Queue) parcelAt(tx *store.Tx, key string) *parcel {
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
	return q.inMemory(p)
}

// inMemory returns the parcel in memory that a decoded one is a copy of, or else the decoded one. Only that may be
// changed.
func (q *Queue) inMemory(p *parcel) *parcel {
	if p.isHeld() {
		return q.held[p.first()]
	}
	if p.state == ready {
		l := &q.levels[p.priority]
		if at, found := l.find(p.first()); found {
			return l.window[at]
		}
	}
	return p
}

// encodeSummary writes what a restart needs besides the held parcels. That includes where each table's live keys
// start, so that no scan has to skip over deleted ones.
func (q *Queue) encodeSummary() []byte {
	out := core.AppendUvarints(make([]byte, 0, 64), uint64(q.nextSeq))
	for _, t := range q.tallies {
		out = core.AppendUvarints(out, uint64(t.messages), uint64(t.bytes))
	}
	for i := range q.levels {
		out = core.AppendUvarints(out, uint64(q.levels[i].floor()))
	}
	for _, index := range q.timeIndexes() {
		out = core.AppendUvarints(out, uint64(index.time), uint64(index.seq))
	}
	for _, count := range q.removed {
		out = core.AppendUvarints(out, uint64(count))
	}
	out = core.AppendUvarints(out, q.generations[:]...)
	if q.active != nil {
		out = core.AppendSized(out, q.active.name)
	}
	return out
}

// decodeSummary fills in the queue, and returns the name of its active consumer if it is exclusive and has one.
func (q *Queue) decodeSummary(value []byte) (active *string, ok bool) {
	d := core.Decode(value)
	q.nextSeq = d.Int()
	for s := range q.tallies {
		q.tallies[s] = tally{messages: d.Int(), bytes: d.Int()}
	}
	for i := range q.levels {
		q.levels[i].diskFrom = d.Int()
	}
	for _, index := range q.timeIndexes() {
		index.time = d.Int()
		index.seq = d.Int()
	}
	for i := range q.removed {
		q.removed[i] = d.Int()
	}
	for i := range q.generations {
		q.generations[i] = d.Uint()
	}
	if d.More() {
		active = new(string(d.Sized()))
	}
	return active, d.OK()
}

func (q *Queue) timeIndexes() []*timeIndex { return []*timeIndex{&q.delayed, &q.dead, &q.expiry} }

// load restores the queue at start-up. It reads only the summary and the held parcels.
func (q *Queue) load(tx *store.Tx) error {
	defer q.setTimers(tx)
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
		q.listNonEmpty()
	}
	return nil
}

// loadHeld brings the held parcels into memory, and starts each lease afresh.
func (q *Queue) loadHeld(tx *store.Tx) {
	missing := q.inState(api.Leased).messages + q.tallies[leaseExpired].messages
	if missing == 0 {
		return
	}

	// track counts them again.
	q.tallies[leased] = tally{}
	q.tallies[leaseExpired] = tally{}
	q.tallies[pinned] = tally{}
	q.scan(tx, q.key(tableHeld), "", func(p *parcel) bool {
		p.until = tx.Uptime() + p.lease
		if q.follower != nil {
			p.until = tx.Uptime() // its consumers have no receipts, so they cannot come back for it
		}
		p.sent.forgotten = true
		if p.state == leased {
			p.holder = q.active
			p.cohorts = cohorts{&q.engine.restored}
		}
		q.indexHeld(p)
		q.track(p)
		missing -= int64(len(p.messages))
		return missing > 0
	})
}
