package brokermode

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
)

// watcher is an order with a filter. It scans outside the writer's turn and
// claims what matches inside one. It remembers which seqs it has yet to look
// at, so a backlog that does not match is scanned once and not at each wake.
type watcher struct {
	engine *Engine
	order  order
	sifter sifter
	signal store.Signal
	// unseen is guarded by the turn.
	unseen  map[*Queue]*[core.MaxPriority + 1]seqRanges
	present *consumer
}

func (e *Engine) watch(tx *store.Tx, o *order) *watcher {
	w := &watcher{
		engine: e, order: *o, sifter: sifter{filter: o.filter}, signal: store.NewSignal(),
		unseen: map[*Queue]*[core.MaxPriority + 1]seqRanges{},
	}
	if q := o.queue; q != nil {
		q.watchers[w], w.present = struct{}{}, q.consumer(tx, o.consumer)
		w.present.waiting++
		w.startOn(tx, q)
		return w
	}
	e.patternWatchers[w] = struct{}{}
	for _, q := range e.All {
		if o.selector.covers(q) {
			w.startOn(tx, q)
		}
	}
	return w
}

func (w *watcher) startOn(tx *store.Tx, q *Queue) {
	q.advance(tx)
	for priority := range q.lanes {
		if l := &q.lanes[priority]; l.floor() != 0 || l.lapsed.Len() > 0 {
			w.expect(q, priority, seqRange{1, q.nextSeq - 1})
		}
	}
}

func (w *watcher) expect(q *Queue, priority int, r seqRange) {
	if w.unseen[q] == nil {
		w.unseen[q] = new([core.MaxPriority + 1]seqRanges)
	}
	w.unseen[q][priority].add(r.low, r.high)
}

func (w *watcher) stop(tx *store.Tx) error {
	if q := w.order.queue; q != nil {
		delete(q.watchers, w)
		w.present.stopWaiting(tx)
	}
	delete(w.engine.patternWatchers, w)
	return nil
}

// tellWatchers passes on what became deliverable in this entry. Any change may also have opened the queue to one.
func (q *Queue) tellWatchers() {
	tell := func(w *watcher) {
		for priority, ranges := range q.fresh {
			for _, r := range ranges {
				w.expect(q, priority, r)
			}
		}
		if w.unseen[q] != nil {
			w.signal.Send()
		}
	}
	for w := range q.watchers {
		tell(w)
	}
	for w := range q.engine.patternWatchers {
		if w.order.selector.covers(q) {
			tell(w)
		}
	}
	for priority := range q.fresh {
		q.fresh[priority] = q.fresh[priority][:0]
	}
}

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

// next returns what matches, as much as fits, once it has any and has looked at
// all there is or has scanned enough for one answer. The leases are then on disk.
func (w *watcher) next(ctx context.Context, patience *store.Patience) ([]pick, error) {
	var picks []pick
	var s *stint
	var finds []find
	var budget api.Budget
	for w.sifter.startSlice(); ; {
		err := w.engine.store.Do(func(tx *store.Tx) error {
			if q := w.order.queue; q != nil && q.deleted {
				return q.errDeleted()
			}
			if len(picks) == 0 {
				budget = w.order.room()
			}
			if s != nil {
				picks = w.claim(tx, s, finds, &budget, picks)
			}
			if s = nil; !budget.Spent() && ctx.Err() == nil && (len(picks) == 0 || !w.sifter.isTired()) {
				s = w.choose(tx)
			}
			return nil
		})
		switch {
		case err != nil:
			return nil, err
		case s != nil:
			if w.sifter.isTired() {
				w.sifter.startSlice()
			}
			if finds, err = w.scan(s, budget.Messages); err != nil && len(picks) == 0 {
				return nil, err
			}
		case ctx.Err() != nil:
			return nil, cmp.Or(w.engine.giveBack(w.order.selector, picks), store.Interrupted(ctx))
		case len(picks) > 0:
			return picks, nil
		default:
			if again, err := patience.Await(ctx, w.signal); !again {
				return nil, err
			}
		}
	}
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
	w.engine.turns++
	q.lastServed, *unseen = w.engine.turns, (*unseen)[1:]
	l := &q.lanes[s.priority]
	s.shelf, s.floor = q.key(tableReady, uint64(s.priority)), l.floor()
	l.lapsed.Ascend(s.low, func(first int64, p *parcel) bool {
		if first <= s.high && len(s.lapsed) == core.TimerParcels {
			unseen.add(first, s.high)
			s.high = first - 1
		}
		if first <= s.high {
			s.lapsed = append(s.lapsed, &parcel{batch: p.batch, members: slices.Clone(p.members)})
		}
		return first <= s.high
	})
	return s
}

// scan finds up to most matches, and narrows the stint to the parcels that it has not finished.
func (w *watcher) scan(s *stint, most int) (finds []find, err error) {
	snapshot := w.engine.store.Snapshot()
	defer snapshot.Close()
	unfinished := s.high + 1
	// A parcel is sifted to its end or to a full answer, so that a slice always gets somewhere.
	visit := func(p *parcel) (bool, error) {
		if most == 0 || w.sifter.isTired() {
			unfinished = min(unfinished, p.first())
			return false, nil
		}
		passed, _, err := w.sifter.sift(snapshot, p, 0, most, false)
		if len(passed) > 0 {
			finds, most = append(finds, find{key: p.stored.key, members: passed}), most-len(passed)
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
	if s.low = unfinished; errors.Is(err, core.Damaged) && len(finds) > 0 {
		err = nil // it is met again after these
	}
	return finds, err
}

// claim leases what the scan found, and notes what is left of the stint.
func (w *watcher) claim(tx *store.Tx, s *stint, finds []find, budget *api.Budget, picks []pick) []pick {
	q := s.queue
	if q.deleted {
		return picks
	}
	if s.low <= s.high {
		w.expect(q, s.priority, s.seqRange)
	}
	q.advance(tx)
	for _, f := range finds {
		most := q.leasable(tx, &w.order)
		q.claim(tx, f, func(p *parcel) bool { return p.state == ready || p.state == lapsed }, func(m member) bool {
			most--
			return most >= 0 && budget.Take(int(m.size))
		}, func(p *parcel, count int) {
			if p = q.detachPicked(tx, p, count); p.hasExpired(tx) {
				q.attach(tx, p, p.state)
				q.expire(tx, p)
			} else {
				picks = q.grant(tx, &w.order, p, picks)
			}
		})
	}
	return picks
}
