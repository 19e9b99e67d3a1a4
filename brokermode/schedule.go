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

func (s *schedule) note(time, seq int64) {
	if s.isEmpty() || cmp.Or(cmp.Compare(time, s.time), cmp.Compare(seq, s.seq)) < 0 {
		s.time, s.seq = time, seq
	}
}

// takeDue returns a bounded number of the parcels filed up to a time, and moves the floor past them.
func (q *Queue) takeDue(tx *store.Tx, s *schedule, upTo int64) []*parcel {
	if s.isEmpty() || s.time > upTo {
		return nil
	}
	q.save(tx)
	q.markDirty(tx)
	var due []*parcel
	from := q.key(s.table, uint64(s.time), uint64(s.seq))
	s.time, s.seq = 0, 0
	q.scan(tx, q.key(s.table), from, func(p *parcel) bool {
		if p.at > upTo || len(due) == core.TimerParcels {
			s.note(p.at, p.first())
			return false
		}
		due = append(due, p)
		return true
	})
	return due
}
