package logmode

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/internal/memory"
)

// This file takes a read from its request to its snapshot, and back to the answer. iter.go finds the messages.
// The package's doc describes the whole path.

// Reader is a position in a log that advances with each read. It is not safe for concurrent use.
type Reader struct {
	log *Log
	// only is the one partition to read, or nil for all.
	only   *int
	at     position
	budget api.Budget
	// filter is nil if every message is wanted.
	filter *filterScan
	// warmOnly is set on the copy that reads ahead.
	warmOnly bool
}

// NewReader checks a request and finds its log.
func (e *Engine) NewReader(request *api.ReadRequest) (r *Reader, err error) {
	r = &Reader{}
	r.budget, err = api.NewBudget(cmp.Or(request.Max, api.DefaultReadMax), request.MaxBytes, request.Wait, e.limits)
	if err != nil {
		return nil, err
	}
	r.at, err = parsePosition("from", request.From)
	if err != nil {
		return nil, err
	}
	r.filter, err = newFilterScan(request.Key, request.Filter, e.limits)
	if err != nil {
		return nil, err
	}
	r.only = r.at.partitionOf(request.Partition)
	r.log, err = e.lockAndFind(request.Name)
	return r, err
}

// Locate resolves the reader's position, such as "latest", to a cursor and checks it. It reads no message.
func (r *Reader) Locate() (api.Position, error) {
	answer, _, err := r.readOnce(api.Budget{}, nil)
	return answer.Next, err
}

// Read returns as soon as there is a message, or with none after wait. With a filter it also returns, with More set,
// when it has scanned as much as one call may.
func (r *Reader) Read(ctx context.Context, wait time.Duration) (*api.ReadAnswer, error) {
	deadline := r.log.engine.store.Patience(wait)
	defer deadline.Stop()
	r.log.beginRead()
	defer r.log.endRead()
	for {
		var answer *api.ReadAnswer
		var changed <-chan struct{}
		reserved := memory.HoldOf(ctx).Messages()
		err := reserved.Scan(ctx, r.log.engine.limits, func() (err error) {
			answer, changed, err = r.readOnce(r.budget, reserved)
			return err
		})
		if err != nil {
			return nil, err
		}
		if len(answer.Runs) > 0 || answer.More {
			r.log.served.Add(int64(answer.Len()))
			r.requestReadAhead(answer)
			return answer, nil
		}

		again, err := deadline.Await(ctx, changed)
		if !again {
			return answer, err
		}
	}
}

// readOnce reads one page from one snapshot, and does not wait for messages. The channel is closed when there may be
// more than that snapshot had.
func (r *Reader) readOnce(budget api.Budget, reserved *memory.Reservation) (*api.ReadAnswer, <-chan struct{}, error) {
	answer := &api.ReadAnswer{}
	var changed <-chan struct{}
	watch := func(*store.Tx) { changed = r.log.AwaitChange() }
	err := r.log.withSnapshot(r.only, watch, func(s *logSnapshot) (err error) {
		if err := s.seekWithin(r.at); err != nil {
			return err
		}
		next := &readCursor{log: r.log.epoch(), only: r.only, offsets: make([]int64, len(s.cursors))}
		if r.at.cursor != nil {
			next.turn = r.at.cursor.turn
		}

		merge := mergingIter{snapshot: s.stored, budget: budget, filter: r.filter.fresh(), memory: reserved}
		merge.warmOnly = r.warmOnly
		next.turn, err = merge.fill(s.cursors, next.turn)
		if err != nil {
			return err
		}

		for i, c := range s.cursors {
			next.offsets[i] = c.next
			answer.More = answer.More || c.next < c.extent.stable()
		}
		answer.Runs = merge.runs
		answer.Next = next.encode()
		r.at = position{cursor: next}
		return nil
	})
	return answer, changed, err
}

// requestReadAhead asks for the page after a large one to be loaded into the store's cache, while the client is busy
// with this one.
func (r *Reader) requestReadAhead(answer *api.ReadAnswer) {
	bytes := 0
	for i := range answer.Runs {
		bytes += len(answer.Runs[i].Records)
	}
	if answer.More && r.filter == nil && bytes >= core.BatchBytes {
		next := *r
		next.budget.Bytes = min(next.budget.Bytes, core.CacheBytes/4)
		next.warmOnly = true
		r.log.engine.nextReadAhead.Store(&next)
		r.log.engine.readAheadWanted.Send()
	}
}

// ReadAhead loads the page that was last asked for in advance. An error is left for the real read to report.
func (e *Engine) ReadAhead() error {
	r := e.nextReadAhead.Swap(nil)
	if r != nil {
		_, _, _ = r.readOnce(r.budget, nil)
	}
	return nil
}

// ReadAheadWanted fires when ReadAhead has something to do.
func (e *Engine) ReadAheadWanted() store.Signal { return e.readAheadWanted }

// Haul is the result of one fetch for a feed: messages, and where their records are stored, so that the feed's target
// can refer to them without a copy.
type Haul struct {
	Runs []api.Run
	// Slots has the stored position of each run's first record.
	Slots []store.Slot
	// Next is the next offset in each partition, after these messages.
	Next []int64
	// Turn is the partition at which the next Pull should start, so that none starves.
	Turn int
	// Changed is closed when there may be more.
	Changed <-chan struct{}
}

// Pull fetches the messages that follow a feed's progress. turn is the Turn of the previous fetch, or 0.
func (l *Log) Pull(p Progress, turn int) (*Haul, error) {
	return l.PullAtMost(p, turn, core.BatchRecords)
}

// PullAtMost is Pull for a feed that wants no more than that many messages.
func (l *Log) PullAtMost(p Progress, turn, most int) (h *Haul, err error) {
	h = &Haul{}
	var truncatedErr error
	underLock := func(*store.Tx) {
		h.Changed = l.AwaitChange()
		truncatedErr = l.CheckIntact(p)
	}
	err = l.withSnapshot(nil, underLock, func(s *logSnapshot) (err error) {
		if truncatedErr != nil {
			return truncatedErr
		}
		for i := range s.cursors {
			c := &s.cursors[i]
			var until int64
			c.next, until = p.bounds(i, c.extent.stable())
			c.extent = c.extent.upTo(until)
		}

		merge := mergingIter{snapshot: s.stored, budget: api.Budget{Messages: most, Bytes: core.DeliveryBytes}}
		h.Turn, err = merge.fill(s.cursors, turn)

		h.Runs = merge.runs
		h.Slots = merge.slots
		h.Next = slices.Grow(h.Next, len(s.cursors))
		for _, c := range s.cursors {
			h.Next = append(h.Next, c.next)
		}
		return err
	})
	return h, err
}

// logSnapshot is a log as it is on disk at one moment. It is used outside the write lock.
type logSnapshot struct {
	log    *Log
	stored *store.Snapshot
	// cursors covers all partitions, or just the one that only names.
	cursors []partitionCursor
	only    *int
	// partitions is how many the log has.
	partitions int
	settings   api.LogSettings
	// version is the log's settingsVersion.
	version uint64
	// now is the store's time when the snapshot was taken, in Unix nanoseconds.
	now int64
}

// partitionCursor is a reader's place in one partition of a snapshot. Outside the write lock, use its extent and never
// the embedded partition's.
type partitionCursor struct {
	*partition
	// extent is a copy of the partition's durable extent.
	extent extent
	// next is the next offset to read.
	next int64
}

// takeSnapshot covers one partition, or all if only is nil. The caller must close the result's stored snapshot.
func (l *Log) takeSnapshot(tx *store.Tx, only *int) (*logSnapshot, error) {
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

	s := &logSnapshot{
		log:        l,
		stored:     tx.Snapshot(),
		cursors:    make([]partitionCursor, len(covered)),
		only:       only,
		partitions: len(l.partitions),
		settings:   l.Settings,
		version:    l.settingsVersion,
		now:        tx.Now(),
	}
	for i, p := range covered {
		s.cursors[i] = partitionCursor{partition: p, extent: p.durable}
	}
	return s, nil
}

// withSnapshot takes a snapshot under the write lock, and passes it to use outside the lock. underLock may be nil, and
// otherwise runs together with the taking of the snapshot.
//
// It first waits for the log's settings to be on disk. It waits for any other sync only before it reports an error,
// which may rest on a staged change such as the log's deletion.
func (l *Log) withSnapshot(only *int, underLock func(*store.Tx), use func(*logSnapshot) error) error {
	for {
		var s *logSnapshot
		var defined store.Ticket
		ticket, err := l.engine.store.Inspect(func(tx *store.Tx) (err error) {
			defined = l.defined
			if !defined.Done() {
				return nil
			}
			s, err = l.takeSnapshot(tx, only)
			if err == nil && underLock != nil {
				underLock(tx)
			}
			return err
		})
		if err != nil {
			return cmp.Or(ticket.Wait(), err)
		}
		if s != nil {
			defer s.stored.Close()
			return use(s)
		}
		if err := defined.Wait(); err != nil {
			return err
		}
	}
}
