package logmode

import (
	"crypto/sha256"
	"slices"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/internal/remedy"
)

// address locates a message in its log.
type address struct {
	partition int
	offset    int64
}

// keyEntry is the key index's value for one key: where its newest message is.
type keyEntry struct {
	address
	// time orders the messages of a key that publishers have sent to different partitions by naming them.
	time int64
}

func (e keyEntry) encode() []byte {
	return core.AppendUvarints(make([]byte, 0, 16), uint64(e.partition), uint64(e.offset), uint64(e.time))
}

func decodeKeyEntry(value []byte) (keyEntry, bool) {
	d := core.Decode(value)
	entry := keyEntry{address: address{partition: int(d.Int()), offset: d.Int()}, time: d.Int()}
	return entry, value != nil && d.OK()
}

func (e keyEntry) isNewerThan(other keyEntry) bool {
	if e.partition == other.partition {
		return e.offset > other.offset
	}
	return e.time > other.time
}

// keyIndex maps each message key to its newest message. In a compacted log, each append also lists the message that it
// supersedes. So the cost of compaction follows what has changed, and it never scans or holds the whole set of keys.
//
// It has only messages that can be read. One that is appended while a transaction holds its partition is left to the
// backfill (reindex.go), which follows the stable offset. So an open record supersedes nothing, and an abort has
// nothing to undo.
type keyIndex struct {
	log *Log
	// generation is part of each stored key. It changes when the index is switched off, so that a new index does not
	// meet the old keys while those are deleted in the background.
	generation uint64
	// truncatedSinceCleaning counts the messages that were truncated away, and that entries may still point at.
	truncatedSinceCleaning int64
	// superseded and tombstones list the messages that compaction is to remove.
	superseded, tombstones worklist
	waiting                waitingList
	// dirty is set while a Flush is due.
	dirty bool
}

func (x *keyIndex) prefix() string { return x.log.key(tableKeys, x.generation) }

// plainKeyBytes is the longest message key that is stored as it is. It is part of the stored format.
const plainKeyBytes = 16 << 10

// shortenKey returns a message key in a form that fits a store key. A long one becomes its start and its hash, which
// together are longer than any key that is stored as it is.
func shortenKey(key []byte) []byte {
	if len(key) <= plainKeyBytes {
		return key
	}
	hash := sha256.Sum256(key)
	return slices.Concat(key[:plainKeyBytes], hash[:])
}

func hasKeysPerPartition(settings api.LogSettings) bool {
	return settings.KeysPerPartition != nil && *settings.KeysPerPartition
}

// keyOf returns the store's key for a message key in a partition.
func (x *keyIndex) keyOf(key []byte, partition int) string {
	return x.keyOfShort(shortenKey(key), partition)
}

// keyOfShort is keyOf for a key that has been shortened.
func (x *keyIndex) keyOfShort(short []byte, partition int) string {
	if hasKeysPerPartition(x.log.Settings) {
		return x.stemOf(short) + string([]byte{byte(partition >> 8), byte(partition)})
	}
	return x.stemOf(short)
}

// stemOf returns the store's key for a shortened message key. With keys_per_partition it is the prefix of that key's
// entries, and the length in it keeps it from being that of another key's.
func (x *keyIndex) stemOf(short []byte) string {
	if hasKeysPerPartition(x.log.Settings) {
		return x.prefix() + string([]byte{byte(len(short) >> 8), byte(len(short))}) + string(short)
	}
	return x.prefix() + string(short)
}

// get returns a key's entry. It reports false if there is none, or if its message has been truncated away.
func (x *keyIndex) get(tx *store.Tx, storeKey string) (keyEntry, bool) {
	entry, ok := decodeKeyEntry(tx.Get(storeKey))
	return entry, ok && entry.offset >= x.log.partitions[entry.partition].staged.earliest
}

// add indexes a message that is being appended.
func (x *keyIndex) add(tx *store.Tx, record core.Record, entry keyEntry) {
	key := record.Fields.Get(core.FieldKey)
	if key == nil {
		return
	}
	if e := &x.log.partitions[entry.partition].staged; e.isHeld() {
		e.postponeIndexing(entry.offset, entry.offset+1)
		return
	}
	storeKey := x.keyOf(key, entry.partition)
	if *x.log.Settings.Compact {
		if old, ok := x.get(tx, storeKey); ok {
			x.enqueue(tx, &x.superseded, old.address)
		}
	}
	x.set(tx, storeKey, record, entry)
}

// set makes a message its key's newest.
func (x *keyIndex) set(tx *store.Tx, storeKey string, record core.Record, entry keyEntry) {
	if record.Kind == core.Tombstone {
		x.enqueue(tx, &x.tombstones, entry.address)
	}
	tx.Put(storeKey, entry.encode())
}

// enqueue adds a message to a worklist, if the log is compacted.
func (x *keyIndex) enqueue(tx *store.Tx, w *worklist, p address) {
	if *x.log.Settings.Compact {
		w.pending = append(w.pending, p)
		x.touch(tx)
	}
}

// applySettings drops the index or starts its backfill, as a change of the log's settings requires.
func (x *keyIndex) applySettings(tx *store.Tx, before api.LogSettings) {
	now := x.log.Settings
	regroup := *now.IndexKeys && *before.IndexKeys && hasKeysPerPartition(now) != hasKeysPerPartition(before)
	rebuild := *now.IndexKeys && !*before.IndexKeys || *now.Compact && !*before.Compact || regroup
	drop := *before.IndexKeys && !*now.IndexKeys || regroup
	if *before.Compact && (!*now.Compact || regroup) {
		// If compaction goes on, or is switched on again, the backfill lists everything anew.
		x.superseded.clear(tx, x.log)
		x.tombstones.clear(tx, x.log)
		x.clearWaiting(tx)
	}
	if drop {
		tx.Drop(x.prefix(), store.PrefixEnd(x.prefix()))
		x.generation++
		x.truncatedSinceCleaning = 0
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

// isCompleteFor reports whether the index has every message that one in this partition could supersede.
func (x *keyIndex) isCompleteFor(p *partition) bool {
	if hasKeysPerPartition(x.log.Settings) {
		return p.staged.isIndexed()
	}
	return !slices.ContainsFunc(x.log.partitions, func(p *partition) bool { return !p.staged.isIndexed() })
}

func (x *keyIndex) noteTruncated(tx *store.Tx, messages int64) {
	if *x.log.Settings.IndexKeys {
		x.truncatedSinceCleaning += messages
		x.touch(tx)
	}
}

// touch makes the store call Flush before it seals the current journal entry.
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
	value := core.AppendUvarints(nil, x.generation, uint64(x.truncatedSinceCleaning),
		x.superseded.head, x.superseded.tail, x.tombstones.head, x.tombstones.tail)
	if x.waiting.id != 0 {
		value = core.AppendUvarints(value, uint64(x.waiting.id))
	}
	tx.Put(x.log.key(tableKeyIndexState), value)
}

func (x *keyIndex) load(tx *store.Tx) error {
	value := tx.Get(x.log.key(tableKeyIndexState))
	if value == nil {
		return nil
	}
	d := core.Decode(value)
	x.generation = d.Uint()
	x.truncatedSinceCleaning = d.Int()
	x.superseded.head, x.superseded.tail = d.Uint(), d.Uint()
	x.tombstones.head, x.tombstones.tail = d.Uint(), d.Uint()
	if d.More() {
		x.waiting.id = store.ResourceID(d.Uint())
	}
	if !d.OK() {
		return store.Damagef("the record of its key index is damaged")
	}
	return nil
}

func (l *Log) errNoIndex(what string) error {
	return core.Errorf(core.Invalid, "%s needs a key index, and log %q has none; turn on index_keys", what, l.Name).
		Suggest(remedy.IndexKeys{Log: l.Name})
}
