package store

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/dgraph-io/badger/v4"

	"github.com/tandem-mq/tandem/core/store/internal/journal"
	"github.com/tandem-mq/tandem/core/store/internal/wreck"
)

// copyState opens a copy of Badger's folder, since Badger writes to what it opens. If that is damaged, it makes do.
func (v *Survey) copyState() error {
	files, err := Disk{}.Sizes(v.stateDir())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	bytes, _ := folderSize(v.stateDir())
	if err := v.checkScratch(bytes); err != nil {
		return err
	}
	var tables, logs []string
	var lost []wreck.Span
	for _, name := range slices.Sorted(maps.Keys(files)) {
		switch path := filepath.Join(v.stateDir(), name); filepath.Ext(name) {
		case ".mem":
			logs = append(logs, name)
		case ".sst":
			tables = append(tables, path)
		}
	}
	listed, fault := listedTables(v.stateDir())
	if errors.Is(fault, fs.ErrPermission) {
		return fault
	} else if fault != nil {
		v.Fault("%v", fault)
		lost = []wreck.Span{{}}
	}
	for _, path := range listed {
		if spans, _ := wreck.Read(path, func(wreck.Version) error { return nil }); spans != nil {
			v.Fault("%s is missing or damaged", path)
			lost = append(lost, spans...)
		}
	}
	if lost == nil {
		fault = v.openCopy("copy", slices.Collect(maps.Keys(files)))
		if errors.Is(fault, fs.ErrPermission) {
			return fault
		}
		if fault == nil {
			// If replay cannot start, either may be at fault.
			canStart := v.sizes[v.store.synced.position.Segment] > 0 || len(v.sizes)+len(tables) == 0
			if looksWhole := len(v.store.state.markers) > 0 && len(listed) == len(tables); canStart || looksWhole {
				return nil
			}
			fault = errors.New("it is missing, or older than the journal's first segment")
		}
		reason, _, _ := strings.Cut(fault.Error(), "; mend")
		v.Fault("%s cannot be used: %s", v.stateDir(), strings.ReplaceAll(reason, filepath.Join(v.scratch, "copy"), v.stateDir()))
		lost = []wreck.Span{{}}
	}
	if err := v.closeState(); err != nil {
		return err
	}
	if v.firstOfLastRun() == journal.Start().Segment {
		v.Notes = append(v.Notes, "the journal goes back to its start, so the state was rebuilt from it")
		return v.openCopy("empty", nil)
	}
	return v.rebuildState(tables, logs, lost)
}

// firstOfLastRun is the oldest segment from which none is missing.
func (v *Survey) firstOfLastRun() (first uint64) {
	for segment := range v.sizes {
		first = max(first, segment)
	}
	for v.sizes[first-1] > 0 {
		first--
	}
	return first
}

func (v *Survey) copyFiles(folder string, names []string) (dir string, err error) {
	dir = filepath.Join(v.scratch, folder)
	err = os.MkdirAll(dir, 0o700)
	for _, name := range names {
		if err = cmp.Or(err, v.ctx.Err()); err == nil && name != "LOCK" {
			err = copyFile(filepath.Join(v.stateDir(), name), filepath.Join(dir, name))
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

func (v *Survey) openCopy(folder string, names []string) error {
	s := v.store
	dir, err := v.copyFiles(folder, names)
	if err == nil {
		s.state, err = openState(dir, s.opts.Logger, checkTables)
	}
	if err == nil {
		s.staged, s.synced = view{top: newOverlay(), frozen: newOverlay(), base: s.state.newGeneration()}, s.state.saved
	}
	return err
}

// rebuildState gathers the newest version of each key from the sound blocks and the write-ahead logs.
// Where blocks are lost, what the remaining segments say of those keys lies beneath that.
func (v *Survey) rebuildState(tables, logs []string, lost []wreck.Span) error {
	v.isRebuilt = true
	v.Unknown = addLine(v.Unknown, "the state was pieced together from what is left of it and of the journal: settings, tokens, group offsets, ids and whole logs or queues "+
		"may be missing or older, messages that were acked or deleted may be back, and a transaction may be there in part")
	open := func(folder string, names []string) (*badger.DB, error) {
		dir, err := v.copyFiles(folder, names)
		if err != nil {
			return nil, err
		}
		return badger.OpenManaged(stateOptions(dir, v.store.opts.Logger))
	}
	folder := "rebuilt"
	db, err := open(folder, logs)
	if err != nil {
		folder = "rebuilt-without-logs"
		if db, err = open(folder, nil); err != nil {
			return err
		}
	}
	batch := db.NewManagedWriteBatch()
	write := func(version wreck.Version) error {
		if version.Value == nil {
			return batch.DeleteAt(version.Key, version.Number)
		}
		return batch.SetEntryAt(badger.NewEntry(version.Key, version.Value), version.Number)
	}
	err = v.eachOldChange(lost, func(changes *overlay) (err error) {
		changes.Scan(func(key string, c change) bool {
			err = write(wreck.Version{Key: []byte(key), Value: c.value, Number: 1})
			return err == nil
		})
		if err != nil {
			return err
		}
		// Of equal versions the later write wins only if it is in a later transaction.
		err, batch = batch.Flush(), db.NewManagedWriteBatch()
		return err
	})
	for i := 0; err == nil && i < len(tables); i++ {
		if err = cmp.Or(v.advance(0), v.checkScratch(memTableBytes)); err == nil {
			_, err = wreck.Read(tables[i], write)
		}
	}
	if err == nil {
		err = batch.Flush()
	} else {
		batch.Cancel()
	}
	if err = cmp.Or(err, db.Close()); err == nil {
		err = v.openCopy(folder, nil)
	}
	// Changes are absolute, so a run of them that reaches the end is right for every key in it.
	v.store.synced.position = journal.Position{Segment: v.firstOfLastRun(), Offset: journal.SegmentHeaderBytes}
	return err
}

// eachOldChange passes on, a segment at a time, the changes to lost keys in the segments before the last run.
func (v *Survey) eachOldChange(lost []wreck.Span, visit func(*overlay) error) error {
	first := v.firstOfLastRun()
	for _, segment := range slices.Sorted(maps.Keys(v.sizes)) {
		if segment >= first {
			break
		}
		changes := newOverlay()
		for _, e := range v.store.segments.Salvage(segment, v.sizes[segment]).Entries {
			_ = replayChanges(e.Changes, &progress{}, func(key string, value []byte) { // the replay reports it
				if isWithinBounds(key, value) && slices.ContainsFunc(lost, func(span wreck.Span) bool { return span.Covers(key) }) {
					changes.Set(key, change{value: value})
				}
			})
		}
		if err := cmp.Or(v.advance(0), v.checkScratch(memTableBytes)); err != nil {
			return err
		}
		if err := visit(changes); err != nil {
			return err
		}
	}
	return nil
}
