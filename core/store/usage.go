package store

import (
	"fmt"
	"slices"
	"time"

	"github.com/tandem-mq/tandem/core/store/internal/schema"
)

// batchOverhead is at least what a batch costs in a segment beside its own
// bytes. Counting it keeps a segment of tiny, just moved batches from looking mostly dead.
const batchOverhead = 64

// These three keep the journal within twice what is live: 100/75 * 100/70 * 32/31 is 1.97.
const (
	// A batch is repacked if less than this percentage of it is live.
	minLivePercentOfBatch = 75
	// Segments are copied forward while less than this percentage of them all is in live batches.
	minLivePercentOfSegments = 70
	// Repacking waits while the batches that have lost messages are at most one part in this many of all.
	unexaminedShare = 32
)

// segmentUsage says how much of a segment is live.
type segmentUsage struct {
	schema.Usage

	// size is the segment's length in bytes. It and the fields below are not stored.
	size int64
	// sparseSince is when the segment was first seen to be mostly dead, if it has been.
	sparseSince *time.Duration
	// stuck is set when damage keeps its live batches from being moved.
	stuck bool
}

func (u *segmentUsage) live() int64 { return u.Bytes + batchOverhead*u.Batches }

func (u *segmentUsage) isSparse() bool { return 2*u.live() < u.size }

// excess is how much larger the segment is than its live batches allow. It is negative for one that is full enough.
func (u *segmentUsage) excess() int64 { return u.size - u.live()*100/minLivePercentOfSegments }

// usageOf returns a segment's usage, and adds the segment if it is new. The caller holds mu.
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

// add counts a batch into its segment if sign is 1, and out of it if sign is -1.
func (t *segmentTally) add(l schema.Location, sign int64) {
	usage := t.store.usageOf(l.Segment)
	usage.Batches += sign
	usage.Bytes += sign * int64(l.Bytes)
	if usage.Batches < 0 {
		panic(fmt.Sprintf("segment %d frees more batches than it holds", l.Segment))
	}
	if !slices.Contains(t.touched, l.Segment) {
		t.touched = append(t.touched, l.Segment)
	}
}

func (t *segmentTally) save(tx *Tx) {
	for _, segment := range t.touched {
		key := Key(schema.LocalResource, 0, schema.TableSegment, segment)
		if usage := t.store.usage[segment]; usage.Batches > 0 {
			tx.Put(key, usage.Encode())
		} else {
			tx.Delete(key)
		}
	}
}
