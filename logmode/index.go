package logmode

import (
	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/internal/remedy"
)

// indexEntry gives offsets and times to some records of one batch. It is the value of a key in tableIndex, and holds
// one reference to the batch. A stored entry has at least one run.
type indexEntry struct {
	batch store.BatchID
	// bytes is the share of the batch's stored size that these records count for.
	bytes int64
	runs  []run
}

// run is a series of records that follow each other both in their batch and in their partition.
type run struct {
	// offset is the first one's offset in the partition, and record its index in the batch.
	offset int64
	record int
	count  int
	// time is in Unix nanoseconds, and is the same for all of them.
	time int64
}

// end is the offset after the run's last message.
func (r run) end() int64 { return r.offset + int64(r.count) }

// from drops the part of the run that lies before an offset.
func (r run) from(offset int64) run {
	skip := int(min(max(0, offset-r.offset), int64(r.count)))
	return run{offset: r.offset + int64(skip), record: r.record + skip, count: r.count - skip, time: r.time}
}

// last is the offset of the entry's last message.
func (e *indexEntry) last() int64 { return e.runs[len(e.runs)-1].end() - 1 }

func (e *indexEntry) count() (count int64) {
	for _, each := range e.runs {
		count += int64(each.count)
	}
	return count
}

// messages yields a run of one for each message.
func (e *indexEntry) messages(yield func(run) bool) {
	for _, each := range e.runs {
		for i := range each.count {
			if !yield(run{offset: each.offset + int64(i), record: each.record + i, count: 1, time: each.time}) {
				return
			}
		}
	}
}

// addExact appends a run of one message. Unlike add, it never changes a message's time.
func (e *indexEntry) addExact(message run) {
	if n := len(e.runs); n > 0 && e.runs[n-1].time == message.time {
		e.add(message.offset, message.record, message.time)
	} else {
		e.runs = append(e.runs, message)
	}
}

// plainBytes is the size of the entry's records before compression.
func (e *indexEntry) plainBytes(batch *core.Batch) (size int64) {
	for _, each := range e.runs {
		size += int64(len(batch.Slice(each.record, each.record+each.count)))
	}
	return size
}

// without returns the entry less the messages for which drop is true. What is left keeps its share of the stored bytes.
// batch may be nil; see weight.
func (e *indexEntry) without(batch *core.Batch, drop func(run) bool) indexEntry {
	rest := indexEntry{batch: e.batch}
	for message := range e.messages {
		if !drop(message) {
			rest.addExact(message)
		}
	}
	rest.bytes = e.bytes * rest.weight(batch) / e.weight(batch)
	return rest
}

// split returns an entry for each run, with the bytes that [indexEntry.without] would count for it.
func (e *indexEntry) split(batch *core.Batch) []indexEntry {
	pieces := make([]indexEntry, len(e.runs))
	whole := e.weight(batch)
	left := whole
	bytesLeft := e.bytes
	for i := range pieces {
		pieces[i] = indexEntry{batch: e.batch, runs: e.runs[i : i+1]}
		left -= pieces[i].weight(batch)
		pieces[i].bytes = bytesLeft - e.bytes*left/whole
		bytesLeft -= pieces[i].bytes
	}
	return pieces
}

// weight is the measure by which stored bytes are shared: the records' size, or their count if batch is nil.
func (e *indexEntry) weight(batch *core.Batch) int64 {
	if batch == nil {
		return e.count()
	}
	return e.plainBytes(batch)
}

// add appends a record, to the last run if it can. All publishes that share a run get the time of the last one, which
// still lies between the start and the confirmation of each of them.
func (e *indexEntry) add(offset int64, record int, time int64) {
	if n := len(e.runs); n > 0 {
		if last := &e.runs[n-1]; last.end() == offset && last.record+last.count == record {
			last.count++
			last.time = time
			return
		}
	}
	e.runs = append(e.runs, run{offset: offset, record: record, count: 1, time: time})
}

// encode writes each run's offset and time as differences from the run before.
func (e *indexEntry) encode() []byte {
	out := store.AppendBatchID(make([]byte, 0, 32), e.batch)
	out = core.AppendUvarints(out, uint64(e.bytes))
	var before run
	for _, next := range e.runs {
		gap := next.offset - before.end()
		elapsed := next.time - before.time
		out = core.AppendUvarints(out, uint64(gap), uint64(next.record), uint64(next.count), uint64(elapsed))
		before = next
	}
	return out
}

func decodeIndexEntry(value []byte) (indexEntry, error) {
	d := core.Decode(value)
	e := indexEntry{batch: store.BatchID(d.Uint()), bytes: d.Int()}
	var before run
	for d.More() {
		next := run{
			offset: before.end() + d.Int(),
			record: int(d.Int()),
			count:  int(d.Int()),
			time:   before.time + d.Int(),
		}
		e.runs = append(e.runs, next)
		before = next
	}
	if !d.OK() || len(e.runs) == 0 {
		return indexEntry{}, core.Errorf(core.Damaged,
			"an index entry of the log is damaged; stop the server and %v", remedy.Check{}).Suggest(remedy.Check{})
	}
	return e, nil
}

// scanIndex visits the partition's index entries from the one that holds or follows an offset, until visit returns
// false.
func (p *partition) scanIndex(snapshot *store.Snapshot, offset int64, visit func(indexEntry) bool) error {
	var damage error
	err := snapshot.Scan(p.key(tableIndex), p.key(tableIndex, uint64(offset)), func(_ string, value []byte) bool {
		var e indexEntry
		e, damage = decodeIndexEntry(value)
		return damage == nil && visit(e)
	})
	if err != nil {
		return err
	}
	return damage
}
