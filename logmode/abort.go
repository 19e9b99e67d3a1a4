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

// maxAbortedClaims is how many claims may wait for their removal before transactions have to wait too.
const maxAbortedClaims = 1 << 16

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

func (q *abortQueue) isFull() bool { return len(q.claims) >= maxAbortedClaims }

// take removes the claims for one step: the first, and others of its log.
func (q *abortQueue) take() (taken []*claim) {
	const claimsPerStep = 256
	q.claims = slices.DeleteFunc(q.claims, func(c *claim) bool {
		fits := len(taken) == 0 || len(taken) < claimsPerStep && c.partition.log == taken[0].partition.log
		if fits {
			taken = append(taken, c)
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
	step := &removalStep{
		snapshot: l.engine.store.Snapshot(),
		entries:  removalEntries,
		bytes:    removalBytes,
		edits:    map[address]*entryEdit{},
	}
	for i, c := range claims {
		r := &removals[i]
		*r = removal{removalStep: step, claim: c, reached: c.removedTo}
		if !step.isSpent() {
			r.err = r.plan()
		}
	}
	step.snapshot.Close()

	return removals, l.update(func(tx *store.Tx) {
		step.applyEdits(tx, l)
		for i := range removals {
			if removals[i].err == nil {
				removals[i].advance(tx)
			}
		}
	})
}

// removalStep is what the removals of one step share. It only edits index entries and copies no record, so it needs no
// room on a full disk. The store's repacking frees the space in batches that other messages keep alive.
type removalStep struct {
	snapshot *store.Snapshot
	// entries and bytes are the work that it may still do.
	entries, bytes int
	// edits is the plan, by the last message of each stored entry. Several claims may have records in one entry.
	edits map[address]*entryEdit
}

// entryEdit replaces a stored index entry with what is left of it, which may be nothing.
type entryEdit struct{ old, rest indexEntry }

func (s *removalStep) isSpent() bool { return s.entries <= 0 || s.bytes <= 0 }

func (s *removalStep) applyEdits(tx *store.Tx, l *Log) {
	for last, edit := range s.edits {
		p := l.partitions[last.partition]
		p.removeEntry(tx, edit.old)
		if len(edit.rest.runs) > 0 {
			p.insertEntry(tx, edit.rest)
		}
	}
}

// removal is one claim's part of a step.
type removal struct {
	*removalStep
	// claim is read outside the write lock. Once it is aborted, only its removals change it.
	claim *claim

	// The step's edits leave none of its records before the offset reached.
	reached  int64
	finished bool
	err      error
}

func (r *removal) plan() error {
	for !r.finished && !r.isSpent() {
		spans, err := r.nextSpans()
		for err == nil && len(spans) > 0 && !r.isSpent() {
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
	r.entries--
	return spansFrom(spans, r.reached), err
}

// planAdjacent plans the removal of the first spans, until it meets an index entry that has none of them. It returns
// the spans that are left.
func (r *removal) planAdjacent(spans store.Spans) (store.Spans, error) {
	end := spans[len(spans)-1].Last + 1
	stopped := false
	err := r.claim.partition.scanIndex(r.snapshot, spans[0].First, func(entry indexEntry) bool {
		r.entries--
		touched := spans.Touches(entry.runs[0].offset, entry.last())
		if touched {
			r.edit(entry, spans)
		}
		spans = spansFrom(spans, entry.last()+1)
		stopped = !touched || len(spans) == 0 || r.isSpent()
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
	last := address{r.claim.partition.index, entry.last()}
	edit := r.edits[last]
	if edit == nil {
		edit = &entryEdit{old: entry, rest: entry}
		r.edits[last] = edit
	}

	rest := &edit.rest
	if len(rest.runs) == 0 || len(store.Spans{{First: rest.runs[0].offset, Last: rest.last()}}.Without(spans)) == 0 {
		*rest = indexEntry{}
		return
	}
	// A damaged batch must not keep readers waiting. Without it, the bytes are divided by the count of messages.
	batch, _ := r.snapshot.Batch(entry.batch)
	if batch != nil {
		r.bytes -= len(batch.Data)
	}
	*rest = rest.without(batch, func(m run) bool { return spans.Touches(m.offset, m.offset) })
}

// advance records how far the claim has been removed, in the update that applies the step's edits.
func (r *removal) advance(tx *store.Tx) {
	c := r.claim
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
