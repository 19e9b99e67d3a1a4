package logmode

import (
	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
)

// Append is a publish to one log that has been checked and cannot fail.
type Append struct {
	log   *Log
	cargo store.Cargo
	// partitions has the partition of each record of the cargo, or is nil if the log has only one.
	partitions []uint16
	packed     *Packed
}

// Check decides where each message goes and whether it may, and changes
// nothing that can be seen. packed may be nil, and so may draft outside a transaction.
func (l *Log) Check(tx *store.Tx, draft *Draft, cargo store.Cargo, packed *Packed) (a Append, err error) {
	a = Append{log: l, cargo: cargo}
	if packed != nil && packed.log == l && packed.partitionCount == len(l.partitions) {
		a.partitions, a.packed = packed.partitionsOf(cargo), packed
	} else if a.partitions, err = l.assign(cargo, len(l.partitions)); err != nil {
		return a, err
	}
	if draft == nil && cargo.Batch.Uses.Has(core.FieldExpectOffset, core.FieldExpectKeyOffset) {
		draft = &Draft{}
	}
	if draft != nil {
		err = draft.append(tx, &a)
	}
	return a, err
}

// assign picks each message's partition. It needs no turn.
func (l *Log) assign(cargo store.Cargo, count int) ([]uint16, error) {
	uses := cargo.Batch.Uses
	if count == 1 && !uses.Has(core.FieldPartition) {
		return nil, nil
	}
	const keyless = 1<<16 - 1
	partitions := make([]uint16, cargo.Len())
	spreadOver := 0
	for n := range cargo.Len() {
		i := cargo.Index(n)
		var fields core.Fields
		if uses.Has(core.FieldKey, core.FieldPartition) {
			fields = cargo.Batch.Record(i).Fields
		}
		if index, given := fields.Number(core.FieldPartition); given && uses.Has(core.FieldPartition) {
			if index >= int64(count) {
				return nil, core.InMessage(l.errNoPartition(index, count), i)
			}
			partitions[n] = uint16(index)
		} else if key := fields.Get(core.FieldKey); key != nil {
			partitions[n] = uint16(partitionOf(key, count))
		} else if cargo.Origins != nil {
			partitions[n] = uint16(cargo.Origins[i] % count)
		} else {
			partitions[n] = keyless
			spreadOver++
		}
	}
	if next := 0; spreadOver > 0 {
		l.dealer.deal(spreadOver, count, l.engine.store.Clock().Uptime(), func(partition, messages int) {
			for ; messages > 0; next++ {
				if partitions[next] == keyless {
					partitions[next], messages = uint16(partition), messages-1
				}
			}
		})
	}
	return partitions, nil
}

// partition is that of the cargo's n-th record.
func (a *Append) partition(n int) *partition {
	if a.partitions == nil {
		return a.log.partitions[0]
	}
	return a.log.partitions[a.partitions[n]]
}

// Apply stages the messages and returns their offsets.
func (a *Append) Apply(tx *store.Tx) api.Results {
	results, batch := api.Results{Mode: api.LogMode}, a.cargo.Batch
	if a.partitions != nil && batch.Uses.Has(core.FieldKey) {
		results.Runs = make([]api.ResultRun, 0, a.cargo.Len())
	}
	indexed := *a.log.Settings.IndexKeys && batch.Uses.Has(core.FieldKey)
	time := a.log.appendTime(tx)
	for n := range a.cargo.Len() {
		i := a.cargo.Index(n)
		p := a.partition(n)
		slot, size := a.packed.place(tx, i)
		if slot.Batch == 0 {
			slot, size = a.cargo.Place(tx, &p.packer, i), batch.Size(i)
		}
		offset := p.add(tx, slot, size, time)
		if indexed {
			a.log.index.add(tx, batch.Record(i), indexEntry{place{p.index, offset}, time})
		}
		results.Add(api.ResultRun{Partition: p.index, First: offset, Count: 1})
	}
	a.packed.noteDuplicates(tx, a.cargo.Len())
	return results
}
