package logmode

import (
	"errors"
	"maps"
	"math"
	"slices"
	"sync"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/store"
)

// Times at which background work is due.
const (
	atOnce = math.MinInt64
	never  = math.MaxInt64
)

// scheduler finds the logs that need one kind of background work. It looks only at those that have changed and those
// whose timer has run out, so an idle log costs nothing.
type scheduler struct {
	// running admits one run at a time. The write lock guards the rest.
	running sync.Mutex
	changed map[*Log]struct{}
	// timers has the logs that have work in the future, by its time in Unix nanoseconds.
	timers store.Deadlines[*Log, int64]
}

func newScheduler() *scheduler { return &scheduler{changed: map[*Log]struct{}{}} }

// note makes the next run look at a log.
func (sc *scheduler) note(l *Log) { sc.changed[l] = struct{}{} }

func (sc *scheduler) setTimer(l *Log, at int64) {
	if at == never {
		sc.timers.Remove(l)
	} else {
		sc.timers.Set(l, at)
	}
}

// run calls work for each log whose work is due. dueAt runs under the write lock, and work outside it.
func (sc *scheduler) run(s *store.Store, dueAt func(*Log) int64, work func(*Log) error) error {
	sc.running.Lock()
	defer sc.running.Unlock()
	picked, err := sc.pick(s, dueAt)
	for _, l := range picked {
		workErr := work(l)
		// NotFound means that the log was deleted in the meantime.
		if workErr != nil && !errors.Is(workErr, core.NotFound) {
			err = errors.Join(err, core.AsError(workErr).In("log %q", l.Name))
		}
	}
	return err
}

// pick returns the logs whose work is due, and sets the timers of the others that it looks at. It releases the write
// lock now and then, so that many logs do not hold up the writers.
func (sc *scheduler) pick(s *store.Store, dueAt func(*Log) int64) (picked []*Log, err error) {
	const logsPerLock = 256
	var changed map[*Log]struct{}
	_, err = s.Inspect(func(*store.Tx) error {
		changed = sc.changed
		sc.changed = map[*Log]struct{}{}
		return nil
	})
	pending := slices.Collect(maps.Keys(changed))

	for more := true; more && err == nil; {
		_, err = s.Inspect(func(tx *store.Tx) error {
			for range logsPerLock {
				var l *Log
				if len(pending) > 0 {
					l, pending = pending[0], pending[1:]
				} else {
					l, more = sc.timers.TakeDue(tx.Now())
				}
				if !more {
					break
				}

				at := int64(never)
				if !l.deleted {
					at = dueAt(l)
				}
				if at <= tx.Now() {
					picked = append(picked, l)
					// It needs no timer: the next run looks at it again, and sees what work is left.
					at = never
					sc.note(l)
				}
				sc.setTimer(l, at)
			}
			return nil
		})
	}
	return picked, err
}

// noteSettings makes retention and compaction look at a log that was loaded, changed or deleted.
func (l *Log) noteSettings() {
	l.mayBeTooLarge.Store(true)
	l.engine.retention.note(l)
	l.engine.compaction.note(l)
}

// noteMessages makes retention and compaction look at a log whose messages on disk have changed.
func (l *Log) noteMessages() {
	if l.Settings.MaxAge != nil || l.Settings.MaxBytes != nil || l.Settings.MaxPartitionBytes != nil {
		l.mayBeTooLarge.Store(true)
		l.engine.retention.note(l)
	}
	if *l.Settings.IndexKeys {
		l.engine.compaction.note(l)
	}
}
