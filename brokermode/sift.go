package brokermode

import (
	"errors"
	"slices"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/expr"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/internal/memory"
)

// sifter tests messages against a filter and a set of seqs, outside the
// writer's turn. It counts its work, so that callers can go in slices.
type sifter struct {
	filter *expr.Filter
	// seqs is sorted, or nil for any.
	seqs  []int64
	input expr.Input
	// scanned counts bytes; slice is what had been spent when this slice began.
	scanned, slice int
	// owner is any reservation of the caller. It says whose the memory of a scan is.
	owner *memory.Reservation
}

// beginScan waits for the memory that sifting takes, and returns what gives it back.
func (s *sifter) beginScan(limits *core.Limits) (end func()) {
	scan := s.owner.BeginScan(limits)
	s.input.Within(s.owner.Beside(memory.Expressions))
	return func() {
		s.input.Close()
		scan.Release()
	}
}

func (s *sifter) spent() int    { return s.scanned + s.input.Work() }
func (s *sifter) startSlice()   { s.slice = s.spent() }
func (s *sifter) isTired() bool { return s.spent()-s.slice >= core.ScanWork }

// sift returns up to most of a parcel's members that pass, from a seq on, and
// the seq to go on from if it stopped before the parcel's end, or else 0.
func (s *sifter) sift(snapshot *store.Snapshot, p *parcel, from int64, most int, mayTire bool) (passed []member, resume int64, err error) {
	s.scanned += core.ScanOverhead
	var batch *core.Batch
	start, _ := p.find(from)
	for i, m := range p.members[start:] {
		if len(passed) == most || mayTire && i > 0 && s.isTired() {
			return passed, m.seq, nil
		}
		if _, found := slices.BinarySearch(s.seqs, m.seq); s.seqs != nil && !found {
			continue
		}
		if s.filter != nil {
			if batch == nil {
				if batch, err = snapshot.Batch(p.batch); errors.Is(err, store.ErrGone) {
					return nil, 0, nil
				} else if err != nil {
					return nil, 0, core.AsError(err).In("seqs %d to %d", p.first(), p.last())
				}
			}
			s.scanned += core.ScanOverhead + int(m.size)
			s.input.Reset(batch.Record(int(m.record)))
			if matches, _ := s.filter.Match(&s.input); !matches {
				continue
			}
		}
		passed = append(passed, m)
	}
	return passed, 0, nil
}

// scanSnapshot visits stored parcels outside the writer's turn.
func (q *Queue) scanSnapshot(snapshot *store.Snapshot, prefix, from string, visit func(*parcel) (bool, error)) error {
	var fault error
	err := snapshot.Scan(prefix, from, func(key string, value []byte) (more bool) {
		var p *parcel
		p, fault = q.decodeParcel(key, value)
		if fault == nil {
			more, fault = visit(p)
		}
		return more && fault == nil
	})
	return errors.Join(err, fault)
}

// find is messages that a scan chose, with the key that their parcel had then.
type find struct {
	key     string
	members []member
}

// claim looks for a find's messages in the writer's turn, marks those that
// still lie where they did, and passes each parcel with their number to take,
// which must detach them. Others may have taken the parcel's first members
// meanwhile, which moves its key forward, or split it if it was leased.
func (q *Queue) claim(tx *store.Tx, f find, wanted func(*parcel) bool, admits func(member) bool, take func(p *parcel, count int)) {
	const furthest = 64
	for left := f.members; len(left) > 0; {
		p := q.held[left[0].seq]
		if p == nil {
			p = q.fetch(tx, f.key)
		}
		if p == nil && q.isCurrent(f.key) {
			seen := 0
			q.scan(tx, shelfOf(f.key), f.key, func(other *parcel) bool {
				if slices.ContainsFunc(left, func(m member) bool { _, found := other.find(m.seq); return found }) {
					p = q.resident(other)
				}
				seen++
				return p == nil && other.first() < left[len(left)-1].seq && seen < furthest
			})
		}
		count, before := 0, len(left)
		if p != nil {
			left = slices.DeleteFunc(left, func(m member) bool {
				at, found := p.find(m.seq)
				if found && wanted(p) && admits(m) {
					p.members[at].picked = true
					count++
				}
				return found
			})
		}
		if count > 0 {
			take(p, count)
		}
		if len(left) == before {
			left = slices.DeleteFunc(left, func(m member) bool { return q.held[m.seq] == nil })
		}
	}
}

func (q *Queue) detachPicked(tx *store.Tx, p *parcel, count int) *parcel {
	return q.detach(tx, p, count, func(i int) bool { return p.members[i].picked })
}
