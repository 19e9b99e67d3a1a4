package logmode

import (
	"cmp"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
)

// One rewrite stops after this many refs, or this many bytes of new batches.
const (
	rewriteRefs  = 256
	rewriteBytes = 1 << 20
)

// rewrite removes single messages from one partition. Most refs only lose
// members; where less than half of a batch is left, its survivors move into a
// new batch together with those of their neighbours. A batch that others hold too
// is left to the store, which copies its survivors once for all of them.
type rewrite struct {
	*sight
	// places is sorted; planning consumes its start.
	places []place
	// unindex also removes the messages' keys from the index.
	unindex bool

	old         []ref
	replacement []repacked
	keys        map[string]int64
	// survivors are gathered, with their records in plain, until a ref that stays comes between.
	survivors ref
	plain     []byte
	records   int
	written   int
}

// repacked is a ref with its new batch, if it needs one.
type repacked struct {
	ref
	pack *store.Packed
}

// nextOffset drops the places before an offset, and returns the next in this partition.
func (r *rewrite) nextOffset(from int64) (int64, bool) {
	for ; len(r.places) > 0 && r.places[0].partition == r.tracks[0].index; r.places = r.places[1:] {
		if r.places[0].offset >= from {
			return r.places[0].offset, true
		}
	}
	return 0, false
}

func (r *rewrite) isFull() bool {
	return len(r.old) >= rewriteRefs || r.written >= rewriteBytes || len(r.keys) >= core.SweepKeys
}

func (r *rewrite) plan(s *sight) error {
	r.sight, r.keys = s, map[string]int64{}
	t := &s.tracks[0]
	for next, more := r.nextOffset(t.extent.earliest); more && !r.isFull(); next, more = r.nextOffset(0) {
		var damage error
		reachedEnd := true
		err := t.scanRefs(s.snapshot, next, func(stored ref) bool {
			// Places that were removed before lie in the gap ahead of the ref.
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
			r.nextOffset(t.extent.latest)
		}
	}
	return nil
}

func (r *rewrite) edit(stored ref) error {
	batch, err := r.snapshot.Batch(stored.batch)
	if err != nil {
		return err
	}
	rest := stored.without(batch, func(m run) bool {
		next, more := r.nextOffset(m.offset)
		if more && next == m.offset && r.unindex {
			r.keys[string(batch.Record(m.record).Fields.Get(core.FieldKey))] = m.offset
		}
		return more && next == m.offset
	})
	r.nextOffset(stored.last() + 1)
	r.old = append(r.old, stored)
	stays := 2*rest.plainBytes(batch) >= int64(len(batch.Data))
	if !stays && len(rest.runs) > 0 {
		use, err := r.snapshot.Use(stored.batch)
		if err != nil {
			return err
		}
		stays = use.References > 1
	}
	if stays {
		r.closeSurvivors()
		r.replacement = append(r.replacement, repacked{ref: rest})
		return nil
	}
	for m := range rest.messages {
		if len(r.plain)+batch.Size(m.record) > core.BatchBytes || r.records == core.BatchRecords {
			r.closeSurvivors()
		}
		r.plain = append(r.plain, batch.Slice(m.record, m.record+1)...)
		m.record = r.records
		r.survivors.keep(m)
		r.records++
	}
	return nil
}

func (r *rewrite) closeSurvivors() {
	if r.records == 0 {
		return
	}
	pack := r.log.engine.store.Pack(r.plain, r.records, *r.settings.Compression == api.Zstd)
	r.survivors.bytes = int64(pack.Bytes())
	r.replacement = append(r.replacement, repacked{ref: r.survivors, pack: &pack})
	r.survivors, r.plain, r.records, r.written = ref{}, nil, 0, r.written+pack.Bytes()
}

func (r *rewrite) apply(tx *store.Tx) {
	p := r.tracks[0].partition
	p.staged.rewrites++
	for _, old := range r.old {
		tx.Delete(p.key(tableRefs, uint64(old.last())))
		tx.Release(old.batch)
		tx.NoteDeadRecords(old.batch)
		p.shrink(tx, old.count(), old.bytes)
	}
	for _, next := range r.replacement {
		if next.pack != nil {
			next.batch = tx.Add(*next.pack)
		}
		tx.Insert(p.key(tableRefs, uint64(next.last())), next.encode())
		tx.Retain(next.batch)
		p.shrink(tx, -next.count(), -next.bytes)
	}
	for key, offset := range r.keys {
		indexKey := p.log.index.keyOf([]byte(key))
		if entry, _ := p.log.index.get(tx, indexKey); entry.place == (place{p.index, offset}) {
			tx.Delete(indexKey)
		}
	}
}
