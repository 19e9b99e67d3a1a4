package journal

import (
	"bytes"
	"errors"
	"fmt"
)

// Recover passes each entry from a position on to apply, and returns a writer
// for what follows. torn is the length of a half-written last entry that it
// cut off. After an error the files are as they were.
func (f *Folder) Recover(from Position, apply func(*Entry) error) (w *Writer, torn int, err error) {
	sizes, err := f.Sizes()
	if err != nil {
		return nil, 0, err
	}
	newest := uint64(0)
	for segment := range sizes {
		newest = max(newest, segment)
	}
	// A crash can leave the newest segment without its header, but then with nothing else either.
	last := newest
	if newest > 0 && sizes[newest] <= SegmentHeaderBytes && (newest > from.Segment || from == Start()) {
		last--
	}
	if last == 0 && from == Start() {
		w = &Writer{folder: f}
		if err = f.removeUnused(last, newest); err == nil {
			err = w.create(from)
		}
		return w, 0, err
	}

	for at := from; ; at = (Position{Segment: at.Segment + 1, Offset: SegmentHeaderBytes, Index: at.Index}) {
		size, ok := sizes[at.Segment]
		if !ok || at.Segment > last {
			return nil, 0, fmt.Errorf("%s is missing or empty, and the state cannot be rebuilt without it", f.Path(at.Segment))
		}
		// Entries that a killed process wrote but never synced must not reach a checkpoint first.
		if err := f.sync(at.Segment); err != nil {
			return nil, 0, err
		}
		scanned, err := f.scan(at, size, apply)
		if err != nil {
			return nil, 0, err
		}
		if at = scanned.end; at.Segment < last {
			continue // the next segment's header shows whether an entry is missing
		}
		torn = len(bytes.TrimRight(scanned.rest, "\x00"))
		if torn > 0 && newest > last {
			return nil, 0, f.damage(at.Segment, at.Offset, "entry %d fails its checksum, and a later segment was started", at.Index)
		}
		if err := f.removeUnused(last, newest); err != nil {
			return nil, 0, err
		}
		w, err = f.resume(at, scanned.salt)
		return w, torn, err
	}
}

func (f *Folder) removeUnused(last, newest uint64) error {
	if newest == last {
		return nil
	}
	return errors.Join(f.Remove(newest), f.fs.SyncDir(f.dir))
}

func (f *Folder) sync(segment uint64) error {
	file, err := f.fs.Open(f.Path(segment), false)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}

// resume cuts the segment at its last entry, so that no remnant follows a shorter new one.
func (f *Folder) resume(at Position, salt uint64) (*Writer, error) {
	file, err := f.fs.Open(f.Path(at.Segment), false)
	if err != nil {
		return nil, err
	}
	if err := errors.Join(file.Truncate(at.Offset), file.Sync()); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return &Writer{folder: f, file: file, salt: salt, end: at, written: at.Offset}, nil
}

// Walk passes each entry in the first size bytes of a finished segment to visit.
func (f *Folder) Walk(segment uint64, size int64, visit func(*Entry) error) error {
	_, err := f.scan(Position{Segment: segment, Offset: SegmentHeaderBytes}, size, visit)
	return err
}

type scanResult struct {
	end  Position
	salt uint64
	// rest follows the last valid entry and holds no other.
	rest []byte
}

// scan visits a segment's entries. An at.Index of 0 stands for the segment's first.
func (f *Folder) scan(at Position, size int64, visit func(*Entry) error) (scanResult, error) {
	raw := make([]byte, SegmentHeaderBytes)
	if err := f.readAt(at.Segment, raw, 0); err != nil {
		return scanResult{}, err
	}
	header, ok := decodeSegmentHeader(raw)
	if at.Index == 0 {
		at.Index = header.firstIndex
	}
	switch {
	case !ok || header.number != at.Segment:
		return scanResult{}, f.damage(at.Segment, 0, "its header is not that of this segment")
	case at.Offset == SegmentHeaderBytes && header.firstIndex != at.Index:
		return scanResult{}, fmt.Errorf("%s is damaged at its end: entry %d is missing or fails its checksum, and the next segment starts at entry %d",
			f.Path(at.Segment-1), at.Index, header.firstIndex)
	case size < at.Offset:
		return scanResult{}, f.damage(at.Segment, size, "the file ends before byte %d, which it is known to have reached", at.Offset)
	}
	rest := make([]byte, size-at.Offset)
	if err := f.readAt(at.Segment, rest, at.Offset); err != nil {
		return scanResult{}, err
	}
	for {
		entry, ok := decodeEntry(rest, at, header.salt)
		if !ok {
			break
		}
		if err := visit(&entry); err != nil {
			return scanResult{}, err
		}
		rest, at = rest[entry.End.Offset-at.Offset:], entry.End
	}
	if laterEntryIn(rest, at.Offset, header.salt) {
		return scanResult{}, f.damage(at.Segment, at.Offset, "entry %d fails its checksum, and later entries follow it", at.Index)
	}
	return scanResult{end: at, salt: header.salt, rest: rest}, nil
}

// laterEntryIn looks for a header past the first byte. A header is proof
// enough: an entry is begun only once the one before it is synced.
func laterEntryIn(data []byte, offset int64, salt uint64) bool {
	for at := 1; at < len(data); at++ {
		skip := bytes.Index(data[at:], []byte(entryMagic))
		if skip < 0 {
			return false
		}
		if at += skip; validHeader(data[at:], offset+int64(at), salt) {
			return true
		}
	}
	return false
}
