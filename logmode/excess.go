package logmode

import (
	"cmp"
	"slices"

	"github.com/tidwall/btree"

	"github.com/tandem-mq/tandem/core/store"
)

// front is the oldest refs of a track that are not yet chosen to go.
type front struct {
	*track
	refs []ref
	// left counts the track's messages that are not yet chosen.
	left int64
}

// lastMessage is all that is left of a partition.
type lastMessage struct {
	*track
	run
	bytes int64
}

// excessChoice is the state of one [sight.chooseExcess].
type excessChoice struct {
	snapshot *store.Snapshot
	// excess is how many more bytes must go.
	excess int64
	fronts *btree.BTreeG[*front]
	// spared has the last messages of partitions, oldest first, until a newer message is found.
	spared []lastMessage
}

// chooseExcess gives up the oldest messages, whichever partition they are in, until the log fits.
// It never takes the newest. Between partitions only the time says which that is, so where the
// last messages of several have the same time, all of those stay.
func (s *sight) chooseExcess() error {
	if s.settings.MaxBytes == nil {
		return nil
	}
	c := excessChoice{snapshot: s.snapshot, excess: -int64(*s.settings.MaxBytes)}
	for _, t := range s.tracks {
		c.excess += t.extent.bytes
	}
	c.fronts = btree.NewBTreeGOptions(func(a, b *front) bool {
		return cmp.Or(cmp.Compare(a.refs[0].runs[0].time, b.refs[0].runs[0].time), cmp.Compare(a.index, b.index)) < 0
	}, btree.Options{NoLocks: true})
	var err error
	for i := 0; i < len(s.tracks) && c.excess > 0 && err == nil; i++ {
		t := &s.tracks[i]
		t.next = t.extent.earliest
		err = c.file(&front{track: t, left: t.extent.messages})
	}
	for c.excess > 0 && err == nil && c.fronts.Len() > 0 {
		f, _ := c.fronts.PopMin()
		c.takeFirst(f)
		if f.left > 0 {
			err = c.file(f)
		}
	}
	return err
}

// file puts a front in its place, unless its track has no more refs.
func (c *excessChoice) file(f *front) (err error) {
	const readAhead = 8
	if len(f.refs) == 0 {
		err = f.scanRefs(c.snapshot, f.next, func(r ref) bool {
			f.refs = append(f.refs, r)
			return len(f.refs) < readAhead
		})
	}
	if len(f.refs) > 0 {
		c.fronts.Set(f)
	}
	return err
}

// takeFirst chooses as much of the front's first ref as must and may go.
func (c *excessChoice) takeFirst(f *front) {
	r := f.refs[0]
	if c.fronts.Len()+len(c.spared) > 0 && r.runs[0].time != r.runs[len(r.runs)-1].time {
		// Another partition may have older messages than the ref's later ones.
		batch, _ := c.snapshot.Batch(r.batch)
		f.refs = slices.Concat(r.split(batch), f.refs[1:])
		r = f.refs[0]
	}
	c.takeSparedBefore(r.runs[0].time)
	if c.excess <= 0 {
		return
	}
	f.refs, f.left = f.refs[1:], f.left-r.count()
	if f.left == 0 {
		r = c.spareLast(f.track, r)
		if len(r.runs) == 0 {
			return
		}
	}
	f.next = r.last() + 1
	if r.bytes > c.excess {
		f.next = r.offsetPast(c.snapshot, c.excess)
	}
	c.excess -= r.bytes
}

// spareLast sets a track's last message aside, and returns the rest of its ref.
func (c *excessChoice) spareLast(t *track, r ref) ref {
	last := lastMessage{track: t, run: r.runs[len(r.runs)-1].from(r.last()), bytes: r.bytes}
	var rest ref
	if r.count() > 1 {
		// Without the batch, bytes go by count.
		batch, _ := c.snapshot.Batch(r.batch)
		last.bytes = r.without(batch, func(m run) bool { return m.offset < last.offset }).bytes
		rest = r.without(batch, func(m run) bool { return m.offset == last.offset })
		rest.bytes = r.bytes - last.bytes
	}
	c.spared = append(c.spared, last)
	return rest
}

func (c *excessChoice) takeSparedBefore(time int64) {
	for ; c.excess > 0 && len(c.spared) > 0 && c.spared[0].time < time; c.spared = c.spared[1:] {
		last := c.spared[0]
		last.next = last.end()
		c.excess -= last.bytes
	}
}

// offsetPast is the offset behind the ref's first messages that hold at least that many stored bytes.
func (r *ref) offsetPast(snapshot *store.Snapshot, bytes int64) int64 {
	if batch, err := snapshot.Batch(r.batch); err == nil {
		plain, passed := r.plainBytes(batch), int64(0)
		for message := range r.messages {
			passed += int64(batch.Size(message.record))
			if passed*r.bytes >= bytes*plain {
				return message.end()
			}
		}
	}
	return r.last() + 1
}
