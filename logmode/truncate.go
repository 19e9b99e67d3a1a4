package logmode

import (
	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
)

// cut removes the start of one partition. It is planned outside the writer's turn.
type cut struct {
	*partition
	to              int64
	messages, bytes int64
	// trimmed replaces the ref that lies across the cut, if one does.
	trimmed *ref
}

// Truncate deletes the messages before a position.
func (e *Engine) Truncate(request *api.TruncateRequest) (*api.Truncated, error) {
	if request.Before == "" {
		return nil, core.Errorf(core.Invalid, `"before" is missing; give an offset, a time, a cursor, or "latest" to delete every message`)
	}
	before, err := parsePosition("before", request.Before)
	if err != nil {
		return nil, err
	}
	l, err := e.open(request.Name)
	if err != nil {
		return nil, err
	}
	carryOut := l.cutAt
	if request.DryRun {
		carryOut = l.countCut
	}
	return carryOut(before.partitionOf(request.Partition), func(s *sight) error {
		if err := s.seek(before); err != nil {
			return err
		}
		for i := range s.tracks {
			// What is gone already is no fault, so a truncate can be repeated.
			if t := &s.tracks[i]; t.next < 0 || t.next > t.extent.latest {
				return t.checkRange(t.next)
			}
		}
		return nil
	})
}

// planCuts has choose set each track's next, and plans the deletion of all that lies before those.
func (l *Log) planCuts(only *int, choose func(*sight) error) (cuts []cut, err error) {
	err = l.inspect(only, nil, func(s *sight) error {
		if err := choose(s); err != nil {
			return err
		}
		for i := range s.tracks {
			if t := &s.tracks[i]; t.next > t.extent.earliest {
				c, err := t.planCut(s.snapshot)
				if err != nil {
					return err
				}
				cuts = append(cuts, c)
			}
		}
		return nil
	})
	return cuts, err
}

// countCut answers as cutAt would, and deletes nothing.
func (l *Log) countCut(only *int, choose func(*sight) error) (*api.Truncated, error) {
	cuts, err := l.planCuts(only, choose)
	if err != nil {
		return nil, err
	}
	answer := &api.Truncated{}
	return answer, l.change(func(*store.Tx) {
		answer.Partitions = l.Describe().Stats.Partitions
		for _, c := range cuts {
			answer.Done, answer.Partitions[c.index].Earliest = answer.Done+c.messages, c.to
		}
	})
}

// cutAt carries out the planned cuts in one entry.
func (l *Log) cutAt(only *int, choose func(*sight) error) (*api.Truncated, error) {
	l.reshaping.Lock()
	defer l.reshaping.Unlock()
	cuts, err := l.planCuts(only, choose)
	if err != nil {
		return nil, err
	}
	answer := &api.Truncated{}
	return answer, l.change(func(tx *store.Tx) {
		for _, c := range cuts {
			c.apply(tx)
			answer.Done += c.messages
		}
		answer.Partitions = l.Describe().Stats.Partitions
	})
}

// change runs a turn for work that was planned outside one, and waits for its sync.
func (l *Log) change(apply func(*store.Tx)) error {
	return l.engine.store.Do(func(tx *store.Tx) error {
		if l.deleted {
			return l.errDeleted()
		}
		apply(tx)
		return nil
	})
}

func (t *track) planCut(snapshot *store.Snapshot) (cut, error) {
	c := cut{partition: t.partition, to: t.next}
	if c.to == t.extent.latest {
		c.messages, c.bytes = t.extent.messages, t.extent.bytes
		return c, nil
	}
	err := t.scanRefs(snapshot, t.extent.earliest, func(r ref) bool {
		if r.runs[0].offset >= c.to {
			return false
		}
		c.messages, c.bytes = c.messages+r.count(), c.bytes+r.bytes
		if r.last() >= c.to {
			// Damage must not stop the cut that gets rid of it: without the batch, bytes go by count.
			batch, _ := snapshot.Batch(r.batch)
			c.trimmed = new(r.without(batch, func(m run) bool { return m.offset < c.to }))
			c.messages, c.bytes = c.messages-c.trimmed.count(), c.bytes-c.trimmed.bytes
		}
		return r.last()+1 < c.to
	})
	return c, err
}

func (c *cut) apply(tx *store.Tx) {
	tx.Drop(c.key(tableRefs, uint64(c.staged.earliest)), c.key(tableRefs, uint64(c.to)))
	if c.trimmed != nil {
		tx.Put(c.key(tableRefs, uint64(c.trimmed.last())), c.trimmed.encode())
		tx.NoteDeadRecords(c.trimmed.batch)
	}
	c.staged.earliest = c.to
	c.shrink(tx, c.messages, c.bytes)
	c.log.index.noteCut(tx, c.messages)
}

func (p *partition) shrink(tx *store.Tx, messages, bytes int64) {
	p.staged.messages -= messages
	p.staged.bytes -= bytes
	p.touch(tx)
}
