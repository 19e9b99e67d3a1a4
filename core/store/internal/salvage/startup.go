package salvage

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/table"

	"github.com/tandem-mq/tandem/core/store/internal/damage"
	"github.com/tandem-mq/tandem/core/store/internal/journal"
	"github.com/tandem-mq/tandem/core/store/internal/schema"
)

// CheckTables looks for damage in a Badger folder before Badger opens it. Badger would respond to such damage by
// deleting files, or with a panic. Every start runs this check.
func CheckTables(dir string) error {
	lock, err := journal.LockBadger(dir)
	if err != nil {
		return err
	}
	paths, err := listedTables(dir)
	for i := 0; err == nil && i < len(paths); i++ {
		err = verifyTable(paths[i])
		if err != nil {
			err = fmt.Errorf("%s: %w", paths[i], markTableFault(err))
		}
	}
	if err == nil {
		err = checkNothingForgotten(dir, paths)
	}
	return errors.Join(err, lock.Close())
}

// listedTables returns the paths of the tables that Badger's MANIFEST lists. If there are tables but no usable
// MANIFEST, that is an error, because Badger would delete them all.
func listedTables(dir string) (paths []string, err error) {
	files, _ := journal.Disk{}.Sizes(dir)
	has := map[string]bool{}
	for name := range files {
		has[filepath.Ext(name)] = true
	}
	if !has[".sst"] {
		return nil, nil
	}

	path := filepath.Join(dir, badger.ManifestFilename)
	file, err := os.Open(path)
	if err != nil {
		return nil, damage.MarkLostBytes(err)
	}
	defer func() { _ = file.Close() }() // nothing was written
	manifest, _, err := badger.ReplayManifestFile(file, 0, badger.DefaultOptions(dir).WithLogger(nil))
	if err != nil && !damage.Is(markTableFault(err)) {
		return nil, err
	}
	// A first table that is not listed yet still has its write-ahead log.
	if err != nil || len(manifest.Tables) == 0 && !has[".mem"] {
		return nil, damage.Errorf("%s is damaged", path)
	}

	for _, id := range slices.Sorted(maps.Keys(manifest.Tables)) {
		paths = append(paths, table.NewFilename(id, dir))
	}
	return paths, nil
}

// checkNothingForgotten reports damage if Badger would open without some of its transactions. Badger trusts a MANIFEST
// that is truncated or out of date, and deletes the tables that it does not list.
//
// Badger numbers its transactions from 1, and flushes them in order. It deletes a write-ahead log only once its table
// is listed, and a compaction makes no new versions. So after a mere crash, each version in an unlisted table is
// either in a log, or no newer than the listed tables.
func checkNothingForgotten(dir string, listed []string) error {
	files, _ := journal.Disk{}.Sizes(dir) // Badger reports a folder that cannot be listed
	var unlisted, logs []string
	for _, name := range slices.Sorted(maps.Keys(files)) {
		path := filepath.Join(dir, name)
		if filepath.Ext(name) == ".mem" {
			logs = append(logs, path)
		} else if filepath.Ext(name) == ".sst" && !slices.Contains(listed, path) {
			unlisted = append(unlisted, path)
		}
	}
	if len(listed) > 0 && len(unlisted) == 0 {
		return nil
	}

	flushed, logged, err := keptVersions(listed, logs)
	if err != nil {
		return err
	}
	// This key is the only one that vanishes from the tables without a newer version, and it holds nothing.
	shrinkKey := schema.Key(schema.LocalResource, 0, schema.TableShrink)
	for _, path := range unlisted {
		_, err := readTable(path, func(version keyVersion) error {
			if version.Number <= flushed || logged[version.Number] || string(version.Key) == shrinkKey {
				return nil
			}
			return damage.Errorf("MANIFEST is cut short or out of date: "+
				"it does not list %s, which holds changes that no other file has",
				filepath.Base(path))
		})
		if err != nil {
			return err
		}
	}

	// If later transactions are lost, the checkpoint marker before them survives, and replay starts there. If the very
	// first ones are lost, there is no such marker.
	if len(listed) == 0 && len(logged) > 0 && !logged[1] {
		return damage.Errorf("the table or write-ahead log with its oldest changes is missing or damaged")
	}
	return nil
}

// keptVersions returns the newest version in the tables, and all those in the write-ahead logs.
func keptVersions(tables, logs []string) (flushed uint64, logged map[uint64]bool, err error) {
	for _, path := range tables {
		newest, err := newestVersion(path)
		if err != nil {
			return 0, nil, fmt.Errorf("%s: %w", path, markTableFault(err))
		}
		flushed = max(flushed, newest)
	}
	logged = map[uint64]bool{}
	for _, path := range logs {
		versions, err := loggedVersions(path)
		if err != nil {
			return 0, nil, damage.MarkLostBytes(err)
		}
		for _, version := range versions {
			logged[version] = true
		}
	}
	return flushed, logged, nil
}

// markTableFault marks the error of checking one of Badger's files, unless the system refused the access.
func markTableFault(err error) error {
	if _, fromSystem := errors.AsType[*fs.PathError](err); fromSystem {
		return damage.MarkLostBytes(err)
	}
	return damage.Mark(err)
}
