package logmode

import (
	"cmp"
	"math"
	"slices"

	"github.com/tandem-mq/tandem/core/store"
)

// Compact builds and cleans key indexes, and removes superseded messages and old tombstones.
func (e *Engine) Compact() error {
	return e.compaction.run(e.store, (*Log).compactionDue, (*Log).compact)
}

// CompactWanted fires when settings have changed, and Compact should not wait for its interval.
func (e *Engine) CompactWanted() store.Signal { return e.upkeepWanted }

func (l *Log) compactionDue() int64 {
	x := &l.index
	switch {
	case !*l.Settings.IndexKeys:
		return never
	case !x.isComplete() || x.needsCleaning() || *l.Settings.Compact && x.superseded.head < x.superseded.tail:
		return atOnce
	case *l.Settings.Compact && x.tombstones.head < x.tombstones.tail:
		return x.tombstones.headTime + int64(*l.Settings.TombstoneAge)
	}
	return never
}

// compact does what was due when it started, so it ends however fast the log is written.
func (l *Log) compact() error {
	for complete := false; !complete; {
		var err error
		if complete, err = l.backfillSome(); err != nil {
			return err
		}
	}
	var round keyIndex
	var tombstonesBy int64
	var edition uint64
	err := l.change(func(tx *store.Tx) {
		if *l.Settings.Compact && l.index.isComplete() {
			round, tombstonesBy, edition = l.index, tx.Now()-int64(*l.Settings.TombstoneAge), l.edition
		}
	})
	// A tombstone goes only after all that it superseded, or an old value would come back.
	if err == nil {
		err = l.workOff(&l.index.superseded, round.superseded, math.MaxInt64, edition)
	}
	if err == nil {
		err = l.workOff(&l.index.tombstones, round.tombstones, tombstonesBy, edition)
	}
	if err == nil {
		err = l.cleanIndex()
	}
	return err
}

// workOff removes the messages in the part of a worklist that round covers. It stops if the settings change.
func (l *Log) workOff(list *worklist, round worklist, writtenBy int64, edition uint64) error {
	for round.head < round.tail {
		snapshot := l.engine.store.Snapshot()
		due, err := round.read(snapshot, l, round.tail, writtenBy)
		snapshot.Close()
		slices.SortFunc(due.places, func(a, b place) int {
			return cmp.Or(cmp.Compare(a.partition, b.partition), cmp.Compare(a.offset, b.offset))
		})
		current := true
		for left := due.places; len(left) > 0 && current && err == nil; {
			left, current, err = l.removeSome(left, list == &l.index.tombstones, edition)
		}
		if err != nil || !current {
			return err
		}
		err = l.change(func(tx *store.Tx) {
			current = l.edition == edition
			if current {
				list.finish(tx, l, due)
			}
		})
		if err != nil || !current || due.next == round.head {
			return err
		}
		round.head = due.next
	}
	return nil
}

// removeSome removes the first of some sorted places in one bounded entry, and returns the rest.
func (l *Log) removeSome(places []place, areTombstones bool, edition uint64) (left []place, current bool, err error) {
	if err := l.engine.store.AdmitRewrite(); err != nil {
		return nil, false, err
	}
	l.reshaping.Lock()
	defer l.reshaping.Unlock()
	r := rewrite{places: places, unindex: areTombstones}
	if err := l.inspect(&places[0].partition, nil, r.plan); err != nil {
		return nil, false, err
	}
	err = l.change(func(tx *store.Tx) {
		current = l.edition == edition
		if current {
			r.apply(tx)
		}
	})
	return r.places, current, err
}
