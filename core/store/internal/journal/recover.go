package journal

import (
	"bytes"
	"errors"
	"fmt"
)

// ErrMissing is in the error of a replay that lacks a segment.
var ErrMissing = errors.New("missing or empty")

// Tail describes the end of a replayed journal. Call Resume to continue writing there.
type Tail struct {
	// End is where the next entry goes.
	End Position
	// Torn is the length of the half-written entry that lies there, if one does.
	Torn int

	folder *Folder
	salt   uint64
	// last is the entry before End, if it was replayed and lies in the same segment.
	last []byte
	// unused is a segment that a crash left without an entry, or 0.
	unused uint64
	// isNew is set if the journal has no segment yet.
	isNew bool
}

// Replay passes each entry from a position on to apply, and changes no file.
// The last entry may not be durable until Resume; all others are.
func (f *Folder) Replay(from Position, apply func(*Entry) error) (*Tail, error) {
	sizes, err := f.Sizes()
	if err != nil {
		return nil, err
	}
	last := uint64(0)
	for segment := range sizes {
		last = max(last, segment)
	}
	tail := &Tail{folder: f, End: from}
	// A crash can leave the newest segment without its header, but then with nothing else either.
	if last > 0 && sizes[last] <= SegmentHeaderBytes && (last > from.Segment || from == Start()) {
		tail.unused = last
		last--
	}
	tail.isNew = last == 0 && from == Start()
	if tail.isNew {
		return tail, nil
	}

	for at := from; ; at = tail.End.inNextSegment() {
		size, ok := sizes[at.Segment]
		if !ok || at.Segment > last {
			return nil, fmt.Errorf("%s is %w, and the state cannot be rebuilt without it",
				f.Path(at.Segment), ErrMissing)
		}
		scanned, err := f.scan(at, size, apply)
		if err != nil {
			return nil, err
		}
		tail.End = scanned.end
		tail.salt = scanned.salt
		tail.last = scanned.last
		tail.Torn = len(bytes.TrimRight(scanned.rest, "\x00"))
		if size, ok := sizes[at.Segment+1]; ok {
			if err := tail.checkFinished(size); err != nil {
				return nil, err
			}
		}
		if at.Segment == last {
			return tail, nil
		}
	}
}

// checkFinished verifies that a segment is complete, given that the next one exists and has nextSize bytes. A segment
// is started only after all entries of the one before it are synced, so a torn end is damage here.
func (t *Tail) checkFinished(nextSize int64) error {
	whole := t.Torn == 0
	if nextSize >= SegmentHeaderBytes {
		next, ok, err := t.folder.readHeader(t.End.Segment + 1)
		if err != nil {
			return err
		}
		if ok {
			whole = next.firstIndex == t.End.Index
		}
	}
	if whole {
		return nil
	}
	return t.folder.damage(t.End.Segment, t.End.Offset, "entry %d is missing or fails its checksum, "+
		"and a later segment was started", t.End.Index)
}

// Resume makes all that was replayed durable, cuts off what follows it, and
// returns a writer for segments that end at about segmentBytes.
func (t *Tail) Resume(segmentBytes int64) (*Writer, error) {
	f := t.folder
	if t.unused != 0 {
		if err := f.Remove(t.unused); err != nil {
			return nil, err
		}
		if err := f.fs.SyncDir(f.dir); err != nil {
			return nil, err
		}
	}

	w := &Writer{folder: f, segmentBytes: segmentBytes, salt: t.salt, end: t.End, written: t.End.Offset}
	var err error
	if t.isNew {
		err = w.create(t.End)
	} else {
		w.file, err = f.fs.Open(f.Path(t.End.Segment), false)
		if err == nil {
			err = t.rewriteEnd(w.file)
		}
	}
	if err != nil {
		return nil, errors.Join(err, w.Close())
	}
	return w, nil
}

// rewriteEnd makes the last entry durable, and the last thing in its file.
func (t *Tail) rewriteEnd(file File) error {
	// After a failed sync, Linux serves the entry from memory but will never write it unless it is written again.
	if _, err := file.WriteAt(t.last, t.End.Offset-int64(len(t.last))); err != nil {
		return err
	}
	// Cut off a torn entry, so that none of it is left behind a shorter new one.
	if err := file.Truncate(t.End.Offset); err != nil {
		return err
	}
	return file.Sync()
}
