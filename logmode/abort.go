package logmode

import (
	"cmp"
	"errors"
	"slices"
	"sync"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/store"
)

// One step of removal looks at this many index entries, and loads this many bytes of batches, over all its claims.
const (
	removalEntries = 1024
	removalBytes   = 16 << 20
)

// abortQueue has the claims whose abort is on disk, and whose records are not all removed yet.
type abortQueue struct {
	// running admits one RemoveAborted at a time. The write lock guards claims.
	running sync.Mutex
	claims  []*claim
	wanted  store.Signal
}

func (q *abortQueue) add(claims ...*claim) {
	q.claims = append(q.claims, claims...)
	q.wanted.Send()
}

// take removes the claims for one step: the first, and others of its log. They are of different partitions, so that
// their plans cannot touch the same index entry.
func (q *abortQueue) take() (taken []*claim) {
	const claimsPerStep = 256
	seen := map[*partition]bool{}
	q.claims = slices.DeleteFunc(q.claims, func(c *claim) bool {
		p := c.partition
		fits := len(taken) == 0 || len(taken) < claimsPerStep && p.log == taken[0].partition.log && !seen[p]
		if fits {
			taken = append(taken, c)
			seen[p] = true
		}
		return fits
	})
	return taken
}

// RemoveAbortedWanted fires when RemoveAborted has something to do. Readers wait for that work.
func (e *Engine) RemoveAbortedWanted() store.Signal { return e.aborts.wanted }

// RemoveAborted removes the records of aborted transactions, and lets readers go on past them. Claims take turns, so a
// huge transaction does not hold up small ones. Those that meet an error are left for the next call.
func (e *Engine) RemoveAborted() (err error) {
	q := &e.aborts
	q.running.Lock()
	defer q.running.Unlock()
	var unfinished, failed []*claim
	for {
		var taken []*claim
		_, stopped := e.store.Inspect(func(*store.Tx) error {
			q.claims = append(q.claims, unfinished...)
			taken = q.take()
			if len(taken) == 0 {
				q.claims = failed
			}
			return nil
		})
		if len(taken) == 0 {
			return cmp.Or(stopped, err)
		}

		l := taken[0].partition.log
		removals, stepErr := l.removeAborted(taken)
		unfinished = nil
		if errors.Is(stepErr, core.NotFound) {
			continue // the log has been deleted
		}
		for _, r := range removals {
			if cause := cmp.Or(stepErr, r.err); cause != nil {
				failed = append(failed, r.claim)
				err = cmp.Or[error](err, core.AsError(cause).In("an aborted transaction in log %q", l.Name))
			} else if !r.finished {
				unfinished = append(unfinished, r.claim)
			}
		}
	}
}

// removeAborted takes one bounded step for some claims, and returns what became of each.
func (l *Log) removeAborted(claims []*claim) ([]removal, error) {
	l.rewriteMu.Lock()
	defer l.rewriteMu.Unlock()

	removals := make([]removal, len(claims))
	budget := removalBudget{entries: removalEntries, bytes: removalBytes}
	snapshot := l.engine.store.Snapshot()
	for i, c := range claims {
		r := &removals[i]
		*r = removal{claim: c, snapshot: snapshot, budget: &budget, reached: c.removedTo}
		if !budget.isSpent() {
			r.err = r.plan()
		}
	}
	snapshot.Close()

	return removals, l.update(func(tx *store.Tx) {
		for i := range removals {
			if removals[i].err == nil {
				removals[i].apply(tx)
			}
		}
	})
}

// removalBudget is the work that a step may still do.
type removalBudget struct{ entries, bytes int }

func (b *removalBudget) isSpent() bool { return b.entries <= 0 || b.bytes <= 0 }

// removal is one step in removing the records of an aborted claim. It only edits index entries and copies no record,
// so it needs no room on a full disk. The store's repacking frees the space in batches that other messages keep alive.
type removal struct {
	// claim is read outside the write lock. Once it is aborted, only its removals change it.
	claim    *claim
	snapshot *store.Snapshot
	budget   *removalBudget

	// The plan: the entries in old give way to those in rest, which leaves no record before the offset reached.
	old, rest []indexEntry
	reached   int64
	finished  bool
	err       error
}

func (r *removal) plan() error {
	for !r.finished && !r.budget.isSpent() {
		spans, err := r.nextSpans()
		for err == nil && len(spans) > 0 && !r.budget.isSpent() {
			spans, err = r.planAdjacent(spans)
		}
		if err != nil {
			return err
		}
		r.finished = r.reached > r.claim.last()
	}
	return nil
}

// nextSpans returns the claim's offsets from reached on, as far as one stored value has them.
func (r *removal) nextSpans() (store.Spans, error) {
	c := r.claim
	spans, intact := c.spans, true
	var err error
	if c.spills > 0 {
		err = r.snapshot.Scan(c.spansKey(), c.spansKey(uint64(r.reached)), func(_ string, value []byte) bool {
			spans, intact = decodeSpans(value)
			return false
		})
	}
	if !intact {
		return nil, store.Damagef("the list of its offsets is damaged")
	}
	r.budget.entries--
	return spansFrom(spans, r.reached), err
}

// planAdjacent plans the removal of the first spans, until it meets an index entry that has none of them. It returns
// the spans that are left.
func (r *removal) planAdjacent(spans store.Spans) (store.Spans, error) {
	end := spans[len(spans)-1].Last + 1
	stopped := false
	err := r.claim.partition.scanIndex(r.snapshot, spans[0].First, func(entry indexEntry) bool {
		r.budget.entries--
		touched := spans.Touches(entry.runs[0].offset, entry.last())
		if touched {
			r.edit(entry, spans)
		}
		spans = spansFrom(spans, entry.last()+1)
		stopped = !touched || len(spans) == 0 || r.budget.isSpent()
		return !stopped
	})
	if !stopped || len(spans) == 0 {
		r.reached = end
		return nil, err
	}
	r.reached = spans[0].First
	return spans, err
}

// edit plans the removal of the spans from one index entry.
func (r *removal) edit(entry indexEntry, spans store.Spans) {
	if n := len(r.old); n > 0 && r.old[n-1].last() == entry.last() {
		// The spans of two stored values meet in this entry, so it is edited twice.
		entry = r.rest[n-1]
		r.rest = r.rest[:n-1]
	} else {
		r.old = append(r.old, entry)
	}

	var rest indexEntry
	all := store.Spans{{First: entry.runs[0].offset, Last: entry.last()}}
	if len(all.Without(spans)) > 0 {
		// A damaged batch must not keep readers waiting. Without it, the bytes are divided by the count of messages.
		batch, _ := r.snapshot.Batch(entry.batch)
		if batch != nil {
			r.budget.bytes -= len(batch.Data)
		}
		rest = entry.without(batch, func(m run) bool { return spans.Touches(m.offset, m.offset) })
	}
	r.rest = append(r.rest, rest)
}

func (r *removal) apply(tx *store.Tx) {
	c := r.claim
	for _, old := range r.old {
		c.partition.removeEntry(tx, old)
	}
	for _, rest := range r.rest {
		if len(rest.runs) > 0 {
			c.partition.insertEntry(tx, rest)
		}
	}
	if r.finished {
		c.release(tx)
	} else if r.reached > c.removedTo {
		c.removedTo = r.reached
		c.touch(tx)
	}
}

// spansFrom returns the part of the spans from an offset on.
func spansFrom(spans store.Spans, offset int64) store.Spans {
	for len(spans) > 0 && spans[0].Last < offset {
		spans = spans[1:]
	}
	if len(spans) > 0 && spans[0].First < offset {
		spans = slices.Clone(spans)
		spans[0].First = offset
	}
	return spans
}
