package brokermode

import (
	"cmp"
	"math"
	"sort"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
)

// countVoid counts a parcel's void messages, which are always its first.
func (f *Follower) countVoid(p *parcel) int {
	at := f.partitions[p.origin.partition]
	if at == nil || p.first() < at.voidBelow {
		return len(p.messages) // a partition has no place only if damage has taken it
	}
	if p.state == leased {
		return 0 // a consumer that has a deleted message may finish it
	}
	earliest, _ := f.log.Readable(p.origin.partition)
	return sort.Search(len(p.messages), func(i int) bool { return p.offsetOf(p.messages[i]) >= earliest })
}

// dropVoid removes a parcel's void messages, and reports whether it has others.
func (f *Follower) dropVoid(tx *store.Tx, p *parcel) (isLeft bool) {
	if count := f.countVoid(p); count > 0 {
		f.queue.discard(tx, f.queue.detachFirst(tx, p, count), dropped)
	}
	return len(p.messages) > 0
}

// note keeps the lower bounds of a partition's offsets true. It is called for every parcel that changes its state, so
// a trim does not lose track of one that moves behind its scan.
func (f *Follower) note(p *parcel) {
	at := f.partition(p.origin.partition)
	offset := p.offsetOf(p.messages[0])
	at.lowest = min(at.lowest, offset)
	at.seen = min(at.seen, offset)
}

// Trim does a bounded step of removing the void messages. The queue's keys are not in the order of offsets, so a trim
// goes through them all. One begins only when the log's start has passed a partition's lowest offset.
func (f *Follower) Trim(tx *store.Tx) {
	q := f.queue
	tx.Spend(1)
	if len(f.trimming) == 0 {
		if !f.needsTrim(tx) {
			return
		}
		q.save(tx)
		f.trimming = q.sections(api.AllStates)
		for _, at := range f.partitions {
			at.seen = math.MaxInt64
		}
	}

	for left := core.SweepKeys; left > 0 && len(f.trimming) > 0; {
		left -= f.trimSection(tx, left)
	}
	if len(f.trimming) == 0 {
		for _, at := range f.partitions {
			at.lowest = at.seen
		}
	}
	q.engine.saveIfBehind(tx)
}

func (f *Follower) needsTrim(tx *store.Tx) bool {
	if f.queue.inState(api.AllStates).messages == 0 {
		return false
	}
	tx.Spend(len(f.partitions) / 16)
	for partition, at := range f.partitions {
		if earliest, _ := f.log.Readable(partition); at.lowest < earliest {
			return true
		}
	}
	return false
}

// trimSection goes through some parcels of the first section that is left, and returns how many.
func (f *Follower) trimSection(tx *store.Tx, most int) int {
	q := f.queue
	s := &f.trimming[0]
	var found []*parcel
	if q.isCurrent(s.prefix) {
		q.scan(tx, s.prefix, s.from, func(p *parcel) bool {
			s.from = store.After(p.stored.key)
			found = append(found, q.inMemory(p))
			return len(found) < most
		})
	}
	if len(found) < most {
		f.trimming = f.trimming[1:]
	}
	for _, p := range found {
		isLeft := f.dropVoid(tx, p)
		if isLeft {
			f.note(p)
		}
	}
	tx.Spend(len(found))
	return len(found)
}

// Backlog is what a follower's group has yet to do in one partition. Dead messages are not part of it.
type Backlog struct {
	// Start is the lowest offset that is not done, and Lag counts the offsets that are not. Both are -1 if the
	// partition's start has not been looked up yet.
	Start, Lag int64
}

// Backlogs returns a function that finds the backlog of each of that many partitions. That reads all the live parcels,
// so call it without the write lock, once this transaction is on disk.
func (f *Follower) Backlogs(tx *store.Tx, partitions int) func() ([]Backlog, error) {
	// A message counts if its offset is from earliest up to next, and its seq is at least voidBelow.
	type window struct{ earliest, next, voidBelow int64 }
	windows := make([]window, partitions)
	backlogs := make([]Backlog, partitions)
	for i := range partitions {
		place := f.Place(i)
		earliest, end := f.log.Readable(i)
		backlogs[i] = Backlog{Start: place.Next, Lag: max(0, end-place.Next)}
		if place.Since != 0 {
			backlogs[i] = Backlog{Start: -1, Lag: -1}
		} else if at := f.partitions[i]; at != nil {
			windows[i] = window{earliest, place.Next, at.voidBelow}
		}
	}
	tx.Spend(partitions / 16)

	count := func(p *parcel) (bool, error) { //nolint:unparam // it has the type that scanSnapshot takes
		if p.origin.partition >= partitions {
			return true, nil
		}
		w := windows[p.origin.partition]
		backlog := &backlogs[p.origin.partition]
		for _, m := range p.messages {
			if offset := p.offsetOf(m); m.seq >= w.voidBelow && w.earliest <= offset && offset < w.next {
				backlog.Start = min(backlog.Start, offset)
				backlog.Lag++
			}
		}
		return true, nil
	}
	q := f.queue
	heldPrefix, readyPrefix := q.key(tableHeld), q.key(tableReady)
	return func() ([]Backlog, error) {
		snapshot := q.engine.store.Snapshot()
		defer snapshot.Close()
		heldErr := q.scanSnapshot(snapshot, heldPrefix, "", count)
		readyErr := q.scanSnapshot(snapshot, readyPrefix, "", count)
		return backlogs, cmp.Or(heldErr, readyErr)
	}
}
