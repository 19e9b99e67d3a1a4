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
func (fc *filteredConsumer) nextRange(tx *store.Tx) *scanRange {
	var r *scanRange
	for q, levels := range fc.pending {
		priority := core.MaxPriority
		for priority >= 0 && len(levels[priority]) == 0 {
			priority--
		}
		if priority < 0 || q.deleted {
			delete(fc.pending, q)
		} else if (r == nil || q.lastServed < r.queue.lastServed) && q.leasable(tx, &fc.request) > 0 {
			r = &scanRange{queue: q, priority: priority, Span: levels[priority][0]}
		}
	}
	if r == nil {
		return nil
	}

	q := r.queue
	q.serveLast()
	pending := &fc.pending[q][r.priority]
	*pending = (*pending)[1:]
	l := &q.levels[r.priority]
	r.prefix = q.key(tableReady, uint64(r.priority))
	r.floor = l.floor()
	l.leaseExpired.Ascend(r.First, func(first int64, p *parcel) bool {
		if first > r.Last {
			return false
		}
		if len(r.leaseExpired) == core.TimerParcels {
			// That is enough copying under the write lock. The rest of the range stays pending.
			addBounded(pending, first, r.Last)
			r.Last = first - 1
			return false
		}
		copied := &parcel{batch: p.batch, messages: slices.Clone(p.messages), stored: storedKeys{key: q.keyOf(p)}}
		r.leaseExpired = append(r.leaseExpired, copied)
		return true
	})
	return r
}

// scan finds up to most matches, outside the write lock. It narrows the range to the parcels that it has not
// finished.
func (fc *filteredConsumer) scan(r *scanRange, most int) (_ []scanResult, err error) {
	endScan := fc.scanner.beginScan(fc.engine.limits)
	defer endScan()
	snapshot := fc.engine.store.Snapshot()
	defer snapshot.Close()

	best := shortlist{most: most}
	unfinished := r.Last + 1
	// A parcel is scanned to its end or to a full answer, whatever the budget, so that each step makes progress.
	visit := func(p *parcel) (bool, error) {
		if best.isClosedAt(p.first()) || fc.scanner.isBudgetSpent() {
			unfinished = min(unfinished, p.first())
			return false, nil
		}
		passed, _, err := fc.scanner.match(snapshot, p, 0, most, false)
		if len(passed) > 0 {
			best.add(p.stored.key, passed)
			// The claim may not get them all, so the parcel is looked at again.
			unfinished = min(unfinished, p.first())
		}
		return err == nil, err
	}
	visitLeaseExpired := func(before int64) (more bool, err error) {
		more = true
		for more && err == nil && len(r.leaseExpired) > 0 && r.leaseExpired[0].first() < before {
			more, err = visit(r.leaseExpired[0])
			r.leaseExpired = r.leaseExpired[1:]
		}
		return more, err
	}

	// Merge the ready parcels with those whose leases expired, in the order of their first seqs.
	more := true
	if r.floor != 0 {
		from := withSeq(r.prefix, max(r.First, r.floor))
		err = r.queue.scanSnapshot(snapshot, r.prefix, from, func(p *parcel) (_ bool, err error) {
			if p.first() > r.Last {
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
		_, err = visitLeaseExpired(r.Last + 1)
	}

	r.First = unfinished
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
func (fc *filteredConsumer) claim(
	tx *store.Tx, r *scanRange, results []scanResult, budget *api.Budget, deliveries []delivery,
) []delivery {
	q := r.queue
	if q.deleted {
		return deliveries
	}
	if r.First <= r.Last {
		fc.pending.add(q, r.priority, r.Span)
	}
	q.advance(tx)

	// moved has the key that the rest of a parcel went to when its first messages were taken.
	moved := map[string]string{}
	for _, result := range results {
		was := result.key
		result.key = cmp.Or(moved[was], was)
		most := q.leasable(tx, &fc.request)
		isSolo := false
		wanted := func(p *parcel) bool {
			isSolo = q.needsSolo(p) && !p.isPastTTL(tx)
			return p.state == ready || p.state == leaseExpired
		}
		admits := func(m message) bool {
			if isSolo && !budget.Spent() && !q.admitsSolo(&fc.request, deliveries) {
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
		q.claim(tx, result, wanted, admits, func(p *parcel, count int) {
			rest := p
			p = q.detachMarked(tx, p, count)
			if p != rest {
				moved[was] = q.keyOf(rest)
			}
			if p.isPastTTL(tx) {
				q.attach(tx, p, p.state)
				q.expireByTTL(tx, p)
			} else {
				deliveries = q.startLease(tx, &fc.request, p, deliveries)
			}
		})
	}
	q.engine.saveIfBehind(tx)
	return deliveries
}
