package logmode

import (
	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
)

// truncation removes the start of one partition. It is planned on a snapshot, outside the write lock.
type truncation struct {
	*partition
	// to is the partition's new earliest offset. messages and bytes are what it loses.
	to              int64
	messages, bytes int64
	// trimmed is what is left of the index entry that straddles to, if one does.
	trimmed *indexEntry
	// staleTimes are the ranges of the time index's keys that go with the messages.
	staleTimes [][2]string
}

// Truncate deletes the messages before a position.
func (e *Engine) Truncate(request *api.TruncateRequest) (*api.Truncated, error) {
	if request.Before == "" {
		return nil, core.Errorf(core.Invalid,
			`"before" is missing; give an offset, a time, a cursor, or "latest" to delete every message`)
	}
	before, err := parsePosition("before", request.Before)
	if err != nil {
		return nil, err
	}
	l, err := e.lockAndFind(request.Name)
	if err != nil {
		return nil, err
	}
	truncate := l.truncate
	if request.DryRun {
		truncate = l.dryRunTruncate
	}
	return truncate(before.partitionOf(request.Partition), func(s *logSnapshot) error {
		if err := s.seek(before); err != nil {
			return err
		}
		for i := range s.cursors {
			pc := &s.cursors[i]
			if before.time != nil && *before.time > 0 {
				pc.passKept(*before.time - 1)
			}
			// An offset before the earliest is not an error, so that a truncate can be repeated.
			if pc.next < 0 || pc.next > pc.extent.latest {
				return pc.checkRange(pc.next)
			}
		}
		return nil
	})
}

// planTruncations calls choose to set each cursor's next offset, and plans the deletion of all that lies before those.
// It stops at the stable offset.
func (l *Log) planTruncations(only *int, choose func(*logSnapshot) error) ([]truncation, error) {
	var truncations []truncation
	err := l.withSnapshot(only, nil, func(s *logSnapshot) error {
		if err := choose(s); err != nil {
			return err
		}
		for i := range s.cursors {
			pc := &s.cursors[i]
			pc.next = min(pc.next, pc.extent.stable())
			if pc.next > pc.extent.earliest {
				t, err := pc.planTruncation(s.stored)
				if err != nil {
					return err
				}
				t.staleTimes, err = pc.staleTimeKeys(s.stored)
				if err != nil {
					return err
				}
				truncations = append(truncations, t)
			}
		}
		return nil
	})
	return truncations, err
}

// dryRunTruncate answers as truncate would, and deletes nothing.
func (l *Log) dryRunTruncate(only *int, choose func(*logSnapshot) error) (*api.Truncated, error) {
	truncations, err := l.planTruncations(only, choose)
	if err != nil {
		return nil, err
	}
	answer := &api.Truncated{}
	return answer, l.update(func(*store.Tx) {
		answer.Partitions = l.Describe().Stats.Partitions
		for _, t := range truncations {
			answer.Done += t.messages
			answer.Partitions[t.index].Earliest = t.to
		}
	})
}

// truncate deletes what lies before the offsets that choose sets, from all partitions in one atomic update.
func (l *Log) truncate(only *int, choose func(*logSnapshot) error) (*api.Truncated, error) {
	l.rewriteMu.Lock()
	defer l.rewriteMu.Unlock()
	truncations, err := l.planTruncations(only, choose)
	if err != nil {
		return nil, err
	}
	answer := &api.Truncated{}
	return answer, l.update(func(tx *store.Tx) {
		for _, t := range truncations {
			t.apply(tx)
			answer.Done += t.messages
		}
		answer.Partitions = l.Describe().Stats.Partitions
	})
}

// planTruncation counts what lies before the cursor's next offset.
func (pc *partitionCursor) planTruncation(snapshot *store.Snapshot) (truncation, error) {
	t := truncation{partition: pc.partition, to: pc.next}
	if t.to == pc.extent.latest {
		t.messages, t.bytes = pc.extent.messages, pc.extent.bytes
		return t, nil
	}
	err := pc.scanIndex(snapshot, pc.extent.earliest, func(entry indexEntry) bool {
		if entry.runs[0].offset >= t.to {
			return false
		}
		t.messages += entry.count()
		t.bytes += entry.bytes
		if entry.last() >= t.to {
			// A damaged batch must not stop the truncation that gets rid of it. Without the batch, the entry's bytes
			// are divided by the count of messages.
			batch, _ := snapshot.Batch(entry.batch)
			t.trimmed = new(entry.without(batch, func(m run) bool { return m.offset < t.to }))
			t.messages -= t.trimmed.count()
			t.bytes -= t.trimmed.bytes
		}
		return entry.last()+1 < t.to
	})
	return t, err
}

func (t *truncation) apply(tx *store.Tx) {
	tx.Drop(t.key(tableIndex, uint64(t.staged.earliest)), t.key(tableIndex, uint64(t.to)))
	if t.trimmed != nil {
		tx.Put(t.key(tableIndex, uint64(t.trimmed.last())), t.trimmed.encode())
		tx.NoteDeadRecords(t.trimmed.batch)
	}
	for _, keys := range t.staleTimes {
		tx.Drop(keys[0], keys[1])
	}
	t.staged.earliest = t.to
	t.shrink(tx, t.messages, t.bytes)
	t.log.keyIndex.noteTruncated(tx, t.messages)
}

func (p *partition) shrink(tx *store.Tx, messages, bytes int64) {
	p.staged.messages -= messages
	p.staged.bytes -= bytes
	p.touch(tx)
}
