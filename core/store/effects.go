package store

import (
	"errors"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/store/internal/schema"
)

// effects is the part of an entry that is replicated. It leaves out the locations of batches, which each node chooses
// for itself.
type effects struct {
	stamp     int64
	lastBatch BatchID
	changes   []byte
	batches   []*stagedBatch
	// refs is the net change of each batch's reference count, the new ones' too.
	refs []reference
}

type reference struct {
	id    BatchID
	delta int
}

// effectsOf extracts an entry's effects, or returns nil if there is nothing to replicate. Call it before
// [Store.place], which adds this node's own keys to the entry.
func (s *Store) effectsOf(e *entry) *effects {
	shared := &effects{stamp: s.stamp, lastBatch: s.lastBatch, changes: e.changes}
	for _, b := range e.batches {
		if e.refs[b.id] > 0 {
			shared.batches = append(shared.batches, b)
		}
	}
	for id, delta := range e.refs {
		if delta != 0 {
			shared.refs = append(shared.refs, reference{id, delta})
		}
	}
	if len(shared.changes)+len(shared.refs) == 0 && !e.advances {
		return nil
	}
	return shared
}

func (f *effects) encode(dst []byte) []byte {
	dst = core.AppendUvarints(dst, uint64(f.stamp), uint64(f.lastBatch))
	dst = core.AppendSized(dst, f.changes)
	dst = core.AppendUvarints(dst, uint64(len(f.refs)))
	for _, r := range f.refs {
		dst = core.AppendUvarints(dst, uint64(r.id), uint64(max(r.delta, 0)), uint64(max(-r.delta, 0)))
	}
	for _, b := range f.batches {
		dst = core.AppendUvarints(dst, uint64(b.id), uint64(b.records), uint64(b.encoding), uint64(b.bytes))
		for _, p := range b.pieces {
			dst = append(dst, p.data[p.start:p.end]...)
		}
	}
	return dst
}

// decodeEffects returns effects that point into data.
func decodeEffects(data []byte) (*effects, error) {
	d := core.Decode(data)
	f := &effects{stamp: d.Int(), lastBatch: BatchID(d.Uint()), changes: d.Sized()}
	for range d.Count() {
		id := BatchID(d.Uint())
		gained := d.Int()
		lost := d.Int()
		f.refs = append(f.refs, reference{id, int(gained - lost)})
	}
	for d.More() {
		b := &stagedBatch{id: BatchID(d.Uint()), records: int(d.Int()), encoding: schema.Encoding(d.Uint())}
		stored := d.Sized()
		b.bytes = len(stored)
		b.pieces = []piece{{data: stored, end: len(stored)}}
		f.batches = append(f.batches, b)
	}
	if !d.OK() {
		return nil, errors.New("a replicated entry passes its checksum but cannot be read")
	}
	return f, nil
}

// stage applies the leader's effects to this node's staging entry.
func (f *effects) stage(tx *Tx) {
	s := tx.store
	s.stamp = max(s.stamp, f.stamp)
	s.lastBatch = max(s.lastBatch, f.lastBatch)
	tx.Must(schema.ReplayChanges(f.changes, &schema.Progress{}, func(key string, value []byte) {
		if value == nil {
			tx.Delete(key)
		} else {
			tx.Put(key, value)
		}
	}))
	for _, b := range f.batches {
		s.staging.batches = append(s.staging.batches, b)
		s.staging.batchBytes += b.bytes
	}
	for _, r := range f.refs {
		tx.countReference(r.id, r.delta)
	}
}
