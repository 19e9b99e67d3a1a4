package logmode

import (
	"cmp"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
)

// One rewrite stops after this many index entries, or this many bytes of new batches.
const (
	rewriteEntries = 256
	rewriteBytes   = 1 << 20
)

// rewrite is one step of compaction: it removes single messages from one partition. plan prepares it on a snapshot, and
// apply stages it under the write lock.
//
// Most index entries only lose some records, and keep their batch. Where less than half of a batch is left, its
// survivors are copied into a new batch together with those of the neighbouring entries. A batch that others refer to
// as well is left to the store's repacking, which copies its survivors once for all of them.
type rewrite struct {
	*logSnapshot
	// addresses is the sorted list of messages to remove. plan drops from its front those that it has dealt with.
	addresses []address
	rule      compactionRule

	// The plan: the entries in old give way to those in replacement.
	old         []indexEntry
	replacement []rewrittenEntry
	// keys has the shortened keys of removed tombstones, each with its offset. They leave the key index.
	keys map[string]int64
	// young has the messages that the rule does not allow to go yet.
	young []keyEntry
	// kept is set if the partition ends in a tombstone that goes. See kept.go.
	kept []byte

	// survivors is the entry of the new batch that is being filled. plain has its records, and records their count.
	survivors indexEntry
	plain     []byte
	records   int
	// visited counts the index entries so far, and written the bytes of new batches and of keys.
	visited, written int
}

// rewrittenEntry is a new index entry, with its new batch if it needs one.
type rewrittenEntry struct {
	indexEntry
	pack *store.Packed
}

// nextOffset drops this partition's addresses before an offset, and returns the offset of the next one, if any.
func (r *rewrite) nextOffset(from int64) (int64, bool) {
	for ; len(r.addresses) > 0 && r.addresses[0].partition == r.cursors[0].index; r.addresses = r.addresses[1:] {
		if r.addresses[0].offset >= from {
			return r.addresses[0].offset, true
		}
	}
	return 0, false
}

func (r *rewrite) isFull() bool {
	return r.visited >= rewriteEntries || r.written >= rewriteBytes || len(r.keys)+len(r.young) >= core.SweepKeys
}

func (r *rewrite) plan(s *logSnapshot) error {
	r.logSnapshot = s
	r.keys = map[string]int64{}
	c := &s.cursors[0]
	next, more := r.nextOffset(c.extent.earliest)
	for more && !r.isFull() {
		var damage error
		reachedEnd := true
		err := c.scanIndex(s.stored, next, func(stored indexEntry) bool {
			// Addresses in the gap before this entry are of messages that have been removed already.
			next, more := r.nextOffset(stored.runs[0].offset)
			reachedEnd = more && next <= stored.last() && !r.isFull()
			if reachedEnd {
				damage = r.edit(stored)
			}
			return reachedEnd && damage == nil
		})
		if err != nil || damage != nil {
			return cmp.Or(err, damage)
		}
		r.closeSurvivors()
		if reachedEnd {
			r.nextOffset(c.extent.latest) // no entry follows, so this partition's other addresses are gone too
		}
		next, more = r.nextOffset(0)
	}
	return nil
}

// choose returns the offsets that are to go from one index entry, and sets aside the listed ones that are too young.
func (r *rewrite) choose(stored indexEntry) (chosen store.Spans) {
	for m := range stored.messages {
		switch next, more := r.nextOffset(m.offset); {
		case !more || next != m.offset:
		case m.time > r.rule.storedBy:
			r.young = append(r.young, keyEntry{address{r.cursors[0].index, m.offset}, m.time})
		default:
			chosen.Add(m.offset, m.offset)
		}
	}
	r.nextOffset(stored.last() + 1)
	return chosen
}

// noteRemoved plans what else must change when a message goes.
func (r *rewrite) noteRemoved(m run, batch *core.Batch) {
	if r.rule.areTombstones {
		short := shortenKey(batch.Record(m.record).Fields.Get(core.FieldKey))
		r.keys[string(short)] = m.offset
		r.written += len(short)
	}
	if m.end() == r.cursors[0].extent.stable() && batch.Record(m.record).Kind == core.Tombstone {
		r.kept = encodeKept(m, batch)
	}
}

// edit plans the removal of the listed messages from one index entry.
func (r *rewrite) edit(stored indexEntry) error {
	r.visited++
	chosen := r.choose(stored)
	if len(chosen) == 0 {
		r.closeSurvivors() // their entry must not reach across this one
		return nil
	}
	batch, err := r.stored.Batch(stored.batch)
	if err != nil {
		return err
	}
	rest := stored.without(batch, func(m run) bool {
		goes := chosen.Touches(m.offset, m.offset)
		if goes {
			r.noteRemoved(m, batch)
		}
		return goes
	})
	r.old = append(r.old, stored)

	keepsBatch := 2*rest.plainBytes(batch) >= int64(len(batch.Data))
	if !keepsBatch && len(rest.runs) > 0 {
		use, err := r.stored.Use(stored.batch)
		if err != nil {
			return err
		}
		keepsBatch = use.References > 1
	}
	if keepsBatch {
		r.closeSurvivors()
		r.replacement = append(r.replacement, rewrittenEntry{indexEntry: rest})
		return nil
	}
	for m := range rest.messages {
		if len(r.plain)+batch.Size(m.record) > core.BatchBytes || r.records == core.BatchRecords {
			r.closeSurvivors()
		}
		r.plain = append(r.plain, batch.Slice(m.record, m.record+1)...)
		m.record = r.records
		r.survivors.addExact(m)
		r.records++
	}
	return nil
}

// closeSurvivors finishes the new batch that is being filled, if it has any records.
func (r *rewrite) closeSurvivors() {
	if r.records == 0 {
		return
	}
	pack := r.log.engine.store.Pack(r.plain, r.records, *r.settings.Compression == api.Zstd)
	r.survivors.bytes = int64(pack.Bytes())
	r.replacement = append(r.replacement, rewrittenEntry{indexEntry: r.survivors, pack: &pack})
	r.written += pack.Bytes()
	r.survivors = indexEntry{}
	r.plain = nil
	r.records = 0
}

func (r *rewrite) apply(tx *store.Tx) {
	p := r.cursors[0].partition
	for _, old := range r.old {
		p.removeEntry(tx, old)
	}
	for _, next := range r.replacement {
		if next.pack != nil {
			next.batch = tx.Add(*next.pack)
		}
		p.insertEntry(tx, next.indexEntry)
	}
	if r.kept != nil {
		p.keep(tx, r.kept)
	}

	x := &p.log.keyIndex
	for short, offset := range r.keys {
		storeKey := x.keyOfShort([]byte(short), p.index)
		if entry, _ := x.get(tx, storeKey); entry.address == (address{p.index, offset}) {
			tx.Delete(storeKey)
		}
	}
	for _, message := range r.young {
		if r.rule.areTombstones {
			x.enqueue(tx, &x.tombstones, message.address)
		} else {
			x.park(tx, message)
		}
	}
}
