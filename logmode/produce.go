package logmode

import (
	"errors"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/internal/memory"
	"github.com/tandem-mq/tandem/internal/protoapi"
	"github.com/tandem-mq/tandem/internal/reason"
)

// A produce request has a batch for each of many partitions, and each batch is stored or refused on its own. So unlike
// a publish it can be divided: it takes the write lock in turns, and lets other writers in between two batches once a
// turn has done its share of work. Most requests need one turn. A single batch cannot be divided, so its cost is
// limited.

const (
	// maxProducedRecords is the most records in one batch.
	maxProducedRecords = 1 << 21
	// recordsPerKey is how many records take as long to append as one key takes to write.
	recordsPerKey = 32
	// A batch with up to largeBatchEntries index entries is covered by the store's own limits. One with more can
	// overfill the store's overlay, so it reserves indexEntryBytes of memory for each.
	largeBatchEntries = 40_000
	indexEntryBytes   = 320
	// produceResultBytes covers a batch's result with an error, and packedRecordBytes an item of Packed.records.
	produceResultBytes = 384
	packedRecordBytes  = 64
)

// errCatchingUp ends a turn before a large batch, which waits for a checkpoint outside the write lock. If it went
// ahead, it would fill the overlay and make every other writer wait.
var errCatchingUp = errors.New("the store is still writing the entries of an earlier request")

// Transactions tells a log which transaction a producer's batch belongs to.
type Transactions interface {
	// TransactionOf returns 0 for a batch outside a transaction, and an error for one that must not be stored.
	TransactionOf(
		tx *store.Tx, token, transactionalID string, log store.ResourceID, batch *protoapi.ProduceBatch,
	) (TransactionID, error)
}

// production is a produce request on its way through the write lock.
type production struct {
	engine       *Engine
	caller       protoapi.Caller
	transactions Transactions
	request      *protoapi.ProduceRequest
	// results has an item for each batch that is done.
	results []protoapi.ProduceResult
	// packed has the compressed copies, by the index of their batch.
	packed map[int]*Packed
	meter  *memory.Meter
	// ticket covers all that the results rest on.
	ticket store.Ticket
}

// Produce stages the batches of a request in their order. The answer may be given once the ticket is done, and the
// batches must not change until then. reserved grows to cover the work and the answer, and the caller releases it.
func (e *Engine) Produce(
	caller protoapi.Caller, request *protoapi.ProduceRequest, transactions Transactions, reserved *memory.Reservation,
) (*protoapi.ProduceAnswer, store.Ticket, error) {
	p := production{engine: e, caller: caller, transactions: transactions, request: request}
	err := reserved.RetryBriefly(func() error { return p.attempt(reserved.Meter()) })
	if err != nil && len(p.results) == 0 {
		return nil, p.ticket, err
	}
	for !p.isDone() {
		p.results = append(p.results, protoapi.ProduceResult{Err: core.AsError(err)})
	}
	return &protoapi.ProduceAnswer{Results: p.results}, p.ticket, nil
}

func (p *production) isDone() bool { return len(p.results) == len(p.request.Batches) }

// attempt stages the batches that are not done yet. After a memory.Shortage it can go on where it has stopped.
func (p *production) attempt(meter *memory.Meter) error {
	p.meter = meter
	defer func() { p.packed = nil }()
	if err := meter.Add(produceResultBytes * len(p.request.Batches)); err != nil {
		return err
	}
	if p.results == nil {
		p.results = make([]protoapi.ProduceResult, 0, len(p.request.Batches))
	}
	if err := p.compress(); err != nil {
		return err
	}

	for !p.isDone() {
		ticket, err := p.engine.store.Update(p.takeTurn)
		if ticket != (store.Ticket{}) {
			p.ticket = ticket
		}
		if errors.Is(err, errCatchingUp) {
			err = p.engine.store.Checkpoint()
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// compress packs the batches whose logs ask for that, outside the write lock.
func (p *production) compress() error {
	for i := len(p.results); i < len(p.request.Batches); i++ {
		records := &p.request.Batches[i].Records
		name := p.request.Batches[i].Log.Name
		if len(records.Data) < minCompressBytes || !p.engine.Compresses(name) || p.caller.CheckPublish(name) != nil {
			continue
		}
		if err := p.meter.Add(len(records.Data) + packedRecordBytes*records.Len()); err != nil {
			return err
		}
		if p.packed == nil {
			p.packed = map[int]*Packed{}
		}
		p.packed[i] = p.engine.packWhole(records)
	}
	return nil
}

// packWhole compresses a batch whose records all go to one partition.
func (e *Engine) packWhole(batch *core.Batch) *Packed {
	packed := &Packed{source: store.Cargo{Batch: batch}, records: make(map[int]packedRecord, batch.Len())}
	indexes := make([]int, batch.Len())
	for i := range indexes {
		indexes[i] = i
	}
	for len(indexes) > 0 {
		taken := packed.compressSome(e.store, batch, indexes)
		indexes = indexes[taken:]
	}
	return packed
}

// takeTurn stages batches until it has held the write lock for long enough.
func (p *production) takeTurn(tx *store.Tx) error {
	var l *Log
	var logErr error
	first := len(p.results)
	for i := first; !p.isDone() && tx.HasTime(); i++ {
		batch := &p.request.Batches[i]
		tx.Spend(1)
		if i == first || batch.Log != p.request.Batches[i-1].Log {
			l, logErr = p.engine.FindRef(batch.Log, p.caller.CheckPublish)
		}

		var result protoapi.ProduceResult
		err := logErr
		if err == nil {
			result, err = p.stage(tx, l, batch, p.packed[i])
		}
		if err != nil {
			if _, isShort := errors.AsType[memory.Shortage](err); isShort || errors.Is(err, errCatchingUp) {
				return err
			}
			result.Err = core.AsError(err)
		}
		p.results = append(p.results, result)
	}
	return nil
}

// stage appends one batch, unless it has been appended before. If it fails, it has changed nothing.
func (p *production) stage(
	tx *store.Tx, l *Log, batch *protoapi.ProduceBatch, packed *Packed,
) (result protoapi.ProduceResult, err error) {
	target, err := l.partitionAt(batch.Partition)
	if err != nil {
		return result, err
	}
	result.Earliest = target.staged.earliest
	if err := checkProduced(batch); err != nil {
		return result, err
	}

	var key string
	var state producerState
	var transaction TransactionID
	if batch.Producer.ID >= 0 {
		token := p.caller.Token()
		transaction, err = p.transactions.TransactionOf(tx, token, p.request.TransactionalID, l.ID, batch)
		if err != nil {
			return result, err
		}
		key = l.producerKey(batch.Partition, batch.Producer.ID, token)
		state = decodeProducerState(tx.Get(key), tx.Now())
		tx.Spend(2)
		repeated, err := state.check(batch)
		if repeated != nil {
			result.Offset = repeated.offset
			result.AppendTime = repeated.appendTime
		}
		if repeated != nil || err != nil {
			return result, err
		}
	}
	if err := p.admit(tx, l, batch); err != nil {
		return result, err
	}
	if transaction != 0 && p.engine.aborts.isFull() {
		return result, core.Errorf(core.Busy,
			"the records of many aborted transactions are still being removed; try again shortly")
	}

	offset, appendTime := target.appendProduced(tx, batch, packed, transaction)
	result.Offset = offset
	if use := l.Settings.UseAppendTime; use != nil && *use {
		result.AppendTime = appendTime
	}
	if key != "" {
		stored := producedBatch{batch.Sequence, batch.Records.Len(), result.Offset, result.AppendTime}
		state.add(batch.Producer.Epoch, stored, transaction, tx.Now())
		tx.Put(key, state.encode())
	}
	return result, nil
}

// appendProduced is appendBatch, but spares a small batch the reading of each timestamp under the write lock. The
// highest of them stands for all, which is nearly as good a bound, since it touches at most two blocks of the index.
func (p *partition) appendProduced(
	tx *store.Tx, batch *protoapi.ProduceBatch, packed *Packed, transaction TransactionID,
) (first, time int64) {
	records := batch.Records
	count := int64(records.Len())
	if batch.HighestTime == nil || count > p.timeBlockAt(0, 0).size {
		return p.appendBatch(tx, &batch.Records, packed, transaction)
	}
	records.Uses &^= 1 << core.FieldTimestamp
	first, time = p.appendBatch(tx, &records, packed, transaction)
	p.noteTimestamps(tx, *batch.HighestTime, first, first+count)
	return first, time
}

// checkProduced refuses a batch that no log would take.
func checkProduced(batch *protoapi.ProduceBatch) error {
	isIdempotent := batch.Producer.ID >= 0
	switch {
	case batch.Records.Len() == 0:
		return reason.InvalidBatch.Errorf(core.Invalid, "the batch has no records; leave it out")
	case isIdempotent && (batch.Producer.Epoch < 0 || batch.Sequence < 0):
		return reason.InvalidBatch.Errorf(core.Invalid,
			"the batch has a producer id but no epoch or no sequence; send all three or none")
	case batch.Transactional && !isIdempotent:
		return reason.InvalidBatch.Errorf(core.Invalid,
			"the batch is part of a transaction but has no producer id; ask for one first")
	}
	return nil
}

// admit refuses a batch that the log's settings rule out, or for which the server has no room.
func (p *production) admit(tx *store.Tx, l *Log, batch *protoapi.ProduceBatch) error {
	records := &batch.Records
	if most := l.Settings.MaxBatchBytes; most != nil && int64(batch.SentBytes) > int64(*most) {
		return reason.BatchTooLarge.Errorf(core.TooLarge,
			"the batch has %d bytes and log %q takes %d; send smaller batches, or raise its max_batch_bytes",
			batch.SentBytes, l.Name, int64(*most))
	}
	if most := protoapi.RecordLimit(&l.Settings, l.engine.limits); batch.LargestRecord > most {
		return reason.BatchTooLarge.Errorf(core.TooLarge, "a record has %d bytes and log %q takes %d; "+
			"send a reference to it, or raise the log's max_batch_bytes (max.message.bytes) or --max-message",
			batch.LargestRecord, l.Name, most)
	}
	entries := l.indexEntriesFor(records)
	if entries > core.IndexEntries || records.Len() > maxProducedRecords {
		return reason.BatchTooLarge.Errorf(core.TooLarge,
			"log %q cannot index %d records at once; send smaller batches", l.Name, records.Len())
	}

	tx.Spend(entries + records.Len()/recordsPerKey)
	if err := l.checkKeys(records); err != nil {
		return err
	}
	if err := tx.Admit(len(records.Data)); err != nil {
		return err
	}
	switch {
	case entries <= largeBatchEntries:
		return nil
	case tx.IsCatchingUp():
		return errCatchingUp
	}
	return p.meter.Add(indexEntryBytes * entries)
}

// indexEntriesFor estimates the keys that a batch for one partition writes.
func (l *Log) indexEntriesFor(records *core.Batch) int {
	const (
		// The partition has an entry for the batch, and one for its end.
		perPartition = 2
		// A compacted log also reads each key's entry, and a read from disk costs several writes to memory.
		perCompactedKey = 4
	)
	switch {
	case !records.Uses.Has(core.FieldKey):
	case *l.Settings.Compact:
		return perPartition + perCompactedKey*records.Len()
	case *l.Settings.IndexKeys:
		return perPartition + records.Len()
	}
	return perPartition
}

// checkKeys refuses a record without a key in a log that is compacted as a Kafka topic is.
func (l *Log) checkKeys(records *core.Batch) error {
	if perPartition := l.Settings.KeysPerPartition; !*l.Settings.Compact || perPartition == nil || !*perPartition {
		return nil
	}
	for i := range records.Len() {
		if records.Record(i).Fields.Get(core.FieldKey) == nil {
			return reason.KeyMissing.Errorf(core.Invalid,
				"log %q is compacted, and record %d of the batch has no key; give each record one", l.Name, i)
		}
	}
	return nil
}
