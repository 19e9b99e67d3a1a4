package logmode

import (
	"cmp"
	"slices"

	"github.com/tandem-mq/tandem/core/store"
)

// Compact builds and cleans key indexes, and removes superseded messages and old tombstones.
func (e *Engine) Compact() error {
	return e.compaction.run(e.store, (*Log).compactionDue, (*Log).compact)
}

// CompactWanted fires when settings have changed or a client needs a key index, and Compact should not wait for its
// interval.
func (e *Engine) CompactWanted() store.Signal { return e.compactWanted }

// compactionDue returns the time at which the log next needs compact.
func (l *Log) compactionDue() int64 {
	x := &l.keyIndex
	switch {
	case !*l.Settings.IndexKeys:
		return never
	case x.canBackfill() || x.needsCleaning() || *l.Settings.Compact && x.superseded.head < x.superseded.tail:
		return atOnce
	}
	due := int64(never)
	if *l.Settings.Compact && x.tombstones.head < x.tombstones.tail {
		due = x.tombstones.headTime + l.tombstoneAge()
	}
	if x.waiting.id != 0 {
		due = min(due, x.waiting.oldest+l.compactAfter())
	}
	return due
}

func (l *Log) compactAfter() int64 {
	if l.Settings.CompactAfter == nil {
		return 0
	}
	return int64(*l.Settings.CompactAfter)
}

func (l *Log) tombstoneAge() int64 { return max(int64(*l.Settings.TombstoneAge), l.compactAfter()) }

// compactionRule says which of the messages on a list may be removed.
type compactionRule struct {
	// version is that of the settings from which the rule was made. Nothing is removed once they have changed.
	version uint64
	// A message must have been listed by the time listedBy, and stored by the time storedBy.
	listedBy, storedBy int64
	areTombstones      bool
}

// compact does only the work that was due when it started, so it ends however fast the log is written.
func (l *Log) compact() error {
	var goal backfillGoal
	for reached := false; !reached; {
		var err error
		reached, err = l.backfillSome(&goal)
		if err != nil {
			return err
		}
	}

	var round compactionRound
	if err := l.update(func(tx *store.Tx) { round = l.beginRound(tx) }); err != nil {
		return err
	}
	if err := l.runRound(round); err != nil {
		return err
	}
	return l.cleanKeyIndex()
}

// compactionRound is the work that was due at one moment. The zero value has none.
type compactionRound struct {
	// lists is a copy of the key index's state, whose worklists end where they did at that moment.
	lists                  keyIndex
	superseded, tombstones compactionRule
	// unindexed says what the index lacked, if a tombstone was due.
	unindexed []partitionCursor
}

func (l *Log) beginRound(tx *store.Tx) (round compactionRound) {
	if !*l.Settings.Compact {
		return round
	}
	// A backfill in this same journal entry may have listed what an old tombstone supersedes.
	l.keyIndex.superseded.flush(tx, l)
	round.lists = l.keyIndex
	round.superseded = compactionRule{version: l.settingsVersion, listedBy: never, storedBy: never}
	if l.compactAfter() > 0 {
		round.superseded.storedBy = tx.Now() - l.compactAfter()
	}
	round.tombstones = round.superseded
	round.tombstones.areTombstones = true
	round.tombstones.listedBy = tx.Now() - l.tombstoneAge()
	if list := &round.lists.tombstones; list.head < list.tail && list.headTime <= round.tombstones.listedBy {
		round.unindexed = l.keyIndex.unindexed()
	}
	return round
}

// runRound needs the entry in which the round began to be on disk.
func (l *Log) runRound(round compactionRound) error {
	// A tombstone is removed only after all that it superseded, or an old value would come back. That may include a
	// message that the index has not seen yet, because a transaction hid it.
	horizon, err := l.oldestTime(round.unindexed)
	if err != nil {
		return err
	}
	round.tombstones.storedBy = min(round.tombstones.storedBy, horizon-1)
	if err := l.drainWaiting(round.lists.waiting, round.superseded); err != nil {
		return err
	}
	if err := l.drainWorklist(&l.keyIndex.superseded, round.lists.superseded, round.superseded); err != nil {
		return err
	}
	return l.drainWorklist(&l.keyIndex.tombstones, round.lists.tombstones, round.tombstones)
}

// oldestTime returns the time of the oldest message at or after any of the cursors, or never.
func (l *Log) oldestTime(cursors []partitionCursor) (oldest int64, err error) {
	snapshot := l.engine.store.Snapshot()
	defer snapshot.Close()
	oldest = never
	for _, c := range cursors {
		err = cmp.Or(err, c.scanIndex(snapshot, c.next, func(entry indexEntry) bool {
			first := slices.IndexFunc(entry.runs, func(r run) bool { return r.end() > c.next })
			oldest = min(oldest, entry.runs[max(first, 0)].time)
			return false
		}))
	}
	return oldest, err
}

// drainWorklist removes the messages that the rule allows, in the part of list that round covers. round is an earlier
// copy of list. It stops if the settings change.
func (l *Log) drainWorklist(list *worklist, round worklist, rule compactionRule) error {
	for round.head < round.tail {
		snapshot := l.engine.store.Snapshot()
		due, err := round.read(snapshot, l, round.tail, rule.listedBy)
		snapshot.Close()
		if err != nil {
			return err
		}
		current, err := l.removeAll(due.addresses, rule)
		if err != nil || !current {
			return err
		}
		err = l.update(func(tx *store.Tx) {
			current = l.settingsVersion == rule.version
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

// removeAll removes messages in bounded updates, and lists again those that are too young for the rule. It stops, and
// current is false, if the log's settings have changed.
func (l *Log) removeAll(addresses []address, rule compactionRule) (current bool, err error) {
	slices.SortFunc(addresses, func(a, b address) int {
		return cmp.Or(cmp.Compare(a.partition, b.partition), cmp.Compare(a.offset, b.offset))
	})
	current = true
	for len(addresses) > 0 && current && err == nil {
		addresses, current, err = l.removeSome(addresses, rule)
	}
	return current, err
}

// removeSome is one update of removeAll. It deals with the first of the sorted addresses, and returns the rest.
func (l *Log) removeSome(addresses []address, rule compactionRule) (left []address, current bool, err error) {
	if err := l.engine.store.AdmitRewrite(); err != nil {
		return nil, false, err
	}
	l.rewriteMu.Lock()
	defer l.rewriteMu.Unlock()

	r := rewrite{addresses: addresses, rule: rule}
	if err := l.withSnapshot(&addresses[0].partition, nil, r.plan); err != nil {
		return nil, false, err
	}
	err = l.update(func(tx *store.Tx) {
		current = l.settingsVersion == rule.version
		if current {
			r.apply(tx)
		}
	})
	return r.addresses, current, err
}
