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
	// partitions has each message's partition, or is nil if the log has only one.
	partitions []uint16
	spread     int
}

// Check decides where each message goes, and changes nothing.
func (l *Log) Check(_ *store.Tx, cargo store.Cargo) (Append, error) {
	a := Append{log: l, cargo: cargo}
	steered := cargo.Batch.Uses.Has(core.FieldKey, core.FieldPartition)
	if len(l.partitions) == 1 && !cargo.Batch.Uses.Has(core.FieldPartition) {
		return a, nil
	}
	const keyless = 1<<16 - 1
	a.partitions = make([]uint16, cargo.Len())
	spreadOver := 0
	for n := range a.partitions {
		var fields core.Fields
		if steered {
			fields = cargo.Batch.Record(cargo.Index(n)).Fields
		}
		if index, given := fields.Number(core.FieldPartition); given {
			if err := l.checkPartition(index); err != nil {
				return Append{}, core.InMessage(err, cargo.Index(n))
			}
			a.partitions[n] = uint16(index)
		} else if key := fields.Get(core.FieldKey); key != nil {
			a.partitions[n] = uint16(partitionOf(key, len(l.partitions)))
		} else {
			a.partitions[n] = keyless
			spreadOver++
		}
	}
	spread := newSpreader(spreadOver, len(l.partitions), l.spread)
	for n, index := range a.partitions {
		if index == keyless {
			a.partitions[n] = uint16(spread.next())
		}
	}
	a.spread = spread.after
	return a, nil
}

// Apply stages the messages and returns their offsets.
func (a *Append) Apply(tx *store.Tx) api.Results {
	results := api.Results{Mode: api.LogMode}
	a.log.spread = a.spread
	for n := range a.cargo.Len() {
		p, i := a.log.partitions[0], a.cargo.Index(n)
		if a.partitions != nil {
			p = a.log.partitions[a.partitions[n]]
		}
		offset := p.add(tx, a.cargo.Place(tx, &p.packer, i), a.cargo.Batch.Size(i))
		results.Add(api.ResultRun{Partition: p.index, First: offset, Count: 1})
	}
	return results
}
