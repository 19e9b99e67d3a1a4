package brokermode

import (
	"cmp"
	"context"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/internal/memory"
)

// watcher is an order with a filter. It scans outside the writer's turn and
// claims what matches inside one. It remembers which seqs it has yet to look
// at, so a backlog that does not match is scanned once and not at each wake.
type watcher struct {
	engine  *Engine
	order   order
	sifter  sifter
	signal  store.Signal
	present *consumer
	// A round goes through unseen. What arrives meanwhile waits in news for the
	// next, so that a round ends however busy the queue is. The turn guards both.
	unseen, news backlog
}

// backlog is the seqs that a watcher has yet to look at, by queue and priority.
type backlog map[*Queue]*[core.MaxPriority + 1]seqRanges

func (b backlog) add(q *Queue, priority int, r seqRange) {
	if b[q] == nil {
		b[q] = new([core.MaxPriority + 1]seqRanges)
	}
	b[q][priority].add(r.low, r.high)
}

func (b backlog) addAll(q *Queue, lanes *[core.MaxPriority + 1]seqRanges) {
	for priority, ranges := range lanes {
		for _, r := range ranges {
			b.add(q, priority, r)
		}
	}
}

func (e *Engine) watch(tx *store.Tx, o *order) *watcher {
	w := &watcher{
		engine: e, order: *o, sifter: sifter{filter: o.filter}, signal: store.NewSignal(),
		unseen: backlog{}, news: backlog{},
	}
	if q := o.queue; q != nil {
		q.watchers[w], w.present = struct{}{}, q.consumer(tx, o.consumer)
		w.present.waiting++
		w.startOn(tx, q)
		return w
	}
	e.audienceOf(o.selector.pattern).watchers[w] = struct{}{}
	search := e.searchStocked(tx, o.selector.pattern)
	for q := nextStocked(&search); q != nil; q = nextStocked(&search) {
		w.startOn(tx, q)
	}
	return w
}

func (w *watcher) startOn(tx *store.Tx, q *Queue) {
	q.advance(tx)
	for priority := range q.lanes {
		if l := &q.lanes[priority]; l.floor() != 0 || l.lapsed.Len() > 0 {
			w.unseen.add(q, priority, seqRange{1, q.nextSeq - 1})
		}
	}
}

func (w *watcher) stop(tx *store.Tx) error {
	if q := w.order.queue; q != nil {
		delete(q.watchers, w)
		w.present.stopWaiting(tx)
	} else {
		delete(w.engine.audienceOf(w.order.selector.pattern).watchers, w)
		w.engine.dropIfEmpty(w.order.selector.pattern)
	}
	w.engine.attend(tx, &w.order)
	return nil
}

// tellWatchers passes on what became deliverable in this entry. Any change may also have opened the queue to one.
func (q *Queue) tellWatchers(audiences []*audience) {
	tell := func(w *watcher) {
		w.news.addAll(q, &q.fresh)
		if w.news[q] != nil || w.unseen[q] != nil {
			w.signal.Send()
		}
	}
	for w := range q.watchers {
		tell(w)
	}
	for _, a := range audiences {
		for w := range a.watchers {
			tell(w)
		}
	}
	for priority := range q.fresh {
		q.fresh[priority] = q.fresh[priority][:0]
	}
}

func (w *watcher) startRound() {
	for q, lanes := range w.news {
		w.unseen.addAll(q, lanes)
	}
	clear(w.news)
}

// next returns what matches, as much as fits, once it has any and has looked at
// all there is or has scanned enough for one answer. The leases are then on disk.
func (w *watcher) next(ctx context.Context, patience *store.Patience) ([]pick, error) {
	var picks []pick
	var s *stint
	var finds []find
	var budget api.Budget
	w.sifter.owner = memory.HoldOf(ctx).Messages()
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
			} else {
				w.startRound()
			}
			s = nil
			if !budget.Spent() && ctx.Err() == nil && (len(picks) == 0 || !w.sifter.isTired()) {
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
