package logmode

import (
	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
)

// Append is a publish to one log that has been checked and cannot fail.
type Append struct {
	log     *Log
	records store.Cargo
	// partitions has the partition of each of the records. It is nil if all go to the log's only partition.
	partitions []uint16
	packed     *Packed
}

// Check assigns each message a partition and checks its expectations. It changes nothing that a client can see.
// packed may be nil, and so may draft outside a transaction.
func (l *Log) Check(tx *store.Tx, draft *Draft, records store.Cargo, packed *Packed) (a Append, err error) {
	a = Append{log: l, records: records}
	// The log may have been replaced or have grown since the publish was compressed.
	if packed != nil && packed.log == l && packed.partitionCount == len(l.partitions) {
		a.partitions = packed.partitionsOf(records)
		a.packed = packed
	} else {
		a.partitions, err = l.assign(records, len(l.partitions))
		if err != nil {
			return a, err
		}
	}

	if draft == nil && records.Batch.Uses.Has(core.FieldExpectOffset, core.FieldExpectKeyOffset) {
		draft = &Draft{}
	}
	if draft != nil {
		err = draft.append(tx, &a)
	}
	return a, err
}

// assign picks each message's partition among count: the one that it names, or else by its key, or else by the
// partition that a feed took it from, or else by the sticky partitioner. It does not need the write lock.
func (l *Log) assign(records store.Cargo, count int) ([]uint16, error) {
	uses := records.Batch.Uses
	if count == 1 && !uses.Has(core.FieldPartition) {
		return nil, nil
	}
	const keyless = 1<<16 - 1
	partitions := make([]uint16, records.Len())
	keylessCount := 0
	for n := range records.Len() {
		i := records.Index(n)
		var fields core.Fields
		if uses.Has(core.FieldKey, core.FieldPartition) {
			fields = records.Batch.Record(i).Fields
		}
		if index, given := fields.Number(core.FieldPartition); given && uses.Has(core.FieldPartition) {
			if index >= int64(count) {
				return nil, core.InMessage(l.errNoPartition(index, count), i)
			}
			partitions[n] = uint16(index)
		} else if key := fields.Get(core.FieldKey); key != nil {
			partitions[n] = uint16(partitionOf(key, count))
		} else if records.Origins != nil {
			partitions[n] = uint16(records.Origins[i] % count)
		} else {
			partitions[n] = keyless
			keylessCount++
		}
	}

	if keylessCount > 0 {
		next := 0
		l.partitioner.spread(keylessCount, count, l.engine.store.Clock().Uptime(), func(partition, messages int) {
			for ; messages > 0; next++ {
				if partitions[next] == keyless {
					partitions[next] = uint16(partition)
					messages--
				}
			}
		})
	}
	return partitions, nil
}

// partition returns the partition of the n-th record.
func (a *Append) partition(n int) *partition {
	if a.partitions == nil {
		return a.log.partitions[0]
	}
	return a.log.partitions[a.partitions[n]]
}

// Apply stages the messages and returns their offsets.
func (a *Append) Apply(tx *store.Tx) api.Results {
	results := api.Results{Mode: api.LogMode}
	batch := a.records.Batch
	if a.partitions != nil && batch.Uses.Has(core.FieldKey) {
		results.Runs = make([]api.ResultRun, 0, a.records.Len())
	}
	indexed := *a.log.Settings.IndexKeys && batch.Uses.Has(core.FieldKey)
	time := a.log.appendTime(tx)
	for n := range a.records.Len() {
		i := a.records.Index(n)
		p := a.partition(n)
		slot, size := a.packed.place(tx, i)
		if slot.Batch == 0 {
			slot = a.records.Place(tx, &p.packer, i)
			size = batch.Size(i)
		}
		offset := p.add(tx, slot, size, time)
		if batch.Uses.Has(core.FieldTimestamp) {
			p.noteTimestamp(tx, batch.Record(i), offset)
		}
		if indexed {
			a.log.keyIndex.add(tx, batch.Record(i), keyEntry{address{p.index, offset}, time})
		}
		results.Add(api.ResultRun{Partition: p.index, First: offset, Count: 1})
	}
	a.packed.noteDuplicates(tx, a.records.Len())
	return results
}

// appendBatch stages all of a batch in this partition, as part of a transaction unless that is 0. It returns the
// first offset and the time of the append. packed may be nil.
func (p *partition) appendBatch(
	tx *store.Tx, batch *core.Batch, packed *Packed, transaction TransactionID,
) (first, time int64) {
	first = p.staged.latest
	time = p.log.appendTime(tx)
	count := batch.Len()
	if transaction != 0 && count > 0 {
		p.claimNext(tx, transaction, count)
	}
	p.addAll(tx, batch, packed, time)

	stamped := batch.Uses.Has(core.FieldTimestamp)
	indexed := *p.log.Settings.IndexKeys && batch.Uses.Has(core.FieldKey)
	if indexed && p.staged.isHeld() {
		p.staged.postponeIndexing(first, p.staged.latest)
		indexed = false
	}
	for i := 0; i < count && (stamped || indexed); i++ {
		record, offset := batch.Record(i), first+int64(i)
		if stamped {
			p.noteTimestamp(tx, record, offset)
		}
		if indexed {
			p.log.keyIndex.add(tx, record, keyEntry{address{p.index, offset}, time})
		}
	}
	return first, time
}

// addAll stages the records of a batch, and adds them to the index a run at a time.
func (p *partition) addAll(tx *store.Tx, batch *core.Batch, packed *Packed, time int64) {
	var start store.Slot
	count, bytes := 0, 0
	for i := range batch.Len() {
		slot, size := packed.place(tx, i)
		if slot.Batch == 0 {
			slot = p.packer.Add(tx, batch, i)
			size = batch.Size(i)
		}
		if slot.Batch != start.Batch || slot.Record != start.Record+count {
			p.addRun(tx, start, count, bytes, time)
			start = slot
			count, bytes = 0, 0
		}
		count++
		bytes += size
	}
	p.addRun(tx, start, count, bytes, time)
}

// addRun is add for count records, or none, that follow each other from start on and take that many bytes together.
func (p *partition) addRun(tx *store.Tx, start store.Slot, count, bytes int, time int64) {
	if count == 0 {
		return
	}
	p.add(tx, start, bytes, time)
	more := count - 1
	p.open.runs[len(p.open.runs)-1].count += more
	p.staged.latest += int64(more)
	p.staged.messages += int64(more)
}

// appendTime returns the time for new messages. Seeks and retention need times that never fall, so after the clock has
// been set back, this stays at the time of the log's newest message until the clock catches up.
func (l *Log) appendTime(tx *store.Tx) int64 {
	if l.newest == 0 && tx.Now() < tx.HighestTime() {
		for _, p := range l.partitions {
			l.newest = max(l.newest, p.lastTime(tx))
		}
	}
	l.newest = max(l.newest, tx.Now())
	return l.newest
}

// lastTime returns the time of the partition's last stored message, or 0. It searches by bisection, since compaction
// may have left a gap at the end.
func (p *partition) lastTime(tx *store.Tx) (time int64) {
	low, high := p.staged.earliest, p.staged.latest
	for from := high - 1; low < high; from = low + (high-low)/2 {
		var found []byte
		tx.Scan(p.key(tableIndex), p.key(tableIndex, uint64(from)), func(_ string, value []byte) bool {
			found = value
			return false
		})
		// A damaged entry is for readers to report.
		entry, err := decodeIndexEntry(found)
		if err == nil && entry.last() >= from {
			low = entry.last() + 1
			time = entry.runs[len(entry.runs)-1].time
		} else {
			high = from
		}
	}
	return time
}

// BeginLoad closes the open index entries, and must be called before a feed appends. Several feeds may bring the same
// record of a batch in one journal entry, but an index entry may list each record only once.
func (l *Log) BeginLoad(tx *store.Tx) {
	for _, p := range l.partitions {
		p.closeIndexEntry(tx)
	}
}
