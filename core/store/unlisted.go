package store

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	"github.com/tandem-mq/tandem/core/store/internal/journal"
	"github.com/tandem-mq/tandem/core/store/internal/wreck"
)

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
	shrinkKey := Key(localResource, 0, tableShrink)
	for _, path := range unlisted {
		_, err := wreck.Read(path, func(version wreck.Version) error {
			if version.Number <= flushed || logged[version.Number] || string(version.Key) == shrinkKey {
				return nil
			}
			return Damagef("MANIFEST is cut short or out of date: it does not list %s, which holds changes that no other file has",
				filepath.Base(path))
		})
		if err != nil {
			return err
		}
	}

	// If later transactions are lost, the checkpoint marker before them survives, and replay starts there. If the very
	// first ones are lost, there is no such marker.
	if len(listed) == 0 && len(logged) > 0 && !logged[1] {
		return Damagef("the table or write-ahead log with its oldest changes is missing or damaged")
	}
	return nil
}

// keptVersions returns the newest version in the tables, and all those in the write-ahead logs.
func keptVersions(tables, logs []string) (flushed uint64, logged map[uint64]bool, err error) {
	for _, path := range tables {
		newest, err := wreck.NewestVersion(path)
		if err != nil {
			return 0, nil, fmt.Errorf("%s: %w", path, markTableFault(err))
		}
		flushed = max(flushed, newest)
	}
	logged = map[uint64]bool{}
	for _, path := range logs {
		versions, err := wreck.LoggedVersions(path)
		if err != nil {
			return 0, nil, markLostBytes(err)
		}
		for _, version := range versions {
			logged[version] = true
		}
	}
	return flushed, logged, nil
}
