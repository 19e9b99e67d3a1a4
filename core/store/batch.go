package store

import (
	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/store/internal/schema"
)

// BatchID identifies a stored batch, and stays the same when the batch is moved. Ids start at 1.
type BatchID uint64

// AppendBatchID starts the value of a key in a table that [HoldsBatch].
func AppendBatchID(dst []byte, id BatchID) []byte { return schema.AppendBatchID(dst, uint64(id)) }

// HeldBatch reads what AppendBatchID wrote.
func HeldBatch(value []byte) BatchID { return BatchID(schema.HeldBatch(value)) }

// Slot is the address of one record: a batch, and an index in it.
type Slot struct {
	Batch  BatchID
	Record int
}

// stagedBatch is a batch on its way to the journal. It points into the
// requests that it is made of; the committer does the only copy.
type stagedBatch struct {
	id       BatchID
	pieces   []piece
	bytes    int
	records  int
	encoding schema.Encoding
	// sealed is set once the batch's entry is sealed, and no more records may be added.
	sealed bool
	// hot is set if the batch will be read soon. See [Packer.Hot].
	hot bool
	// from is the segment that a moved batch leaves.
	from uint64
}

// piece is the range data[start:end] of a request's memory.
type piece struct {
	data       []byte
	start, end int
}

// Packer gathers the records that one log or queue gets within one entry into as few batches as the size limits allow.
// The zero Packer is ready for use.
type Packer struct {
	// Hot says that the records will soon be read. A large publish then gets a
	// batch of its own, which is served from the request's memory, with no copy.
	Hot  bool
	open *stagedBatch
}

// hotBytes is the size from which a hot publish gets its own batch. From there on, the extra index entries cost less
// than reading the records back from disk.
const hotBytes = 32 << 10

// Add stages record i of source, which must not change until the sync. A batch
// is kept only if something retains it.
func (p *Packer) Add(tx *Tx, source *core.Batch, i int) Slot {
	size := source.Size(i)
	b := p.open
	if b == nil || b.sealed || b.bytes+size > core.BatchBytes || b.records >= core.BatchRecords ||
		p.Hot && b.mustNotMixWith(source) {
		b = tx.newBatch()
		p.open = b
		b.hot = p.Hot
	}

	// Consecutive records of one request share a piece.
	end := int(source.Ends[i])
	if n := len(b.pieces); n > 0 && &b.pieces[n-1].data[0] == &source.Data[0] && b.pieces[n-1].end == end-size {
		b.pieces[n-1].end = end
	} else {
		b.pieces = append(b.pieces, piece{data: source.Data, start: end - size, end: end})
	}
	b.bytes += size
	b.records++
	tx.store.staging.batchBytes += size
	return Slot{Batch: b.id, Record: b.records - 1}
}

// A batch smaller than smallBatchBytes costs more in index entries and reads than in bytes, so it is joined with
// others. Reading one record reads the whole joined batch, which joinedBytes keeps cheap.
const (
	smallBatchBytes = 4 << 10
	joinedBytes     = 16 << 10
)

// Join merges a small batch into p's open batch. It does so only if id is other's open batch, is small, and has no
// reference yet. It returns the address of the batch's first record, whether that has moved or not.
func (p *Packer) Join(tx *Tx, other *Packer, id BatchID) Slot {
	small := other.open
	_, retained := tx.store.staging.refs[id]
	if retained || small == nil || small.id != id || small.sealed || small.bytes >= smallBatchBytes {
		return Slot{Batch: id}
	}

	other.open = nil
	b := p.open
	if b == nil || b.sealed || b.bytes+small.bytes > joinedBytes || b.records+small.records > core.BatchRecords {
		p.open = small
		return Slot{Batch: id}
	}
	first := Slot{Batch: b.id, Record: b.records}
	b.pieces = append(b.pieces, small.pieces...)
	b.bytes += small.bytes
	b.records += small.records
	return first
}

// mustNotMixWith reports whether source needs a new batch: it is another request than the batch's last, and one of
// the two is large.
func (b *stagedBatch) mustNotMixWith(source *core.Batch) bool {
	last := b.pieces[len(b.pieces)-1]
	return &last.data[0] != &source.Data[0] && max(last.end-last.start, len(source.Data)) >= hotBytes
}

// cacheHot caches the hot batches that have just been written, without copying them. It takes only a batch that is most
// of one request, because the cache keeps that request's whole buffer alive.
//
// Without hot batches, "tandem bench queue" runs at about 0.92x and takes a tenth more CPU time.
func (s *Store) cacheHot(batches []*stagedBatch, index uint64) {
	for _, b := range batches {
		if p := b.pieces; b.hot && len(p) == 1 && b.bytes > cap(p[0].data)/2 {
			batch, _ := core.IndexBatch(p[0].data[p[0].start:p[0].end], b.records)
			s.cache.put(b.id, index, &batch)
		}
	}
}

func (tx *Tx) newBatch() *stagedBatch {
	s := tx.store
	s.lastBatch++
	b := &stagedBatch{id: s.lastBatch}
	s.staging.batches = append(s.staging.batches, b)
	return b
}

// Retain adds a reference to a batch that is staged or has one already.
func (tx *Tx) Retain(id BatchID) { tx.countReference(id, 1) }

// Release drops a reference. With the last one the batch's space is free.
func (tx *Tx) Release(id BatchID) { tx.countReference(id, -1) }

// Holds reports whether a batch that a snapshot showed still has a reference, so that it may be retained.
func (tx *Tx) Holds(id BatchID) bool {
	l, err := tx.store.staged.Locate(uint64(id))
	tx.Must(err)
	return l.Refs+tx.store.staging.refs[id] > 0
}

func (tx *Tx) countReference(id BatchID, delta int) {
	e := tx.store.staging
	if e.refs == nil {
		e.refs = map[BatchID]int{}
	}
	e.refs[id] += delta
}

// Packed is a whole batch that was prepared outside the write lock.
type Packed struct {
	data     []byte
	records  int
	encoding schema.Encoding
}

// Pack makes a batch of records. With compress it uses zstd, if that saves space.
func (s *Store) Pack(records []byte, count int, compress bool) Packed {
	if compress {
		smaller := s.codec.Compress(make([]byte, 0, len(records)/2), records)
		if len(smaller) < len(records) {
			return Packed{data: smaller, records: count, encoding: schema.Zstandard}
		}
	}
	return Packed{data: records, records: count}
}

// Bytes is the batch's size as stored.
func (p Packed) Bytes() int { return len(p.data) }

// Add stages a packed batch. It is kept only if something retains it.
func (tx *Tx) Add(p Packed) BatchID {
	b := tx.newBatch()
	b.pieces = []piece{{data: p.data, end: len(p.data)}}
	b.bytes = len(p.data)
	b.records = p.records
	b.encoding = p.encoding
	tx.store.staging.batchBytes += b.bytes
	return b.id
}
