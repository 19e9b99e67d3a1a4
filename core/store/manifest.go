package store

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/table"

	"github.com/tandem-mq/tandem/core/store/internal/journal"
	"github.com/tandem-mq/tandem/core/store/internal/wreck"
)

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
		return nil, markLostBytes(err)
	}
	defer func() { _ = file.Close() }() // nothing was written
	manifest, _, err := badger.ReplayManifestFile(file, 0, badger.DefaultOptions(dir).WithLogger(nil))
	if err != nil && !IsDamage(markTableFault(err)) {
		return nil, err
	}
	// A first table that is not listed yet still has its write-ahead log.
	if err != nil || len(manifest.Tables) == 0 && !has[".mem"] {
		return nil, Damagef("%s is damaged", path)
	}

	for _, id := range slices.Sorted(maps.Keys(manifest.Tables)) {
		paths = append(paths, table.NewFilename(id, dir))
	}
	return paths, nil
}

// checkTables looks for damage in a Badger folder before Badger opens it. Badger would respond to such damage by
// deleting files, or with a panic. Every start runs this check.
func checkTables(dir string) error {
	lock, err := journal.LockBadger(dir)
	if err != nil {
		return err
	}
	paths, err := listedTables(dir)
	for i := 0; err == nil && i < len(paths); i++ {
		if err = wreck.Check(paths[i]); err != nil {
			err = fmt.Errorf("%s: %w", paths[i], markTableFault(err))
		}
	}
	if err == nil {
		err = checkNothingForgotten(dir, paths)
	}
	return errors.Join(err, lock.Close())
}
