package store

import (
	"math/bits"
	"slices"
	"sort"

	"github.com/tandem-mq/tandem/core/store/internal/schema"
)

const (
	// markBytes bounds the memory for the batches that are marked together.
	markBytes = 8 << 20
	// markOverhead is about the memory that a marked batch takes besides its set of records. Each of its holders takes
	// about as much again.
	markOverhead = 96
)

// recordSet has a bit for each record of a batch.
type recordSet []uint64

func (s recordSet) add(record int) { s[record/64] |= 1 << (record % 64) }

// countBelow counts the records in the set that come before one.
func (s recordSet) countBelow(record int) (count int) {
	for _, word := range s[:min(record/64, len(s))] {
		count += bits.OnesCount64(word)
	}
	if record/64 < len(s) {
		count += bits.OnesCount64(s[record/64] & (1<<(record%64) - 1))
	}
	return count
}

func (s recordSet) all(yield func(record int) bool) {
	for i, word := range s {
		for ; word != 0; word &= word - 1 {
			if !yield(64*i + bits.TrailingZeros64(word)) {
				return
			}
		}
	}
}

// markedBatch is a batch with its holders and the records that they use, as of one snapshot.
type markedBatch struct {
	id BatchID
	schema.Location
	holders []string
	live    recordSet
}

// isSparseWith reports whether a batch is worth repacking if live of its stored bytes are in use. Each holder counts
// as live bytes too: a batch that is smaller than its holders' keys is not worth rewriting them all.
func isSparseWith(l schema.Location, live int) bool {
	return 100*(int64(live)+batchOverhead*int64(l.Refs)) < minLivePercentOfBatch*(int64(l.Bytes)+batchOverhead)
}

// hasDeadRecords is false if a holder is unknown or damaged, since that may use any record.
func (b *markedBatch) hasDeadRecords() bool {
	return len(b.holders) == b.Refs && b.live.countBelow(b.Records) < b.Records
}

// addHolder marks the records that a key uses. A key with a damaged value is not added to the holders.
func (b *markedBatch) addHolder(owner Holders, key string, value []byte) {
	fits := true
	err := owner.Records(key, value, func(first, count int) {
		fits = fits && first >= 0 && count > 0 && count <= b.Records-first
		for i := 0; fits && i < count; i++ {
			b.live.add(first + i)
		}
	})
	if err == nil && fits {
		b.holders = append(b.holders, key)
	}
}

// markedBatches is sorted by id.
type markedBatches []*markedBatch

// firstIn returns the first batch in a range, or nil.
func (m markedBatches) firstIn(ids idRange) *markedBatch {
	i := sort.Search(len(m), func(i int) bool { return m[i].id >= ids.low })
	if i == len(m) || m[i].id > ids.high {
		return nil
	}
	return m[i]
}

// mark takes some candidates from left, and finds their holders and live records.
func (r *repackRound) mark(left *candidateList) (marked markedBatches, err error) {
	s := r.store
	err = s.Do(func(*Tx) error {
		s.zones.beginScan()
		return nil
	})
	if err != nil {
		return nil, err
	}

	snapshot := s.Snapshot()
	defer snapshot.Close()
	// The zones are copied after the snapshot is taken, because it may also show keys that were put since the
	// transaction above.
	s.mu.Lock()
	known := slices.Clone(s.zones)
	s.mu.Unlock()

	bytes := 0
	err = left.take(&snapshot.view, func(id BatchID, l schema.Location) bool {
		if l.Records > 1 && isSparseWith(l, 0) {
			marked = append(marked, &markedBatch{id: id, Location: l, live: make(recordSet, (l.Records+63)/64)})
			bytes += l.Records/8 + markOverhead*(1+l.Refs)
		}
		return bytes < markBytes
	})
	if err != nil || len(marked) == 0 {
		return nil, err
	}

	isWanted := func(ids idRange) bool { return marked.firstIn(ids) != nil }
	scanned, err := known.scan(&snapshot.view, isWanted, func(key string, value []byte) error {
		id := HeldBatch(value)
		b := marked.firstIn(idRange{id, id})
		owner := r.ownerOf(key)
		if b != nil && owner >= 0 {
			b.addHolder(r.holders[owner], key, value)
		}
		select {
		case <-s.closing:
			return s.writeError()
		default:
			return nil
		}
	})
	if err != nil {
		return nil, err
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	s.zones = s.zones.endScan(scanned)
	return marked, nil
}
