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

// agenda finds the logs that need one kind of background work. It looks only at those that have changed
// and those whose time has come, so a log that is idle costs nothing.
type agenda struct {
	// running admits one run at a time. The rest is guarded by the writer's turn.
	running sync.Mutex
	changed map[*Log]struct{}
	// timers has the logs that have work in the future.
	timers store.Deadlines[*Log, int64]
}

func newAgenda() *agenda { return &agenda{changed: map[*Log]struct{}{}} }

// note has the next run look at a log.
func (a *agenda) note(l *Log) { a.changed[l] = struct{}{} }

func (a *agenda) setTimer(l *Log, at int64) {
	if at == never {
		a.timers.Remove(l)
	} else {
		a.timers.Set(l, at)
	}
}

// run works on each log for which dueAt gives a time that has come. dueAt runs in the writer's turn, and work outside it.
func (a *agenda) run(s *store.Store, dueAt func(*Log) int64, work func(*Log) error) error {
	a.running.Lock()
	defer a.running.Unlock()
	picked, err := a.pick(s, dueAt)
	for _, l := range picked {
		if fault := work(l); fault != nil && !errors.Is(fault, core.NotFound) {
			err = errors.Join(err, core.AsError(fault).In("log %q", l.Name))
		}
	}
	return err
}

func (a *agenda) pick(s *store.Store, dueAt func(*Log) int64) (picked []*Log, err error) {
	const logsInOneTurn = 256
	var changed map[*Log]struct{}
	_, err = s.Inspect(func(*store.Tx) error {
		changed, a.changed = a.changed, map[*Log]struct{}{}
		return nil
	})
	pending := slices.Collect(maps.Keys(changed))
	for more := true; more && err == nil; {
		_, err = s.Inspect(func(tx *store.Tx) error {
			for range logsInOneTurn {
				var l *Log
				if len(pending) > 0 {
					l, pending = pending[0], pending[1:]
				} else if due, ok := a.timers.TakeDue(tx.Now()); ok {
					l = due
				} else {
					more = false
					break
				}
				at := int64(never)
				if !l.deleted {
					at = dueAt(l)
				}
				if at <= tx.Now() {
					// The next run sees what this one has left of the work.
					picked, at = append(picked, l), never
					a.note(l)
				}
				a.setTimer(l, at)
			}
			return nil
		})
	}
	return picked, err
}

// noteSettings has the background look at a log that was loaded, changed or deleted.
func (l *Log) noteSettings() {
	l.mayBeTooLarge.Store(true)
	l.engine.retention.note(l)
	l.engine.compaction.note(l)
}

// noteMessages has the background look at a log whose messages on disk have changed.
func (l *Log) noteMessages() {
	if l.Settings.MaxAge != nil || l.Settings.MaxBytes != nil {
		l.mayBeTooLarge.Store(true)
		l.engine.retention.note(l)
	}
	if *l.Settings.IndexKeys {
		l.engine.compaction.note(l)
	}
}
