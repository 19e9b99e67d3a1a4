package brokermode

import (
	"cmp"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/store"
)

// schedule is a table that is ordered by time and seq. Only its floor is in
// memory: no key lies before it, and a seq of 0 means that there is none at all.
type schedule struct {
	table     store.Table
	time, seq int64
}

func (s *schedule) isEmpty() bool { return s.seq == 0 }

func (s *schedule) isDue(time int64) bool { return !s.isEmpty() && s.time <= time }

func (s *schedule) note(time, seq int64) {
	if s.isEmpty() || cmp.Or(cmp.Compare(time, s.time), cmp.Compare(seq, s.seq)) < 0 {
		s.time, s.seq = time, seq
	}
}

func (q *Queue) floorKey(s *schedule) string { return q.key(s.table, uint64(s.time), uint64(s.seq)) }

// takeDue passes a bounded number of the keys filed up to a time to handle, and moves the floor past them.
func (q *Queue) takeDue(tx *store.Tx, s *schedule, upTo int64, handle func(key string, value []byte)) {
	if !s.isDue(upTo) || !tx.HasTime() {
		return
	}
	q.save(tx)
	q.markDirty(tx)
	var due []string
	var values [][]byte
	from := q.floorKey(s)
	s.time, s.seq = 0, 0
	tx.Scan(q.key(s.table), from, func(key string, value []byte) bool {
		if at := int64(store.KeyNumber(key, 1)); at > upTo || len(due) == core.TimerParcels {
			s.note(at, int64(store.KeyNumber(key, 2)))
			return false
		}
		due, values = append(due, key), append(values, value)
		return true
	})
	tx.Spend(1 + len(due))
	for i, key := range due {
		handle(key, values[i])
	}
}

// detachDue is takeDue for the tables of parcels. None of those is in memory, and handling one changes no other.
func (q *Queue) detachDue(tx *store.Tx, s *schedule, upTo int64, handle func(*parcel)) {
	q.takeDue(tx, s, upTo, func(key string, value []byte) {
		p, err := q.decodeParcel(key, value)
		tx.Must(err)
		handle(q.detachAll(tx, p))
	})
}
