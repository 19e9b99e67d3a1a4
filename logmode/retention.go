package logmode

import (
	"cmp"
	"errors"
	"slices"

	"github.com/tidwall/btree"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/store"
)

// Retain deletes what is past each log's max_age or max_bytes.
func (e *Engine) Retain() error {
	return e.forEach((*Log).isOverdue, func(l *Log) error {
		_, err := l.cutAt(nil, (*sight).chooseExpired)
		if err == nil {
			_, err = l.cutAt(nil, (*sight).chooseExcess)
		}
		return err
	})
}

// forEach picks logs in one turn, then works on each outside it.
func (e *Engine) forEach(needs func(*Log, *store.Tx) bool, work func(*Log) error) error {
	var picked []*Log
	_, err := e.store.Inspect(func(tx *store.Tx) error {
		for _, l := range e.All {
			if needs(l, tx) {
				picked = append(picked, l)
			}
		}
		return nil
	})
	for _, l := range picked {
		if fault := work(l); fault != nil && !errors.Is(fault, core.NotFound) {
			err = errors.Join(err, core.AsError(fault).In("log %q", l.Name))
		}
	}
	return err
}

func (l *Log) isOverdue(tx *store.Tx) bool {
	maxAge, maxBytes := l.Settings.MaxAge, l.Settings.MaxBytes
	if maxAge == nil && maxBytes == nil {
		return false
	}
	bytes := int64(0)
	for _, p := range l.partitions {
		if maxAge != nil && p.durable.messages > 0 && p.oldest.Load() <= tx.Now()-int64(*maxAge) {
			return true
		}
		bytes += p.durable.bytes
	}
	return maxBytes != nil && bytes > int64(*maxBytes)
}

// chooseExpired walks from the start, which costs no more than the cut that follows.
// It stops right behind the last expired message, so a reader in a gap that compaction left keeps its place.
func (s *sight) chooseExpired() error {
	if s.settings.MaxAge == nil {
		return nil
	}
	cutoff := s.now - int64(*s.settings.MaxAge)
	for i := range s.tracks {
		t := &s.tracks[i]
		if t.oldest.Load() > cutoff || t.extent.messages == 0 {
			continue
		}
		err := t.scanRefs(s.snapshot, t.extent.earliest, func(r ref) bool {
			for _, each := range r.runs {
				if each.time > cutoff {
					t.oldest.Store(each.time)
					return false
				}
				t.next = each.end()
			}
			return true
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// front is the oldest refs of a track that are not yet chosen to go.
type front struct {
	*track
	refs []ref
}

// chooseExcess gives up the oldest messages, whichever partition they are in, until the log fits.
func (s *sight) chooseExcess() error {
	if s.settings.MaxBytes == nil {
		return nil
	}
	excess := -int64(*s.settings.MaxBytes)
	for _, t := range s.tracks {
		excess += t.extent.bytes
	}
	fronts := btree.NewBTreeGOptions(func(a, b *front) bool {
		return cmp.Or(cmp.Compare(a.refs[0].runs[0].time, b.refs[0].runs[0].time), cmp.Compare(a.index, b.index)) < 0
	}, btree.Options{NoLocks: true})
	file := func(f *front) (err error) {
		const readAhead = 8
		if len(f.refs) == 0 {
			err = f.scanRefs(s.snapshot, f.next, func(r ref) bool {
				f.refs = append(f.refs, r)
				return len(f.refs) < readAhead
			})
		}
		if len(f.refs) > 0 {
			fronts.Set(f)
		}
		return err
	}
	var err error
	for i := 0; i < len(s.tracks) && excess > 0 && err == nil; i++ {
		s.tracks[i].next = s.tracks[i].extent.earliest
		err = file(&front{track: &s.tracks[i]})
	}
	for excess > 0 && err == nil && fronts.Len() > 0 {
		f, _ := fronts.PopMin()
		r := f.refs[0]
		if fronts.Len() > 0 && r.runs[0].time != r.runs[len(r.runs)-1].time {
			// Another partition may have older messages than the ref's later ones.
			batch, _ := s.snapshot.Batch(r.batch)
			f.refs = slices.Concat(r.split(batch), f.refs[1:])
			r = f.refs[0]
		}
		f.next, f.refs = r.last()+1, f.refs[1:]
		if r.bytes > excess {
			f.next = r.offsetPast(s.snapshot, excess)
		}
		excess -= r.bytes
		err = file(f)
	}
	return err
}

// offsetPast is the offset behind the ref's first messages that hold at least that many stored bytes.
func (r *ref) offsetPast(snapshot *store.Snapshot, bytes int64) int64 {
	if batch, err := snapshot.Batch(r.batch); err == nil {
		plain, passed := r.plainBytes(batch), int64(0)
		for message := range r.messages {
			if passed += int64(batch.Size(message.record)); passed*r.bytes >= bytes*plain {
				return message.end()
			}
		}
	}
	return r.last() + 1
}
