package logmode

import (
	"container/heap"
	"slices"
	"sort"
	"sync"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/expr"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/internal/memory"
	"github.com/tandem-mq/tandem/internal/runlist"
)

// This file finds the messages of a read: a mergingIter takes runs from one partitionIter for each partition, and a
// filterScan chooses among their records. All of it runs outside the write lock, on a snapshot.

// mergingIter fills one answer with the messages of several partitions, oldest first.
type mergingIter struct {
	snapshot *store.Snapshot
	budget   api.Budget
	// filter is nil if every message is wanted.
	filter *filterScan
	// warmOnly is set if the read only loads the caches, and needs no runs.
	warmOnly bool

	// memory is the reservation for the bytes that the answer keeps alive, and may be nil. The first batch is loaded
	// before anything is reserved, because most reads keep only a little of it.
	memory *memory.Reservation
	// covered is set once the reservation has been granted, and full once there is no room for another batch.
	covered, full bool

	// list collects the answer's runs, and fill leaves them in runs. slots has the stored position of each.
	list  runlist.List
	runs  []api.Run
	slots []store.Slot
}

// fill reads from the cursors and advances them. It merges a bounded number of partitions, beginning with the cursor at
// index turn, and returns where the next read should begin. If there is no memory even for its first messages, the
// error is a memory.Shortage.
func (m *mergingIter) fill(cursors []partitionCursor, turn int) (nextTurn int, err error) {
	iters, nextTurn := newIterHeap(cursors, turn)
	// If the reservation is not empty, an earlier attempt of this read has waited for it.
	m.covered = m.memory.Bytes() > 0
	if m.filter != nil {
		m.filter.input.Within(m.memory.Beside(memory.Expressions))
		defer m.filter.input.Close()
	}

	for err == nil && len(iters) > 0 && !m.isDone() {
		it := iters[0]
		if it.isEmpty() {
			share := m.wanted()/len(iters) + 1
			err = it.loadIndex(m.snapshot, share)
		} else {
			err = m.takeRun(it)
		}
		if it.next < it.extent.stable() {
			heap.Fix(&iters, 0)
		} else {
			heap.Pop(&iters)
		}
	}
	for _, it := range iters {
		it.saveToCache()
	}

	m.runs = m.list.Finish()
	if !m.covered {
		m.covered = m.memory.Cover(m.list.Bytes())
	}
	if !m.covered {
		return 0, memory.Shortage(m.list.Bytes())
	}
	m.memory.Set(m.list.Bytes())
	if len(m.runs) > 0 {
		err = nil // return what was found; the next read starts at the error and reports it
	}
	return nextTurn, err
}

func (m *mergingIter) isDone() bool {
	return m.full || m.budget.Spent() || m.filter != nil && m.filter.budgetSpent()
}

// makeRoomFor reserves memory for a batch that the answer does not keep alive yet. Without room the answer is full.
func (m *mergingIter) makeRoomFor(batch *core.Batch) {
	if m.list.Len() > 0 && !m.list.Pins(batch) {
		m.full = !m.memory.Cover(m.list.Bytes() + cap(batch.Data))
		m.covered = m.covered || !m.full
	}
}

// wanted estimates how many more messages the read will look at.
func (m *mergingIter) wanted() int {
	if m.filter != nil {
		return max(m.budget.Messages, core.BatchRecords)
	}
	return m.budget.Messages
}

// takeRun adds as much of the iterator's next run to the answer as fits. A message that the filter rejects splits it.
func (m *mergingIter) takeRun(it *partitionIter) error {
	next := it.head()
	if next.count == 0 {
		it.next = next.offset
		return nil
	}
	batch, err := m.snapshot.Batch(next.batch)
	if err != nil {
		return core.AsError(err).In("offsets %d to %d of partition %d", next.offset, next.end()-1, it.index).
			With("partition", it.index).With("resume_at", next.end())
	}
	m.makeRoomFor(batch)

	// passed counts the run's messages that have been taken or rejected.
	passed := 0
	for passed < next.count && !m.isDone() {
		start := passed
		var rejected bool
		for passed < next.count && !m.isDone() {
			rejected = m.filter != nil && !m.filter.matches(batch.Record(next.record+passed))
			if rejected {
				break
			}
			fits := m.budget.Take(batch.Size(next.record + passed))
			if !fits {
				break
			}
			passed++
		}
		if passed > start && !m.warmOnly {
			m.slots = append(m.slots, store.Slot{Batch: next.batch, Record: next.record + start})
			m.list.Add(batch, api.Run{
				Mode:      api.LogMode,
				Source:    it.log.Name,
				Partition: it.index,
				First:     next.offset + int64(start),
				Count:     passed - start,
				Time:      next.time,
				Records:   batch.Slice(next.record+start, next.record+passed),
			})
		}
		if rejected {
			passed++
		}
	}
	it.advance(next.offset + int64(passed))
	return nil
}

// iterHeap is a container/heap. On top is an iterator that must load more of its index, or else the one whose next
// message is the oldest.
type iterHeap []*partitionIter

// newIterHeap makes iterators for up to core.MergedPartitions of the cursors that have more to read, going round from
// index turn. nextTurn is the first such cursor that it left out, or 0.
func newIterHeap(cursors []partitionCursor, turn int) (iters iterHeap, nextTurn int) {
	for i := range cursors {
		at := (turn%len(cursors) + i) % len(cursors)
		c := &cursors[at]
		if c.next >= c.extent.stable() {
			continue
		}
		if len(iters) == core.MergedPartitions {
			nextTurn = at
			break
		}
		cached := c.log.engine.indexCache.get(c)
		loaded := indexRange{from: c.next, rewrites: c.extent.rewrites, runs: cached}
		iters = append(iters, &partitionIter{partitionCursor: c, loaded: loaded, cached: len(cached)})
	}
	heap.Init(&iters)
	return iters, nextTurn
}

func (h *iterHeap) Len() int      { return len(*h) }
func (h *iterHeap) Swap(i, j int) { (*h)[i], (*h)[j] = (*h)[j], (*h)[i] }
func (h *iterHeap) Push(it any)   { *h = append(*h, it.(*partitionIter)) }

func (h *iterHeap) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}

// Less orders runs of the same time as they are stored, so that the read finishes with one batch before the next.
func (h *iterHeap) Less(i, j int) bool {
	first, second := (*h)[i], (*h)[j]
	if first.isEmpty() || second.isEmpty() {
		return !second.isEmpty()
	}
	a, b := &first.loaded.runs[first.pos], &second.loaded.runs[second.pos]
	if a.time != b.time {
		return a.time < b.time
	}
	return a.batch < b.batch || a.batch == b.batch && a.record < b.record
}

// An iterator that began with cached runs belongs to a reader that is paging through the log. It loads enough of the
// index for readsAhead more reads, but stops at runsAhead runs.
const (
	readsAhead = 8
	runsAhead  = 256
)

// partitionIter walks the runs of one partition's index, and advances the partition's cursor.
type partitionIter struct {
	*partitionCursor
	// loaded begins where this read did. Its runs before pos have been passed.
	loaded indexRange
	pos    int
	// cached is how many of those runs came from the index cache.
	cached int
}

// batchRun is a run together with the batch that holds its records.
type batchRun struct {
	run
	batch store.BatchID
}

// isEmpty reports whether all loaded runs have been passed. The partition may have more.
func (it *partitionIter) isEmpty() bool { return it.pos == len(it.loaded.runs) }

// loadIndex loads the runs of at least that many messages, or of all that are left. If none is left, because compaction
// or an abort has emptied the end of the partition, the cursor moves to the stable offset.
func (it *partitionIter) loadIndex(snapshot *store.Snapshot, messages int) error {
	extra := 0
	if it.cached > 0 {
		extra = readsAhead * messages
	}
	err := it.scanIndex(snapshot, it.next, func(entry indexEntry) bool {
		for _, each := range entry.runs {
			each = each.from(it.next)
			if each.count > 0 {
				it.loaded.runs = append(it.loaded.runs, batchRun{each, entry.batch})
				messages -= each.count
			}
		}
		wantsExtra := messages+extra > 0 && len(it.loaded.runs)-it.pos < runsAhead
		return (messages > 0 || wantsExtra) && entry.last()+1 < it.extent.stable()
	})
	if err == nil && it.isEmpty() {
		it.next = it.extent.stable()
	}
	return err
}

// head returns the part of the next run that lies between the cursor and the stable offset. That may be empty.
func (it *partitionIter) head() batchRun {
	r := it.loaded.runs[it.pos]
	r.run = r.from(it.next)
	r.offset = min(r.offset, it.extent.stable())
	r.count = int(min(int64(r.count), it.extent.stable()-r.offset))
	return r
}

// advance moves the cursor to an offset within the next run, or to its end.
func (it *partitionIter) advance(to int64) {
	it.next = to
	if to == it.loaded.runs[it.pos].end() {
		it.pos++
	}
}

// saveToCache keeps the loaded runs for the next read, if there are more than the cache had.
func (it *partitionIter) saveToCache() {
	if len(it.loaded.runs) > it.cached {
		it.log.engine.indexCache.put(it.partition, it.loaded)
	}
}

// indexRange is every run in a partition's index from an offset to the end of its last run. It is never changed once it
// is cached. Appends and truncations leave it true for all offsets that a reader can ask for. Compaction, aborts and
// repacking do not, so it is valid only while rewrites equals that of the partition's extent.
type indexRange struct {
	from, rewrites int64
	runs           []batchRun
}

type indexCacheKey struct {
	log       store.ResourceID
	partition int
}

// indexCache keeps what the last read of each partition loaded from its index. A page from many partitions takes only
// a few messages from each, and starting a scan of each one's index would be a large part of its cost.
// Replaying 100 partitions, with a different key on each message, is 4.8 times as fast with it in pages of 100
// messages, and twice as fast in pages of 1,000.
type indexCache struct {
	mu     sync.Mutex
	ranges map[indexCacheKey]indexRange
	// size is the capacity of all ranges, in runs.
	size int
}

// get returns the cached runs from the one that holds or follows the cursor's next offset.
func (x *indexCache) get(c *partitionCursor) []batchRun {
	x.mu.Lock()
	cached := x.ranges[indexCacheKey{c.log.ID, c.index}]
	x.mu.Unlock()
	if cached.rewrites != c.extent.rewrites || cached.from > c.next {
		return nil
	}
	first := sort.Search(len(cached.runs), func(i int) bool { return cached.runs[i].end() > c.next })
	// Clipped, so that an iterator that appends to it does not write to the shared array.
	return slices.Clip(cached.runs[first:])
}

// put replaces a partition's range. When the cache has grown too large, it drops all other ranges.
func (x *indexCache) put(p *partition, loaded indexRange) {
	x.mu.Lock()
	defer x.mu.Unlock()
	key := indexCacheKey{p.log.ID, p.index}
	x.size += cap(loaded.runs) - cap(x.ranges[key].runs)
	if x.ranges == nil || x.size > core.RememberedRuns {
		x.ranges = map[indexCacheKey]indexRange{}
		x.size = cap(loaded.runs)
	}
	x.ranges[key] = loaded
}

// filterScan selects messages by key and by filter expression. It counts its work, so that one read scans a bounded
// amount even if nothing matches.
type filterScan struct {
	key    *string
	filter *expr.Filter
	input  expr.Input
	// scanned is the bytes looked at, with an overhead for each message.
	scanned int
}

// newFilterScan returns nil if every message is wanted.
func newFilterScan(key *string, filter string, limits *core.Limits) (*filterScan, error) {
	if key == nil && filter == "" {
		return nil, nil
	}
	f := &filterScan{key: key}
	if filter != "" {
		var err error
		f.filter, err = expr.CompileFilter(filter, limits)
		if err != nil {
			return nil, core.AsError(err).In("filter")
		}
	}
	return f, nil
}

// fresh returns the same selection with no work counted, or nil for nil.
func (f *filterScan) fresh() *filterScan {
	if f == nil {
		return nil
	}
	return &filterScan{key: f.key, filter: f.filter}
}

// matches also counts the work. A message on which the expression fails does not match.
func (f *filterScan) matches(record core.Record) bool {
	f.scanned += core.ScanOverhead + len(record.Fields) + len(record.Body)
	if f.key != nil {
		if key := record.Fields.Get(core.FieldKey); key == nil || string(key) != *f.key {
			return false
		}
	}
	if f.filter == nil {
		return true
	}
	f.input.Reset(record)
	matches, err := f.filter.Match(&f.input)
	return matches && err == nil
}

func (f *filterScan) budgetSpent() bool { return max(f.scanned, f.input.Work()) >= core.ScanWork }
