package kv

import (
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"slices"
	"strings"

	"github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/options"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/store/internal/damage"
	"github.com/tandem-mq/tandem/core/store/internal/journal"
	"github.com/tandem-mq/tandem/core/store/internal/schema"
	"github.com/tandem-mq/tandem/internal/remedy"
)

// MemTableBytes is the size of each of Badger's memtables.
const MemTableBytes = 8 << 20

// MaxTableRoom is the most that Badger writes in the background: a flush of both memtables and two compactions at
// once.
const MaxTableRoom = 48 << 20

func encodeMarker(p schema.Progress, horizon uint64) []byte {
	marker := core.AppendUvarints(nil, p.Position.Segment, uint64(p.Position.Offset), p.Position.Index)
	marker = core.AppendUvarints(marker, uint64(p.Stamp), p.LastBatch, horizon)
	if p.Applied.Cluster != 0 {
		marker = schema.AppendApplied(marker, p.Applied)
	}
	return marker
}

func decodeMarker(value []byte) (p schema.Progress, horizon uint64, ok bool) {
	d := core.Decode(value)
	p.Position = journal.Position{Segment: d.Uint(), Offset: d.Int(), Index: d.Uint()}
	p.Stamp = d.Int()
	p.LastBatch = d.Uint()
	horizon = d.Uint()
	if d.More() {
		p.Applied = schema.DecodeApplied(&d)
	}
	return p, horizon, d.OK()
}

// State is the Badger database, and how much of the journal it holds.
//
// Each Badger transaction adds a numbered marker that holds the progress, and
// deletes the marker before it. Badger drops the damaged end of a write-ahead
// log silently, even when a later log follows; the marker that the lost
// transactions should have deleted then survives, and replay starts from it.
// No marker survives the loss of the very first ones, so package salvage checks for that.
type State struct {
	DB  *badger.DB
	Dir string
	// Saved is the progress of the last completed checkpoint.
	Saved schema.Progress
	// Horizon is the index of the first entry of which Badger holds no part. The journal must reach it.
	Horizon uint64
	// Markers has the numbers of the markers that Badger holds, oldest first.
	Markers []uint64
	// Logged is an upper bound on the bytes in Badger's write-ahead logs since it was opened or shrunk.
	Logged int64
}

// Options returns the Badger options of every state folder.
func Options(dir string, logger *slog.Logger) badger.Options {
	opts := badger.DefaultOptions(dir).
		WithLogger(badgerLog{logger}).
		WithSyncWrites(true).
		WithValueThreshold(core.ValueBytes + 1).
		WithValueLogFileSize(4 << 20).
		WithMemTableSize(MemTableBytes).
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

// Open opens the Badger folder dir, if check finds no fault in it first.
func Open(dir string, logger *slog.Logger, check func(dir string) error) (*State, error) {
	opts := Options(dir, logger)
	// A crash can leave empty files. Each makes one Open fail, but that attempt gives the file a size.
	retries := countEmptyFiles(dir)
	var db *badger.DB
	err := check(dir)
	for again := err == nil; again; retries-- {
		db, err = badger.Open(opts)
		again = err != nil && retries > 0 && !isLocked(err)
	}
	if err != nil && isLocked(err) {
		return nil, InUseError()
	}
	if err != nil {
		reason, _, _ := strings.Cut(err.Error(), "\n")
		refusal := fmt.Errorf("open %s: %s; mend the cause; if a file is damaged, %w", dir, reason, remedy.Check{})
		if damage.Is(err) || isBadgerDamage(dir, err) {
			return nil, damage.Mark(refusal)
		}
		return nil, refusal
	}

	s := &State{DB: db, Dir: dir, Saved: schema.Progress{Position: journal.Start()}}
	if err := s.readMarkers(); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return s, nil
}

// InUseError is the error for a data folder that another process has locked.
func InUseError() error {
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

// readMarkers loads Saved from the oldest marker, since a checkpoint after that one may be lost.
func (s *State) readMarkers() error {
	all := s.NewView()
	defer all.Base.Discard()
	whole := true
	prefix := schema.Key(schema.LocalResource, 0, schema.TableCheckpoint)
	err := all.Scan(prefix, "", func(key string, value []byte) bool {
		reached, horizon, ok := decodeMarker(value)
		if len(s.Markers) == 0 {
			s.Saved = reached
		}
		s.Horizon = max(s.Horizon, horizon)
		whole = whole && ok
		s.Markers = append(s.Markers, schema.KeyNumber(key, 0))
		return true
	})
	if err == nil && !whole {
		return damage.Errorf("the journal position in %s is damaged", s.Dir)
	}
	return err
}

// NewGeneration opens a read transaction on all that Badger holds now. The caller discards it.
func (s *State) NewGeneration() *Generation {
	return &Generation{txn: s.DB.NewTransaction(false)}
}

// NewView returns a view of a new generation, with empty overlays. The caller discards its Base.
func (s *State) NewView() View {
	return View{Top: NewOverlay(), Frozen: NewOverlay(), Base: s.NewGeneration()}
}

// Save writes a checkpoint, in as many transactions as it needs. Only the last one moves the marker to reached, so an
// interrupted checkpoint is replayed from its start.
func (s *State) Save(changes *Overlay, reached schema.Progress) error {
	s.Horizon = max(s.Horizon, reached.Position.Index)
	rest := changes.Iter()
	more := rest.First()
	for finished := false; !finished; {
		marker := uint64(1)
		if len(s.Markers) > 0 {
			marker += s.Markers[len(s.Markers)-1]
		}
		err := s.DB.Update(func(txn *badger.Txn) error {
			markerKey := schema.Key(schema.LocalResource, 0, schema.TableCheckpoint, marker)
			err := applyChange(txn, markerKey, encodeMarker(s.Saved, s.Horizon))
			for _, old := range s.Markers {
				if err == nil {
					err = applyChange(txn, schema.Key(schema.LocalResource, 0, schema.TableCheckpoint, old), nil)
				}
			}
			if err != nil {
				return err
			}

			for more && err == nil {
				err = applyChange(txn, rest.Key(), rest.Value().Value)
				if err == nil {
					more = rest.Next()
				}
			}
			if err == nil {
				err = applyChange(txn, markerKey, encodeMarker(reached, s.Horizon))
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

		s.Markers = []uint64{marker}
		// Badger does not sync the folder when it creates a file. A new write-ahead log's name must be durable before
		// the next transaction causes a flush.
		if err := (journal.Disk{}).SyncDir(s.Dir); err != nil {
			return err
		}
	}
	s.Saved = reached
	return nil
}

// AllocateLog reserves disk blocks for the next bytes of Badger's write-ahead log, on systems that can. Its only error
// is a full disk.
func (s *State) AllocateLog(bytes int64) error {
	const slack = 64 << 10
	sizes, _ := journal.Disk{}.Sizes(s.Dir)
	for name, size := range sizes {
		if !strings.HasSuffix(name, ".mem") {
			continue
		}
		// A log ends with the transaction that fills its memtable.
		err := journal.Allocate(filepath.Join(s.Dir, name), min(s.Logged+bytes+slack, MemTableBytes*5/4, size))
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

// isBadgerDamage reports whether Badger failed to open dir because of damage. It matches the error's text, which is
// all that Badger keeps of a cause.
func isBadgerDamage(dir string, err error) bool {
	text := strings.ReplaceAll(err.Error(), dir, "")
	return slices.ContainsFunc([]string{
		// The tables.
		"failed to verify checksum", "failed to initialize table", "file does not exist for table", "Level validation",
		// The manifest.
		"manifest has", "Manifest file might be corrupted", "MANIFEST invalid", "external magic number",
		// The key registry, and the header of a log, which names a key in it.
		"Encryption key mismatch", "key registry. err: EOF", "sanity text. err: EOF", "checksum for data key",
		"Invalid datakey id",
	}, func(words string) bool { return strings.Contains(text, words) })
}
