package logmode

import (
	"bytes"
	"maps"
	"slices"
	"time"

	"pgregory.net/rapid"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
)

// stable is the first offset of a transaction that is open, or aborted and not yet removed.
func (x *logModel) stable(partition int) int64 {
	for _, m := range x.messages {
		if m.partition == partition && m.transaction != 0 {
			return m.offset
		}
	}
	return x.ranges[partition].Latest
}

func (x *logModel) isVisible(m *stored) bool { return m.offset < x.stable(m.partition) }

func (x *logModel) isHeld() bool {
	return slices.ContainsFunc(x.messages, func(m *stored) bool { return m.transaction != 0 })
}

func (x *logModel) drawProducer(t *rapid.T) int {
	return rapid.IntRange(0, len(x.open)-1).Draw(t, "producer")
}

// produce appends a few batches to one partition in one journal entry, each for some producer's transaction or for
// none. It may end a transaction in that entry too.
func (x *logModel) produce(t *rapid.T) {
	partition := x.drawPartition(t)
	var messages []core.Message
	var batches []*core.Batch
	var producers []int
	for range rapid.IntRange(1, 3).Draw(t, "batches") {
		first := len(messages)
		for range rapid.IntRange(1, 4).Draw(t, "count") {
			message := x.drawMessage(t)
			message.Partition = &partition
			messages = append(messages, message)
		}
		batches = append(batches, x.batchOf(messages[first:]...))
		producers = append(producers, rapid.IntRange(-1, len(x.open)-1).Draw(t, "producer"))
	}
	ends := rapid.IntRange(0, 3).Draw(t, "ends") == 0
	ended, commit := x.drawProducer(t), rapid.Bool().Draw(t, "commit")

	var results []api.Result
	var transactions []TransactionID
	l := x.log()
	x.must(x.store.Do(func(tx *store.Tx) error {
		for i, batch := range batches {
			var id TransactionID
			if producer := producers[i]; producer >= 0 {
				if x.open[producer] == 0 {
					x.open[producer] = tx.NewID()
				}
				id = x.open[producer]
			}
			packed := x.engine.Pack(logName, store.Cargo{Batch: batch})
			first, _ := l.partitions[partition].appendBatch(tx, batch, packed, id)
			for n := range batch.Len() {
				results = append(results, api.Result{Partition: partition, Offset: first + int64(n)})
				transactions = append(transactions, id)
			}
		}
		if ends {
			x.engine.EndTransaction(tx, x.open[ended], commit)
		}
		return nil
	}))

	x.record(messages, results)
	for i, m := range x.messages[len(x.messages)-len(messages):] {
		m.transaction = transactions[i]
	}
	x.building = true
	x.inexact = true
	if ends {
		x.noteEnd(ended, commit)
	}
}

func (x *logModel) end(t *rapid.T) {
	producer, commit := x.drawProducer(t), rapid.Bool().Draw(t, "commit")
	x.endTransaction(x.open[producer], commit)
	x.noteEnd(producer, commit)
	if rapid.Bool().Draw(t, "remove at once") {
		x.removeAborted(t)
	}
}

func (x *logModel) noteEnd(producer int, commit bool) {
	id := x.open[producer]
	x.open[producer] = 0
	for _, m := range x.messages {
		if m.transaction != id || id == 0 {
			continue
		}
		if commit {
			m.transaction = 0
		} else {
			m.aborted = true
		}
	}
}

func (x *logModel) removeAborted(*rapid.T) {
	x.must(x.engine.RemoveAborted())
	x.messages = x.matching(func(m *stored) bool { return !m.aborted })
}

// isSameKey reports whether one of two messages supersedes the other.
func (x *logModel) isSameKey(a, b *stored) bool {
	sameScope := a.partition == b.partition || !hasKeysPerPartition(x.settings)
	return sameScope && a.Key != nil && b.Key != nil && bytes.Equal(a.Key, b.Key)
}

func (x *logModel) compactAfter() time.Duration {
	if x.settings.CompactAfter == nil {
		return 0
	}
	return time.Duration(*x.settings.CompactAfter)
}

// removeSuperseded takes what compaction must have taken, tombstones aside.
func (x *logModel) removeSuperseded() {
	visible := x.matching(x.isVisible)
	x.messages = x.matching(func(m *stored) bool {
		supersedes := func(other *stored) bool { return other.number > m.number && x.isSameKey(m, other) }
		young := x.clock.Wall().Sub(m.time) < x.compactAfter()
		return young || !x.isVisible(m) || !slices.ContainsFunc(visible, supersedes)
	})
}

// removeTombstones takes the tombstones that have aged. Once a transaction has delayed the index, the moment from which
// one ages is the log's choice, so the model checks that choice and then follows it.
func (x *logModel) removeTombstones() {
	left := map[address]bool{}
	all, err := x.read(api.ReadRequest{})
	x.must(err)
	for _, d := range all {
		left[address{d.Partition, d.Offset}] = true
	}
	age := max(time.Duration(*x.settings.TombstoneAge), x.compactAfter())
	x.messages = x.matching(func(m *stored) bool {
		switch {
		case m.Kind != core.Tombstone || !x.isVisible(m):
			return true
		case !x.inexact:
			return x.clock.Wall().Sub(m.agesFrom) < age
		case left[m.address]:
			return true
		}
		hides := func(other *stored) bool { return other.number < m.number && x.isSameKey(m, other) }
		if x.clock.Wall().Sub(m.time) < age || slices.ContainsFunc(x.messages, hides) {
			x.Fatalf("the tombstone at %v went too early", m.address)
		}
		return false
	})
}

// kept returns the tombstone that compaction has removed from the end of what can be read, or nil.
func (x *logModel) kept(partition int) *stored {
	last := x.history[address{partition, x.stable(partition) - 1}]
	isWithin := x.stable(partition) > x.ranges[partition].Earliest
	if isWithin && last.Kind == core.Tombstone && !last.aborted && !slices.Contains(x.messages, last) {
		return last
	}
	return nil
}

// checkTransactions compares the open transactions, and what Kafka's fetch finds at each partition's end.
func (x *logModel) checkTransactions() {
	open := map[TransactionID]bool{}
	for _, m := range x.messages {
		if m.transaction != 0 && !m.aborted {
			open[m.transaction] = true
		}
	}
	if got, want := x.openTransactions(), slices.Sorted(maps.Keys(open)); !slices.Equal(got, want) {
		x.Fatalf("the open transactions are %v, want %v", got, want)
	}

	kept := 0
	for p, r := range x.ranges {
		want := x.matching(func(m *stored) bool { return m.partition == p && x.isVisible(m) })
		if tombstone := x.kept(p); tombstone != nil {
			want = append(want, tombstone)
			kept++
		}
		last := x.history[address{p, x.stable(p) - 1}]
		got, endsInGap := x.fetchToEnd(p, r.Earliest)
		x.same(got, want)
		if endsInGap != (x.stable(p) > r.Earliest && !slices.Contains(want, last)) {
			x.Fatalf("partition %d ends in a gap: %v", p, endsInGap)
		}
	}
	if stored := x.keysIn(tableKept); stored != kept {
		x.Fatalf("%d messages are kept, want %d", stored, kept)
	}
}

// settle ends every transaction, and wants compaction to finish all that they have delayed.
func (x *logModel) settle(t *rapid.T) {
	for producer, id := range x.open {
		x.endTransaction(id, producer%2 == 0)
		x.noteEnd(producer, producer%2 == 0)
	}
	x.removeAborted(t)
	x.compact(t)
	x.clock.Advance(time.Minute)
	x.compact(t)
	x.check(t)
	isTombstone := func(m *stored) bool { return m.Kind == core.Tombstone }
	if *x.settings.Compact && slices.ContainsFunc(x.messages, isTombstone) {
		x.Fatalf("a tombstone is left")
	}
}
