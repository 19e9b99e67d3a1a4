package logmode

import (
	"math"
	"time"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/internal/protoapi"
	"github.com/tandem-mq/tandem/internal/reason"
)

// An idempotent producer numbers the records that it sends to each partition, and sends a batch again until it has an
// answer. The partition remembers the producer's epoch and its last few batches, so that it stores only the batch that
// comes next, and answers a repeated one with the offset that it got at first.
//
// That state is one key, which is written in the same journal entry as the records. None of it is kept in memory, so a
// restart or a new leader has nothing to load, and a producer that has gone costs only disk until it expires.
//
// The key ends with the name of the producer's token. Producer ids can be guessed, but whoever uses another's id only
// gets a state of their own under it.

// tableProducers belongs to the whole log, so that one scan finds all that has expired. Its keys are by partition,
// producer id and token.
const tableProducers store.Table = 0x20

const (
	// rememberedBatches is how many batches a Kafka producer may have under way to one partition.
	rememberedBatches = 5
	// producerExpiry is how long a partition remembers a producer that sends it nothing.
	producerExpiry = 24 * time.Hour
)

// producerState is what a partition remembers of one producer. It has no batches if the producer is unknown.
type producerState struct {
	// time is that of the last append, in Unix nanoseconds.
	time  int64
	epoch int16
	// transaction is that of the last batch, or 0. transactionStart is the first offset that it has in the partition.
	transaction      TransactionID
	transactionStart int64
	// batches has count batches, oldest first.
	batches [rememberedBatches]producedBatch
	count   int
}

// producedBatch is a batch that has been stored.
type producedBatch struct {
	sequence int32
	records  int
	offset   int64
	// appendTime is 0 unless the producer was told it.
	appendTime int64
}

// nextSequence is that of the record after the batch. After 2^31-1 comes 0.
func (b producedBatch) nextSequence() int32 {
	return int32((int64(b.sequence) + int64(b.records)) & math.MaxInt32)
}

func (l *Log) producerKey(partition int, id int64, token string) string {
	return l.key(tableProducers, uint64(partition), uint64(id)) + token
}

func (s *producerState) isKnown() bool { return s.count > 0 }

func (s *producerState) nextSequence() int32 { return s.batches[s.count-1].nextSequence() }

// check refuses a batch that is not the producer's next. If it has been stored before, check returns that.
func (s *producerState) check(batch *protoapi.ProduceBatch) (repeated *producedBatch, err error) {
	switch {
	case !s.isKnown() && batch.Follows:
		return nil, reason.OutOfSequence.Errorf(core.Conflict,
			"an earlier batch of producer %d has not been stored; send that again first", batch.Producer.ID)
	case !s.isKnown():
		return nil, nil
	case batch.Producer.Epoch < s.epoch:
		return nil, reason.OldProducerEpoch.Errorf(core.Conflict,
			"producer %d has moved on from epoch %d to %d; stop the older instance",
			batch.Producer.ID, batch.Producer.Epoch, s.epoch)
	case batch.Producer.Epoch > s.epoch:
		return nil, checkSequence(batch, 0)
	}

	for i := range s.batches[:s.count] {
		if stored := &s.batches[i]; stored.sequence == batch.Sequence && stored.records == batch.Records.Len() {
			return stored, nil
		}
	}
	return nil, checkSequence(batch, s.nextSequence())
}

func checkSequence(batch *protoapi.ProduceBatch, expected int32) error {
	if batch.Sequence == expected {
		return nil
	}
	return reason.OutOfSequence.Errorf(core.Conflict,
		"the batch of producer %d starts at sequence %d, and %d is next; send the batches in order, or begin an epoch",
		batch.Producer.ID, batch.Sequence, expected)
}

// add remembers a batch that has passed check and has been appended.
func (s *producerState) add(epoch int16, batch producedBatch, transaction TransactionID, now int64) {
	if epoch != s.epoch {
		s.epoch = epoch
		s.count = 0
	}
	if s.count == rememberedBatches {
		s.count = copy(s.batches[:], s.batches[1:])
	}
	s.batches[s.count] = batch
	s.count++
	s.time = now
	if transaction != s.transaction {
		s.transaction = transaction
		s.transactionStart = batch.offset
	}
}

func (s *producerState) encode() []byte {
	var scratch [192]byte
	value := core.AppendUvarints(scratch[:0],
		uint64(s.time), uint64(s.epoch), uint64(s.transaction), uint64(s.transactionStart))
	for _, b := range s.batches[:s.count] {
		value = core.AppendUvarints(value,
			uint64(b.sequence), uint64(b.records), uint64(b.offset), uint64(b.appendTime))
	}
	return append(make([]byte, 0, len(value)), value...)
}

// decodeProducerState returns an unknown producer for a value that is missing, damaged or has expired.
func decodeProducerState(value []byte, now int64) producerState {
	d := core.Decode(value)
	s := producerState{
		time:             d.Int(),
		epoch:            int16(d.Int()),
		transaction:      TransactionID(d.Uint()),
		transactionStart: d.Int(),
	}
	for d.More() && s.count < rememberedBatches {
		s.batches[s.count] = producedBatch{
			sequence:   int32(d.Int()),
			records:    int(d.Int()),
			offset:     d.Int(),
			appendTime: d.Int(),
		}
		s.count++
	}
	if !d.OK() || now-s.time >= int64(producerExpiry) {
		return producerState{}
	}
	return s
}
