package brokermode

import (
	"cmp"
	"errors"
	"slices"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
)

// stint is one slice of a watcher's scan.
type stint struct {
	queue    *Queue
	priority int
	seqRange
	// The stored parcels lie on shelf from floor on. lapsed holds copies of the others.
	shelf  string
	floor  int64
	lapsed []*parcel
}

// choose takes the next range to scan: of the queue served longest ago, its highest priority.
func (w *watcher) choose(tx *store.Tx) *stint {
	var s *stint
	for q, lanes := range w.unseen {
		priority := core.MaxPriority
		for priority >= 0 && len(lanes[priority]) == 0 {
			priority--
		}
		if priority < 0 || q.deleted {
			delete(w.unseen, q)
		} else if (s == nil || q.lastServed < s.queue.lastServed) && q.leasable(tx, &w.order) > 0 {
			s = &stint{queue: q, priority: priority, seqRange: lanes[priority][0]}
		}
	}
	if s == nil {
		return nil
	}
	q, unseen := s.queue, &w.unseen[s.queue][s.priority]
	q.serveLast()
	*unseen = (*unseen)[1:]
	l := &q.lanes[s.priority]
	s.shelf, s.floor = q.key(tableReady, uint64(s.priority)), l.floor()
	l.lapsed.Ascend(s.low, func(first int64, p *parcel) bool {
		if first <= s.high && len(s.lapsed) == core.TimerParcels {
			unseen.add(first, s.high)
			s.high = first - 1
		}
		if first <= s.high {
			s.lapsed = append(s.lapsed, &parcel{batch: p.batch, members: slices.Clone(p.members), stored: footprint{key: q.keyOf(p)}})
		}
		return first <= s.high
	})
	return s
}

// scan finds up to most matches, and narrows the stint to the parcels that it has not finished.
func (w *watcher) scan(s *stint, most int) (_ []find, err error) {
	defer w.sifter.beginScan(w.engine.limits)()
	best := shortlist{most: most}
	snapshot := w.engine.store.Snapshot()
	defer snapshot.Close()
	unfinished := s.high + 1
	// A parcel is sifted to its end or to a full answer, so that a slice always gets somewhere.
	visit := func(p *parcel) (bool, error) {
		if best.isClosedAt(p.first()) || w.sifter.isTired() {
			unfinished = min(unfinished, p.first())
			return false, nil
		}
		passed, _, err := w.sifter.sift(snapshot, p, 0, most, false)
		if len(passed) > 0 {
			best.add(p.stored.key, passed)
			// The claim may not get them all, so the parcel is looked at again.
			unfinished = min(unfinished, p.first())
		}
		return err == nil, err
	}
	visitLapsed := func(before int64) (more bool, err error) {
		for more = true; more && err == nil && len(s.lapsed) > 0 && s.lapsed[0].first() < before; s.lapsed = s.lapsed[1:] {
			more, err = visit(s.lapsed[0])
		}
		return more, err
	}
	more := true
	if s.floor != 0 {
		err = s.queue.scanSnapshot(snapshot, s.shelf, withSeq(s.shelf, max(s.low, s.floor)), func(p *parcel) (_ bool, err error) {
			if p.first() > s.high {
				return false, nil
			}
			if more, err = visitLapsed(p.first()); more && err == nil {
				more, err = visit(p)
			}
			return more, err
		})
	}
	if more && err == nil {
		_, err = visitLapsed(s.high + 1)
	}
	s.low = unfinished
	if errors.Is(err, core.Damaged) && len(best.matches) > 0 {
		err = nil // it is met again after these
	}
	return best.finds(), err
}

// shortlist keeps the matches with the lowest seqs, in order, since parcels may interleave.
type shortlist struct {
	most    int
	matches []match
}

type match struct {
	member
	// key is that of its parcel.
	key string
}

// isClosedAt reports that no message from that seq on can get in.
func (s *shortlist) isClosedAt(seq int64) bool {
	return len(s.matches) == s.most && s.matches[s.most-1].seq < seq
}

func (s *shortlist) add(key string, members []member) {
	from, _ := slices.BinarySearchFunc(s.matches, members[0].seq, func(m match, seq int64) int { return cmp.Compare(m.seq, seq) })
	for _, m := range members {
		s.matches = append(s.matches, match{m, key})
	}
	slices.SortFunc(s.matches[from:], func(a, b match) int { return cmp.Compare(a.seq, b.seq) })
	s.matches = s.matches[:min(s.most, len(s.matches))]
}

func (s *shortlist) finds() (finds []find) {
	for i, m := range s.matches {
		if i == 0 || m.key != s.matches[i-1].key {
			finds = append(finds, find{key: m.key})
		}
		last := &finds[len(finds)-1]
		last.members = append(last.members, m.member)
	}
	return finds
}

// claim leases what the scan found, and notes what is left of the stint.
func (w *watcher) claim(tx *store.Tx, s *stint, finds []find, budget *api.Budget, picks []pick) []pick {
	q := s.queue
	if q.deleted {
		return picks
	}
	if s.low <= s.high {
		w.unseen.add(q, s.priority, s.seqRange)
	}
	q.advance(tx)
	// moved has the key that the rest of a parcel went to when its first members were taken.
	moved := map[string]string{}
	for _, f := range finds {
		was := f.key
		f.key = cmp.Or(moved[was], was)
		most := q.leasable(tx, &w.order)
		isSolo := false
		q.claim(tx, f, func(p *parcel) bool {
			isSolo = q.needsSolo(p) && !p.hasExpired(tx)
			return p.state == ready || p.state == lapsed
		}, func(m member) bool {
			if isSolo && !budget.Spent() && !q.admitsSolo(&w.order, picks) {
				// The answer ends here, and the next one starts with this queue.
				budget.Messages = 0
				q.serveFirst()
			}
			most--
			if most < 0 || !budget.Take(int(m.size)) {
				return false
			}
			if isSolo {
				budget.Messages = 0
			}
			return true
		}, func(p *parcel, count int) {
			rest := p
			p = q.detachPicked(tx, p, count)
			if p != rest {
				moved[was] = q.keyOf(rest)
			}
			if p.hasExpired(tx) {
				q.attach(tx, p, p.state)
				q.expire(tx, p)
			} else {
				picks = q.grant(tx, &w.order, p, picks)
			}
		})
	}
	q.engine.saveIfBehind(tx)
	return picks
}
