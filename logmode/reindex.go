package logmode

import (
	"slices"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
)

// backfillKeys bounds one step of a backfill. Each key costs a read in Badger under the write lock.
const backfillKeys = 512

// backfillSome adds to the key index a bounded number of the messages that were stored before it was switched on.
// It reports whether there were none left to add.
func (l *Log) backfillSome() (complete bool, err error) {
	l.rewriteMu.Lock()
	defer l.rewriteMu.Unlock()

	var c partitionCursor
	var runs []api.Run
	var version uint64
	err = l.withSnapshot(nil, func(*store.Tx) { version = l.settingsVersion }, func(s *logSnapshot) error {
		at := slices.IndexFunc(s.cursors, func(c partitionCursor) bool { return !c.extent.isIndexed() })
		complete = at < 0
		if complete {
			return nil
		}
		cursors := s.cursors[at : at+1]
		cursors[0].next = max(cursors[0].extent.unindexedFrom, cursors[0].extent.earliest)
		merge := mergingIter{snapshot: s.stored, budget: api.Budget{Messages: backfillKeys, Bytes: core.ScanWork}}
		_, err := merge.fill(cursors, 0)
		c = cursors[0]
		runs = merge.runs
		return err
	})
	if complete || err != nil {
		return complete, err
	}
	return false, l.update(func(tx *store.Tx) {
		if l.settingsVersion != version {
			return // new settings may have started the backfill over
		}
		for i := range runs {
			for offset, record := range runs[i].All {
				if offset < c.extent.unindexedTo {
					l.keyIndex.backfill(tx, record, keyEntry{address{c.index, offset}, runs[i].Time})
				}
			}
		}
		c.staged.unindexedFrom = c.next
		c.touch(tx)
	})
}

// backfill is like add, for a message that may be older than the one that its key's entry points at.
func (x *keyIndex) backfill(tx *store.Tx, record core.Record, entry keyEntry) {
	key := record.Fields.Get(core.FieldKey)
	if key == nil {
		return
	}
	storeKey := x.keyOf(key)
	switch known, ok := x.get(tx, storeKey); {
	case !ok || known.address == entry.address:
	case entry.isNewerThan(known):
		x.enqueue(tx, &x.superseded, known.address)
	default:
		x.enqueue(tx, &x.superseded, entry.address)
		return
	}
	x.set(tx, storeKey, record, entry)
}

// needsCleaning reports whether a good part of the index may be stale. Cleaning reads all of it, so it waits for that.
func (x *keyIndex) needsCleaning() bool {
	return x.truncatedSinceCleaning > 0 && 2*x.truncatedSinceCleaning >= x.log.Describe().Stats.Messages
}

// cleanKeyIndex deletes the key index's entries whose messages have been truncated away.
func (l *Log) cleanKeyIndex() error {
	var prefix string
	var truncated int64
	err := l.update(func(*store.Tx) {
		if l.keyIndex.needsCleaning() {
			prefix = l.keyIndex.prefix()
			truncated = l.keyIndex.truncatedSinceCleaning
		}
	})
	for from := prefix; from != "" && err == nil; {
		var stale []string
		stale, from, err = l.findStaleEntries(prefix, from)
		if err != nil {
			break
		}
		err = l.update(func(tx *store.Tx) {
			if l.keyIndex.prefix() != prefix {
				from = ""
				return
			}
			for _, storeKey := range stale {
				// The key may have been written again since the snapshot.
				if _, live := l.keyIndex.get(tx, storeKey); !live {
					tx.Delete(storeKey)
				}
			}
			if from == "" {
				l.keyIndex.noteTruncated(tx, -truncated)
			}
		})
	}
	return err
}

// findStaleEntries scans a bounded part of the key index. next is where to go on, or "" at the end.
func (l *Log) findStaleEntries(prefix, from string) (stale []string, next string, err error) {
	err = l.withSnapshot(nil, nil, func(s *logSnapshot) error {
		const keysPerScan = 16 * core.SweepKeys
		seen := 0
		return s.stored.Scan(prefix, from, func(storeKey string, value []byte) bool {
			seen++
			if seen > keysPerScan || len(stale) == core.SweepKeys {
				next = storeKey
				return false
			}
			entry, ok := decodeKeyEntry(value)
			if ok && entry.offset < s.cursors[entry.partition].extent.earliest {
				stale = append(stale, storeKey)
			}
			return true
		})
	})
	return stale, next, err
}
