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

// memTableBytes is the size of each of Badger's memtables.
const memTableBytes = 8 << 20

// progress is a position in the journal, with the counters that replay needs to continue from there.
type progress struct {
	position  journal.Position
	stamp     int64
	lastBatch BatchID
	applied   Applied
}

func encodeMarker(p progress, horizon uint64) []byte {
	marker := core.AppendUvarints(nil, p.position.Segment, uint64(p.position.Offset), p.position.Index)
	marker = core.AppendUvarints(marker, uint64(p.stamp), uint64(p.lastBatch), horizon)
	if p.applied.Cluster != 0 {
		marker = appendApplied(marker, p.applied)
	}
	return marker
}

func decodeMarker(value []byte) (p progress, horizon uint64, ok bool) {
	d := core.Decode(value)
	p.position = journal.Position{Segment: d.Uint(), Offset: d.Int(), Index: d.Uint()}
	p.stamp = d.Int()
	p.lastBatch = BatchID(d.Uint())
	horizon = d.Uint()
	if d.More() {
		p.applied = decodeApplied(&d)
	}
	return p, horizon, d.OK()
}

// state is the Badger database, and how much of the journal it holds.
//
// Each Badger transaction adds a numbered marker that holds the progress, and
// deletes the marker before it. Badger drops the damaged end of a write-ahead
// log silently, even when a later log follows; the marker that the lost
// transactions should have deleted then survives, and replay starts from it.
// No marker survives the loss of the very first ones, so package salvage checks for that.
type state struct {
	db  *badger.DB
	dir string
	// saved is the progress of the last completed checkpoint.
	saved progress
	// horizon is the index of the first entry of which Badger holds no part. The journal must reach it.
	horizon uint64
	// markers has the numbers of the markers that Badger holds, oldest first.
	markers []uint64
	// logged is an upper bound on the bytes in Badger's write-ahead logs since it was opened or shrunk.
	logged int64
}

// stateOptions returns the Badger options of every state folder.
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
	// Badger builds about ten tables at once, and each takes twice its size in memory. So tables must not get larger
	// in the deeper levels.
	opts.TableSizeMultiplier = 1
	return opts
}

// openState opens the Badger folder dir, if check finds no fault in it first.
func openState(dir string, logger *slog.Logger, check func(dir string) error) (*state, error) {
	opts := stateOptions(dir, logger)
	// A crash can leave empty files. Each makes one Open fail, but that attempt gives the file a size.
	retries := countEmptyFiles(dir)
	var db *badger.DB
	err := check(dir)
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

// errInUse is the error for a data folder that another process has locked.
func errInUse() error {
	return core.Errorf(core.Conflict, "another Tandem is using it; stop that one, or choose another folder with --data")
}

// countEmptyFiles returns 0 for a folder that cannot be listed, and leaves that error for Badger to report.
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

// isLocked matches the error's text, because Badger has no error value for this.
func isLocked(err error) bool {
	return errors.Is(err, journal.ErrLocked) || strings.Contains(err.Error(), "Another process is using")
}

// readMarkers loads saved from the oldest marker, since a checkpoint after that one may be lost.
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

// newGeneration opens a read transaction on all that Badger holds now. The caller discards it.
func (s *state) newGeneration() *generation { return &generation{txn: s.db.NewTransaction(false)} }

// save writes a checkpoint, in as many transactions as it needs. Only the last one moves the marker to reached, so an
// interrupted checkpoint is replayed from its start.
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
				err = applyChange(txn, rest.Key(), rest.Value().value)
				if err == nil {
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
		// Badger does not sync the folder when it creates a file. A new write-ahead log's name must be durable before
		// the next transaction causes a flush.
		if err := (journal.Disk{}).SyncDir(s.dir); err != nil {
			return err
		}
	}
	s.saved = reached
	return nil
}

// allocateLog reserves disk blocks for the next bytes of Badger's write-ahead log, on systems that can. Its only error
// is a full disk.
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

// badgerLog passes Badger's errors and warnings to the server's log.
type badgerLog struct{ *slog.Logger }

func (l badgerLog) Errorf(format string, args ...any) {
	l.Error("badger", "says", strings.TrimSpace(fmt.Sprintf(format, args...)))
}

func (l badgerLog) Warningf(format string, args ...any) {
	l.Warn("badger", "says", strings.TrimSpace(fmt.Sprintf(format, args...)))
}

func (badgerLog) Infof(string, ...any)  {}
func (badgerLog) Debugf(string, ...any) {}
