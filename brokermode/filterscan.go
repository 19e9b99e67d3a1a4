package brokermode

import (
	"errors"
	"slices"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/expr"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/internal/memory"
)

// filterScan tests messages against a filter and a set of seqs, outside the write lock. It counts its work, so that
// callers can go in slices of bounded cost.
type filterScan struct {
	filter *expr.Filter
	// seqs is sorted, or nil for any.
	seqs  []int64
	input expr.Input
	// scanned is the work of reading, in bytes. sliceStart is all the work that had been done when this slice
	// began.
	scanned, sliceStart int
	// owner is any reservation of the caller. It says which client the memory of a scan is charged to.
	owner *memory.Reservation
}

// beginScan waits for the memory that a scan takes, and returns the function that gives it back.
func (s *filterScan) beginScan(limits *core.Limits) (end func()) {
	scan := s.owner.BeginScan(limits)
	s.input.Within(s.owner.Beside(memory.Expressions))
	return func() {
		s.input.Close()
		scan.Release()
	}
}

func (s *filterScan) spent() int          { return s.scanned + s.input.Work() }
func (s *filterScan) startSlice()         { s.sliceStart = s.spent() }
func (s *filterScan) isBudgetSpent() bool { return s.spent()-s.sliceStart >= core.ScanWork }

// match returns up to most of a parcel's messages that pass, from a seq on. If it stops before the parcel's end,
// resume is the seq to go on from; otherwise it is 0. mayStop lets it stop when the slice's budget is spent.
func (s *filterScan) match(
	snapshot *store.Snapshot, p *parcel, from int64, most int, mayStop bool,
) (passed []message, resume int64, err error) {
	s.scanned += core.ScanOverhead
	var batch *core.Batch
	start, _ := p.find(from)
	for i, m := range p.messages[start:] {
		if len(passed) == most || mayStop && i > 0 && s.isBudgetSpent() {
			return passed, m.seq, nil
		}
		if _, found := slices.BinarySearch(s.seqs, m.seq); s.seqs != nil && !found {
			continue
		}
		if s.filter != nil {
			if batch == nil {
				batch, err = snapshot.Batch(p.batch)
				if errors.Is(err, store.ErrGone) {
					return nil, 0, nil
				}
				if err != nil {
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

// scanSnapshot visits stored parcels outside the write lock.
func (q *Queue) scanSnapshot(snapshot *store.Snapshot, prefix, from string, visit func(*parcel) (bool, error)) error {
	var failure error
	err := snapshot.Scan(prefix, from, func(key string, value []byte) (more bool) {
		var p *parcel
		p, failure = q.decodeParcel(key, value)
		if failure == nil {
			more, failure = visit(p)
		}
		return more && failure == nil
	})
	return errors.Join(err, failure)
}

// scanResult is the messages that a scan chose from one parcel, with the key that the parcel had then.
type scanResult struct {
	key      string
	messages []message
}

// claim looks a scan's messages up again under the write lock, since the queue may have changed meanwhile. It marks
// those that it finds, if wanted accepts their parcel and admits the message. It passes each parcel with the number
// of its marked messages to take, which must detach them.
func (q *Queue) claim(
	tx *store.Tx, result scanResult, wanted func(*parcel) bool, admits func(message) bool,
	take func(p *parcel, count int),
) {
	for left := result.messages; len(left) > 0; {
		p := q.locate(tx, result.key, left)
		count := 0
		before := len(left)
		if p != nil {
			left = slices.DeleteFunc(left, func(m message) bool {
				at, found := p.find(m.seq)
				if found && wanted(p) && admits(m) {
					p.messages[at].marked = true
					count++
				}
				return found
			})
		}
		if count > 0 {
			take(p, count)
		}

		// If that found none, only those that are held can still be found.
		if len(left) == before {
			left = slices.DeleteFunc(left, func(m message) bool { return q.held[m.seq] == nil })
		}
	}
}

// locate returns the parcel that is likely to have some of the messages that were under a key, or nil. A held parcel
// may have been split since. Any other may have lost its first messages, which moves its key forward.
func (q *Queue) locate(tx *store.Tx, key string, messages []message) *parcel {
	const mostParcels = 64
	p := q.held[messages[0].seq]
	if p == nil {
		p = q.parcelAt(tx, key)
	}
	if p != nil || !q.isCurrent(key) {
		return p
	}

	seen := 0
	q.scan(tx, prefixOf(key), key, func(other *parcel) bool {
		isInOther := func(m message) bool {
			_, found := other.find(m.seq)
			return found
		}
		if slices.ContainsFunc(messages, isInOther) {
			p = q.inMemory(other)
		}
		seen++
		return p == nil && other.first() < messages[len(messages)-1].seq && seen < mostParcels
	})
	return p
}
