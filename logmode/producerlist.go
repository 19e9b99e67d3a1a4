package logmode

import (
	"math"

	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/internal/protoapi"
)

// Producers lists what a partition remembers of its producers, as of a snapshot that was taken at the time now. It
// does not need the write lock.
//
// A partition may remember millions, so it lists all that hold its readers back, and at most limit others. open has
// the open transactions that may have written to it.
func (l *Log) Producers(
	snapshot *store.Snapshot, now int64, index int, open []protoapi.OpenTransaction, limit int,
) (listed []protoapi.ProducerInfo, err error) {
	prefix := l.key(tableProducers, uint64(index))
	isListed := map[string]bool{}
	for _, transaction := range open {
		key := l.producerKey(index, transaction.ProducerID, transaction.Token)
		value, err := snapshot.Get(key)
		if err != nil {
			return nil, err
		}
		state := decodeProducerState(value, now)
		if state.isKnown() && state.transaction == TransactionID(transaction.ID) {
			listed = append(listed, state.describe(transaction.ProducerID, state.transactionStart))
			isListed[key] = true
		}
	}
	if limit <= 0 {
		return listed, nil
	}

	limit += len(listed)
	err = snapshot.Scan(prefix, "", func(key string, value []byte) bool {
		if state := decodeProducerState(value, now); state.isKnown() && !isListed[key] {
			const noTransaction = -1
			listed = append(listed, state.describe(int64(store.KeyNumber(key, 1)), noTransaction))
		}
		return len(listed) < limit
	})
	return listed, err
}

func (s *producerState) describe(id, transactionStart int64) protoapi.ProducerInfo {
	return protoapi.ProducerInfo{
		Producer:         protoapi.Producer{ID: id, Epoch: s.epoch},
		LastSequence:     (s.nextSequence() - 1) & math.MaxInt32,
		LastAppend:       s.time,
		TransactionStart: transactionStart,
	}
}
