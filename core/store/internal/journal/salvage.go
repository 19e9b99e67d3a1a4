package journal

import "bytes"

const pageBytes = 4 << 10

// Salvaged is all that can still be read of a segment that may be damaged.
type Salvaged struct {
	// FirstIndex is 0 if the segment's header is damaged.
	FirstIndex uint64
	// Entries have intact key changes, and list only their intact batches.
	Entries []SalvagedEntry
	// Orphans are the intact batches of entries whose key changes are lost, so that nothing says who holds them.
	Orphans []Batch
	// Damage has the places that could not be read, in order.
	Damage []error
	// TornAt is the offset of the last entry if that is incomplete, and otherwise 0. Such an entry is also listed in
	// Damage, and may be in Entries.
	TornAt int64
}

// SalvagedEntry is an entry of which some batches may be damaged.
type SalvagedEntry struct {
	At, End Position
	Changes []byte
	Batches []Batch
}

// Salvage reads a whole segment, and continues past damage. A page that the disk cannot read counts as damage too.
func (f *Folder) Salvage(segment uint64, size int64) Salvaged {
	var found Salvaged
	note := func(offset int64, format string, args ...any) {
		found.Damage = append(found.Damage, f.damage(segment, offset, format, args...))
	}
	data := make([]byte, max(size, SegmentHeaderBytes))
	if err := f.readAt(segment, data[:size], 0); err != nil {
		for at := int64(0); at < size; at += pageBytes {
			if err := f.readAt(segment, data[at:min(at+pageBytes, size)], at); err != nil && found.Damage == nil {
				note(at, "it cannot be read: %v", err)
			}
		}
	}

	salt := le.Uint64(data[24:])
	isEntry := func(at int64) bool { return validHeader(data[at:], at, salt) }
	if header, ok := decodeSegmentHeader(data); ok && header.number == segment {
		found.FirstIndex = header.firstIndex
	} else {
		note(0, "its header is not that of this segment")
		isEntry = entryTestWithoutSalt(data, isEntry)
	}

	for at := int64(SegmentHeaderBytes); at < int64(len(data)); {
		next := at + 1
		whole := false
		if isEntry(at) {
			next, whole = found.add(data, Position{Segment: segment, Offset: at, Index: le.Uint64(data[at+4:])})
		} else if len(bytes.TrimRight(data[at:], "\x00")) == 0 {
			break
		}
		found.TornAt = 0
		if !whole {
			note(at, "an entry fails its checksum")
			hasChanges := next > at+1
			found.TornAt = at
			next = nextEntry(data, next, isEntry)
			if !hasChanges {
				orphans, _ := intactBatches(data, at+EntryHeaderBytes, next)
				found.Orphans = append(found.Orphans, orphans...)
			}
		}
		at = next
	}
	return found
}

// entryTestWithoutSalt returns a test for entry headers that works when the segment's salt is lost. A CRC is linear,
// so the salt changes every header's checksum in the same way, and the first entry shows how.
func entryTestWithoutSalt(data []byte, withStoredSalt func(int64) bool) func(int64) bool {
	saltEffect := func(at int64) (uint32, bool) {
		if header := data[at:]; len(header) >= EntryHeaderBytes && string(header[:4]) == entryMagic {
			return le.Uint32(header[24:]) ^ headerChecksum(header, at, 0), true
		}
		return 0, false
	}
	first, known := saltEffect(SegmentHeaderBytes)
	return func(at int64) bool {
		part, ok := saltEffect(at)
		return withStoredSalt(at) || known && ok && part == first
	}
}

// nextEntry returns the offset of the first entry header at or after from, or the end of data.
func nextEntry(data []byte, from int64, isEntry func(int64) bool) int64 {
	for ; from < int64(len(data)); from++ {
		skip := bytes.Index(data[from:], []byte(entryMagic))
		if skip < 0 {
			break
		}
		from += int64(skip)
		if isEntry(from) {
			return from
		}
	}
	return int64(len(data))
}

// add keeps the entry at a valid header if its key changes are intact. It returns where to look next, and whether all
// of the entry was intact.
func (s *Salvaged) add(data []byte, at Position) (next int64, whole bool) {
	header := data[at.Offset:]
	changesAt := at.Offset + EntryHeaderBytes + int64(le.Uint32(header[12:]))
	end := changesAt + int64(le.Uint32(header[16:]))
	if end > int64(len(data)) || checksum(data[changesAt:end]) != le.Uint32(header[20:]) {
		return at.Offset + 1, false
	}
	e := SalvagedEntry{
		At:      at,
		End:     Position{Segment: at.Segment, Offset: end, Index: at.Index + 1},
		Changes: data[changesAt:end],
	}
	e.Batches, whole = intactBatches(data, at.Offset+EntryHeaderBytes, changesAt)
	s.Entries = append(s.Entries, e)
	return end, whole
}

// intactBatches returns the intact batches between two offsets, and whether all were. It skips a damaged batch by its
// stored length; if that is wrong too, the batches behind it are missed.
func intactBatches(data []byte, offset, end int64) (batches []Batch, all bool) {
	for all = true; offset < end; {
		size, intact := verifyBatch(data[offset:end])
		all = all && intact
		if intact {
			id := le.Uint64(data[offset+8:])
			batches = append(batches, Batch{ID: id, Offset: offset, Data: data[offset+BatchHeaderBytes : offset+size]})
		}
		offset += max(size, BatchHeaderBytes)
	}
	return batches, all
}
