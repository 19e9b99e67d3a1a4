package logmode

import (
	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
)

// smallestPacked is where compression starts to gain more than sharing a batch with other publishes would.
const smallestPacked = 512

// layout is what compressing a publish needs to know before its turn.
type layout struct {
	log            *Log
	partitionCount int
}

func (l *Log) publishLayout() {
	if *l.Settings.Compression == api.Zstd && !l.deleted {
		l.engine.compressed.Store(l.Name, &layout{l, len(l.partitions)})
	} else {
		l.engine.compressed.Delete(l.Name)
	}
}

// Compresses reports, outside the writer's turn, whether there is such a log and it asks for compression.
func (e *Engine) Compresses(name string) bool {
	_, found := e.compressed.Load(name)
	return found
}

// Packed is a publish that has been dealt to partitions and compressed, outside the writer's turn.
type Packed struct {
	layout
	// partitions has the partition of each record of cargo.
	partitions []uint16
	cargo      store.Cargo
	// records is by place in the publish's batch, of which an exchange may give this log very few.
	records map[int]packedRecord
}

type pack struct {
	store.Packed
	// id is set once the pack is staged.
	id store.BatchID
}

type packedRecord struct {
	pack *pack
	// size is the record's share of the pack.
	record, size int
}

// Pack compresses a publish if its log asks for that, and otherwise returns nil.
func (e *Engine) Pack(name string, cargo store.Cargo) *Packed {
	if len(cargo.Batch.Data) < smallestPacked {
		return nil
	}
	found, ok := e.compressed.Load(name)
	if !ok {
		return nil
	}
	p := &Packed{layout: *found.(*layout), cargo: cargo, records: make(map[int]packedRecord, cargo.Len())}
	var err error
	p.partitions, err = p.log.assign(cargo, p.partitionCount)
	if err != nil {
		return nil // Check reports it
	}
	byPartition := make([][]int, p.partitionCount)
	for n := range cargo.Len() {
		i, partition := cargo.Index(n), uint16(0)
		if p.partitions != nil {
			partition = p.partitions[n]
		}
		byPartition[partition] = append(byPartition[partition], i)
	}
	for _, members := range byPartition {
		for len(members) > 0 {
			members = members[p.packSome(e.store, cargo.Batch, members):]
		}
	}
	return p
}

// partitionsOf takes the cargo that was packed, or what is left of it without its duplicates.
func (p *Packed) partitionsOf(cargo store.Cargo) []uint16 {
	if p.partitions == nil || cargo.Len() == len(p.partitions) {
		return p.partitions
	}
	kept := make([]uint16, 0, cargo.Len())
	for n, partition := range p.partitions {
		if len(kept) < cargo.Len() && p.cargo.Index(n) == cargo.Index(len(kept)) {
			kept = append(kept, partition)
		}
	}
	return kept
}

// packSome makes one batch of the first members and returns how many it took.
func (p *Packed) packSome(s *store.Store, batch *core.Batch, members []int) int {
	count, plainBytes := 1, batch.Size(members[0])
	for ; count < min(len(members), core.BatchRecords) && plainBytes+batch.Size(members[count]) <= core.BatchBytes; count++ {
		plainBytes += batch.Size(members[count])
	}
	if plainBytes < smallestPacked {
		return count
	}
	plain := make([]byte, 0, plainBytes)
	for _, i := range members[:count] {
		plain = append(plain, batch.Slice(i, i+1)...)
	}
	made := &pack{Packed: s.Pack(plain, count, true)}
	passed, shared := 0, 0
	for record, i := range members[:count] {
		passed += batch.Size(i)
		share := passed*made.Bytes()/plainBytes - shared
		p.records[i], shared = packedRecord{pack: made, record: record, size: share}, shared+share
	}
	return count
}

// noteDuplicates tells the store of the dead records in the staged packs, if only that many records were taken.
func (p *Packed) noteDuplicates(tx *store.Tx, taken int) {
	if p == nil || taken == p.cargo.Len() {
		return
	}
	for _, r := range p.records {
		if r.record == 0 && r.pack.id != 0 {
			tx.NoteDeadRecords(r.pack.id)
		}
	}
}

// place returns where record i lies and its share of the stored bytes, or the zero Slot if it was not packed.
func (p *Packed) place(tx *store.Tx, i int) (store.Slot, int) {
	if p == nil {
		return store.Slot{}, 0
	}
	r, packed := p.records[i]
	if !packed {
		return store.Slot{}, 0
	}
	if r.pack.id == 0 {
		r.pack.id = tx.Add(r.pack.Packed)
	}
	return store.Slot{Batch: r.pack.id, Record: r.record}, r.size
}
