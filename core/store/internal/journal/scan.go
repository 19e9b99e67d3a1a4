package journal

import "bytes"

// scanBytes is how much of a segment is read at a time.
const scanBytes = 1 << 20

// Walk passes each entry in the first size bytes of a finished segment to visit.
func (f *Folder) Walk(segment uint64, size int64, visit func(*Entry) error) error {
	_, err := f.scan(Position{Segment: segment, Offset: SegmentHeaderBytes}, size, visit)
	return err
}

// scanResult says where a segment's valid entries end.
type scanResult struct {
	end  Position
	salt uint64
	// last is the last valid entry. rest follows it and holds no other.
	last, rest []byte
}

func (f *Folder) readHeader(segment uint64) (header segmentHeader, ok bool, err error) {
	raw := make([]byte, SegmentHeaderBytes)
	if err := f.readAt(segment, raw, 0); err != nil {
		return segmentHeader{}, false, err
	}
	header, ok = decodeSegmentHeader(raw)
	return header, ok && header.number == segment, nil
}

// scan visits a segment's entries. An at.Index of 0 stands for the segment's first.
func (f *Folder) scan(at Position, size int64, visit func(*Entry) error) (scanResult, error) {
	header, ok, err := f.readHeader(at.Segment)
	if at.Index == 0 {
		at.Index = header.firstIndex
	}
	switch {
	case err != nil:
		return scanResult{}, err
	case !ok:
		return scanResult{}, f.damage(at.Segment, 0, "its header is not that of this segment")
	case at.Offset == SegmentHeaderBytes && header.firstIndex != at.Index:
		return scanResult{}, f.damage(at.Segment, 0, "it starts at entry %d and should start at entry %d",
			header.firstIndex, at.Index)
	case size < at.Offset:
		return scanResult{}, f.damage(at.Segment, size, "the file ends before byte %d, "+
			"which it is known to have reached", at.Offset)
	}

	var last, rest []byte
	for {
		entry, ok := decodeEntry(rest, at, header.salt)
		if unread := size - at.Offset - int64(len(rest)); !ok && unread > 0 {
			// Read more, into new memory, because visit may have kept the old. The buffer doubles until it holds a
			// large entry, or reaches the end of the file after a bad one.
			longer := make([]byte, int64(len(rest))+min(unread, int64(max(scanBytes, len(rest)))))
			kept := copy(longer, rest)
			if err := f.readAt(at.Segment, longer[kept:], size-unread); err != nil {
				return scanResult{}, err
			}
			rest = longer
			continue
		}
		if !ok {
			break
		}
		if err := visit(&entry); err != nil {
			return scanResult{}, err
		}
		length := entry.End.Offset - at.Offset
		last = rest[:length]
		rest = rest[length:]
		at = entry.End
	}

	if validHeader(rest, at.Offset, header.salt) && le.Uint64(rest[4:]) != at.Index {
		return scanResult{}, f.damage(at.Segment, at.Offset, "entry %d lies where entry %d should, "+
			"so the journal does not belong with the state", le.Uint64(rest[4:]), at.Index)
	}
	if laterEntryIn(rest, at.Offset, header.salt) {
		return scanResult{}, f.damage(at.Segment, at.Offset, "entry %d fails its checksum, and later entries follow it",
			at.Index)
	}
	return scanResult{end: at, salt: header.salt, last: last, rest: rest}, nil
}

// laterEntryIn reports whether an entry header starts anywhere after the first byte of data. If so, the bad entry at
// the start is damage and not a torn write: an entry is begun only once the one before it is synced.
func laterEntryIn(data []byte, offset int64, salt uint64) bool {
	for at := 1; at < len(data); at++ {
		skip := bytes.Index(data[at:], []byte(entryMagic))
		if skip < 0 {
			return false
		}
		at += skip
		if validHeader(data[at:], offset+int64(at), salt) {
			return true
		}
	}
	return false
}
