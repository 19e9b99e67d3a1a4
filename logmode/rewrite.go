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
	// unindex also removes the messages' keys from the key index. It is set for tombstones.
	unindex bool

	// The plan: the entries in old give way to those in replacement.
	old         []indexEntry
	replacement []rewrittenEntry
	// keys has the message keys to unindex, each with the offset of its removed message.
	keys map[string]int64

	// survivors is the entry of the new batch that is being filled. plain has its records, and records their count.
	survivors indexEntry
	plain     []byte
	records   int
	// written is the size of the new batches so far.
	written int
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
	return len(r.old) >= rewriteEntries || r.written >= rewriteBytes || len(r.keys) >= core.SweepKeys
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

// edit plans the removal of the listed messages from one index entry.
func (r *rewrite) edit(stored indexEntry) error {
	batch, err := r.stored.Batch(stored.batch)
	if err != nil {
		return err
	}
	rest := stored.without(batch, func(m run) bool {
		next, more := r.nextOffset(m.offset)
		if more && next == m.offset && r.unindex {
			key := batch.Record(m.record).Fields.Get(core.FieldKey)
			r.keys[string(key)] = m.offset
		}
		return more && next == m.offset
	})
	r.nextOffset(stored.last() + 1)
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
	for key, offset := range r.keys {
		storeKey := p.log.keyIndex.keyOf([]byte(key))
		if entry, _ := p.log.keyIndex.get(tx, storeKey); entry.address == (address{p.index, offset}) {
			tx.Delete(storeKey)
		}
	}
}
