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

func (s *timeIndex) isEmpty() bool { return s.seq == 0 }

func (s *timeIndex) isDue(time int64) bool { return !s.isEmpty() && s.time <= time }

// lowerFloor is called for each key that is added to the table.
func (s *timeIndex) lowerFloor(time, seq int64) {
	if s.isEmpty() || cmp.Or(cmp.Compare(time, s.time), cmp.Compare(seq, s.seq)) < 0 {
		s.time, s.seq = time, seq
	}
}

func (q *Queue) floorKey(s *timeIndex) string { return q.key(s.table, uint64(s.time), uint64(s.seq)) }

// takeDue passes the keys up to a time to handle, a bounded number of them, and moves the floor past them.
func (q *Queue) takeDue(tx *store.Tx, s *timeIndex, upTo int64, handle func(key string, value []byte)) {
	if !s.isDue(upTo) || !tx.HasTime() {
		return
	}
	q.save(tx)
	q.markDirty(tx)

	// handle changes keys, so they are collected first.
	var due []string
	var values [][]byte
	from := q.floorKey(s)
	s.time, s.seq = 0, 0
	tx.Scan(q.key(s.table), from, func(key string, value []byte) bool {
		if at := int64(store.KeyNumber(key, 1)); at > upTo || len(due) == core.TimerParcels {
			s.lowerFloor(at, int64(store.KeyNumber(key, 2)))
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
func (q *Queue) detachDue(tx *store.Tx, s *timeIndex, upTo int64, handle func(*parcel)) {
	q.takeDue(tx, s, upTo, func(key string, value []byte) {
		p, err := q.decodeParcel(key, value)
		tx.Must(err)
		handle(q.detachAll(tx, p))
	})
}
