package brokermode

import (
	"cmp"
	"errors"
	"slices"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
)

// scanRange is the seqs of one priority level that a filtered consumer scans in one step.
type scanRange struct {
	queue    *Queue
	priority int
	store.Span
	// The ready parcels are stored under prefix, from the seq floor on.
	prefix string
	floor  int64
	// leaseExpired has copies of the parcels in that state, which are not under the prefix.
	leaseExpired []*parcel
}

// nextRange takes the next range out of the pending seqs: the highest priority of the queue that was served longest
// ago. It returns nil if there is none that the consumer could lease from.
func (w *filteredConsumer) nextRange(tx *store.Tx) *scanRange {
	var s *scanRange
	for q, levels := range w.pending {
		priority := core.MaxPriority
		for priority >= 0 && len(levels[priority]) == 0 {
			priority--
		}
		if priority < 0 || q.deleted {
			delete(w.pending, q)
		} else if (s == nil || q.lastServed < s.queue.lastServed) && q.leasable(tx, &w.request) > 0 {
			s = &scanRange{queue: q, priority: priority, Span: levels[priority][0]}
		}
	}
	if s == nil {
		return nil
	}

	q := s.queue
	q.serveLast()
	pending := &w.pending[q][s.priority]
	*pending = (*pending)[1:]
	l := &q.levels[s.priority]
	s.prefix = q.key(tableReady, uint64(s.priority))
	s.floor = l.floor()
	l.leaseExpired.Ascend(s.First, func(first int64, p *parcel) bool {
		if first > s.Last {
			return false
		}
		if len(s.leaseExpired) == core.TimerParcels {
			// That is enough copying under the write lock. The rest of the range stays pending.
			addBounded(pending, first, s.Last)
			s.Last = first - 1
			return false
		}
		copied := &parcel{batch: p.batch, messages: slices.Clone(p.messages), stored: storedKeys{key: q.keyOf(p)}}
		s.leaseExpired = append(s.leaseExpired, copied)
		return true
	})
	return s
}

// scan finds up to most matches, outside the write lock. It narrows the range to the parcels that it has not
// finished.
func (w *filteredConsumer) scan(s *scanRange, most int) (_ []scanResult, err error) {
	endScan := w.scanner.beginScan(w.engine.limits)
	defer endScan()
	snapshot := w.engine.store.Snapshot()
	defer snapshot.Close()

	best := shortlist{most: most}
	unfinished := s.Last + 1
	// A parcel is scanned to its end or to a full answer, whatever the budget, so that each step makes progress.
	visit := func(p *parcel) (bool, error) {
		if best.isClosedAt(p.first()) || w.scanner.isBudgetSpent() {
			unfinished = min(unfinished, p.first())
			return false, nil
		}
		passed, _, err := w.scanner.match(snapshot, p, 0, most, false)
		if len(passed) > 0 {
			best.add(p.stored.key, passed)
			// The claim may not get them all, so the parcel is looked at again.
			unfinished = min(unfinished, p.first())
		}
		return err == nil, err
	}
	visitLeaseExpired := func(before int64) (more bool, err error) {
		more = true
		for more && err == nil && len(s.leaseExpired) > 0 && s.leaseExpired[0].first() < before {
			more, err = visit(s.leaseExpired[0])
			s.leaseExpired = s.leaseExpired[1:]
		}
		return more, err
	}

	// Merge the ready parcels with those whose leases expired, in the order of their first seqs.
	more := true
	if s.floor != 0 {
		from := withSeq(s.prefix, max(s.First, s.floor))
		err = s.queue.scanSnapshot(snapshot, s.prefix, from, func(p *parcel) (_ bool, err error) {
			if p.first() > s.Last {
				return false, nil
			}
			more, err = visitLeaseExpired(p.first())
			if more && err == nil {
				more, err = visit(p)
			}
			return more, err
		})
	}
	if more && err == nil {
		_, err = visitLeaseExpired(s.Last + 1)
	}

	s.First = unfinished
	if errors.Is(err, core.Damaged) && len(best.matches) > 0 {
		err = nil // deliver these first; a later scan meets the damage again
	}
	return best.results(), err
}

// shortlist keeps the matches with the lowest seqs, in order, since parcels may interleave.
type shortlist struct {
	most    int
	matches []match
}

type match struct {
	message
	// key is that of its parcel.
	key string
}

// isClosedAt reports that no message from that seq on can get in.
func (s *shortlist) isClosedAt(seq int64) bool {
	return len(s.matches) == s.most && s.matches[s.most-1].seq < seq
}

func (s *shortlist) add(key string, messages []message) {
	from, _ := slices.BinarySearchFunc(s.matches, messages[0].seq, func(m match, seq int64) int {
		return cmp.Compare(m.seq, seq)
	})
	for _, m := range messages {
		s.matches = append(s.matches, match{m, key})
	}
	slices.SortFunc(s.matches[from:], func(a, b match) int { return cmp.Compare(a.seq, b.seq) })
	s.matches = s.matches[:min(s.most, len(s.matches))]
}

// results groups neighbouring matches of the same parcel.
func (s *shortlist) results() (results []scanResult) {
	for i, m := range s.matches {
		if i == 0 || m.key != s.matches[i-1].key {
			results = append(results, scanResult{key: m.key})
		}
		last := &results[len(results)-1]
		last.messages = append(last.messages, m.message)
	}
	return results
}

// claim leases what the scan found, as far as it is still there, and puts what is left of the range back among the
// pending seqs.
func (w *filteredConsumer) claim(
	tx *store.Tx, s *scanRange, results []scanResult, budget *api.Budget, deliveries []delivery,
) []delivery {
	q := s.queue
	if q.deleted {
		return deliveries
	}
	if s.First <= s.Last {
		w.pending.add(q, s.priority, s.Span)
	}
	q.advance(tx)

	// moved has the key that the rest of a parcel went to when its first messages were taken.
	moved := map[string]string{}
	for _, f := range results {
		was := f.key
		f.key = cmp.Or(moved[was], was)
		most := q.leasable(tx, &w.request)
		isSolo := false
		wanted := func(p *parcel) bool {
			isSolo = q.needsSolo(p) && !p.isPastTTL(tx)
			return p.state == ready || p.state == leaseExpired
		}
		admits := func(m message) bool {
			if isSolo && !budget.Spent() && !q.admitsSolo(&w.request, deliveries) {
				// The answer ends here, and the next one starts with this queue.
				budget.Messages = 0
				q.serveFirst()
			}
			most--
			if most < 0 {
				return false
			}
			fits := budget.Take(int(m.size))
			if fits && isSolo {
				budget.Messages = 0
			}
			return fits
		}
		q.claim(tx, f, wanted, admits, func(p *parcel, count int) {
			rest := p
			p = q.detachMarked(tx, p, count)
			if p != rest {
				moved[was] = q.keyOf(rest)
			}
			if p.isPastTTL(tx) {
				q.attach(tx, p, p.state)
				q.expireByTTL(tx, p)
			} else {
				deliveries = q.startLease(tx, &w.request, p, deliveries)
			}
		})
	}
	q.engine.saveIfBehind(tx)
	return deliveries
}
