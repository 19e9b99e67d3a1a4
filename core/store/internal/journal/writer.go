package journal

import (
	"math/rand/v2"
)

const (
	// A sync that need not record a new file size is faster, so small entries
	// go into space that was written with zeros before. Large ones would pay
	// more for the zeros than they save.
	prewriteBytes   = 1 << 20
	smallEntryBytes = 64 << 10
	pieceBytes      = 64 << 10
	// averagedEntries is about how many entries the moving average of their size covers.
	averagedEntries = 8
)

var zeros [pieceBytes]byte //nolint:gochecknoglobals // never written

// Writer appends entries. One goroutine uses it, and never again after an error.
type Writer struct {
	folder *Folder
	file   File
	salt   uint64
	end    Position
	// written is the file's size, zeros included.
	written int64
	// averageBytes is the moving average of the entries' size. Zeros are written ahead only while it is small.
	averageBytes int
	// segmentBytes is where the zeros stop, since no entry starts past it.
	segmentBytes int64
}

// End is where the next entry goes, unless a new segment is started.
func (w *Writer) End() Position { return w.end }

// NextSegment is where the next entry goes if a new segment is started.
func (w *Writer) NextSegment() Position { return w.end.inNextSegment() }

// Append writes an entry at End or NextSegment, and syncs it.
func (w *Writer) Append(at Position, frame *Frame, changes []byte) error {
	if at.Segment != w.end.Segment {
		if err := w.file.Close(); err != nil {
			return err
		}
		if err := w.create(at); err != nil {
			return err
		}
	}

	data := frame.finish(changes, at, w.salt)
	if _, err := w.file.WriteAt(data, at.Offset); err != nil {
		return err
	}

	end := at.Offset + int64(len(data))
	w.averageBytes += (len(data) - w.averageBytes) / averagedEntries
	if end > w.written {
		w.written = end
		if max(len(data), w.averageBytes) < smallEntryBytes && end < w.segmentBytes {
			w.prewrite()
		}
	}

	if err := w.file.Sync(); err != nil {
		return err
	}
	w.end = Position{Segment: at.Segment, Offset: end, Index: at.Index + 1}
	return nil
}

// prewrite writes zeros ahead of the last entry. They only buy speed, so it ignores errors, as on a nearly full disk.
// It writes in pieces, because Linux caches one large write as one large folio, and each small entry would then dirty
// all of that.
func (w *Writer) prewrite() {
	for end := min(w.written+prewriteBytes, w.segmentBytes); w.written < end; {
		size := min(pieceBytes-w.written%pieceBytes, end-w.written)
		n, err := w.file.WriteAt(zeros[:size], w.written)
		w.written += int64(n)
		if err != nil {
			return
		}
	}
}

// create makes a segment durable, with its name, before any entry goes into it.
func (w *Writer) create(at Position) error {
	w.file = nil
	file, err := w.folder.fs.Open(w.folder.Path(at.Segment), true)
	if err != nil {
		return err
	}
	w.file = file
	w.salt = rand.Uint64()
	w.end = at
	w.written = SegmentHeaderBytes
	header := segmentHeader{number: at.Segment, firstIndex: at.Index, salt: w.salt}
	if _, err := file.WriteAt(header.encode(), 0); err != nil {
		return err
	}
	if err := file.Sync(); err != nil {
		return err
	}
	return w.folder.fs.SyncDir(w.folder.dir)
}

// Close closes the segment. Every entry is synced already.
func (w *Writer) Close() error {
	if w.file == nil {
		return nil
	}
	return w.file.Close()
}
