package salvage

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/dgraph-io/badger/v4"

	"github.com/tandem-mq/tandem/core/store/internal/journal"
	"github.com/tandem-mq/tandem/core/store/internal/kv"
	"github.com/tandem-mq/tandem/core/store/internal/schema"
)

// copyState opens a copy of Badger's folder, because Badger writes to what it opens. If the folder is damaged, it
// rebuilds the keys from what is left.
func (c *Checker) copyState() error {
	files, err := journal.Disk{}.Sizes(c.stateDir())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	bytes, _ := journal.FolderSize(c.stateDir())
	if err := c.checkScratchSpace(bytes); err != nil {
		return err
	}

	// tables has paths, and logs has the names of the write-ahead logs.
	var tables, logs []string
	for _, name := range slices.Sorted(maps.Keys(files)) {
		switch filepath.Ext(name) {
		case ".mem":
			logs = append(logs, name)
		case ".sst":
			tables = append(tables, filepath.Join(c.stateDir(), name))
		}
	}

	// lost has the key ranges that Badger may have lost.
	var lost []keyRange
	allKeys := keyRange{}
	listed, fault := listedTables(c.stateDir())
	if errors.Is(fault, fs.ErrPermission) {
		return fault
	} else if fault != nil {
		c.addFault("%v", fault)
		lost = []keyRange{allKeys}
	}
	for _, path := range listed {
		ranges, _ := readTable(path, func(keyVersion) error { return nil })
		if ranges != nil {
			c.addFault("%s is missing or damaged", path)
			lost = append(lost, ranges...)
		}
	}

	if lost == nil {
		fault = c.openCopy("copy", slices.Collect(maps.Keys(files)))
		if errors.Is(fault, fs.ErrPermission) {
			return fault
		}
		if fault == nil {
			// If the segment where replay starts is missing, either the journal or the state may be at fault. A state
			// that looks whole is trusted.
			canReplay := c.sizes[c.reached.Position.Segment] > 0 || len(c.sizes)+len(tables) == 0
			looksWhole := len(c.state.Markers) > 0 && len(listed) == len(tables)
			if canReplay || looksWhole {
				return nil
			}
			fault = errors.New("it is missing, or older than the journal's first segment")
		}
		// The report names the real folder, and leaves out the advice that kv.Open adds.
		reason, _, _ := strings.Cut(fault.Error(), "; mend")
		reason = strings.ReplaceAll(reason, filepath.Join(c.scratch, "copy"), c.stateDir())
		c.addFault("%s cannot be used: %s", c.stateDir(), reason)
		lost = []keyRange{allKeys}
	}

	if err := c.closeState(); err != nil {
		return err
	}
	if c.firstContiguousSegment() == journal.Start().Segment {
		c.report.Notes = append(c.report.Notes, "the journal goes back to its start, so the state was rebuilt from it")
		return c.openCopy("empty", nil)
	}
	return c.rebuildState(tables, logs, lost)
}

// firstContiguousSegment returns the oldest segment after which none is missing.
func (c *Checker) firstContiguousSegment() (first uint64) {
	for segment := range c.sizes {
		first = max(first, segment)
	}
	for c.sizes[first-1] > 0 {
		first--
	}
	return first
}

// copyFiles copies the named files of the state to a folder in the temporary one, and returns its path.
func (c *Checker) copyFiles(folder string, names []string) (dir string, err error) {
	dir = filepath.Join(c.scratch, folder)
	err = os.MkdirAll(dir, 0o700)
	for _, name := range names {
		err = cmp.Or(err, c.ctx.Err())
		if err == nil && name != "LOCK" {
			err = copyFile(filepath.Join(c.stateDir(), name), filepath.Join(dir, name))
		}
	}
	return dir, err
}

func copyFile(from, to string) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	target, err := os.Create(to)
	if err == nil {
		_, err = io.Copy(target, source)
		err = errors.Join(err, target.Close())
	}
	return errors.Join(err, source.Close())
}

// openCopy copies files as copyFiles does, and opens that folder as the checker's keys.
func (c *Checker) openCopy(folder string, names []string) error {
	dir, err := c.copyFiles(folder, names)
	if err != nil {
		return err
	}
	c.state, err = kv.Open(dir, slog.New(slog.DiscardHandler), CheckTables)
	if err != nil {
		return err
	}
	c.keys = c.state.NewView()
	c.reached = c.state.Saved
	return nil
}

// openManaged is openCopy for a Badger that lets its caller choose the versions.
func (c *Checker) openManaged(folder string, names []string) (*badger.DB, error) {
	dir, err := c.copyFiles(folder, names)
	if err != nil {
		return nil, err
	}
	return badger.OpenManaged(kv.Options(dir, slog.New(slog.DiscardHandler)))
}

// rebuildState makes a new Badger of the newest version of each key in the intact blocks and the write-ahead logs. For
// the lost key ranges, it first writes what the older segments say, at the lowest version, so that anything else wins.
func (c *Checker) rebuildState(tables, logs []string, lost []keyRange) error {
	c.report.Rebuilt = true
	c.report.Unknown = AddLine(c.report.Unknown,
		"the state was pieced together from what is left of it and of the journal: "+
			"settings, tokens, group offsets, ids and whole logs or queues may be missing or older, "+
			"messages that were acked or deleted may be back, and a transaction may be there in part")

	folder := "rebuilt"
	db, err := c.openManaged(folder, logs)
	if err != nil {
		folder = "rebuilt-without-logs"
		db, err = c.openManaged(folder, nil)
		if err != nil {
			return err
		}
	}

	batch := db.NewManagedWriteBatch()
	write := func(version keyVersion) error {
		if version.Value == nil {
			return batch.DeleteAt(version.Key, version.Number)
		}
		return batch.SetEntryAt(badger.NewEntry(version.Key, version.Value), version.Number)
	}
	err = c.eachOldChange(lost, func(changes *kv.Overlay) (err error) {
		changes.Scan(func(key string, change kv.Change) bool {
			err = write(keyVersion{Key: []byte(key), Value: change.Value, Number: 1})
			return err == nil
		})
		if err != nil {
			return err
		}
		// Of two writes with the same version, the later one wins only if it is in a later transaction.
		err = batch.Flush()
		batch = db.NewManagedWriteBatch()
		return err
	})
	for i := 0; err == nil && i < len(tables); i++ {
		err = cmp.Or(c.advance(0), c.checkScratchSpace(kv.MemTableBytes))
		if err == nil {
			_, err = readTable(tables[i], write)
		}
	}
	if err == nil {
		err = batch.Flush()
	} else {
		batch.Cancel()
	}

	err = cmp.Or(err, db.Close())
	if err == nil {
		err = c.openCopy(folder, nil)
	}
	// Replay all the segments that reach the journal's end without a gap. Each change sets a whole value, so that makes
	// every key in them right, whatever the rebuilt state holds.
	c.reached.Position = journal.Position{Segment: c.firstContiguousSegment(), Offset: journal.SegmentHeaderBytes}
	return err
}

// eachOldChange visits the changes to lost keys in the segments before the journal's last gap, a segment at a time.
func (c *Checker) eachOldChange(lost []keyRange, visit func(*kv.Overlay) error) error {
	isLost := func(key string) bool {
		return slices.ContainsFunc(lost, func(r keyRange) bool { return r.covers(key) })
	}
	first := c.firstContiguousSegment()
	for _, segment := range slices.Sorted(maps.Keys(c.sizes)) {
		if segment >= first {
			break
		}
		changes := kv.NewOverlay()
		for _, e := range c.segments.Salvage(segment, c.sizes[segment]).Entries {
			// An entry that cannot be decoded gives what it can.
			_ = schema.ReplayChanges(e.Changes, &schema.Progress{}, func(key string, value []byte) {
				if schema.IsWithinBounds(key, value) && isLost(key) {
					changes.Set(key, kv.Change{Value: value})
				}
			})
		}

		if err := cmp.Or(c.advance(0), c.checkScratchSpace(kv.MemTableBytes)); err != nil {
			return err
		}
		if err := visit(changes); err != nil {
			return err
		}
	}
	return nil
}
