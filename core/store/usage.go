package store

import (
	"fmt"
	"slices"
	"time"

	"github.com/tandem-mq/tandem/core"
)

// batchOverhead is at least what a batch costs in a segment beside its own
// bytes. Counting it keeps a segment of tiny, just moved batches from looking mostly dead.
const batchOverhead = 64

// segmentUsage says how much of a segment is live.
type segmentUsage struct {
	batches, bytes int64

	// The rest is not stored.
	size int64
	// sparseSince is when the segment was first seen to be mostly dead, if it has been.
	sparseSince *time.Duration
	// stuck is set when damage keeps its live batches from being moved.
	stuck bool
}

func (u *segmentUsage) encode() []byte {
	return core.AppendUvarints(nil, uint64(u.batches), uint64(u.bytes))
}

func (u *segmentUsage) decode(value []byte) bool {
	d := core.Decode(value)
	u.batches, u.bytes = d.Int(), d.Int()
	return d.OK()
}

func (u *segmentUsage) isSparse() bool { return 2*(u.bytes+batchOverhead*u.batches) < u.size }

func (s *Store) usageOf(segment uint64) *segmentUsage {
	usage := s.usage[segment]
	if usage == nil {
		usage = &segmentUsage{}
		s.usage[segment] = usage
	}
	return usage
}

// segmentTally changes segments' usage while an entry is sealed, and stores each once.
type segmentTally struct {
	store   *Store
	touched []uint64
}

func (t *segmentTally) add(l location, sign int64) {
	usage := t.store.usageOf(l.segment)
	usage.batches += sign
	usage.bytes += sign * int64(l.bytes)
	if usage.batches < 0 {
		panic(fmt.Sprintf("segment %d frees more batches than it holds", l.segment))
	}
	if !slices.Contains(t.touched, l.segment) {
		t.touched = append(t.touched, l.segment)
	}
}

func (t *segmentTally) save(tx *Tx) {
	for _, segment := range t.touched {
		key := Key(localResource, 0, tableSegment, segment)
		if usage := t.store.usage[segment]; usage.batches > 0 {
			tx.Put(key, usage.encode())
		} else {
			tx.Delete(key)
		}
	}
}
