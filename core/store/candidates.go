package store

import (
	"maps"
	"math"
	"slices"

	"github.com/tandem-mq/tandem/core/store/internal/kv"
	"github.com/tandem-mq/tandem/core/store/internal/schema"
)

// maxCandidates is how many candidates are tracked by id. Any more are tracked as one range of ids.
const maxCandidates = 1 << 16

// idRange is the batch ids from low to high, both included. The zero idRange is empty.
type idRange struct{ low, high BatchID }

var allBatches = idRange{1, math.MaxInt64}

func (r idRange) isEmpty() bool { return r.low == 0 || r.low > r.high }

func (r idRange) has(id BatchID) bool { return r.low <= id && id <= r.high }

// with returns the smallest range that covers both.
func (r idRange) with(other idRange) idRange {
	switch {
	case other.isEmpty():
		return r
	case r.isEmpty():
		return other
	}
	return idRange{min(r.low, other.low), max(r.high, other.high)}
}

// candidates are the batches that may have dead records which no round of repacking has seen. The set is kept only in
// memory.
type candidates struct {
	ids map[BatchID]struct{}
	// overflow covers the others, of which there are at most overflowCount.
	overflow      idRange
	overflowCount int64
}

// everyBatch returns the candidates at start-up, when any batch may have been left sparse.
func everyBatch() candidates { return candidates{overflow: allBatches, overflowCount: math.MaxInt32} }

// NoteDeadRecords says that a holder has let go of some of a batch's records, whether it keeps its reference or not.
func (tx *Tx) NoteDeadRecords(id BatchID) { tx.store.candidates.add(id) }

func (s *candidates) count() int64 { return int64(len(s.ids)) + s.overflowCount }

func (s *candidates) add(id BatchID) {
	if s.ids == nil {
		s.ids = map[BatchID]struct{}{}
	}
	if len(s.ids) < maxCandidates {
		s.ids[id] = struct{}{}
	} else if _, known := s.ids[id]; !known {
		s.addAll(candidates{overflow: idRange{id, id}, overflowCount: 1})
	}
}

func (s *candidates) addAll(other candidates) {
	s.overflow = s.overflow.with(other.overflow)
	s.overflowCount = min(s.overflowCount+other.overflowCount, math.MaxInt32)
	for id := range other.ids {
		s.add(id)
	}
}

// forget removes a batch that cannot be repacked, because it is gone or has only one record.
func (s *candidates) forget(id BatchID) { delete(s.ids, id) }

// candidateList is the candidates that a round has yet to look at.
type candidateList struct {
	// ids is sorted, and has none of overflow.
	ids      []BatchID
	overflow idRange
}

func (s *candidates) list() candidateList {
	ids := slices.Sorted(maps.Keys(s.ids))
	return candidateList{ids: slices.DeleteFunc(ids, s.overflow.has), overflow: s.overflow}
}

func (l *candidateList) isEmpty() bool { return len(l.ids) == 0 && l.overflow.isEmpty() }

// take removes candidates in the order of their ids, and visits those that still exist, until visit returns false.
func (l *candidateList) take(v *kv.View, visit func(BatchID, schema.Location) bool) error {
	if len(l.ids) == 0 {
		return l.takeOverflow(v, visit)
	}
	for more := true; more && len(l.ids) > 0; l.ids = l.ids[1:] {
		found, err := v.Locate(uint64(l.ids[0]))
		if err != nil && !IsDamage(err) {
			return err
		}
		more = found.Refs == 0 || visit(l.ids[0], found)
	}
	return nil
}

func (l *candidateList) takeOverflow(v *kv.View, visit func(BatchID, schema.Location) bool) error {
	ids := l.overflow
	l.overflow = idRange{}
	prefix := Key(schema.LocalResource, 0, schema.TableBatch)
	return v.Scan(prefix, schema.BatchKey(uint64(ids.low)), func(key string, value []byte) bool {
		id := BatchID(KeyNumber(key, 0))
		if id > ids.high {
			return false
		}
		// A damaged location is for readers to report.
		found, err := schema.DecodeLocation(uint64(id), value)
		if err != nil {
			return true
		}
		if visit(id, found) {
			return true
		}
		l.overflow = idRange{id + 1, ids.high}
		return false
	})
}
