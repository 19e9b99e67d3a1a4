package logmode

import (
	"math/rand/v2"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/store"
)

// A log that is restored from a backup gives out again the offsets that it gave out after that backup, to other
// messages. So each restore begins a new restore epoch, and a read's cursor carries the epoch in which it was made. The
// log records the offsets at which each earlier epoch was cut off, and an old cursor is valid up to those.

// Fork begins a new restore epoch in each log of a store that has just been restored.
// The engine must be opened again after it.
func (e *Engine) Fork(tx *store.Tx) {
	for _, l := range e.All {
		value := core.AppendUvarints(nil, uint64(tx.NewID()))
		for _, p := range l.partitions {
			// A transaction that was open at the backup may now end otherwise than a reader has seen.
			value = core.AppendUvarints(value, uint64(p.staged.stable()))
		}
		tx.Put(l.key(tableEpochs, uint64(l.epoch())), value)
		for _, g := range l.groups.Values() {
			// Count this as a seek, so that old cursors are void and members go on from the committed offsets.
			// The jump is large and random, because the history that was lost may have had seeks of its own.
			g.seeks += 1<<20 + rand.Uint64N(1<<30)
			g.save(tx)
		}
	}
}

// epoch identifies the log in a read's cursor. It is the log's id until the first restore. Ids only grow.
func (l *Log) epoch() store.ResourceID { return max(l.ID, l.restoreEpoch) }

func (l *Log) loadEpochs(tx *store.Tx) (err error) {
	l.epochEnds = map[store.ResourceID][]int64{}
	tx.Scan(l.key(tableEpochs), "", func(key string, value []byte) bool {
		d := core.Decode(value)
		var ends []int64
		l.restoreEpoch = store.ResourceID(d.Uint())
		for d.More() {
			ends = append(ends, d.Int())
		}
		l.epochEnds[store.ResourceID(store.KeyNumber(key, 0))] = ends
		if !d.OK() {
			err = store.Damagef("the record of an earlier restore is damaged")
		}
		return err == nil
	})
	return err
}

// checkEpoch refuses a cursor of an earlier epoch that has read past the point to which the log was restored.
func (s *logSnapshot) checkEpoch(c *readCursor) error {
	ends, restored := s.log.epochEnds[c.log]
	if !restored {
		return nil
	}
	for i := range c.offsets {
		partition := i
		if c.only != nil {
			partition = *c.only
		}
		end := int64(0)
		if partition < len(ends) {
			end = ends[partition]
		}
		if c.offsets[i] > end {
			return core.Errorf(core.OffsetOutOfRange,
				"log %q was restored to a point before this cursor: from offset %d on, "+
					"partition %d now has other messages; read on from that offset, or from a time",
				s.log.Name, end, partition).With("partition", partition).With("restored_at", end)
		}
	}
	return nil
}
