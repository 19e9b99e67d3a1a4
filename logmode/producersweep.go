package logmode

import (
	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/store"
)

// producerSweepAge is the age of a log's oldest producer at which its table is swept. Waiting until that one is
// overdue means that each key is scanned about five times.
const producerSweepAge = producerExpiry + producerExpiry/4

// ForgetProducers deletes what the logs remember of the idempotent producers that have expired.
func (e *Engine) ForgetProducers() error {
	var due []*Log
	var now int64
	_, err := e.store.Inspect(func(tx *store.Tx) error {
		now = tx.Now()
		for _, l := range e.All {
			if now-l.oldestProducer.Load() >= int64(producerSweepAge) {
				due = append(due, l)
			}
		}
		return nil
	})
	for i := 0; err == nil && i < len(due); i++ {
		err = due[i].forgetProducers(now)
	}
	return err
}

// forgetProducers scans the log's producers in snapshots, a few at a time, and deletes those that have expired.
func (l *Log) forgetProducers(now int64) error {
	oldest := now
	prefix := l.key(tableProducers)
	for next := prefix; next != ""; {
		var expired []string
		from := next
		next = ""
		seen := 0
		snapshot := l.engine.store.Snapshot()
		err := snapshot.Scan(prefix, from, func(key string, value []byte) bool {
			seen++
			if seen > core.SweepKeys {
				next = key
			} else if state := decodeProducerState(value, now); state.isKnown() {
				oldest = min(oldest, state.time)
			} else {
				expired = append(expired, key)
			}
			return next == ""
		})
		snapshot.Close()
		if err == nil && len(expired) > 0 {
			err = l.deleteProducers(expired, now)
		}
		if err != nil {
			return err
		}
	}
	l.oldestProducer.Store(oldest)
	return nil
}

func (l *Log) deleteProducers(keys []string, now int64) error {
	return l.engine.store.Do(func(tx *store.Tx) error {
		if l.deleted {
			return nil
		}
		for _, key := range keys {
			// The producer may have come back since the snapshot.
			if state := decodeProducerState(tx.Get(key), now); !state.isKnown() {
				tx.Delete(key)
			}
		}
		return nil
	})
}
