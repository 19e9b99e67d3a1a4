package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/store/internal/journal"
)

// Survey is what can be read of a stopped data folder, which it never changes. Its keys are a
// copy in the system's temporary folder, and may be edited there. One goroutine uses it.
type Survey struct {
	// Faults says what is damaged, and Unknown which changes cannot be known because of it. Notes are no faults.
	Faults, Unknown, Notes []string
	// Segments, Batches and BatchBytes count what was verified.
	Segments, Batches, BatchBytes int64

	ctx      context.Context
	dir      string
	scratch  string
	lock     io.Closer
	progress func(done, total int64)
	// done and total are in bytes read.
	done, total int64
	sizes       map[uint64]int64

	// store has no goroutines and no journal to write to. Its staged view is the survey's keys.
	store *Store
	// certain is the last state before a change that is unknown. It is nil if there is none such.
	certain *Snapshot
	// isRebuilt is set if the keys were pieced together, and each may be stale or missing.
	isRebuilt bool
	lost      map[BatchID]bool
	// strays has the batches of entries whose changes are lost, and unplaced those that unknown changes have left short of a holder.
	strays   map[BatchID]location
	unplaced []Unplaced
	// failure is the first fault of the scratch copy.
	failure error
}

// Examine reads and verifies a data folder. Damage is no error, but is listed. progress may be nil.
func Examine(ctx context.Context, dir string, progress func(done, total int64)) (*Survey, error) {
	v := &Survey{ctx: ctx, dir: dir, progress: progress, lost: map[BatchID]bool{}, strays: map[BatchID]location{}}
	for _, step := range []func() error{v.enter, v.copyState, v.replayJournal, v.verifyBatches, v.finishDrops} {
		if err := cmp.Or(step(), v.failure); err != nil {
			return nil, errors.Join(fmt.Errorf("cannot read the data folder %s: %w", dir, err), v.Close())
		}
	}
	return v, nil
}

func (v *Survey) enter() (err error) {
	if err := checkFinished(v.dir); err != nil {
		return err
	}
	if _, err := os.Stat(filepath.Join(v.dir, shardDir)); errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("it has no %s, so it is not one; name the folder that was given to --data", shardDir)
	}
	text, err := os.ReadFile(filepath.Join(v.dir, formatFile))
	if err == nil {
		_, err = checkFormat(v.dir, string(text))
	}
	if errors.Is(err, errNewerFormat) || errors.Is(err, fs.ErrPermission) {
		return err
	} else if err != nil {
		v.Fault("%s is missing or damaged; the folder is read as format %d", filepath.Join(v.dir, formatFile), FormatVersion)
	}
	v.lock, err = journal.LockBadger(v.stateDir())
	if errors.Is(err, journal.ErrLocked) {
		return fmt.Errorf("%w; stop that one first", err)
	} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	v.scratch, err = os.MkdirTemp("", "tandem-check-")
	if err != nil {
		return fmt.Errorf("%w; set TMPDIR to a folder with room for a copy of %s", err, v.stateDir())
	}
	opts := Options{Dir: v.dir, FS: journal.ReadOnlyDisk{}, Clock: core.SystemClock(), Logger: slog.New(slog.DiscardHandler)}
	v.store, err = newStore(opts, nil, nil)
	if err != nil {
		return err
	}
	v.sizes, err = v.store.segments.Sizes()
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for _, size := range v.sizes {
		v.total += 2 * size // once for the entries, and once for the live batches
	}
	return nil
}

func (v *Survey) stateDir() string { return filepath.Join(v.dir, shardDir, stateDir) }

// advance reports progress, and whether to go on.
func (v *Survey) advance(bytes int64) error {
	v.done += bytes
	if v.progress != nil {
		v.progress(min(v.done, v.total), v.total)
	}
	return cmp.Or(v.ctx.Err(), v.failure)
}

// Fault adds to Faults, up to a bound.
func (v *Survey) Fault(format string, args ...any) { v.Faults = addLine(v.Faults, format, args...) }

func addLine(lines []string, format string, args ...any) []string {
	if len(lines) < core.MaxListItems {
		return append(lines, fmt.Sprintf(format, args...))
	}
	return append(lines[:core.MaxListItems], "and more")
}

// Snapshot returns the keys as they have been edited so far. It need not be closed.
func (v *Survey) Snapshot() *Snapshot {
	view := v.store.staged
	view.top = view.top.Copy()
	return &Snapshot{store: v.store, view: view}
}

// Certain returns the last state before the first unknown change, or nil if there is no such change or no such state.
func (v *Survey) Certain() *Snapshot { return v.certain }

// IsRebuilt reports that the keys were pieced together from damaged files, so any may be stale or missing.
func (v *Survey) IsRebuilt() bool { return v.isRebuilt }

// IsLost reports whether a batch that a key holds cannot be read.
func (v *Survey) IsLost(id BatchID) bool { return v.lost[id] }

// Unplaced is a sound batch that may have records whose log or queue is not known.
type Unplaced struct {
	ID             BatchID
	Records, Bytes int
}

// Unplaced lists them, oldest first. One is kept only if a key is made to hold it.
func (v *Survey) Unplaced() []Unplaced { return v.unplaced }

// Stamp is the last time that is known, in Unix nanoseconds.
func (v *Survey) Stamp() int64 { return v.store.synced.stamp }

// NewID is [Tx.NewID].
func (v *Survey) NewID() (id ResourceID, err error) {
	err = v.Try(func(_ *Store, tx *Tx) error { id = tx.NewID(); return nil })
	v.Set(Key(shardResource, 0, tableLastID), core.AppendUvarints(nil, uint64(id)))
	return id, err
}

// Each visits the keys with a prefix as they are now. visit may edit them.
func (v *Survey) Each(prefix string, visit func(key string, value []byte) error) error {
	return v.Snapshot().view.each(prefix, "", func(key string, value []byte) error {
		return cmp.Or(visit(key, value), v.ctx.Err(), v.failure)
	})
}

// Set puts a key, or with nil deletes it. References to batches are counted afresh later.
func (v *Survey) Set(key string, value []byte) {
	s := v.store
	s.setKey(key, value, false)
	if s.overlayBytes < core.OverlayBytes || v.failure != nil {
		return
	}
	v.failure = v.checkScratch(core.OverlayBytes)
	if v.failure == nil {
		v.failure = s.state.save(s.staged.top, s.synced)
	}
	s.retired = append(s.retired, s.staged.base)
	s.staged.top, s.staged.base, s.overlayBytes = newOverlay(), s.state.newGeneration(), 0
}

// Clear deletes the keys with a prefix.
func (v *Survey) Clear(prefix string) error {
	return v.Each(prefix, func(key string, _ []byte) error { v.Set(key, nil); return nil })
}

// checkScratch comes before Badger writes that many bytes.
func (v *Survey) checkScratch(bytes int64) error {
	if total, free, err := (Disk{}).Space(v.scratch); err == nil && total > 0 && free < bytes+min(4*bytes, mostTableRoom)+spareStep {
		return fmt.Errorf("%s has too little room for a copy of the state; set TMPDIR to a folder on another disk", filepath.Dir(v.scratch))
	}
	return nil
}

// Try gives a turn on the keys as they are now, and forgets what it changes. A panic in it is its error.
func (v *Survey) Try(decide func(*Store, *Tx) error) error {
	s, err := newStore(v.store.opts, nil, nil)
	if err != nil {
		return err
	}
	s.segments, s.staged, s.durable = v.store.segments, v.Snapshot().view, v.Snapshot().view
	_, err = s.Inspect(func(tx *Tx) error { return decide(s, tx) })
	return cmp.Or(errors.Unwrap(s.failure), err)
}

// Backup writes the keys as they have been edited, with the batches that they hold.
func (v *Survey) Backup(out io.Writer) (BackupInfo, error) {
	if err := cmp.Or(v.recount(), v.failure); err != nil {
		return BackupInfo{}, err
	}
	reached, snapshot := v.store.synced, v.Snapshot()
	snapshot.view.index = reached.position.Index
	return snapshot.writeBackup(out, reached, v.ctx.Err)
}

// Close removes the copy, and lets a server open the folder.
func (v *Survey) Close() (err error) {
	if v.store != nil {
		v.store.segments.Close()
		err = v.closeState()
	}
	if v.lock != nil {
		err = errors.Join(err, v.lock.Close())
	}
	return errors.Join(err, os.RemoveAll(v.scratch))
}

func (v *Survey) closeState() error {
	s := v.store
	if s.state == nil {
		return nil
	}
	for _, g := range append(s.retired, s.staged.base) {
		g.txn.Discard()
	}
	defer func() { s.state, s.retired = nil, nil }()
	return s.state.db.Close()
}
