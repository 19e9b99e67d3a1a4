package logmode

import (
	"slices"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
)

// backfillKeys bounds one step of a backfill. Each key costs a read in Badger under the write lock.
const backfillKeys = 512

// backfillGoal is how far a caller wants the key index brought: to the stable offsets that it first saw. So its work
// ends although transactions keep leaving more to do. The zero value is set by its first use.
type backfillGoal struct {
	// version is that of the settings. New ones may start the index over, and then the goal is set anew.
	version uint64
	ends    []int64
}

// lacking returns a cursor over the messages that the index still lacks, for each partition that has some.
func (g *backfillGoal) lacking(s *logSnapshot) (cursors []partitionCursor) {
	if g.ends == nil || g.version != s.version {
		*g = backfillGoal{version: s.version, ends: make([]int64, len(s.cursors))}
		for i := range s.cursors {
			g.ends[i] = s.cursors[i].extent.stable()
		}
	}
	for i, c := range s.cursors {
		c.next = c.extent.firstUnindexed()
		c.extent = c.extent.upTo(min(c.extent.unindexedTo, g.ends[i]))
		if c.next < c.extent.stable() {
			cursors = append(cursors, c)
		}
	}
	return cursors
}

// backfillSome adds to the key index a bounded number of the messages that it lacks: those that were stored before it
// was switched on, or behind an open transaction. It reports whether the goal had been reached already.
func (l *Log) backfillSome(goal *backfillGoal) (reached bool, err error) {
	l.rewriteMu.Lock()
	defer l.rewriteMu.Unlock()

	var cursors []partitionCursor
	merge := mergingIter{budget: api.Budget{Messages: backfillKeys, Bytes: core.ScanWork}}
	err = l.withSnapshot(nil, nil, func(s *logSnapshot) error {
		cursors = goal.lacking(s)
		cursors = cursors[:min(len(cursors), core.MergedPartitions)]
		merge.snapshot = s.stored
		_, err := merge.fill(cursors, 0)
		return err
	})
	if len(cursors) == 0 || err != nil {
		return err == nil, err
	}
	return false, l.update(func(tx *store.Tx) {
		if l.settingsVersion != goal.version {
			return // new settings may have started the backfill over
		}
		for i := range merge.runs {
			each := &merge.runs[i]
			for offset, record := range each.All {
				l.keyIndex.backfill(tx, record, keyEntry{address{each.Partition, offset}, each.Time})
			}
		}
		for _, c := range cursors {
			if c.next > c.staged.unindexedFrom {
				c.staged.unindexedFrom = c.next
				c.touch(tx)
			}
		}
	})
}

// canBackfill reports whether the index lacks messages that can be read.
func (x *keyIndex) canBackfill() bool {
	return slices.ContainsFunc(x.log.partitions, func(p *partition) bool {
		return p.staged.firstUnindexed() < min(p.staged.unindexedTo, p.staged.stable())
	})
}

// unindexed returns a cursor at the first message that the index lacks, for each partition that has one.
func (x *keyIndex) unindexed() (cursors []partitionCursor) {
	for _, p := range x.log.partitions {
		if !p.staged.isIndexed() {
			cursors = append(cursors, partitionCursor{partition: p, next: p.staged.firstUnindexed()})
		}
	}
	return cursors
}

// backfill is like add, for a message that may be older than the one that its key's entry points at.
func (x *keyIndex) backfill(tx *store.Tx, record core.Record, entry keyEntry) {
	key := record.Fields.Get(core.FieldKey)
	if key == nil {
		return
	}
	storeKey := x.keyOf(key, entry.partition)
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
