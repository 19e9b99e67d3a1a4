package logmode

import (
	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/store"
)

// waitingList has the superseded messages that compaction has met while they were younger than compact_after. It has a
// key for each, and is ordered by their times. So each goes when it is old enough, and is not looked at until then.
type waitingList struct {
	// id is part of each key, so that the list can be dropped as a whole. It is 0 while the list is empty.
	id store.ResourceID
	// oldest is a lower bound on the messages' times. It is not stored.
	oldest int64
}

// park adds a message to the waiting list.
func (x *keyIndex) park(tx *store.Tx, message keyEntry) {
	w := &x.waiting
	if w.id == 0 {
		*w = waitingList{id: tx.NewID(), oldest: message.time}
		x.touch(tx)
	}
	w.oldest = min(w.oldest, message.time)
	key := x.log.key(tableWaiting,
		uint64(w.id), uint64(message.time), uint64(message.partition), uint64(message.offset))
	tx.Put(key, nil)
}

// clearWaiting empties the waiting list.
func (x *keyIndex) clearWaiting(tx *store.Tx) {
	if x.waiting.id != 0 {
		prefix := x.log.key(tableWaiting, uint64(x.waiting.id))
		tx.Drop(prefix, store.PrefixEnd(prefix))
		x.waiting = waitingList{}
		x.touch(tx)
	}
}

// drainWaiting removes the waiting messages that have become old enough. list is a copy of the log's waiting list.
func (l *Log) drainWaiting(list waitingList, rule compactionRule) error {
	for more := list.id != 0; more; {
		keys, next, err := list.readDue(l, rule.storedBy)
		if err != nil {
			return err
		}
		addresses := make([]address, len(keys))
		for i, key := range keys {
			addresses[i] = address{int(store.KeyNumber(key, 2)), int64(store.KeyNumber(key, 3))}
		}
		if current, err := l.removeAll(addresses, rule); err != nil || !current {
			return err
		}

		list.oldest = next
		more = next != never && next <= rule.storedBy
		err = l.update(func(tx *store.Tx) {
			if l.settingsVersion != rule.version {
				more = false
				return
			}
			for _, key := range keys {
				tx.Delete(key)
			}
			l.keyIndex.waiting.oldest = next
			if next == never {
				l.keyIndex.waiting = waitingList{}
				l.keyIndex.touch(tx)
			}
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// readDue returns a bounded number of keys whose messages were stored by a time, and the time of the key after them,
// which is never if there is none.
func (w waitingList) readDue(l *Log, storedBy int64) (keys []string, next int64, err error) {
	snapshot := l.engine.store.Snapshot()
	defer snapshot.Close()
	next = never
	from := l.key(tableWaiting, uint64(w.id), uint64(w.oldest))
	err = snapshot.Scan(l.key(tableWaiting, uint64(w.id)), from, func(key string, _ []byte) bool {
		if time := int64(store.KeyNumber(key, 1)); time > storedBy || len(keys) == core.SweepKeys {
			next = time
			return false
		}
		keys = append(keys, key)
		return true
	})
	return keys, next, err
}
