package logmode

import (
	"cmp"
	"slices"

	"github.com/tidwall/btree"

	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
)

// Retain deletes what is past each log's max_age, max_partition_bytes or max_bytes.
func (e *Engine) Retain() error {
	return e.retention.run(e.store, (*Log).retentionDue, (*Log).retain)
}

// retain applies max_age and then the limits on size.
func (l *Log) retain() error {
	// The newest message alone may keep a log over max_bytes. Then it is worth another look only after a change.
	l.mayBeTooLarge.Store(false)
	limitsPartitions := false
	_, err := l.truncate(nil, func(s *logSnapshot) error {
		limitsPartitions = s.settings.MaxPartitionBytes != nil
		return s.chooseExpired()
	})
	if err == nil && limitsPartitions {
		_, err = l.truncate(nil, (*logSnapshot).choosePartitionExcess)
	}
	if err == nil {
		_, err = l.truncate(nil, (*logSnapshot).chooseExcess)
	}
	if err != nil {
		l.mayBeTooLarge.Store(true)
	}
	return err
}

// retentionDue returns the time at which the log next needs retain.
func (l *Log) retentionDue() int64 {
	maxAge := l.Settings.MaxAge
	due := int64(never)
	bytes, largest := int64(0), int64(0)
	for _, p := range l.partitions {
		if maxAge != nil && p.durable.messages > 0 {
			due = min(due, p.oldest.Load()+int64(*maxAge))
		}
		if maxAge != nil && p.durable.hasKept() {
			due = min(due, p.durable.keptTime+int64(*maxAge))
		}
		bytes += p.durable.bytes
		largest = max(largest, p.durable.bytes)
	}
	isTooLarge := exceeds(bytes, l.Settings.MaxBytes) || exceeds(largest, l.Settings.MaxPartitionBytes)
	if isTooLarge && l.mayBeTooLarge.Load() {
		return atOnce
	}
	return due
}

func exceeds(bytes int64, limit *api.Size) bool { return limit != nil && bytes > int64(*limit) }

// chooseExpired moves each cursor past the messages that are older than max_age. It scans from the start, which costs
// no more than the truncation that follows. It stops right after the last expired message, and not at the next live
// one, so that a reader in a gap that compaction left keeps its position.
func (s *logSnapshot) chooseExpired() error {
	if s.settings.MaxAge == nil {
		return nil
	}
	cutoff := s.now - int64(*s.settings.MaxAge)
	for i := range s.cursors {
		pc := &s.cursors[i]
		pc.passKept(cutoff)
		if pc.next > pc.extent.earliest || pc.oldest.Load() > cutoff || pc.extent.messages == 0 {
			continue
		}
		err := pc.scanIndex(s.stored, pc.extent.earliest, func(entry indexEntry) bool {
			for _, each := range entry.runs {
				if each.time > cutoff || each.end() > pc.extent.stable() {
					pc.oldest.Store(each.time)
					if each.time <= cutoff && each.offset < pc.extent.stable() {
						pc.next = pc.extent.stable()
					}
					return false
				}
				pc.next = each.end()
			}
			return true
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// evictionHead is the start of what a partition has left while a sizeEviction chooses.
type evictionHead struct {
	*partitionCursor
	// entries are the partition's oldest index entries that have not been chosen.
	entries []indexEntry
	// left counts all of its messages that have not been chosen.
	left int64
}

// lastMessage is the last message of a partition, with its share of the stored bytes.
type lastMessage struct {
	*partitionCursor
	run
	bytes int64
}

// sizeEviction chooses the messages that a limit on size deletes, by merging the partitions' index entries by time.
type sizeEviction struct {
	snapshot *store.Snapshot
	// excess is how many more bytes must go.
	excess int64
	// heads is ordered by the time of each one's first message.
	heads *btree.BTreeG[*evictionHead]
	// spared has the last messages of partitions, oldest first. Each may go only once a newer message has been seen.
	spared []lastMessage
}

// chooseExcess applies max_bytes to all partitions together.
func (s *logSnapshot) chooseExcess() error { return evict(s.stored, s.cursors, s.settings.MaxBytes) }

// choosePartitionExcess applies max_partition_bytes to each partition on its own.
func (s *logSnapshot) choosePartitionExcess() (err error) {
	for i := 0; i < len(s.cursors) && err == nil; i++ {
		if limit := s.settings.MaxPartitionBytes; exceeds(s.cursors[i].extent.bytes, limit) {
			err = evict(s.stored, s.cursors[i:i+1], limit)
		}
	}
	return err
}

// evict moves the cursors past the oldest messages, whichever partitions they are in, until the rest fits the limit,
// which may be nil. It never chooses the newest message. Across partitions only the time says which that is, so if the
// last messages of several partitions have the same time, all of those stay.
func evict(snapshot *store.Snapshot, cursors []partitionCursor, limit *api.Size) error {
	if limit == nil {
		return nil
	}
	ev := sizeEviction{snapshot: snapshot, excess: -int64(*limit)}
	for _, pc := range cursors {
		ev.excess += pc.extent.bytes
	}
	ev.heads = btree.NewBTreeGOptions(func(a, b *evictionHead) bool {
		byTime := cmp.Compare(a.entries[0].runs[0].time, b.entries[0].runs[0].time)
		return cmp.Or(byTime, cmp.Compare(a.index, b.index)) < 0
	}, btree.Options{NoLocks: true})
	var err error
	for i := 0; i < len(cursors) && ev.excess > 0 && err == nil; i++ {
		pc := &cursors[i]
		pc.next = pc.extent.earliest
		err = ev.enqueue(&evictionHead{partitionCursor: pc, left: pc.extent.messages})
	}
	for ev.excess > 0 && err == nil && ev.heads.Len() > 0 {
		head, _ := ev.heads.PopMin()
		ev.takeFirst(head)
		if head.left > 0 {
			err = ev.enqueue(head)
		}
	}
	return err
}

// enqueue puts a head among the heads, after loading more of its index entries if it has none. It is left out if the
// partition has no more.
func (ev *sizeEviction) enqueue(head *evictionHead) (err error) {
	const readAhead = 8
	if len(head.entries) == 0 {
		err = head.scanIndex(ev.snapshot, head.next, func(entry indexEntry) bool {
			head.entries = append(head.entries, entry)
			return len(head.entries) < readAhead
		})
	}
	if len(head.entries) > 0 {
		ev.heads.Set(head)
	}
	return err
}

// takeFirst chooses as much of the head's first index entry as is needed and allowed.
func (ev *sizeEviction) takeFirst(head *evictionHead) {
	entry := head.entries[0]
	if ev.heads.Len()+len(ev.spared) > 0 && entry.runs[0].time != entry.runs[len(entry.runs)-1].time {
		// Another partition may have messages that are older than the entry's later runs, so take it run by run.
		batch, _ := ev.snapshot.Batch(entry.batch)
		head.entries = slices.Concat(entry.split(batch), head.entries[1:])
		entry = head.entries[0]
	}
	ev.takeSparedBefore(entry.runs[0].time)
	if ev.excess <= 0 {
		return
	}
	head.entries = head.entries[1:]
	head.left -= entry.count()
	if head.left == 0 {
		entry = ev.spareLast(head.partitionCursor, entry)
		if len(entry.runs) == 0 {
			return
		}
	}
	head.next = entry.last() + 1
	if entry.bytes > ev.excess {
		head.next = entry.offsetAfterBytes(ev.snapshot, ev.excess)
	}
	ev.excess -= entry.bytes
}

// spareLast sets a partition's last message aside, and returns the rest of its index entry.
func (ev *sizeEviction) spareLast(pc *partitionCursor, entry indexEntry) indexEntry {
	last := lastMessage{partitionCursor: pc, run: entry.runs[len(entry.runs)-1].from(entry.last()), bytes: entry.bytes}
	var rest indexEntry
	if entry.count() > 1 {
		// If the batch cannot be read, the entry's bytes are divided by the count of messages.
		batch, _ := ev.snapshot.Batch(entry.batch)
		last.bytes = entry.without(batch, func(m run) bool { return m.offset < last.offset }).bytes
		rest = entry.without(batch, func(m run) bool { return m.offset == last.offset })
		rest.bytes = entry.bytes - last.bytes
	}
	ev.spared = append(ev.spared, last)
	return rest
}

// takeSparedBefore chooses spared messages that are older than a time, for as long as there is an excess.
func (ev *sizeEviction) takeSparedBefore(time int64) {
	for ev.excess > 0 && len(ev.spared) > 0 && ev.spared[0].time < time {
		last := ev.spared[0]
		ev.spared = ev.spared[1:]
		last.next = last.end()
		ev.excess -= last.bytes
	}
}

// offsetAfterBytes returns the offset that follows the fewest of the entry's first messages that take that many stored
// bytes. If the batch cannot be read, it is the offset after the whole entry.
func (entry *indexEntry) offsetAfterBytes(snapshot *store.Snapshot, bytes int64) int64 {
	if batch, err := snapshot.Batch(entry.batch); err == nil {
		plain := entry.plainBytes(batch)
		passed := int64(0)
		for message := range entry.messages {
			passed += int64(batch.Size(message.record))
			if passed*entry.bytes >= bytes*plain {
				return message.end()
			}
		}
	}
	return entry.last() + 1
}
