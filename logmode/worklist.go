package logmode

import (
	"slices"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/store"
)

// worklist is a stored first-in, first-out list of messages for compaction to
// remove. Each key holds the places that one entry added, and its time.
type worklist struct {
	table store.Table
	// The keys from head up to tail exist.
	head, tail uint64
	// headTime is a time that the key at head is not older than.
	headTime int64
	pending  []place
}

func (w *worklist) flush(tx *store.Tx, l *Log) {
	const placesInOneKey = 8192
	for places := range slices.Chunk(w.pending, placesInOneKey) {
		value := core.AppendUvarints(make([]byte, 0, 10+5*len(places)), uint64(tx.Now()))
		for _, p := range places {
			value = core.AppendUvarints(value, uint64(p.partition), uint64(p.offset))
		}
		tx.Insert(l.key(w.table, w.tail), value)
		w.tail++
	}
	w.pending = nil
}

// work is a bounded part of a worklist's start.
type work struct {
	places []place
	// next is the first key that it does not cover, and nextTime a time that this key is not older than.
	next     uint64
	nextTime int64
}

// read takes the keys from head up to before that were written by a time.
func (w worklist) read(snapshot *store.Snapshot, l *Log, before uint64, writtenBy int64) (work, error) {
	found, whole := work{next: w.head}, true
	err := snapshot.Scan(l.key(w.table), l.key(w.table, w.head), func(_ string, value []byte) bool {
		d := core.Decode(value)
		found.nextTime = d.Int()
		if found.next >= before || found.nextTime > writtenBy {
			return false
		}
		for d.More() {
			found.places = append(found.places, place{int(d.Int()), d.Int()})
		}
		found.next, whole = found.next+1, d.OK()
		return whole && len(found.places) < core.CompactedPlaces
	})
	if err == nil && !whole {
		err = store.Damagef("a list of messages to compact is damaged")
	}
	return found, err
}

// clear forgets all the places.
func (w *worklist) clear(tx *store.Tx, l *Log) {
	w.pending = nil
	w.finish(tx, l, work{next: w.tail})
}

// finish removes the keys that the work covered.
func (w *worklist) finish(tx *store.Tx, l *Log, done work) {
	w.headTime = done.nextTime
	if done.next > w.head {
		tx.Drop(l.key(w.table, w.head), l.key(w.table, done.next))
		w.head = done.next
		l.index.touch(tx)
	}
}
