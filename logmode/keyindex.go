package logmode

import (
	"slices"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
)

// place is a message's address in its log.
type place struct {
	partition int
	offset    int64
}

// indexEntry is a key's newest message.
type indexEntry struct {
	place
	// time orders a key's messages that "partition" has put into different partitions.
	time int64
}

func (e indexEntry) encode() []byte {
	return core.AppendUvarints(make([]byte, 0, 16), uint64(e.partition), uint64(e.offset), uint64(e.time))
}

func decodeIndexEntry(value []byte) (indexEntry, bool) {
	d := core.Decode(value)
	return indexEntry{place{int(d.Int()), d.Int()}, d.Int()}, value != nil && d.OK()
}

func (e indexEntry) isAfter(other indexEntry) bool {
	if e.partition == other.partition {
		return e.offset > other.offset
	}
	return e.time > other.time
}

// keyIndex maps each key to its newest message. In a compacted log each write
// also lists the message that it supersedes, so that compaction costs what
// changed and never scans or holds the whole set of keys.
type keyIndex struct {
	log *Log
	// epoch changes when the index is switched off, since its keys are then swept in the background.
	epoch uint64
	// cutSinceCleaning counts the messages that retention took while entries may still name them.
	cutSinceCleaning       int64
	superseded, tombstones worklist
	dirty                  bool
}

func (x *keyIndex) prefix() string { return x.log.key(tableKeys, x.epoch) }

func (x *keyIndex) keyOf(key []byte) string { return x.prefix() + string(key) }

// get leaves out an entry whose message retention has taken.
func (x *keyIndex) get(tx *store.Tx, indexKey string) (indexEntry, bool) {
	entry, ok := decodeIndexEntry(tx.Get(indexKey))
	return entry, ok && entry.offset >= x.log.partitions[entry.partition].staged.earliest
}

// add indexes a message that is being appended.
func (x *keyIndex) add(tx *store.Tx, record core.Record, entry indexEntry) {
	key := record.Fields.Get(core.FieldKey)
	if key == nil {
		return
	}
	indexKey := x.keyOf(key)
	if *x.log.Settings.Compact {
		if old, ok := x.get(tx, indexKey); ok {
			x.list(tx, &x.superseded, old.place)
		}
	}
	x.set(tx, indexKey, record, entry)
}

// set makes a message its key's newest.
func (x *keyIndex) set(tx *store.Tx, indexKey string, record core.Record, entry indexEntry) {
	if record.Kind == core.Tombstone {
		x.list(tx, &x.tombstones, entry.place)
	}
	tx.Put(indexKey, entry.encode())
}

// list does nothing unless the log is compacted.
func (x *keyIndex) list(tx *store.Tx, w *worklist, p place) {
	if *x.log.Settings.Compact {
		w.pending = append(w.pending, p)
		x.touch(tx)
	}
}

// follow brings the index in line with changed settings.
func (x *keyIndex) follow(tx *store.Tx, before api.LogSettings) {
	now := x.log.Settings
	rebuild := *now.IndexKeys && !*before.IndexKeys || *now.Compact && !*before.Compact
	drop := *before.IndexKeys && !*now.IndexKeys
	if *before.Compact && !*now.Compact {
		// Switching it on again lists everything anew.
		x.superseded.clear(tx, x.log)
		x.tombstones.clear(tx, x.log)
	}
	if drop {
		tx.Drop(x.prefix(), store.PrefixEnd(x.prefix()))
		x.epoch, x.cutSinceCleaning = x.epoch+1, 0
		x.touch(tx)
	}
	for _, p := range x.log.partitions {
		if (rebuild || drop) && p.staged.latest > 0 {
			p.staged.unindexedFrom, p.staged.unindexedTo = 0, 0
			if rebuild {
				p.staged.unindexedTo = p.staged.latest
			}
			p.touch(tx)
		}
	}
}

func (x *keyIndex) isComplete() bool {
	return !slices.ContainsFunc(x.log.partitions, func(p *partition) bool { return !p.staged.isIndexed() })
}

func (x *keyIndex) noteCut(tx *store.Tx, messages int64) {
	if *x.log.Settings.IndexKeys {
		x.cutSinceCleaning += messages
		x.touch(tx)
	}
}

func (x *keyIndex) touch(tx *store.Tx) {
	if !x.dirty {
		x.dirty = true
		tx.BeforeSeal(x)
	}
}

// Flush implements store.Flusher.
func (x *keyIndex) Flush(tx *store.Tx) {
	x.dirty = false
	if x.log.deleted {
		return
	}
	x.superseded.flush(tx, x.log)
	x.tombstones.flush(tx, x.log)
	tx.Put(x.log.key(tableIndexState), core.AppendUvarints(nil, x.epoch, uint64(x.cutSinceCleaning),
		x.superseded.head, x.superseded.tail, x.tombstones.head, x.tombstones.tail))
}

func (x *keyIndex) load(tx *store.Tx) error {
	value := tx.Get(x.log.key(tableIndexState))
	if value == nil {
		return nil
	}
	d := core.Decode(value)
	x.epoch, x.cutSinceCleaning = d.Uint(), d.Int()
	x.superseded.head, x.superseded.tail, x.tombstones.head, x.tombstones.tail = d.Uint(), d.Uint(), d.Uint(), d.Uint()
	if !d.OK() {
		return store.Damagef("the record of its key index is damaged")
	}
	return nil
}

func (l *Log) errNoIndex(what string) error {
	return core.Errorf(core.Invalid, `%s needs a key index, and log %q has none; turn it on with PATCH /v1/logs/%[2]s {"index_keys":true}`, what, l.Name)
}
