package bridge

import (
	"math"
	"sync"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/store"
)

// idSweeps schedules the deletion of expired ids. It orders the dedup targets by when they are next worth sweeping.
type idSweeps struct {
	// running admits one ForgetOldIDs at a time. The rest is guarded by the write lock.
	running sync.Mutex
	byID    map[store.ResourceID]*idSweep
	due     store.Deadlines[store.ResourceID, int64]
}

type idSweep struct {
	dedupTarget
	// oldest is a lower bound on the times of the target's ids. A sweep resets it to noIDs, and then lowers it for
	// each id that stays.
	oldest int64
}

const noIDs = math.MaxInt64

// note records that a target has an id that was stored at the given time, and schedules its sweep.
func (s *idSweeps) note(target dedupTarget, at int64) {
	sweep := s.byID[target.id]
	if sweep == nil {
		sweep = &idSweep{oldest: noIDs}
		s.byID[target.id] = sweep
	}
	if at >= sweep.oldest && target == sweep.dedupTarget {
		return
	}
	sweep.dedupTarget = target
	sweep.oldest = min(sweep.oldest, at)
	if sweep.oldest != noIDs {
		// Waiting until the oldest id is half a window overdue means that each id is scanned about three times.
		s.due.Set(target.id, sweep.oldest+int64(target.window+target.window/2))
	}
}

// follow reschedules a target whose window may have changed.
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
		for {
			id, ok := b.sweeps.due.TakeDue(now)
			if !ok {
				return nil
			}
			sweep := b.sweeps.byID[id]
			due = append(due, sweep.dedupTarget)
			sweep.oldest = noIDs
		}
	})

	for i, target := range due {
		for from := target.prefix(); err == nil && from != ""; {
			from, err = b.sweepSome(target, from, now-int64(target.window))
		}
		if err != nil {
			b.sweepAgain(due[i:])
			break
		}
	}
	return err
}

// sweepAgain reschedules targets whose sweep has failed, as on a full disk, for the next call.
func (b *Bridge) sweepAgain(targets []dedupTarget) {
	// This fails only if the store has stopped, and every target is swept after a restart.
	_, _ = b.Store.Inspect(func(*store.Tx) error {
		for _, target := range targets {
			if sweep := b.sweeps.byID[target.id]; sweep != nil {
				b.sweeps.note(sweep.dedupTarget, 0)
			}
		}
		return nil
	})
}

// sweepSome scans a bounded number of ids in a snapshot, and then deletes the expired ones under the write lock.
// It returns the key to continue from, or "" at the end.
func (b *Bridge) sweepSome(target dedupTarget, from string, cutoff int64) (next string, err error) {
	var expired []string
	oldestKept := int64(noIDs)
	seen := 0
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
