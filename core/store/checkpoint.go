package store

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"time"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/store/internal/kv"
	"github.com/tandem-mq/tandem/core/store/internal/schema"
)

const checkpointInterval = time.Second

// checkpoint is a frozen overlay on its way to Badger. It holds all key changes up to one synced entry.
type checkpoint struct {
	changes *kv.Overlay
	reached schema.Progress
	// dead lists the segments that held no live batch at that point.
	dead []uint64
}

// freeze sets the overlay aside for a checkpoint. The caller holds mu.
func (s *Store) freeze() *checkpoint {
	c := &checkpoint{changes: s.staged.Top}
	s.frozenBytes = s.overlayBytes
	s.staged.Top = kv.NewOverlay()
	s.staged.Frozen = c.changes
	s.overlayBytes = 0
	for segment, usage := range s.usage {
		if usage.Batches == 0 {
			c.dead = append(c.dead, segment)
		}
	}
	return c
}

// IsCatchingUp reports that a checkpoint is still writing the keys of a transaction that overfilled the overlay. If
// another such transaction ran now, every writer would wait until that checkpoint ends.
func (tx *Tx) IsCatchingUp() bool {
	return tx.store.frozenBytes > core.OverlayBytes+core.CheckpointBytes
}

// dropUnfinished takes the segments that replay would still read off the list of dead ones.
func (c *checkpoint) dropUnfinished() {
	c.dead = slices.DeleteFunc(c.dead, func(segment uint64) bool { return segment >= c.reached.Position.Segment })
}

// Checkpoint writes all that is staged to Badger, and unlinks the segments that this frees.
func (s *Store) Checkpoint() error {
	s.checkpointMu.Lock()
	defer s.checkpointMu.Unlock()
	if s.closed {
		return s.writeError()
	}
	return s.checkpoint()
}

// checkpointIfWorthIt is the background checkpoint. On a nearly full disk it skips a checkpoint that frees nothing and
// can wait, so as not to spend ballast on it.
func (s *Store) checkpointIfWorthIt() error {
	s.mu.Lock()
	canWait := s.overlayBytes < s.opts.CheckpointBytes &&
		s.journalBytes < 2*s.opts.SegmentBytes &&
		!s.hasDeadSegment()
	isQuiet := s.staged.Top.Len() < quietKeys
	s.mu.Unlock()

	if isQuiet && s.wantsShrink() {
		return s.shrinkState()
	}
	if canWait && !s.monitor.pinned.Load() && s.Space().Free < s.monitor.stateRoom() {
		return nil
	}
	return s.Checkpoint()
}

// checkpoint does the work of Checkpoint. The caller holds checkpointMu.
func (s *Store) checkpoint() error {
	if err := s.makeRoomForOverlay(); err != nil {
		return errors.Join(err, s.unlinkUnpinned())
	}
	c, err := s.awaitFreeze()
	if c != nil {
		err = s.state.Save(c.changes, c.reached)
		s.endCheckpoint(c, err)
	}
	if err != nil {
		return err
	}
	return s.unlinkUnpinned()
}

// makeRoomForOverlay frees disk space for the overlay's keys. Call it before each write to Badger, which writes
// through memory maps and would die of SIGBUS on a full disk.
func (s *Store) makeRoomForOverlay() error {
	s.mu.Lock()
	bytes := int64(s.overlayBytes + len(s.staging.changes))
	s.mu.Unlock()
	if bytes == 0 {
		return nil
	}

	err := s.monitor.makeRoom(s.monitor.stateRoom() + bytes)
	if err == nil && s.Space().Full {
		// Another program may be taking all that comes free.
		err = s.state.AllocateLog(bytes)
		if err != nil {
			err = s.monitor.errExhausted()
		}
	}
	if err == nil {
		s.monitor.stateBytes.Add(bytes)
		s.state.Logged += bytes
	}
	return err
}

// awaitFreeze has the committer freeze the overlay after its next entry. It returns nil if no checkpoint is needed.
func (s *Store) awaitFreeze() (*checkpoint, error) {
	frozen := make(chan *checkpoint, 1)
	s.mu.Lock()
	idle := s.failure == nil && s.staging.isEmpty() && s.syncing.Done() && !s.wantSegment &&
		s.synced.Position == s.state.Saved.Position && !s.hasDeadSegment()
	if !idle {
		s.wantFreeze = frozen
	}
	s.mu.Unlock()
	if idle {
		return nil, nil
	}

	s.commitWanted.Send()
	if c := <-frozen; c != nil {
		return c, nil
	}
	return nil, s.writeError()
}

// hasDeadSegment reports whether a finished segment has no live batch. The caller holds mu.
func (s *Store) hasDeadSegment() bool {
	for segment, usage := range s.usage {
		if usage.Batches == 0 && segment < s.synced.Position.Segment {
			return true
		}
	}
	return false
}

// endCheckpoint ends a checkpoint: readers switch from the frozen overlay to a new generation of Badger, which holds
// the same keys. If the checkpoint failed with err, it stops the store instead.
func (s *Store) endCheckpoint(c *checkpoint, err error) {
	if err != nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.fail(fmt.Errorf("checkpoint: %w", err))
		return
	}

	next := s.state.NewGeneration()
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, segment := range c.dead {
		delete(s.usage, segment)
	}
	s.staged.Base.Dead = c.dead
	s.retired = append(s.retired, s.staged.Base)
	s.staged.Frozen = kv.NewOverlay()
	s.staged.Base = next
	s.frozenBytes = 0
	s.durableMu.Lock()
	s.durable.Frozen = s.staged.Frozen
	s.durable.Base = next
	s.durableMu.Unlock()
}

// unlinkUnpinned deletes the dead segments that no open snapshot can read. It stops at the oldest generation that has
// a snapshot, because that may need a segment that any later checkpoint found dead.
func (s *Store) unlinkUnpinned() error {
	var failures []error
	for len(s.retired) > 0 && s.retired[0].Snapshots.Load() == 0 {
		oldest := s.retired[0]
		s.retired = s.retired[1:]
		oldest.Discard()
		for _, segment := range oldest.Dead {
			if err := s.segments.Remove(segment); !errors.Is(err, fs.ErrNotExist) {
				failures = append(failures, err)
			}
			s.monitor.changed.Send()
		}
	}

	s.monitor.pinned.Store(slices.ContainsFunc(s.retired, func(g *kv.Generation) bool { return len(g.Dead) > 0 }))
	return errors.Join(failures...)
}
