package store

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/store/internal/journal"
)

const (
	reclaimInterval = 2 * time.Second
	// sparseGrace is how long a segment stays sparse before its live batches are copied. Consumers often release
	// them in that time.
	sparseGrace = 10 * time.Second
	// A sparse segment that is still being written is ended early only once it has 1/earlyEndShare of a full segment's
	// size.
	earlyEndShare = 32
	// moveBytes is about how much is copied in one entry.
	moveBytes = 1 << 20
)

// Reclaim frees all the space that can be freed now, without waiting for the background to do it.
func (s *Store) Reclaim() error {
	// The first round may only end the current segment; the second then empties it.
	for range 2 {
		if err := s.Checkpoint(); err != nil {
			return err
		}
		if err := s.reclaim(0); err != nil {
			return err
		}
		if err := s.Checkpoint(); err != nil {
			return err
		}
	}
	return nil
}

// reclaim sweeps dropped keys, then empties the segments that have been sparse for at least grace.
func (s *Store) reclaim(grace time.Duration) error {
	s.reclaimMu.Lock()
	defer s.reclaimMu.Unlock()
	if err := s.writeError(); err != nil {
		return err
	}
	if !s.isFollowing() {
		if err := s.sweep(); err != nil {
			return err
		}
	}

	if s.Space().Full {
		grace = 0
	}
	for _, segment := range s.findSparse(grace) {
		err := s.moveLive(segment)
		if err == nil && s.Space().Full {
			err = s.Checkpoint() // this segment's space pays for the next move
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// findSparse returns the finished segments that are worth emptying. If the current segment is sparse, it asks the
// committer to start a new one.
func (s *Store) findSparse(grace time.Duration) []uint64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := s.opts.Clock.Uptime()
	current := s.synced.Position.Segment
	var sparse []uint64
	for segment, usage := range s.usage {
		if !usage.isSparse() || usage.stuck {
			usage.sparseSince = nil
			continue
		}
		if usage.sparseSince == nil {
			usage.sparseSince = &now
		}
		due := now-*usage.sparseSince >= grace
		if segment < current && due && usage.Batches > 0 {
			sparse = append(sparse, segment)
		}
		if segment == current && (due || usage.Batches == 0) && usage.size >= s.opts.SegmentBytes/earlyEndShare {
			s.wantSegment = true
			s.commitWanted.Send()
		}
	}

	sparse = append(sparse, s.findWasteful(now, grace)...)
	// The cheapest go first, since a low disk may have room for no other.
	slices.SortFunc(sparse, func(a, b uint64) int {
		return cmp.Or(cmp.Compare(s.usage[a].Bytes, s.usage[b].Bytes), cmp.Compare(a, b))
	})
	return sparse
}

// findWasteful returns segments to empty although they are at least half live. It does so once such segments, taken
// together, have held too many dead bytes for at least grace. Copying one writes more than it frees, so it picks
// the emptiest, and no more than it must. The caller holds mu.
func (s *Store) findWasteful(now, grace time.Duration) []uint64 {
	var wasteful []uint64
	excess := -s.opts.SegmentBytes / 2
	for segment, usage := range s.usage {
		if segment >= s.synced.Position.Segment || usage.isSparse() || usage.stuck {
			continue
		}
		excess += usage.excess()
		if usage.excess() > 0 {
			wasteful = append(wasteful, segment)
		}
	}

	if excess <= 0 {
		s.wastefulSince = nil
		return nil
	}
	if s.wastefulSince == nil {
		s.wastefulSince = &now
	}
	if now-*s.wastefulSince < grace {
		return nil
	}

	slices.SortFunc(wasteful, func(a, b uint64) int {
		return cmp.Or(cmp.Compare(s.usage[b].excess(), s.usage[a].excess()), cmp.Compare(a, b))
	})
	count := 0
	for ; excess > 0; count++ {
		excess -= s.usage[wasteful[count]].excess()
	}
	return wasteful[:count]
}

// moveLive copies a segment's live batches to the end of the journal.
func (s *Store) moveLive(segment uint64) error {
	// The snapshot is taken before the check below, so that the file cannot be unlinked while it is read.
	snapshot := s.Snapshot()
	defer snapshot.Close()
	s.mu.Lock()
	usage := s.usage[segment]
	var size int64
	if usage != nil && usage.Batches > 0 && s.canCopy(usage.live()) {
		size = usage.size
	}
	s.mu.Unlock()
	if size == 0 {
		return nil
	}

	var moves []*stagedBatch
	bytes := 0
	stage := func() error {
		defer func() {
			moves = nil
			bytes = 0
		}()
		return s.Do(func(*Tx) error {
			s.staging.moves = append(s.staging.moves, moves...)
			s.staging.batchBytes += bytes
			return nil
		})
	}

	err := s.segments.Walk(segment, size, func(e *journal.Entry) error {
		for batch := range e.Batches {
			l, err := snapshot.view.Locate(batch.ID)
			if err != nil {
				return err
			}
			if l.Refs > 0 && l.Segment == segment {
				// The data is cloned, so that the dead bytes around it do not stay in memory too.
				moves = append(moves, &stagedBatch{
					id:     BatchID(batch.ID),
					from:   segment,
					bytes:  len(batch.Data),
					pieces: []piece{{data: slices.Clone(batch.Data), end: len(batch.Data)}},
				})
				bytes += len(batch.Data)
			}
		}
		if bytes < moveBytes && len(moves) < core.SweepKeys {
			return nil
		}
		return stage()
	})
	err = errors.Join(err, stage())

	s.mu.Lock()
	defer s.mu.Unlock()
	// Give up on the segment if it is damaged, or if live batches remain after a full pass. Any other fault may be
	// temporary, so the next round tries again.
	_, damaged := errors.AsType[*journal.DamageError](err)
	usage.stuck = usage.Batches > 0 && (damaged || err == nil)
	if usage.stuck {
		s.noteDamage()
		stuck := fmt.Errorf("%s keeps its space, because not all of its messages could be copied",
			s.segments.Path(segment))
		return errors.Join(stuck, err)
	}
	return err
}
