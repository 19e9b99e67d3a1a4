package store

import (
	"errors"

	"github.com/dgraph-io/badger/v4"

	"github.com/tandem-mq/tandem/core/store/internal/journal"
	"github.com/tandem-mq/tandem/core/store/internal/schema"
)

// A small disk could stay nearly full with no messages on it. Deletions make Badger's files larger, the ballast grows
// with those files, and Badger compacts them only while it is written to. Shrinking breaks that cycle by forcing a
// compaction.

const (
	// On a disk over smallDiskBytes even the largest ballast leaves room.
	smallDiskBytes = 256 << 20
	// An overlay of fewer keys than quietKeys shows that a burst of deletes is over.
	quietKeys = 256
)

// wantsShrink reports whether the disk is small and nearly full, and Badger has logged enough for a shrink to help.
func (s *Store) wantsShrink() bool {
	if space := s.Space(); !space.Full || space.Total > smallDiskBytes {
		return false
	}
	s.checkpointMu.Lock()
	defer s.checkpointMu.Unlock()
	return s.state.Logged >= spareStep
}

// shrinkState is a checkpoint after which Badger empties its write-ahead logs and compacts its top level.
func (s *Store) shrinkState() error {
	s.checkpointMu.Lock()
	defer s.checkpointMu.Unlock()
	if err := s.checkpoint(); err != nil {
		return err
	}
	if err := s.monitor.makeRoom(s.monitor.stateRoom()); err != nil {
		return err
	}
	defer s.monitor.changed.Send()

	// Badger offers this only as a part of DropPrefix, for a prefix that has a key.
	key := []byte(Key(schema.LocalResource, 0, schema.TableShrink))
	err := s.state.DB.Update(func(txn *badger.Txn) error { return txn.Set(key, nil) })
	// Badger keeps every version that its oldest reader may need, so move the readers to a new generation.
	s.endCheckpoint(&checkpoint{}, err)
	if err != nil {
		return err
	}

	unlinking := s.unlinkUnpinned()
	s.state.Logged = 0
	err = s.state.DB.DropPrefix(key)
	if err == nil {
		err = journal.Disk{}.SyncDir(s.state.Dir)
	}
	if err != nil {
		s.endCheckpoint(nil, err)
	}
	return errors.Join(err, unlinking)
}
