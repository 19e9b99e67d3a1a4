package store

import (
	"maps"
	"slices"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/store/internal/journal"
)

// holderCounts has the number of keys that hold each batch, in about four bytes a batch.
type holderCounts map[BatchID]*[countsInPage]int32

const countsInPage = 32

func (c holderCounts) of(id BatchID) *int32 {
	if c[id/countsInPage] == nil {
		c[id/countsInPage] = new([countsInPage]int32)
	}
	return &c[id/countsInPage][id%countsInPage]
}

// eachHolder visits the keys that hold a batch.
func (v *Survey) eachHolder(visit func(key string, id BatchID)) error {
	return v.Each("", func(key string, value []byte) error {
		if holdsBatch(key) {
			visit(key, HeldBatch(value))
		}
		return nil
	})
}

// verifyBatches reads each live batch and compares the counts that the state keeps. It looks for other copies of those that it cannot read.
func (v *Survey) verifyBatches() error {
	s, counts, usage := v.store, holderCounts{}, map[uint64]liveCount{}
	if err := v.eachHolder(func(_ string, id BatchID) { *counts.of(id)++ }); err != nil {
		return err
	}
	for id, l := range v.strays {
		if known, _ := s.staged.locate(id); known.refs == 0 {
			v.Set(batchKey(id), l.encode())
		}
	}
	miscounted, unreadable := 0, map[uint64]int{}
	err := v.Each(Key(localResource, 0, tableBatch), func(key string, value []byte) error {
		id := BatchID(KeyNumber(key, 0))
		l, err := decodeLocation(id, value)
		holders := int(*counts.of(id))
		*counts.of(id) = 0
		if holders != l.refs {
			miscounted++
		}
		usage[l.segment] = liveCount{batches: usage[l.segment].batches + 1, bytes: usage[l.segment].bytes + int64(l.bytes)}
		if err == nil {
			_, err = s.readBatch(id, l)
		}
		// The holders that are left of a shared batch may refer to only some of its records.
		if holders < max(l.refs, 1) && err == nil && v.Unknown != nil {
			v.unplaced = append(v.unplaced, Unplaced{ID: id, Records: l.records, Bytes: l.bytes})
		}
		if holders == 0 {
			return nil
		}
		if err != nil {
			v.lost[id] = true
			unreadable[l.segment]++
			return nil
		}
		v.Batches, v.BatchBytes = v.Batches+1, v.BatchBytes+int64(l.bytes)
		return v.advance(int64(l.bytes))
	})
	if err != nil {
		return err
	}
	for page, holders := range counts {
		for i, count := range holders {
			if count > 0 {
				v.lost[page*countsInPage+BatchID(i)] = true
				miscounted++
			}
		}
	}
	for _, segment := range slices.Sorted(maps.Keys(unreadable)) {
		if _, there := v.sizes[segment]; there {
			v.Fault("%s cannot give %d of its live batches", s.segments.Path(segment), unreadable[segment])
		} else {
			v.Fault("%s is missing, with %d live batches", s.segments.Path(segment), unreadable[segment])
		}
	}
	if miscounted > 0 {
		v.Fault("reference counts differ from the keys that hold them, for %d of the batches", miscounted)
	}
	if err := v.compareUsage(usage); err != nil {
		return err
	}
	return v.findCopies()
}

func (v *Survey) compareUsage(found map[uint64]liveCount) error {
	stored := map[uint64]liveCount{}
	err := v.Each(Key(localResource, 0, tableSegment), func(key string, value []byte) error {
		var usage liveCount
		usage.decode(value)
		stored[KeyNumber(key, 0)] = usage
		return nil
	})
	if !maps.Equal(stored, found) {
		v.Fault("the state's record of what is live in each segment differs from its batches")
	}
	return err
}

// findCopies finds lost batches whose location is lost or stale, or that were copied forward from a segment that is still there.
func (v *Survey) findCopies() error {
	s := v.store
	for segment, size := range v.sizes {
		if err := v.advance(0); err != nil || len(v.lost) == 0 {
			return err
		}
		for _, e := range s.segments.Salvage(segment, size).Entries {
			for _, batch := range e.Batches {
				if id := BatchID(batch.ID); v.lost[id] {
					if l, ok := s.describe(batch, segment); ok {
						v.Set(batchKey(id), l.encode())
						delete(v.lost, id)
					}
				}
			}
		}
	}
	return nil
}

// describe works out a location from a batch's own bytes. Records are never a valid zstd frame by chance.
func (s *Store) describe(batch journal.Batch, segment uint64) (location, bool) {
	l := location{segment: segment, offset: batch.Offset, bytes: len(batch.Data), encoding: zstandard, refs: 1}
	rest, err := s.codec.decode(batch.Data, zstandard)
	if err != nil {
		rest, l.encoding = batch.Data, plain
	}
	ok := true
	for ; ok && len(rest) > 0; l.records++ {
		_, rest, ok = core.NextRecord(rest)
	}
	return l, ok && l.records > 0
}

// finishDrops does the sweeper's work, so that nothing is reported lost which was on its way out.
func (v *Survey) finishDrops() error {
	return v.Each(Key(shardResource, 0, tableSweep), func(marker string, value []byte) error {
		v.Set(marker, nil)
		d := core.Decode(value)
		from, to := string(d.Sized()), string(d.Sized())
		if !d.OK() {
			v.Fault("a sweep marker is damaged")
			return nil
		}
		return v.Snapshot().Scan(commonPrefix(from, to), from, func(key string, _ []byte) bool {
			if key < to {
				v.Set(key, nil)
			}
			return key < to
		})
	})
}

// recount makes the store's own tables agree with the keys as they have been edited.
func (v *Survey) recount() error {
	s, counts, usage := v.store, holderCounts{}, map[uint64]liveCount{}
	err := v.eachHolder(func(key string, id BatchID) {
		if v.lost[id] {
			v.Set(key, nil)
		} else {
			*counts.of(id)++
		}
	})
	if err != nil {
		return err
	}
	err = v.Each(Key(localResource, 0, tableBatch), func(key string, value []byte) error {
		id := BatchID(KeyNumber(key, 0))
		l, _ := decodeLocation(id, value) // a batch whose location is damaged is lost, and has no holder
		s.synced.lastBatch = max(s.synced.lastBatch, id)
		if refs := int(*counts.of(id)); refs == 0 {
			v.Set(key, nil)
			return nil
		} else if refs != l.refs {
			l.refs = refs
			v.Set(key, l.encode())
		}
		usage[l.segment] = liveCount{batches: usage[l.segment].batches + 1, bytes: usage[l.segment].bytes + int64(l.bytes)}
		return nil
	})
	if err != nil {
		return err
	}
	if err := v.Clear(Key(localResource, 0, tableSegment)); err != nil {
		return err
	}
	for segment, u := range usage {
		v.Set(Key(localResource, 0, tableSegment, segment), u.encode())
	}
	return nil
}
