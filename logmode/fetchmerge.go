package logmode

import (
	"container/heap"
	"sort"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/internal/memory"
	"github.com/tandem-mq/tandem/internal/protoapi"
	"github.com/tandem-mq/tandem/internal/runlist"
)

// This file finds the messages of a fetch. The partition whose turn it is goes first, and gets its first message
// whatever its size, and an even share of the answer. The rest is filled oldest first, as in any read: partitions share
// stored batches, and reading one after another would load each batch many times. A partition that gets nothing has
// the turn in a later fetch, so none starves.

// fetchWork is the size of the stored batches after which a fetch loads no more, however little it has used of them.
const fetchWork = 4 * core.ScanWork

// fetchMerge is one attempt to fill a fetch's answer. It runs outside the write lock.
type fetchMerge struct {
	*fetch
	// snapshot is nil if no source is readable.
	snapshot *store.Snapshot
	readable int

	memory *memory.Reservation
	// list collects the runs, and fill leaves them in runs. Their Partition is still the index of their source.
	list runlist.List
	runs []api.Run
	// gaps has the index of each source that ends in one.
	gaps []int

	// found is what the runs count toward limit. full is set once the answer takes no more.
	found, limit int
	full         bool
	// work is the size of the batches that have been loaded, of which last is the latest.
	work int
	last *core.Batch

	// unopened is how many sources, in the order of their turns, have not been looked at.
	unopened int
	// largest is the source that has given the most, among those that have more.
	largest *fetchIter
}

// fetchIter reads one source.
type fetchIter struct {
	partitionIter
	// source is its index in the fetch.
	source int
	// found is what its runs count toward its limit, and end the offset after them. full is set once it takes no more.
	found int
	end   int64
	full  bool
}

// fill reads from the sources and advances them. Without memory for its first messages, it returns a memory.Shortage.
func (m *fetchMerge) fill() error {
	m.limit = min(m.request.MaxBytes, m.engine.limits.AnswerBytes)
	m.unopened = len(m.sources)
	// If the reservation is not empty, an earlier attempt has waited for it.
	waited := m.memory.Bytes() > 0

	var merged iterHeap
	iters := map[*partitionIter]*fetchIter{}
	for !m.full && m.unopened+len(merged) > 0 {
		if m.unopened > 0 && len(merged) < core.MergedPartitions {
			if it := m.openNext(); it != nil {
				iters[&it.partitionIter] = it
				heap.Push(&merged, &it.partitionIter)
			}
			continue
		}
		it := iters[merged[0]]
		m.step(it, len(merged), m.room)
		if it.full || it.next >= it.extent.stable() {
			delete(iters, heap.Pop(&merged).(*partitionIter))
			m.close(it)
		} else {
			heap.Fix(&merged, 0)
		}
	}
	for _, it := range iters {
		m.close(it)
	}

	m.runs = m.list.Finish()
	covered := waited || m.memory.Cover(m.list.Bytes())
	if !covered {
		return memory.Shortage(m.list.Bytes())
	}
	m.memory.Set(m.list.Bytes())
	return nil
}

// sourceAt returns the index of the source that is n places after the one whose turn it is.
func (m *fetchMerge) sourceAt(n int) int { return (m.request.Turn + n) % len(m.sources) }

// openNext looks at one more source, and returns an iterator if that has something to merge.
func (m *fetchMerge) openNext() *fetchIter {
	index := m.sourceAt(len(m.sources) - m.unopened)
	m.unopened--
	s := &m.sources[index]
	if !s.isReadable() {
		return nil
	}
	cached := m.engine.indexCache.get(&s.partitionCursor)
	it := &fetchIter{source: index, end: s.next}
	it.partitionCursor = &s.partitionCursor
	it.loaded = indexRange{from: s.next, rewrites: s.extent.rewrites, runs: cached}
	it.cached = len(cached)
	if m.list.Len() == 0 {
		m.takeTurn(it)
	}
	if it.full || !s.isReadable() {
		m.close(it)
		return nil
	}
	return it
}

// takeTurn takes the answer's first messages.
func (m *fetchMerge) takeTurn(it *fetchIter) {
	opening := true
	count := func(it *fetchIter, batch *core.Batch, next run) int {
		taken := 0
		for opening && taken < next.count {
			record := next.record + taken
			taken++
			packing := protoapi.ParsePacking(batch.Record(record).Fields.Get(core.FieldPacking))
			opening = packing.Continues() && m.found < m.engine.limits.AnswerBytes
		}
		return max(taken, m.room(it, batch, next))
	}
	for !m.full && !it.full && it.next < it.extent.stable() && (opening || it.found < m.limit/m.readable) {
		m.step(it, m.readable, count)
	}
}

// room returns how many records of a run fit within the limits.
func (m *fetchMerge) room(it *fetchIter, batch *core.Batch, next run) int {
	left := min(m.limit-m.found, m.request.Partitions[it.source].MaxBytes-it.found)
	return sort.Search(next.count, func(last int) bool { return fetchCost(batch, next, last+1) > left })
}

// fetchCost is what the first count records of a run count toward the limits.
func fetchCost(batch *core.Batch, r run, count int) int {
	return core.AnswerOverhead + len(batch.Slice(r.record, r.record+count)) + count*protoapi.FetchRecordBytes
}

// step loads more of an iterator's index, or takes from its next run as many records as count says. sharing is about
// how many sources share the rest of the answer.
func (m *fetchMerge) step(it *fetchIter, sharing int, count func(*fetchIter, *core.Batch, run) int) {
	if it.isEmpty() {
		bytes := min((m.limit-m.found)/sharing, m.request.Partitions[it.source].MaxBytes-it.found)
		average := int(it.extent.bytes/max(1, it.extent.messages)) + protoapi.FetchRecordBytes
		m.failOn(it, it.loadIndex(m.snapshot, min(max(1, bytes/average), core.BatchRecords)))
		return
	}
	next := it.head()
	if next.count == 0 {
		it.next = next.offset
		return
	}
	batch, err := m.snapshot.Batch(next.batch)
	if err != nil {
		m.failOn(it, core.AsError(err).In("offsets %d to %d of partition %d", next.offset, next.end()-1, it.index))
		return
	}
	taken := m.take(it, batch, next.run, count(it, batch, next.run))
	it.advance(next.offset + int64(taken))
}

// take adds the first count records of a run to the answer if there is memory for them, and returns how many it added.
func (m *fetchMerge) take(it *fetchIter, batch *core.Batch, r run, count int) int {
	if batch != m.last {
		m.last = batch
		m.work += len(batch.Data)
	}
	if m.list.Len() > 0 && !m.list.Pins(batch) {
		m.full = m.work > fetchWork || !m.memory.Cover(m.list.Bytes()+cap(batch.Data))
	}
	if m.full {
		return 0
	}
	if count < r.count {
		it.full = true
		m.full = fetchCost(batch, r, count+1) > m.limit-m.found
	}
	if count == 0 {
		return 0
	}

	m.list.Add(batch, api.Run{
		Mode:      api.LogMode,
		Partition: it.source,
		First:     r.offset,
		Count:     count,
		Time:      r.time,
		Records:   batch.Slice(r.record, r.record+count),
	})
	cost := fetchCost(batch, r, count)
	m.found += cost
	it.found += cost
	it.end = r.offset + int64(count)
	return count
}

// failOn ends a source's read if err is not nil. Messages that it has found are sent, and the next fetch reports it.
func (m *fetchMerge) failOn(it *fetchIter, err error) {
	if err == nil {
		return
	}
	it.full = true
	if it.found == 0 {
		m.sources[it.source].err = core.AsError(err)
	}
}

// close notes where a source's read has ended.
func (m *fetchMerge) close(it *fetchIter) {
	it.saveToCache()
	switch stable := it.extent.stable(); {
	case it.next == stable && it.end < stable:
		m.reachEnd(it)
	case it.next < stable && (m.largest == nil || it.found > m.largest.found):
		m.largest = it
	}
	m.sources[it.source].served = it.found > 0
}

// reachEnd handles a source whose last offsets have no messages. Its reader's position must reach the end all the same.
func (m *fetchMerge) reachEnd(it *fetchIter) {
	kept, batch, err := it.readKept(m.snapshot)
	if batch == nil && err == nil {
		m.gaps = append(m.gaps, it.source)
		return
	}
	m.failOn(it, err)
	it.next = it.extent.keptEnd - 1
	if err == nil && (m.list.Len() == 0 || m.room(it, batch, kept) > 0) {
		it.next += int64(m.take(it, batch, kept, 1))
	}
}

// nextTurn returns the first source that has messages and got none, or 0.
func (m *fetchMerge) nextTurn() int {
	for n := range m.sources {
		if s := &m.sources[m.sourceAt(n)]; s.isReadable() && !s.served {
			return m.sourceAt(n)
		}
	}
	return 0
}

// requestReadAhead has the next messages of the largest source loaded, while the client is busy with these.
func (m *fetchMerge) requestReadAhead() {
	it := m.largest
	if it == nil || it.found < core.BatchBytes {
		return
	}
	m.engine.nextReadAhead.Store(&Reader{
		log:      it.log,
		only:     new(it.index),
		at:       position{offset: new(it.next)},
		budget:   api.Budget{Messages: m.engine.limits.Messages, Bytes: min(2*it.found, core.CacheBytes/4)},
		warmOnly: true,
	})
	m.engine.readAheadWanted.Send()
}
