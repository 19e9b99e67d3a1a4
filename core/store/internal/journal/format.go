package journal

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
)

// The layout is described in docs/storage.md. Fixed-width numbers are little-endian.
const (
	segmentMagic = "TANDEMJ1"
	entryMagic   = "\xf7TDE"

	// SegmentHeaderBytes is where a segment's first entry starts.
	SegmentHeaderBytes = 36
	// EntryHeaderBytes lie before an entry's first batch.
	EntryHeaderBytes = 28
	// BatchHeaderBytes lie before each batch's own bytes.
	BatchHeaderBytes = 16
)

var (
	le         = binary.LittleEndian
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

func checksum(data []byte) uint32 { return crc32.Checksum(data, castagnoli) }

// Position is a place between two entries.
type Position struct {
	Segment uint64
	Offset  int64
	// Index is the number of the entry that comes next. Entries are numbered from 1, across segments.
	Index uint64
}

// Start is the position of an empty journal.
func Start() Position { return Position{Segment: 1, Offset: SegmentHeaderBytes, Index: 1} }

func (p Position) inNextSegment() Position {
	return Position{Segment: p.Segment + 1, Offset: SegmentHeaderBytes, Index: p.Index}
}

// DamageError says where the journal does not hold what was written.
type DamageError struct {
	Path   string
	Offset int64
	Cause  string
}

// Error names the file, the offset and the cause.
func (e *DamageError) Error() string {
	return fmt.Sprintf("%s is damaged at byte %d: %s", e.Path, e.Offset, e.Cause)
}

type segmentHeader struct {
	number, firstIndex uint64
	// salt is random and goes into each entry's checksum, so that a message
	// which contains a journal entry is never mistaken for one.
	salt uint64
}

func (h segmentHeader) encode() []byte {
	out := le.AppendUint64([]byte(segmentMagic), h.number)
	out = le.AppendUint64(out, h.firstIndex)
	out = le.AppendUint64(out, h.salt)
	return le.AppendUint32(out, checksum(out))
}

func decodeSegmentHeader(data []byte) (segmentHeader, bool) {
	if len(data) < SegmentHeaderBytes || string(data[:8]) != segmentMagic ||
		le.Uint32(data[32:]) != checksum(data[:32]) {
		return segmentHeader{}, false
	}
	return segmentHeader{
		number:     le.Uint64(data[8:]),
		firstIndex: le.Uint64(data[16:]),
		salt:       le.Uint64(data[24:]),
	}, true
}

// Frame is an entry being encoded: call Reset, then BeginBatch, Write and EndBatch for each batch.
type Frame struct {
	data       []byte
	batchStart int
}

// Reset starts a new entry in the same memory.
func (f *Frame) Reset() { f.data = append(f.data[:0], make([]byte, EntryHeaderBytes)...) }

// Cap is the memory that the frame holds on to.
func (f *Frame) Cap() int { return cap(f.data) }

// BeginBatch starts a batch.
func (f *Frame) BeginBatch(id uint64) {
	f.batchStart = len(f.data)
	f.data = le.AppendUint64(f.data, 0) // EndBatch puts the checksum and the length here
	f.data = le.AppendUint64(f.data, id)
}

// Write adds bytes to the batch.
func (f *Frame) Write(data []byte) { f.data = append(f.data, data...) }

// EndBatch fills in the batch's length and checksum.
func (f *Frame) EndBatch() {
	batch := f.data[f.batchStart:]
	le.PutUint32(batch[4:], uint32(len(batch)-BatchHeaderBytes))
	le.PutUint32(batch, checksum(batch[4:]))
}

// finish appends the key changes, fills in the entry's header, and returns the bytes to write.
func (f *Frame) finish(changes []byte, at Position, salt uint64) []byte {
	batchBytes := len(f.data) - EntryHeaderBytes
	f.data = append(f.data, changes...)
	copy(f.data, entryMagic)
	le.PutUint64(f.data[4:], at.Index)
	le.PutUint32(f.data[12:], uint32(batchBytes))
	le.PutUint32(f.data[16:], uint32(len(changes)))
	le.PutUint32(f.data[20:], checksum(changes))
	le.PutUint32(f.data[24:], headerChecksum(f.data, at.Offset, salt))
	return f.data
}

// headerChecksum also covers the salt and the entry's offset, so a header is valid only where it was written.
func headerChecksum(header []byte, offset int64, salt uint64) uint32 {
	place := le.AppendUint64(make([]byte, 0, 16), salt)
	place = le.AppendUint64(place, uint64(offset))
	return crc32.Update(checksum(place), castagnoli, header[:EntryHeaderBytes-4])
}

// Entry is one verified entry. It shares the memory that it was decoded from.
type Entry struct {
	// At is where it starts, and End where the next one does.
	At, End Position
	Changes []byte
	batches []byte
}

// Batch is one batch of an entry.
type Batch struct {
	ID uint64
	// Offset is where its header starts in the segment.
	Offset int64
	Data   []byte
}

// Batches yields the entry's batches.
func (e *Entry) Batches(yield func(Batch) bool) {
	offset := e.At.Offset + EntryHeaderBytes
	for rest := e.batches; len(rest) > 0; {
		size := BatchHeaderBytes + int(le.Uint32(rest[4:]))
		if !yield(Batch{ID: le.Uint64(rest[8:]), Offset: offset, Data: rest[BatchHeaderBytes:size]}) {
			return
		}
		rest = rest[size:]
		offset += int64(size)
	}
}

// validHeader reports whether data, which lies at offset, starts with an entry's header.
func validHeader(data []byte, offset int64, salt uint64) bool {
	return len(data) >= EntryHeaderBytes && string(data[:4]) == entryMagic &&
		le.Uint32(data[24:]) == headerChecksum(data, offset, salt)
}

// decodeEntry verifies the entry that data starts with.
func decodeEntry(data []byte, at Position, salt uint64) (Entry, bool) {
	if !validHeader(data, at.Offset, salt) || le.Uint64(data[4:]) != at.Index {
		return Entry{}, false
	}
	changesAt := EntryHeaderBytes + int64(le.Uint32(data[12:]))
	size := changesAt + int64(le.Uint32(data[16:]))
	if size > int64(len(data)) || checksum(data[changesAt:size]) != le.Uint32(data[20:]) {
		return Entry{}, false
	}

	entry := Entry{
		At: at, End: Position{Segment: at.Segment, Offset: at.Offset + size, Index: at.Index + 1},
		batches: data[EntryHeaderBytes:changesAt], Changes: data[changesAt:size],
	}
	for rest := entry.batches; len(rest) > 0; {
		batchSize, ok := verifyBatch(rest)
		if !ok {
			return Entry{}, false
		}
		rest = rest[batchSize:]
	}
	return entry, true
}

// verifyBatch checks the batch that data starts with and returns its size, header included.
func verifyBatch(data []byte) (int64, bool) {
	if len(data) < BatchHeaderBytes {
		return 0, false
	}
	size := BatchHeaderBytes + int64(le.Uint32(data[4:]))
	return size, size <= int64(len(data)) && checksum(data[4:size]) == le.Uint32(data)
}
