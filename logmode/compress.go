package logmode

import (
	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
)

// minCompressBytes is the size in bytes from which compression saves more than sharing a batch with other publishes.
const minCompressBytes = 512

// logLayout is what compressing a publish needs to know about its log before it has the write lock.
type logLayout struct {
	log            *Log
	partitionCount int
}

func (l *Log) publishLayout() {
	l.engine.layoutChanges++
	if *l.Settings.Compression == api.Zstd && !l.deleted {
		l.engine.compressed.Store(l.Name, &logLayout{l, len(l.partitions)})
	} else {
		l.engine.compressed.Delete(l.Name)
	}
}

// Compresses reports whether there is such a log and it asks for compression. It does not need the write lock.
func (e *Engine) Compresses(name string) bool {
	_, found := e.compressed.Load(name)
	return found
}

// Packed is a publish that has been assigned to partitions and compressed, outside the write lock.
type Packed struct {
	logLayout
	// partitions has the partition of each record of source.
	partitions []uint16
	source     store.Cargo
	// records is keyed by index in the publish's batch. It is a map, since an exchange may give this log very few.
	records map[int]packedRecord
}

// compressedBatch holds records of one publish that go to one partition.
type compressedBatch struct {
	store.Packed
	// id is set once the batch is staged.
	id store.BatchID
}

// packedRecord is where a record of a publish lies after compression.
type packedRecord struct {
	batch *compressedBatch
	// record is its index in that batch, and size its share of the compressed bytes.
	record, size int
}

// Pack compresses a publish if its log asks for that, and otherwise returns nil. Call it outside the write lock.
func (e *Engine) Pack(name string, records store.Cargo) *Packed {
	if len(records.Batch.Data) < minCompressBytes {
		return nil
	}
	found, ok := e.compressed.Load(name)
	if !ok {
		return nil
	}
	layout := found.(*logLayout)
	p := &Packed{logLayout: *layout, source: records, records: make(map[int]packedRecord, records.Len())}
	var err error
	p.partitions, err = p.log.assign(records, p.partitionCount)
	if err != nil {
		return nil // Check reports it
	}
	byPartition := make([][]int, p.partitionCount)
	for n := range records.Len() {
		i := records.Index(n)
		partition := uint16(0)
		if p.partitions != nil {
			partition = p.partitions[n]
		}
		byPartition[partition] = append(byPartition[partition], i)
	}
	for _, indexes := range byPartition {
		for len(indexes) > 0 {
			taken := p.compressSome(e.store, records.Batch, indexes)
			indexes = indexes[taken:]
		}
	}
	return p
}

// partitionsOf returns the partition of each record. The records are those that were packed, or what deduplication has
// left of them.
func (p *Packed) partitionsOf(records store.Cargo) []uint16 {
	if p.partitions == nil || records.Len() == len(p.partitions) {
		return p.partitions
	}
	kept := make([]uint16, 0, records.Len())
	for n, partition := range p.partitions {
		if len(kept) < records.Len() && p.source.Index(n) == records.Index(len(kept)) {
			kept = append(kept, partition)
		}
	}
	return kept
}

// compressSome compresses the first of the batch's records with those indexes into one stored batch, and returns how
// many it took. If they are too small to gain from it, they are left uncompressed.
func (p *Packed) compressSome(s *store.Store, batch *core.Batch, indexes []int) int {
	count := 1
	plainBytes := batch.Size(indexes[0])
	for count < min(len(indexes), core.BatchRecords) && plainBytes+batch.Size(indexes[count]) <= core.BatchBytes {
		plainBytes += batch.Size(indexes[count])
		count++
	}
	if plainBytes < minCompressBytes {
		return count
	}

	plain := make([]byte, 0, plainBytes)
	for _, i := range indexes[:count] {
		plain = append(plain, batch.Slice(i, i+1)...)
	}
	compressed := &compressedBatch{Packed: s.Pack(plain, count, true)}

	// The shares are rounded so that they add up to exactly the compressed size.
	plainSoFar, sharedSoFar := 0, 0
	for record, i := range indexes[:count] {
		plainSoFar += batch.Size(i)
		share := plainSoFar*compressed.Bytes()/plainBytes - sharedSoFar
		sharedSoFar += share
		p.records[i] = packedRecord{batch: compressed, record: record, size: share}
	}
	return count
}

// noteDuplicates tells the store that the staged batches have dead records, if fewer were taken than were packed.
func (p *Packed) noteDuplicates(tx *store.Tx, taken int) {
	if p == nil || taken == p.source.Len() {
		return
	}
	for _, r := range p.records {
		if r.record == 0 && r.batch.id != 0 {
			tx.NoteDeadRecords(r.batch.id)
		}
	}
}

// place stages record i's compressed batch if need be, and returns where the record lies and its share of the stored
// bytes. It returns the zero Slot if the record was not packed.
func (p *Packed) place(tx *store.Tx, i int) (store.Slot, int) {
	if p == nil {
		return store.Slot{}, 0
	}
	r, packed := p.records[i]
	if !packed {
		return store.Slot{}, 0
	}
	if r.batch.id == 0 {
		r.batch.id = tx.Add(r.batch.Packed)
	}
	return store.Slot{Batch: r.batch.id, Record: r.record}, r.size
}
