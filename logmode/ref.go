package logmode

import (
	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/store"
)

// ref gives some records of one batch their offsets and times. It is the value of a key in tableRefs.
type ref struct {
	batch store.BatchID
	bytes int64
	runs  []run
}

// run is records that follow each other both in their batch and in their partition.
type run struct {
	offset int64
	record int
	count  int
	time   int64
}

func (r run) end() int64 { return r.offset + int64(r.count) }

// from drops the part of the run that lies before an offset.
func (r run) from(offset int64) run {
	skip := int(min(max(0, offset-r.offset), int64(r.count)))
	return run{offset: r.offset + int64(skip), record: r.record + skip, count: r.count - skip, time: r.time}
}

func (r *ref) last() int64 { return r.runs[len(r.runs)-1].end() - 1 }

func (r *ref) count() (count int64) {
	for _, each := range r.runs {
		count += int64(each.count)
	}
	return count
}

// messages yields a run of one for each message.
func (r *ref) messages(yield func(run) bool) {
	for _, each := range r.runs {
		for i := range each.count {
			if !yield(run{offset: each.offset + int64(i), record: each.record + i, count: 1, time: each.time}) {
				return
			}
		}
	}
}

// keep appends a message and, unlike add, leaves its time as it is.
func (r *ref) keep(message run) {
	if n := len(r.runs); n > 0 && r.runs[n-1].time == message.time {
		r.add(message.offset, message.record, message.time)
	} else {
		r.runs = append(r.runs, message)
	}
}

// plainBytes is the size of the ref's records before compression.
func (r *ref) plainBytes(batch *core.Batch) (size int64) {
	for _, each := range r.runs {
		size += int64(len(batch.Slice(each.record, each.record+each.count)))
	}
	return size
}

// without returns the ref less the messages for which drop is true. What is left
// keeps its share of the stored bytes.
func (r *ref) without(batch *core.Batch, drop func(run) bool) ref {
	rest := ref{batch: r.batch}
	for message := range r.messages {
		if !drop(message) {
			rest.keep(message)
		}
	}
	rest.bytes = r.bytes * rest.weight(batch) / r.weight(batch)
	return rest
}

// split returns a ref for each run, with the bytes that [ref.without] would charge for it.
func (r *ref) split(batch *core.Batch) []ref {
	pieces := make([]ref, len(r.runs))
	whole := r.weight(batch)
	left, bytesLeft := whole, r.bytes
	for i := range pieces {
		pieces[i] = ref{batch: r.batch, runs: r.runs[i : i+1]}
		left -= pieces[i].weight(batch)
		pieces[i].bytes = bytesLeft - r.bytes*left/whole
		bytesLeft -= pieces[i].bytes
	}
	return pieces
}

// weight is what the stored bytes are shared by: size, or count if batch is nil.
func (r *ref) weight(batch *core.Batch) int64 {
	if batch == nil {
		return r.count()
	}
	return r.plainBytes(batch)
}

// add appends a record. Publishes that share a run get the time of the last,
// which lies between the start and the confirmation of each of them.
func (r *ref) add(offset int64, record int, time int64) {
	if n := len(r.runs); n > 0 {
		if last := &r.runs[n-1]; last.end() == offset && last.record+last.count == record {
			last.count++
			last.time = time
			return
		}
	}
	r.runs = append(r.runs, run{offset: offset, record: record, count: 1, time: time})
}

// encode writes offsets and times as steps from the run before.
func (r *ref) encode() []byte {
	out := core.AppendUvarints(store.AppendBatchID(make([]byte, 0, 32), r.batch), uint64(r.bytes))
	var before run
	for _, next := range r.runs {
		out = core.AppendUvarints(out, uint64(next.offset-before.end()), uint64(next.record), uint64(next.count), uint64(next.time-before.time))
		before = next
	}
	return out
}

func decodeRef(value []byte) (ref, error) {
	d := core.Decode(value)
	r := ref{batch: store.BatchID(d.Uint()), bytes: d.Int()}
	for before := (run{}); d.More(); {
		before = run{offset: before.end() + d.Int(), record: int(d.Int()), count: int(d.Int()), time: before.time + d.Int()}
		r.runs = append(r.runs, before)
	}
	if !d.OK() || len(r.runs) == 0 {
		return ref{}, core.Errorf(core.Damaged, "an index entry of the log is damaged; stop the server and run \"tandem check\", or restore a backup")
	}
	return r, nil
}

// scanRefs visits a partition's refs from the one that holds or follows an offset, until visit returns false.
func (p *partition) scanRefs(snapshot *store.Snapshot, offset int64, visit func(ref) bool) error {
	var damage error
	err := snapshot.Scan(p.key(tableRefs), p.key(tableRefs, uint64(offset)), func(_ string, value []byte) bool {
		var r ref
		r, damage = decodeRef(value)
		return damage == nil && visit(r)
	})
	if err != nil {
		return err
	}
	return damage
}
