package store

import (
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"strings"

	"github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/options"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/store/internal/journal"
)

const memTableBytes = 8 << 20

// progress is all that replay needs to go on from a place in the journal.
type progress struct {
	position  journal.Position
	stamp     int64
	lastBatch BatchID
	applied   Applied
}

func encodeMarker(p progress, horizon uint64) []byte {
	marker := core.AppendUvarints(nil, p.position.Segment, uint64(p.position.Offset), p.position.Index, uint64(p.stamp), uint64(p.lastBatch), horizon)
	if p.applied.Cluster != 0 {
		marker = p.applied.appendTo(marker)
	}
	return marker
}

func decodeMarker(value []byte) (p progress, horizon uint64, ok bool) {
	d := core.Decode(value)
	p = progress{position: journal.Position{Segment: d.Uint(), Offset: d.Int(), Index: d.Uint()}, stamp: d.Int(), lastBatch: BatchID(d.Uint())}
	horizon = d.Uint()
	if d.More() {
		p.applied = decodeApplied(&d)
	}
	return p, horizon, d.OK()
}

// state is Badger and how far it has got.
//
// Each Badger transaction adds a numbered marker that holds the progress, and
// deletes the marker before it. Badger drops the damaged end of a write-ahead
// log silently, even when a later log follows; the marker that the lost
// transactions should have deleted then survives, and replay starts from it.
// No marker survives the loss of the very first ones; see [checkNothingForgotten].
type state struct {
	db  *badger.DB
	dir string
	// saved is the progress of the last completed checkpoint.
	saved progress
	// horizon is the index of the first entry of which Badger holds no part. The journal must reach it.
	horizon uint64
	markers []uint64
	// logged is at least what has gone into Badger's write-ahead logs since it was opened or shrunk.
	logged int64
}

func stateOptions(dir string, logger *slog.Logger) badger.Options {
	opts := badger.DefaultOptions(dir).
		WithLogger(badgerLog{logger}).
		WithSyncWrites(true).
		WithValueThreshold(core.ValueBytes + 1).
		WithValueLogFileSize(4 << 20).
		WithMemTableSize(memTableBytes).
		WithBaseTableSize(1 << 20).
		WithNumMemtables(2).
		WithNumCompactors(2).
		WithNumLevelZeroTables(2).
		WithNumLevelZeroTablesStall(10).
		WithCompression(options.None).
		WithBlockCacheSize(0).
		WithDetectConflicts(false).
		WithMetricsEnabled(false).
		WithChecksumVerificationMode(options.OnTableRead)
	// Badger builds some ten tables at once, each in twice its size of memory, so deep levels must not have larger ones.
	opts.TableSizeMultiplier = 1
	return opts
}

func openState(dir string, logger *slog.Logger) (*state, error) {
	opts := stateOptions(dir, logger)
	// A kill can leave empty files, and each fails one Open, which gives it a size.
	retries := countEmptyFiles(dir)
	var db *badger.DB
	err := checkTables(dir)
	for again := err == nil; again; retries-- {
		db, err = badger.Open(opts)
		again = err != nil && retries > 0 && !isLocked(err)
	}
	if err != nil && isLocked(err) {
		return nil, errInUse()
	}
	if err != nil {
		reason, _, _ := strings.Cut(err.Error(), "\n")
		refusal := fmt.Errorf("open %s: %s; mend the cause; if a file is damaged, "+runCheck, dir, reason)
		if IsDamage(err) || isBadgerDamage(dir, err) {
			return nil, damageError{refusal}
		}
		return nil, refusal
	}
	s := &state{db: db, dir: dir, saved: progress{position: journal.Start()}}
	if err := s.readMarkers(); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return s, nil
}

func errInUse() error {
	return core.Errorf(core.Conflict, "another Tandem is using it; stop that one, or choose another folder with --data")
}

// countEmptyFiles leaves a folder that cannot be listed for Badger to report.
func countEmptyFiles(dir string) int {
	sizes, _ := journal.Disk{}.Sizes(dir)
	count := 0
	for _, size := range sizes {
		if size == 0 {
			count++
		}
	}
	return count
}

// isLocked goes by the text, as Badger has no error value for this.
func isLocked(err error) bool {
	return errors.Is(err, journal.ErrLocked) || strings.Contains(err.Error(), "Another process is using")
}

func (s *state) readMarkers() error {
	all := view{top: newOverlay(), frozen: newOverlay(), base: s.newGeneration()}
	defer all.base.txn.Discard()
	whole := true
	err := all.scan(Key(localResource, 0, tableCheckpoint), "", func(key string, value []byte) bool {
		reached, horizon, ok := decodeMarker(value)
		if len(s.markers) == 0 {
			s.saved = reached
		}
		s.horizon, whole = max(s.horizon, horizon), whole && ok
		s.markers = append(s.markers, KeyNumber(key, 0))
		return true
	})
	if err == nil && !whole {
		return Damagef("the journal position in %s is damaged", s.dir)
	}
	return err
}

func (s *state) newGeneration() *generation { return &generation{txn: s.db.NewTransaction(false)} }

// save writes the changes in as many transactions as they need, and reached last.
func (s *state) save(changes *overlay, reached progress) error {
	s.horizon = max(s.horizon, reached.position.Index)
	rest := changes.Iter()
	more := rest.First()
	for finished := false; !finished; {
		marker := uint64(1)
		if len(s.markers) > 0 {
			marker += s.markers[len(s.markers)-1]
		}
		err := s.db.Update(func(txn *badger.Txn) error {
			markerKey := Key(localResource, 0, tableCheckpoint, marker)
			err := applyChange(txn, markerKey, encodeMarker(s.saved, s.horizon))
			for _, old := range s.markers {
				if err == nil {
					err = applyChange(txn, Key(localResource, 0, tableCheckpoint, old), nil)
				}
			}
			if err != nil {
				return err
			}
			for more && err == nil {
				if err = applyChange(txn, rest.Key(), rest.Value().value); err == nil {
					more = rest.Next()
				}
			}
			if err == nil {
				err = applyChange(txn, markerKey, encodeMarker(reached, s.horizon))
			}
			finished = err == nil
			if errors.Is(err, badger.ErrTxnTooBig) {
				return nil
			}
			return err
		})
		if err != nil {
			return err
		}
		s.markers = []uint64{marker}
		// Badger does not sync the names of its new files, and a log's must be durable before the next transaction has it flushed.
		if err := (journal.Disk{}).SyncDir(s.dir); err != nil {
			return err
		}
	}
	s.saved = reached
	return nil
}

// allocateLog gives the next bytes of Badger's write-ahead log their blocks, where the system can. Its only error is a full disk.
func (s *state) allocateLog(bytes int64) error {
	const slack = 64 << 10
	sizes, _ := journal.Disk{}.Sizes(s.dir)
	for name, size := range sizes {
		if !strings.HasSuffix(name, ".mem") {
			continue
		}
		// A log ends with the transaction that fills its memtable.
		err := journal.Allocate(filepath.Join(s.dir, name), min(s.logged+bytes+slack, memTableBytes*5/4, size))
		if journal.IsFull(err) {
			return err
		}
	}
	return nil
}

func applyChange(txn *badger.Txn, key string, value []byte) error {
	if value == nil {
		return txn.Delete([]byte(key))
	}
	return txn.Set([]byte(key), value)
}

type badgerLog struct{ *slog.Logger }

func (l badgerLog) Errorf(format string, args ...any) {
	l.Error("badger", "says", strings.TrimSpace(fmt.Sprintf(format, args...)))
}

func (l badgerLog) Warningf(format string, args ...any) {
	l.Warn("badger", "says", strings.TrimSpace(fmt.Sprintf(format, args...)))
}

func (badgerLog) Infof(string, ...any)  {}
func (badgerLog) Debugf(string, ...any) {}
