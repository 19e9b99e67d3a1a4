package brokermode

import (
	"cmp"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/store"
)

// timeIndex is a table that is ordered by time, then seq. Only its floor is in memory: a time and a seq that no key
// comes before. A seq of 0 means that the table is empty.
type timeIndex struct {
	table     store.Table
	time, seq int64
}

func (index *timeIndex) isEmpty() bool { return index.seq == 0 }

func (index *timeIndex) isDue(time int64) bool { return !index.isEmpty() && index.time <= time }

// lowerFloor is called for each key that is added to the table.
func (index *timeIndex) lowerFloor(time, seq int64) {
	if index.isEmpty() || cmp.Or(cmp.Compare(time, index.time), cmp.Compare(seq, index.seq)) < 0 {
		index.time, index.seq = time, seq
	}
}

func (q *Queue) floorKey(index *timeIndex) string {
	return q.key(index.table, uint64(index.time), uint64(index.seq))
}

// takeDue passes the keys up to a time to handle, a bounded number of them, and moves the floor past them.
func (q *Queue) takeDue(tx *store.Tx, index *timeIndex, upTo int64, handle func(key string, value []byte)) {
	if !index.isDue(upTo) || !tx.HasTime() {
		return
	}
	q.save(tx)
	q.markDirty(tx)

	// handle changes keys, so they are collected first.
	var due []string
	var values [][]byte
	from := q.floorKey(index)
	index.time, index.seq = 0, 0
	tx.Scan(q.key(index.table), from, func(key string, value []byte) bool {
		if at := int64(store.KeyNumber(key, 1)); at > upTo || len(due) == core.TimerParcels {
			index.lowerFloor(at, int64(store.KeyNumber(key, 2)))
			return false
		}
		due = append(due, key)
		values = append(values, value)
		return true
	})

	tx.Spend(1 + len(due))
	for i, key := range due {
		handle(key, values[i])
	}
}

// detachDue is takeDue for the delayed and the dead parcels. It can use the decoded copies, since none of those
// parcels is in memory, and handling one changes no other.
func (q *Queue) detachDue(tx *store.Tx, index *timeIndex, upTo int64, handle func(*parcel)) {
	q.takeDue(tx, index, upTo, func(key string, value []byte) {
		p, err := q.decodeParcel(key, value)
		tx.Must(err)
		handle(q.detachAll(tx, p))
	})
}
