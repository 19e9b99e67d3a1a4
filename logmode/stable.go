package logmode

import (
	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/store"
)

// TransactionID identifies one transaction of a producer, and never another. It comes from store.Tx.NewID.
type TransactionID = store.ResourceID

// stable is the offset up to which the partition may be read. STUB(stable)
func (e extent) stable() int64 { return e.latest }

// EndTransaction commits or aborts a transaction in all logs. It cannot fail. STUB(stable)
func (e *Engine) EndTransaction(*store.Tx, TransactionID, bool) {}

// OpenTransactions lists the transactions that have records in some log and have not ended. STUB(stable)
func (e *Engine) OpenTransactions() []TransactionID { return nil }

// appendBatch stages all of a batch in this partition, as part of a transaction unless that is 0. It returns the
// first offset and the time of the append. packed may be nil. STUB(stable): move to append.go
func (p *partition) appendBatch(
	tx *store.Tx, batch *core.Batch, packed *Packed, _ TransactionID,
) (first, time int64) {
	first = p.staged.latest
	a := Append{log: p.log, records: store.Cargo{Batch: batch}, packed: packed}
	a.partitions = make([]uint16, batch.Len())
	for n := range a.partitions {
		a.partitions[n] = uint16(p.index)
	}
	a.Apply(tx)
	return first, p.log.newest
}
