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
	"github.com/tandem-mq/tandem/internal/protoapi"
	"github.com/tandem-mq/tandem/internal/reason"
)

// A fetch is Kafka's read: one call for partitions of many logs, each from an offset of its own, with one wait for all
// of them. It keeps the invariants of a read that the package's doc lists, and differs in these steps:
//
//  1. It finds its logs and partitions once. One that fails gets an error of its own, and the others are still read.
//  2. Under the write lock it copies their durable extents. It takes a snapshot only if one has something to read, so
//     a consumer that has caught up costs no IO and no memory for messages.
//  3. It reads within a limit for each partition and one for all (fetchmerge.go).
//  4. If it has found too little, it drops that and waits. It does not wait on its logs, where most appends concern
//     other consumers, but on each of its partitions (fetchwait.go). Then it goes back to step 2.

// fetch is one call. Only one goroutine uses it, except for its waiter.
type fetch struct {
	engine  *Engine
	request *protoapi.FetchRequest
	// logs has those of the request that were found.
	logs []*Log
	// sources has one item for each partition of the request.
	sources []fetchSource
	waiter  *fetchWaiter
}

// fetchSource is one partition of a fetch. Its cursor has no partition if that was not found.
type fetchSource struct {
	partitionCursor
	useAppendTime bool
	// served is set if the latest attempt has taken messages from it.
	served bool
	// err is final, since a fetch with an error does not wait.
	err *core.Error
}

func (s *fetchSource) isReadable() bool { return s.err == nil && s.next < s.extent.stable() }

// Fetch reads the partitions of the logs whose names are allowed.
func (e *Engine) Fetch(
	ctx context.Context, request *protoapi.FetchRequest, allowed func(name string) error,
) (*protoapi.FetchAnswer, error) {
	f := &fetch{engine: e, request: request}
	if err := f.resolve(allowed); err != nil {
		return nil, err
	}
	for _, l := range f.logs {
		l.beginRead()
	}
	defer f.end()
	wait := time.Duration(0)
	if request.MayWait() {
		wait = min(time.Duration(request.Wait), e.limits.Wait)
	}
	deadline := e.store.Patience(wait)
	defer deadline.Stop()

	reserved := memory.HoldOf(ctx).Messages()
	for mayWait := wait > 0; ; {
		var m *fetchMerge
		err := reserved.Retry(ctx, func() (err error) {
			m, err = f.attempt(reserved, mayWait)
			return err
		})
		if err != nil {
			return nil, err
		}
		if !mayWait || m.found >= request.MinBytes || m.cannotWait() {
			return m.deliver(), nil
		}

		reserved.Release()
		mayWait, err = f.waiter.await(ctx, &deadline, request.MinBytes-m.found)
		if err != nil {
			return nil, err
		}
	}
}

func (f *fetch) end() {
	f.stopWatching()
	for _, l := range f.logs {
		l.endRead()
	}
}

// resolve finds the logs and partitions. It returns once all that it has seen of them is on disk.
func (f *fetch) resolve(allowed func(name string) error) error {
	// Checking a name against a token's patterns takes a while, so the lock is released after this many.
	const partitionsPerTurn = 1024
	request := f.request
	if len(request.Partitions) > protoapi.FetchPartitions {
		return core.Errorf(core.Invalid, "a fetch takes at most %d partitions; divide them among more consumers",
			protoapi.FetchPartitions)
	}
	f.sources = make([]fetchSource, len(request.Partitions))
	found := make([]foundLog, len(request.Logs))
	for from := 0; from < len(f.sources); from += partitionsPerTurn {
		var settled store.Ticket
		_, err := f.engine.store.Inspect(func(tx *store.Tx) error {
			for i := from; i < min(from+partitionsPerTurn, len(f.sources)); i++ {
				s := &f.sources[i]
				f.resolveSource(s, request.Partitions[i], found, allowed)
				if s.err != nil || !s.log.defined.Done() {
					settled = tx.Ticket()
				}
			}
			return nil
		})
		if err := cmp.Or(err, settled.Wait()); err != nil {
			return err
		}
	}
	return nil
}

// foundLog is the outcome of looking for one of the request's logs. It is zero before that.
type foundLog struct {
	log *Log
	err *core.Error
}

func (f *fetch) resolveSource(
	s *fetchSource, wanted protoapi.FetchPartition, found []foundLog, allowed func(name string) error,
) {
	known := &found[wanted.Log]
	if *known == (foundLog{}) {
		l, err := f.engine.FindRef(f.request.Logs[wanted.Log], allowed)
		if err != nil {
			known.err = core.AsError(err)
		} else {
			known.log = l
			f.logs = append(f.logs, l)
		}
	}
	if known.err != nil {
		s.err = known.err
		return
	}
	p, err := known.log.partitionAt(wanted.Partition)
	if err != nil {
		s.err = core.AsError(err)
		return
	}
	s.partition = p
	s.useAppendTime = p.log.Settings.UseAppendTime != nil && *p.log.Settings.UseAppendTime
}

// attempt reads what there is now. If the fetch may have to wait afterwards, it is watching its partitions by then.
func (f *fetch) attempt(reserved *memory.Reservation, mayWait bool) (*fetchMerge, error) {
	m := &fetchMerge{fetch: f, memory: reserved}
	var deleted store.Ticket
	_, err := f.engine.store.Inspect(func(tx *store.Tx) error {
		for i := range f.sources {
			s := &f.sources[i]
			if s.err == nil && s.log.deleted {
				deleted = tx.Ticket()
			}
			f.locate(s, f.request.Partitions[i])
			if s.isReadable() {
				m.readable++
			}
		}
		if m.readable > 0 {
			m.snapshot = tx.Snapshot()
		}
		if mayWait && (m.readable == 0 || f.request.MinBytes > 1) {
			f.watch()
		}
		return nil
	})
	if m.snapshot != nil {
		defer m.snapshot.Close()
	}
	if err := cmp.Or(err, deleted.Wait()); err != nil {
		return nil, err
	}
	if m.readable == 0 {
		reserved.Release()
		return m, nil
	}
	defer reserved.BeginScan(f.engine.limits).Release()
	if err := m.fill(); err != nil {
		return nil, err
	}
	return m, nil
}

// locate puts a source's cursor where the request says. Call it under the write lock.
func (f *fetch) locate(s *fetchSource, wanted protoapi.FetchPartition) {
	if s.err != nil {
		return
	}
	s.extent = s.durable
	s.next = wanted.Offset
	s.served = false
	switch {
	case s.log.deleted && f.request.Logs[wanted.Log].ID != 0:
		s.err = reason.LogIDNotFound.For(s.log.errDeleted())
	case s.log.deleted:
		s.err = reason.LogNotFound.For(s.log.errDeleted())
	case s.next < s.extent.earliest || s.next > s.staged.latest:
		s.err = errFetchOutOfRange
	}
}

// errFetchOutOfRange names no offsets, since it is made under the write lock and Kafka sends only its code.
var errFetchOutOfRange = core.Errorf(core.OffsetOutOfRange,
	"the partition does not have that offset; ask for its earliest and latest, and read from between them")

// cannotWait reports an error, a gap that the reader must be told of, or messages that did not fit.
func (m *fetchMerge) cannotWait() bool {
	isUrgent := func(s fetchSource) bool { return s.err != nil || s.isReadable() }
	return len(m.sources) == 0 || len(m.gaps) > 0 || slices.ContainsFunc(m.sources, isUrgent)
}

// deliver makes the answer, and counts its messages as served.
func (m *fetchMerge) deliver() *protoapi.FetchAnswer {
	answer := &protoapi.FetchAnswer{Results: make([]protoapi.FetchResult, len(m.sources)), Turn: m.nextTurn()}
	for i := range m.sources {
		s, result := &m.sources[i], &answer.Results[i]
		result.Err = s.err
		if s.err == nil {
			result.Earliest = s.extent.earliest
			result.Stable = s.extent.stable()
			result.Latest = s.extent.latest
			result.UseAppendTime = s.useAppendTime
		}
	}
	for _, i := range m.gaps {
		answer.Results[i].EndsInGap = true
	}

	answer.Runs = m.runs
	slices.SortFunc(answer.Runs, func(a, b api.Run) int {
		return cmp.Or(cmp.Compare(a.Partition, b.Partition), cmp.Compare(a.First, b.First))
	})
	for i := range answer.Runs {
		run := &answer.Runs[i]
		s := &m.sources[run.Partition]
		answer.Results[run.Partition].Runs++
		run.Partition = s.index
		s.log.served.Add(int64(run.Count))
	}
	m.requestReadAhead()
	return answer
}
