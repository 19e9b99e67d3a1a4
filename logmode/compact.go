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
func (e *Engine) CompactWanted() store.Signal { return e.compactWanted }

// compactionDue returns the time at which the log next needs compact.
func (l *Log) compactionDue() int64 {
	x := &l.keyIndex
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

// compact does only the work that was due when it started, so it ends however fast the log is written.
func (l *Log) compact() error {
	for complete := false; !complete; {
		var err error
		complete, err = l.backfillSome()
		if err != nil {
			return err
		}
	}

	// round is a copy of the key index's state, whose worklists end where they do at this moment.
	var round keyIndex
	var tombstonesBy int64
	var version uint64
	err := l.update(func(tx *store.Tx) {
		if *l.Settings.Compact && l.keyIndex.isComplete() {
			round = l.keyIndex
			tombstonesBy = tx.Now() - int64(*l.Settings.TombstoneAge)
			version = l.settingsVersion
		}
	})
	if err != nil {
		return err
	}

	// A tombstone is removed only after all that it superseded, or an old value would come back.
	if err := l.drainWorklist(&l.keyIndex.superseded, round.superseded, math.MaxInt64, version); err != nil {
		return err
	}
	if err := l.drainWorklist(&l.keyIndex.tombstones, round.tombstones, tombstonesBy, version); err != nil {
		return err
	}
	return l.cleanKeyIndex()
}

// drainWorklist removes the messages that were listed by the time writtenBy, in the part of list that round covers.
// round is an earlier copy of list. It stops if the settings change.
func (l *Log) drainWorklist(list *worklist, round worklist, writtenBy int64, version uint64) error {
	for round.head < round.tail {
		snapshot := l.engine.store.Snapshot()
		due, err := round.read(snapshot, l, round.tail, writtenBy)
		snapshot.Close()
		slices.SortFunc(due.addresses, func(a, b address) int {
			return cmp.Or(cmp.Compare(a.partition, b.partition), cmp.Compare(a.offset, b.offset))
		})
		areTombstones := list == &l.keyIndex.tombstones
		current := true
		for left := due.addresses; len(left) > 0 && current && err == nil; {
			left, current, err = l.removeSome(left, areTombstones, version)
		}
		if err != nil || !current {
			return err
		}
		err = l.update(func(tx *store.Tx) {
			current = l.settingsVersion == version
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

// removeSome removes the first of some sorted messages in one bounded update, and returns the rest.
// current is false, and nothing is removed, if the log's settings are no longer at that version.
func (l *Log) removeSome(
	addresses []address, areTombstones bool, version uint64,
) (left []address, current bool, err error) {
	if err := l.engine.store.AdmitRewrite(); err != nil {
		return nil, false, err
	}
	l.rewriteMu.Lock()
	defer l.rewriteMu.Unlock()

	r := rewrite{addresses: addresses, unindex: areTombstones}
	if err := l.withSnapshot(&addresses[0].partition, nil, r.plan); err != nil {
		return nil, false, err
	}
	err = l.update(func(tx *store.Tx) {
		current = l.settingsVersion == version
		if current {
			r.apply(tx)
		}
	})
	return r.addresses, current, err
}
