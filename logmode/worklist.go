package logmode

import (
	"slices"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/store"
)

// worklist is a stored first-in, first-out list of messages for compaction to remove. Each of its keys holds addresses
// that one journal entry added, and the time of that entry.
type worklist struct {
	table store.Table
	// The keys are numbered from head up to, but not including, tail.
	head, tail uint64
	// headTime is a lower bound on the time of the key at head.
	headTime int64
	// pending is the addresses that flush has yet to stage.
	pending []address
}

func (w *worklist) flush(tx *store.Tx, l *Log) {
	const addressesPerKey = 8192
	for addresses := range slices.Chunk(w.pending, addressesPerKey) {
		value := core.AppendUvarints(make([]byte, 0, 10+5*len(addresses)), uint64(tx.Now()))
		for _, p := range addresses {
			value = core.AppendUvarints(value, uint64(p.partition), uint64(p.offset))
		}
		tx.Insert(l.key(w.table, w.tail), value)
		w.tail++
	}
	w.pending = nil
}

// worklistChunk is a bounded part of a worklist's start.
type worklistChunk struct {
	addresses []address
	// next is the first key that it does not cover, and nextTime a lower bound on that key's time.
	next     uint64
	nextTime int64
}

// read returns a chunk from the list's head. It takes only keys that are numbered below before, and were written by the
// time writtenBy.
func (w worklist) read(snapshot *store.Snapshot, l *Log, before uint64, writtenBy int64) (worklistChunk, error) {
	chunk := worklistChunk{next: w.head}
	intact := true
	err := snapshot.Scan(l.key(w.table), l.key(w.table, w.head), func(_ string, value []byte) bool {
		d := core.Decode(value)
		chunk.nextTime = d.Int()
		if chunk.next >= before || chunk.nextTime > writtenBy {
			return false
		}
		for d.More() {
			chunk.addresses = append(chunk.addresses, address{int(d.Int()), d.Int()})
		}
		chunk.next++
		intact = d.OK()
		return intact && len(chunk.addresses) < core.CompactedPlaces
	})
	if err == nil && !intact {
		err = store.Damagef("a list of messages to compact is damaged")
	}
	return chunk, err
}

// clear empties the list.
func (w *worklist) clear(tx *store.Tx, l *Log) {
	w.pending = nil
	w.finish(tx, l, worklistChunk{next: w.tail})
}

// finish removes the keys that a chunk covered.
func (w *worklist) finish(tx *store.Tx, l *Log, done worklistChunk) {
	w.headTime = done.nextTime
	if done.next > w.head {
		tx.Drop(l.key(w.table, w.head), l.key(w.table, done.next))
		w.head = done.next
		l.keyIndex.touch(tx)
	}
}
