package logmode

import (
	"cmp"

	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
)

// track is a reader's view of one partition: what is durable, and where the reader stands.
type track struct {
	*partition
	extent extent
	next   int64
}

// sight is a log as it is on disk at one moment.
type sight struct {
	log      *Log
	snapshot *store.Snapshot
	// tracks covers all partitions, or the one that was asked for.
	tracks []track
	only   *int
	// partitions is how many the log has.
	partitions int
	settings   api.LogSettings
	now        int64
}

// look must be followed by closing the sight's snapshot.
func (l *Log) look(tx *store.Tx, only *int) (*sight, error) {
	if l.deleted {
		return nil, l.errDeleted()
	}
	covered := l.partitions
	if only != nil {
		if err := l.checkPartition(int64(*only)); err != nil {
			return nil, err
		}
		covered = covered[*only : *only+1]
	}
	s := &sight{
		log: l, snapshot: tx.Snapshot(), tracks: make([]track, len(covered)), only: only,
		partitions: len(l.partitions), settings: l.Settings, now: tx.Now(),
	}
	for i, p := range covered {
		s.tracks[i] = track{partition: p, extent: p.durable}
	}
	return s, nil
}

// inspect looks at the log, once its settings are on disk, and passes the sight to use.
// also runs in the same turn. It waits for other syncs only to report an error.
func (l *Log) inspect(only *int, also func(*store.Tx), use func(*sight) error) error {
	for {
		var s *sight
		var defined store.Ticket
		ticket, err := l.engine.store.Inspect(func(tx *store.Tx) (err error) {
			defined = l.defined
			if !defined.Done() {
				return nil
			}
			if s, err = l.look(tx, only); err == nil && also != nil {
				also(tx)
			}
			return err
		})
		if err != nil {
			return cmp.Or(ticket.Wait(), err)
		}
		if s != nil {
			defer s.snapshot.Close()
			return use(s)
		}
		if err := defined.Wait(); err != nil {
			return err
		}
	}
}

// open finds a log for work outside the writer's turn.
func (e *Engine) open(name string) (l *Log, err error) {
	ticket, err := e.store.Inspect(func(*store.Tx) (err error) {
		l, err = e.Find(name)
		return err
	})
	if err != nil {
		return nil, cmp.Or(ticket.Wait(), err)
	}
	return l, nil
}
