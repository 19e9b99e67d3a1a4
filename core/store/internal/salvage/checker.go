package salvage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/store/internal/journal"
	"github.com/tandem-mq/tandem/core/store/internal/kv"
	"github.com/tandem-mq/tandem/core/store/internal/schema"
)

// Report is what a check has found.
type Report struct {
	// Faults says what is damaged, and Unknown which changes cannot be known because of that. Notes are remarks that
	// do not count as damage.
	Faults, Unknown, Notes []string
	// Segments, Batches and BatchBytes count what was verified.
	Segments, Batches, BatchBytes int64
	// Certain is the keys as they were before the first unknown change. It is nil if no change is unknown, or if the
	// keys were rebuilt.
	Certain *kv.View
	// Rebuilt is set if the keys were pieced together from damaged files, so that any may be stale or missing.
	Rebuilt bool
	// Unplaced lists the intact batches that unknown changes have left short of a holder, oldest first.
	Unplaced []Unplaced
}

// Checker holds a checked data folder locked, and has an editable copy of its keys. One goroutine uses it.
type Checker struct {
	ctx    context.Context
	dir    string
	lock   io.Closer
	report Report

	onProgress            func(done, total int64)
	doneBytes, totalBytes int64

	segments *journal.Folder
	// sizes has each segment's size, by number.
	sizes map[uint64]int64
	codec schema.Codec
	// lost has the batches that a key holds but that cannot be read.
	lost map[schema.BatchID]bool
	// orphans has the intact batches of entries whose key changes are lost.
	orphans map[schema.BatchID]schema.Location

	// scratch is the temporary folder, and state is the copy of Badger in it.
	scratch string
	state   *kv.State
	// keys is state with the replayed and edited changes on top, which take overlayBytes of memory.
	keys         kv.View
	overlayBytes int
	// retired has the earlier generations of state. They stay open, because views of them may still be in use.
	retired []*kv.Generation
	// reached is how far the journal has been replayed.
	reached schema.Progress
	// failure is the first error in writing to the copy.
	failure error
}

// Check reads and verifies a data folder. Damage is not an error, but is listed in the report. onProgress may be nil.
func Check(ctx context.Context, dir string, onProgress func(done, total int64)) (*Checker, error) {
	c := &Checker{
		ctx:        ctx,
		dir:        dir,
		onProgress: onProgress,
		lost:       map[schema.BatchID]bool{},
		orphans:    map[schema.BatchID]schema.Location{},
	}
	for _, step := range []func() error{c.openFolder, c.copyState, c.replayJournal, c.verifyBatches, c.finishDrops} {
		err := step()
		err = cmp.Or(err, c.failure)
		if err != nil {
			return nil, errors.Join(fmt.Errorf("cannot read the data folder %s: %w", dir, err), c.Close())
		}
	}
	return c, nil
}

// openFolder checks the folder's format, locks it, makes the temporary folder, and lists the segments.
func (c *Checker) openFolder() error {
	err := c.checkFormat()
	if err != nil {
		return err
	}

	c.lock, err = journal.LockBadger(c.stateDir())
	if errors.Is(err, journal.ErrLocked) {
		return fmt.Errorf("%w; stop that one first", err)
	} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	c.scratch, err = os.MkdirTemp("", "tandem-check-")
	if err != nil {
		return fmt.Errorf("%w; set TMPDIR to a folder with room for a copy of %s", err, c.stateDir())
	}
	c.codec, err = schema.NewCodec()
	if err != nil {
		return err
	}

	c.segments = journal.NewFolder(journal.ReadOnlyDisk{}, filepath.Join(c.dir, schema.ShardDir, schema.JournalDir))
	c.sizes, err = c.segments.Sizes()
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for _, size := range c.sizes {
		c.totalBytes += 2 * size // once for the entries, and once for the live batches
	}
	return nil
}

// checkFormat refuses what is not a finished data folder that this build can read. A damaged FORMAT file is only a
// fault.
func (c *Checker) checkFormat() error {
	if err := schema.CheckFinished(c.dir); err != nil {
		return err
	}
	if _, err := os.Stat(filepath.Join(c.dir, schema.ShardDir)); errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("it has no %s, so it is not one; name the folder that was given to --data", schema.ShardDir)
	}

	path := filepath.Join(c.dir, schema.FormatFile)
	_, err := schema.ReadFormat(c.dir)
	if errors.Is(err, schema.ErrNewerFormat) || errors.Is(err, fs.ErrPermission) {
		return err
	} else if err != nil {
		c.addFault("%s is missing or damaged; the folder is read as format %d", path, schema.NewestFormat)
	}
	return nil
}

func (c *Checker) stateDir() string { return filepath.Join(c.dir, schema.ShardDir, schema.StateDir) }

// advance reports that more bytes have been read. It returns an error if the check must stop.
func (c *Checker) advance(bytes int64) error {
	c.doneBytes += bytes
	if c.onProgress != nil {
		c.onProgress(min(c.doneBytes, c.totalBytes), c.totalBytes)
	}
	return cmp.Or(c.ctx.Err(), c.failure)
}

func (c *Checker) addFault(format string, args ...any) {
	c.report.Faults = AddLine(c.report.Faults, format, args...)
}

// AddLine appends a line to a list in a report. Past core.MaxListItems, the list just ends in "and more".
func AddLine(lines []string, format string, args ...any) []string {
	if len(lines) < core.MaxListItems {
		return append(lines, fmt.Sprintf(format, args...))
	}
	return append(lines[:core.MaxListItems], "and more")
}

// Report returns what the check has found.
func (c *Checker) Report() Report { return c.report }

// Journal returns the folder's segments, for reading. Close closes them.
func (c *Checker) Journal() *journal.Folder { return c.segments }

// Progress returns the position and the counters at the end of the journal.
func (c *Checker) Progress() schema.Progress { return c.reached }

// IsLost reports whether a batch that a key holds cannot be read.
func (c *Checker) IsLost(id schema.BatchID) bool { return c.lost[id] }

// View returns the keys as they have been edited so far. Later edits do not show in it.
func (c *Checker) View() kv.View {
	view := c.keys
	view.Top = view.Top.Copy()
	return view
}

// Each visits the keys with a prefix as they are now. visit may edit them.
func (c *Checker) Each(prefix string, visit func(key string, value []byte) error) error {
	view := c.View()
	return view.Each(prefix, "", func(key string, value []byte) error {
		err := visit(key, value)
		return cmp.Or(err, c.ctx.Err(), c.failure)
	})
}

// Set puts a key, or deletes it if value is nil. A full overlay is saved to the copy of Badger. If that fails, the next
// Each or Recount returns the error.
func (c *Checker) Set(key string, value []byte) {
	c.overlayBytes += c.keys.Set(key, value, false)
	if c.overlayBytes < core.OverlayBytes || c.failure != nil {
		return
	}

	c.failure = c.checkScratchSpace(core.OverlayBytes)
	if c.failure == nil {
		c.failure = c.state.Save(c.keys.Top, c.reached)
	}
	c.retired = append(c.retired, c.keys.Base)
	c.keys.Top = kv.NewOverlay()
	c.keys.Base = c.state.NewGeneration()
	c.overlayBytes = 0
}

// Clear deletes the keys with a prefix.
func (c *Checker) Clear(prefix string) error {
	return c.Each(prefix, func(key string, _ []byte) error {
		c.Set(key, nil)
		return nil
	})
}

// checkScratchSpace returns an error unless the temporary folder has room for Badger to write that many bytes and
// compact them. Badger would die of SIGBUS on a full disk.
func (c *Checker) checkScratchSpace(bytes int64) error {
	const margin = 1 << 20
	needed := bytes + min(4*bytes, kv.MaxTableRoom) + margin
	total, free, err := journal.Disk{}.Space(c.scratch)
	if err == nil && total > 0 && free < needed {
		return fmt.Errorf("%s has too little room for a copy of the state; set TMPDIR to a folder on another disk",
			filepath.Dir(c.scratch))
	}
	return nil
}

// Close removes the copy of the keys, and unlocks the folder.
func (c *Checker) Close() error {
	if c.segments != nil {
		c.segments.Close()
	}
	err := c.closeState()
	if c.lock != nil {
		err = errors.Join(err, c.lock.Close())
	}
	return errors.Join(err, os.RemoveAll(c.scratch))
}

func (c *Checker) closeState() error {
	if c.state == nil {
		return nil
	}
	for _, generation := range append(c.retired, c.keys.Base) {
		generation.Discard()
	}
	err := c.state.DB.Close()
	c.state = nil
	c.retired = nil
	return err
}
