package logmode

import (
	"slices"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
)

// backfillKeys bounds one turn of a backfill. Each key is a read in Badger, for which other writers wait.
const backfillKeys = 512

// backfillSome indexes a bounded number of the messages that were there before
// the index was, and reports whether none is left.
func (l *Log) backfillSome() (complete bool, err error) {
	l.reshaping.Lock()
	defer l.reshaping.Unlock()
	var t track
	var runs []api.Run
	var edition uint64
	err = l.inspect(nil, func(*store.Tx) { edition = l.edition }, func(s *sight) error {
		at := slices.IndexFunc(s.tracks, func(t track) bool { return !t.extent.isIndexed() })
		complete = at < 0
		if complete {
			return nil
		}
		t = s.tracks[at]
		t.next = max(t.extent.unindexedFrom, t.extent.earliest)
		tracks, g := []track{t}, gathering{snapshot: s.snapshot, budget: api.Budget{Messages: backfillKeys, Bytes: core.ScanWork}}
		_, err := g.gather(tracks, 0)
		t.next, runs = tracks[0].next, g.runs
		return err
	})
	if complete || err != nil {
		return complete, err
	}
	return false, l.change(func(tx *store.Tx) {
		if l.edition != edition {
			return // new settings may have started the backfill over
		}
		for i := range runs {
			for offset, record := range runs[i].All {
				if offset < t.extent.unindexedTo {
					l.index.backfill(tx, record, indexEntry{place{t.index, offset}, runs[i].Time})
				}
			}
		}
		t.staged.unindexedFrom = t.next
		t.touch(tx)
	})
}

// backfill is add for a message that may be older than its key's entry.
func (x *keyIndex) backfill(tx *store.Tx, record core.Record, entry indexEntry) {
	key := record.Fields.Get(core.FieldKey)
	if key == nil {
		return
	}
	indexKey := x.keyOf(key)
	switch known, ok := x.get(tx, indexKey); {
	case !ok || known.place == entry.place:
	case entry.isAfter(known):
		x.list(tx, &x.superseded, known.place)
	default:
		x.list(tx, &x.superseded, entry.place)
		return
	}
	x.set(tx, indexKey, record, entry)
}

// needsCleaning waits until a good part of the index may be stale, since cleaning reads all of it.
func (x *keyIndex) needsCleaning() bool {
	return x.cutSinceCleaning > 0 && 2*x.cutSinceCleaning >= x.log.Describe().Stats.Messages
}

// cleanIndex deletes the entries whose messages retention has taken.
func (l *Log) cleanIndex() error {
	var prefix string
	var cut int64
	err := l.change(func(*store.Tx) {
		if l.index.needsCleaning() {
			prefix, cut = l.index.prefix(), l.index.cutSinceCleaning
		}
	})
	for from := prefix; from != "" && err == nil; {
		var stale []string
		if stale, from, err = l.findStaleEntries(prefix, from); err != nil {
			break
		}
		err = l.change(func(tx *store.Tx) {
			if l.index.prefix() != prefix {
				from = ""
				return
			}
			for _, indexKey := range stale {
				// The key may have been written again since the snapshot.
				if _, live := l.index.get(tx, indexKey); !live {
					tx.Delete(indexKey)
				}
			}
			if from == "" {
				l.index.noteCut(tx, -cut)
			}
		})
	}
	return err
}

func (l *Log) findStaleEntries(prefix, from string) (stale []string, next string, err error) {
	err = l.inspect(nil, nil, func(s *sight) error {
		const keysInOneLook = 16 * core.SweepKeys
		seen := 0
		return s.snapshot.Scan(prefix, from, func(indexKey string, value []byte) bool {
			seen++
			if seen > keysInOneLook || len(stale) == core.SweepKeys {
				next = indexKey
			} else if entry, ok := decodeIndexEntry(value); ok && entry.offset < s.tracks[entry.partition].extent.earliest {
				stale = append(stale, indexKey)
			}
			return next == ""
		})
	})
	return stale, next, err
}
