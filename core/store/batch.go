package store

import (
	"encoding/binary"

	"github.com/tandem-mq/tandem/core"
)

// BatchID identifies a stored batch wherever it lies. Ids start at 1.
type BatchID uint64

// AppendBatchID starts the value of a key in a table that [HoldsBatch].
func AppendBatchID(dst []byte, id BatchID) []byte { return binary.AppendUvarint(dst, uint64(id)) }

// HeldBatch reads what AppendBatchID wrote.
func HeldBatch(value []byte) BatchID {
	d := core.Decode(value)
	return BatchID(d.Uint())
}

// Slot is the place of one record.
type Slot struct {
	Batch  BatchID
	Record int
}

// stagedBatch is a batch on its way to the journal. It points into the
// requests that it is made of; the committer does the only copy.
type stagedBatch struct {
	id          BatchID
	pieces      []piece
	bytes       int
	records     int
	encoding    encoding
	sealed, hot bool
	// from is the segment that a moved batch leaves.
	from uint64
}

type piece struct {
	data       []byte
	start, end int
}

// Packer gathers the records that one target gets within one entry into as few
// batches as their bounds allow. The zero Packer is ready for use.
type Packer struct {
	// Hot says that the records will soon be read. A large publish then gets a
	// batch of its own, which is served from the request's memory, with no copy.
	Hot  bool
	open *stagedBatch
}

// hotBytes is the size from which a batch's own index entries cost less than reading it back.
const hotBytes = 32 << 10

// Add stages record i of source, which must not change until the sync. A batch
// is kept only if something retains it.
func (p *Packer) Add(tx *Tx, source *core.Batch, i int) Slot {
	size := source.Size(i)
	b := p.open
	if b == nil || b.sealed || b.bytes+size > core.BatchBytes || b.records >= core.BatchRecords || p.Hot && b.standsApartFrom(source) {
		b = tx.newBatch()
		p.open, b.hot = b, p.Hot
	}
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

// A batch below crumbBytes costs more in index entries and reads than in bytes. Whoever
// reads one crumb reads all that were joined with it, which joinedBytes keeps cheap.
const (
	crumbBytes  = 4 << 10
	joinedBytes = 16 << 10
)

// Join moves the records of other's newest batch, if it has that id, is small and is not yet retained,
// to the end of p's. It returns where the first of them lies now.
func (p *Packer) Join(tx *Tx, other *Packer, id BatchID) Slot {
	crumb := other.open
	if _, retained := tx.store.staging.refs[id]; retained || crumb == nil || crumb.id != id || crumb.sealed || crumb.bytes >= crumbBytes {
		return Slot{Batch: id}
	}
	other.open = nil
	b := p.open
	if b == nil || b.sealed || b.bytes+crumb.bytes > joinedBytes || b.records+crumb.records > core.BatchRecords {
		p.open = crumb
		return Slot{Batch: id}
	}
	first := Slot{Batch: b.id, Record: b.records}
	b.pieces, b.bytes, b.records = append(b.pieces, crumb.pieces...), b.bytes+crumb.bytes, b.records+crumb.records
	return first
}

func (b *stagedBatch) standsApartFrom(source *core.Batch) bool {
	last := b.pieces[len(b.pieces)-1]
	return &last.data[0] != &source.Data[0] && max(last.end-last.start, len(source.Data)) >= hotBytes
}

// keepHot caches the batches that are most of one request each, as of the view with that index.
func (s *Store) keepHot(batches []*stagedBatch, index uint64) {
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

func (tx *Tx) countReference(id BatchID, delta int) {
	e := tx.store.staging
	if e.refs == nil {
		e.refs = map[BatchID]int{}
	}
	e.refs[id] += delta
}

// location is the value of a batch's key.
type location struct {
	segment uint64
	offset  int64
	// bytes is the length in the segment, without the header.
	bytes    int
	records  int
	encoding encoding
	refs     int
}

func batchKey(id BatchID) string { return Key(localResource, 0, tableBatch, uint64(id)) }

func (l location) encode() []byte {
	return core.AppendUvarints(make([]byte, 0, 16),
		l.segment, uint64(l.offset), uint64(l.bytes), uint64(l.records), uint64(l.encoding), uint64(l.refs))
}

// locate returns a location without references for a batch that is gone.
func (v *view) locate(id BatchID) (location, error) {
	value, err := v.get(batchKey(id))
	if value == nil || err != nil {
		return location{}, err
	}
	return decodeLocation(id, value)
}

func decodeLocation(id BatchID, value []byte) (location, error) {
	d := core.Decode(value)
	l := location{segment: d.Uint(), offset: d.Int(), bytes: int(d.Int()), records: int(d.Int()), encoding: encoding(d.Uint()), refs: int(d.Int())}
	if !d.OK() {
		return location{}, Damagef("the location of batch %d is damaged", id)
	}
	return l, nil
}
