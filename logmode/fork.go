package logmode

import (
	"math/rand/v2"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/store"
)

// A restored log gives out again the offsets that it gave out after the backup. So
// cursors carry a mark that changes with each restore, and the log remembers
// where it ended under each earlier mark: a cursor up to there still holds.

// Fork readies the logs of a store that has just been restored. The engine must be opened anew after it.
func (e *Engine) Fork(tx *store.Tx) {
	for _, l := range e.All {
		value := core.AppendUvarints(nil, uint64(tx.NewID()))
		for _, p := range l.partitions {
			value = core.AppendUvarints(value, uint64(p.staged.latest))
		}
		tx.Put(l.key(tableForks, uint64(l.mark())), value)
		for _, g := range l.groups.Values() {
			// As after a seek, members go on from what is committed. The lost history may have had seeks of its own.
			g.seeks += 1<<20 + rand.Uint64N(1<<30)
			g.save(tx)
		}
	}
}

// mark is what a cursor knows its log by.
func (l *Log) mark() store.ResourceID { return max(l.ID, l.forkedAs) }

func (l *Log) loadForks(tx *store.Tx) (err error) {
	l.formerEnds = map[store.ResourceID][]int64{}
	tx.Scan(l.key(tableForks), "", func(key string, value []byte) bool {
		d := core.Decode(value)
		var ends []int64
		for l.forkedAs = store.ResourceID(d.Uint()); d.More(); {
			ends = append(ends, d.Int())
		}
		l.formerEnds[store.ResourceID(store.KeyNumber(key, 0))] = ends
		if !d.OK() {
			err = store.Damagef("the record of an earlier restore is damaged")
		}
		return err == nil
	})
	return err
}

// checkNotForked refuses a cursor that has read past the point to which its log was restored.
func (s *sight) checkNotForked(c *cursor) error {
	ends, forked := s.log.formerEnds[c.log]
	for i := 0; forked && i < len(c.offsets); i++ {
		partition, end := i, int64(0)
		if c.only != nil {
			partition = *c.only
		}
		if partition < len(ends) {
			end = ends[partition]
		}
		if c.offsets[i] > end {
			return core.Errorf(core.OffsetOutOfRange, "log %q was restored to a point before this cursor: from offset %d on, partition %d now has other messages; read on from that offset, or from a time",
				s.log.Name, end, partition).With("partition", partition).With("restored_at", end)
		}
	}
	return nil
}
