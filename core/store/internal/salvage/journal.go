package salvage

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/tandem-mq/tandem/core/store/internal/journal"
	"github.com/tandem-mq/tandem/core/store/internal/schema"
)

// replayJournal verifies every segment, and applies the entries after the state's position. It continues past gaps.
func (c *Checker) replayJournal() error {
	from := c.reached.Position
	segments := slices.Sorted(maps.Keys(c.sizes))
	if n := len(segments); n > 0 {
		// A crash can leave the newest segment without its header.
		newest := segments[n-1]
		if c.sizes[newest] <= journal.SegmentHeaderBytes && (newest > from.Segment || from == journal.Start()) {
			segments = segments[:n-1]
		}
	}

	// endIsKnown is false while entries may have followed the last one that was read.
	endIsKnown := len(segments) == 0 && from == journal.Start() && !c.report.Rebuilt
	for i, segment := range segments {
		endIsKnown = c.replaySegment(segment, from, i == len(segments)-1)
		if err := c.advance(c.sizes[segment]); err != nil {
			return err
		}
	}

	if _, exists := c.sizes[from.Segment]; !exists && from != journal.Start() && from.Segment != 0 {
		c.addFault("%s is missing, and the state has not passed its end", c.segments.Path(from.Segment))
	}
	if next := c.reached.Position.Index; !endIsKnown || next < c.state.Horizon {
		c.addUnknown("the journal's end is lost: "+
			"whether anything was confirmed from entry %d on, and what, cannot be known", max(next, 1))
	}
	if c.report.Faults != nil {
		return nil
	}

	// A server's own replay finds whatever else would keep it from starting.
	if _, err := c.segments.Replay(from, func(*journal.Entry) error { return nil }); err != nil {
		c.addFault("%v", err)
	}
	return nil
}

// replaySegment verifies one segment, and applies its entries that are not before from. It reports whether the
// journal's end is known if this segment is the last.
func (c *Checker) replaySegment(segment uint64, from journal.Position, isLast bool) (endIsKnown bool) {
	size := c.sizes[segment]
	found := c.segments.Salvage(segment, size)
	if segment > from.Segment && found.FirstIndex != 0 {
		c.skipTo(found.FirstIndex)
	}
	if isLast {
		c.dropTornTail(&found, segment, from)
	}
	for _, fault := range found.Damage {
		c.addFault("%v", fault)
	}

	isReplayed := func(offset int64) bool {
		return segment > from.Segment || segment == from.Segment && offset >= from.Offset
	}
	for _, e := range found.Entries {
		if isReplayed(e.At.Offset) {
			c.apply(e)
		}
	}
	for _, batch := range found.Orphans {
		if l, ok := c.inferLocation(batch, segment); ok && isReplayed(batch.Offset) {
			c.orphans[batch.ID] = l
		}
	}

	c.report.Segments++
	if segment == from.Segment && size < from.Offset {
		c.addFault("%s ends at byte %d, and once reached byte %d", c.segments.Path(segment), size, from.Offset)
	}
	return isReplayed(size) && (found.FirstIndex != 0 || found.Entries != nil)
}

// dropTornTail treats an incomplete last entry as a server's start does. If the state holds no part of it, it is taken
// for a write that a crash interrupted and that was never confirmed, and not for damage.
func (c *Checker) dropTornTail(found *journal.Salvaged, segment uint64, from journal.Position) {
	if found.TornAt == 0 || segment < from.Segment || segment == from.Segment && found.TornAt < from.Offset {
		return
	}
	whole := found.Entries
	if n := len(whole); n > 0 && whole[n-1].At.Offset == found.TornAt {
		whole = whole[:n-1]
	}
	index := cmp.Or(found.FirstIndex, from.Index)
	if len(whole) > 0 {
		index = whole[len(whole)-1].End.Index
	}
	if max(index, from.Index) < c.state.Horizon {
		return
	}

	found.Entries = whole
	found.Damage = found.Damage[:len(found.Damage)-1]
	found.Orphans = slices.DeleteFunc(found.Orphans, func(b journal.Batch) bool { return b.Offset > found.TornAt })
	c.report.Notes = AddLine(c.report.Notes, "%s ends in half an entry at byte %d, as a crash leaves one; "+
		"a start cuts it off. If it was whole once, what it held cannot be known",
		c.segments.Path(segment), found.TornAt)
}

// skipTo moves the replay to an entry's index, and reports the entries that are missing before it.
func (c *Checker) skipTo(index uint64) {
	at := &c.reached.Position
	if at.Index != 0 && index > at.Index {
		which := fmt.Sprintf("entries %d to %d", at.Index, index-1)
		if index == at.Index+1 {
			which = fmt.Sprint("entry ", at.Index)
		}
		c.addUnknown("what journal %s changed cannot be known: "+
			"publishes, acks, commits and settings of that moment may be lost without being listed; "+
			"later entries are kept", which)
	}
	at.Index = index
}

// apply replays one entry's key changes.
func (c *Checker) apply(e journal.SalvagedEntry) {
	c.skipTo(e.At.Index)
	err := schema.ReplayChanges(e.Changes, &c.reached, func(key string, value []byte) {
		if schema.IsWithinBounds(key, value) {
			c.Set(key, value)
		}
	})
	c.reached.Position = e.End
	if err != nil {
		c.addFault("%s, byte %d: %v", c.segments.Path(e.At.Segment), e.At.Offset, err)
	}
}

// addUnknown reports changes that cannot be known. The first such report keeps the keys as they are, as the last
// certain state.
func (c *Checker) addUnknown(format string, args ...any) {
	if c.report.Unknown == nil {
		c.report.Certain = new(c.View())
	}
	c.report.Unknown = AddLine(c.report.Unknown, format, args...)
	if c.report.Faults == nil {
		c.addFault("the journal lacks entries that it once had")
	}
}
