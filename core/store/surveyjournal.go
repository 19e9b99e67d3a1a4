package store

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/tandem-mq/tandem/core/store/internal/journal"
)

// replayJournal verifies every segment, and applies what follows the state's position, behind gaps too.
func (v *Survey) replayJournal() error {
	s := v.store
	from, segments := s.synced.position, slices.Sorted(maps.Keys(v.sizes))
	// A crash can leave the newest segment without its header.
	if n := len(segments); n > 0 && v.sizes[segments[n-1]] <= journal.SegmentHeaderBytes && (segments[n-1] > from.Segment || from == journal.Start()) {
		segments = segments[:n-1]
	}
	// endIsKnown is false while entries may have followed the last one that was read.
	endIsKnown := len(segments) == 0 && from == journal.Start() && !v.isRebuilt
	for i, segment := range segments {
		combed := s.segments.Salvage(segment, v.sizes[segment])
		if segment > from.Segment && combed.FirstIndex != 0 {
			v.reach(combed.FirstIndex)
		}
		if i == len(segments)-1 {
			v.cutTornTail(&combed, segment, from)
		}
		for _, damage := range combed.Damage {
			v.Fault("%v", damage)
		}
		isReplayed := func(offset int64) bool {
			return segment > from.Segment || segment == from.Segment && offset >= from.Offset
		}
		for _, e := range combed.Entries {
			if isReplayed(e.At.Offset) {
				v.apply(e)
			}
		}
		for _, batch := range combed.Orphans {
			if l, ok := s.describe(batch, segment); ok && isReplayed(batch.Offset) {
				v.strays[BatchID(batch.ID)] = l
			}
		}
		endIsKnown = isReplayed(v.sizes[segment]) && (combed.FirstIndex != 0 || combed.Entries != nil)
		v.Segments++
		if segment == from.Segment && v.sizes[segment] < from.Offset {
			v.Fault("%s ends at byte %d, and once reached byte %d", s.segments.Path(segment), v.sizes[segment], from.Offset)
		}
		if err := v.advance(v.sizes[segment]); err != nil {
			return err
		}
	}
	if _, there := v.sizes[from.Segment]; !there && from != journal.Start() && from.Segment != 0 {
		v.Fault("%s is missing, and the state has not passed its end", s.segments.Path(from.Segment))
	}
	if next := s.synced.position.Index; !endIsKnown || next < s.state.horizon {
		v.noteUnknown("the journal's end is lost: whether anything was confirmed from entry %d on, and what, cannot be known", max(next, 1))
	}
	if v.Faults != nil {
		return nil
	}
	// Whatever else would keep a server from starting.
	if _, err := s.segments.Replay(from, func(*journal.Entry) error { return nil }); err != nil {
		v.Fault("%v", err)
	}
	return nil
}

// cutTornTail does as a start does: a bad last entry of which the state knows nothing was never confirmed, as far as anyone can tell.
func (v *Survey) cutTornTail(combed *journal.Salvaged, segment uint64, from journal.Position) {
	if combed.TornAt == 0 || segment < from.Segment || segment == from.Segment && combed.TornAt < from.Offset {
		return
	}
	whole := combed.Entries
	if n := len(whole); n > 0 && whole[n-1].At.Offset == combed.TornAt {
		whole = whole[:n-1]
	}
	index := cmp.Or(combed.FirstIndex, from.Index)
	if len(whole) > 0 {
		index = whole[len(whole)-1].End.Index
	}
	if max(index, from.Index) < v.store.state.horizon {
		return
	}
	combed.Entries, combed.Damage = whole, combed.Damage[:len(combed.Damage)-1]
	combed.Orphans = slices.DeleteFunc(combed.Orphans, func(batch journal.Batch) bool { return batch.Offset > combed.TornAt })
	v.Notes = addLine(v.Notes, "%s ends in half an entry at byte %d, as a crash leaves one; a start cuts it off. If it was whole once, what it held cannot be known",
		v.store.segments.Path(segment), combed.TornAt)
}

// reach notes the entries that are skipped on the way to an index.
func (v *Survey) reach(index uint64) {
	at := &v.store.synced.position
	if at.Index != 0 && index > at.Index {
		which := fmt.Sprintf("entries %d to %d", at.Index, index-1)
		if index == at.Index+1 {
			which = fmt.Sprint("entry ", at.Index)
		}
		v.noteUnknown("what journal %s changed cannot be known: publishes, acks, commits and settings of that moment may be lost without being listed; later entries are kept", which)
	}
	at.Index = index
}

func (v *Survey) apply(e journal.SalvagedEntry) {
	s := v.store
	v.reach(e.At.Index)
	err := replayChanges(e.Changes, &s.synced, func(key string, value []byte) {
		if isWithinBounds(key, value) {
			v.Set(key, value)
		}
	})
	s.synced.position = e.End
	if err != nil {
		v.Fault("%s, byte %d: %v", s.segments.Path(e.At.Segment), e.At.Offset, err)
	}
}

func (v *Survey) noteUnknown(format string, args ...any) {
	if v.Unknown == nil {
		v.certain = v.Snapshot()
	}
	v.Unknown = addLine(v.Unknown, format, args...)
	if v.Faults == nil {
		v.Fault("the journal lacks entries that it once had")
	}
}
