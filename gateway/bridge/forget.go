package bridge

import (
	"math"
	"sync"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/store"
)

// idSweeps orders the targets that remember ids by when some of those can be deleted.
type idSweeps struct {
	// running admits one ForgetOldIDs at a time. The rest is guarded by the writer's turn.
	running sync.Mutex
	byID    map[store.ResourceID]*idSweep
	due     store.Deadlines[store.ResourceID, int64]
}

type idSweep struct {
	dedupTarget
	// oldest is a time that none of its ids is older than. A sweep sets it to noIDs, and lowers it for each that stays.
	oldest int64
}

const noIDs = math.MaxInt64

// note records that a target has an id from a time.
func (s *idSweeps) note(target dedupTarget, at int64) {
	sweep := s.byID[target.id]
	if sweep == nil {
		sweep = &idSweep{oldest: noIDs}
		s.byID[target.id] = sweep
	}
	if at >= sweep.oldest && target == sweep.dedupTarget {
		return
	}
	sweep.dedupTarget, sweep.oldest = target, min(sweep.oldest, at)
	if sweep.oldest != noIDs {
		// Waiting until the oldest is half a window overdue has each id looked at about three times.
		s.due.Set(target.id, sweep.oldest+int64(target.window+target.window/2))
	}
}

// follow is for a target whose window may have changed.
func (s *idSweeps) follow(target dedupTarget) {
	if s.byID[target.id] != nil {
		s.note(target, noIDs)
	}
}

func (s *idSweeps) remove(id store.ResourceID) {
	delete(s.byID, id)
	s.due.Remove(id)
}

// ForgetOldIDs deletes the ids that are past their window.
func (b *Bridge) ForgetOldIDs() error {
	b.sweeps.running.Lock()
	defer b.sweeps.running.Unlock()
	var due []dedupTarget
	var now int64
	err := b.Store.Do(func(tx *store.Tx) error {
		now = tx.Now()
		for id, ok := b.sweeps.due.TakeDue(now); ok; id, ok = b.sweeps.due.TakeDue(now) {
			sweep := b.sweeps.byID[id]
			due, sweep.oldest = append(due, sweep.dedupTarget), noIDs
		}
		return nil
	})
	for i, target := range due {
		for from := target.prefix(); err == nil && from != ""; {
			from, err = b.forgetSome(target, from, now-int64(target.window))
		}
		if err != nil {
			b.sweepAgain(due[i:])
			break
		}
	}
	return err
}

// sweepAgain leaves targets whose sweep has failed, as on a full disk, to the next call.
func (b *Bridge) sweepAgain(targets []dedupTarget) {
	// A store that has stopped sweeps all at its next start.
	_, _ = b.Store.Inspect(func(*store.Tx) error {
		for _, target := range targets {
			if sweep := b.sweeps.byID[target.id]; sweep != nil {
				b.sweeps.note(sweep.dedupTarget, 0)
			}
		}
		return nil
	})
}

// forgetSome looks at a bounded number of ids outside the writer's turn, and returns where to go on.
func (b *Bridge) forgetSome(target dedupTarget, from string, cutoff int64) (next string, err error) {
	var expired []string
	oldestKept, seen := int64(noIDs), 0
	snapshot := b.Store.Snapshot()
	err = snapshot.Scan(target.prefix(), from, func(key string, value []byte) bool {
		seen++
		if seen > core.SweepKeys {
			next = key
		} else if at := storedAt(value); at <= cutoff {
			expired = append(expired, key)
		} else {
			oldestKept = min(oldestKept, at)
		}
		return next == ""
	})
	snapshot.Close()
	if err != nil {
		return "", err
	}
	return next, b.Store.Do(func(tx *store.Tx) error {
		sweep := b.sweeps.byID[target.id]
		if sweep == nil {
			return nil // the target has been deleted
		}
		b.sweeps.note(sweep.dedupTarget, oldestKept)
		if next == "" && sweep.oldest == noIDs {
			b.sweeps.remove(target.id)
		}
		for _, key := range expired {
			// The id may have been published again since the snapshot.
			if value := tx.Get(key); value != nil && storedAt(value) <= cutoff {
				tx.Delete(key)
			}
		}
		return nil
	})
}
