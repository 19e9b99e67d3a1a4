package store

import (
	"errors"
	"fmt"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/store/internal/damage"
	"github.com/tandem-mq/tandem/core/store/internal/journal"
	"github.com/tandem-mq/tandem/core/store/internal/kv"
	"github.com/tandem-mq/tandem/core/store/internal/schema"
	"github.com/tandem-mq/tandem/internal/remedy"
)

// recover replays the journal from the last checkpoint, and returns a writer for its end. No other goroutine runs yet.
func (s *Store) recover() (*journal.Writer, error) {
	s.staged = s.state.NewView()
	s.synced = s.state.Saved
	tail, err := s.segments.Replay(s.synced.Position, s.replay)
	if err == nil {
		err = s.reconcile(tail.End)
	}
	if errors.Is(err, core.DiskFull) {
		return nil, err
	} else if err != nil {
		return nil, fmt.Errorf("%w; nothing was cut off: put the file right, or %w",
			damage.MarkLostBytes(err), remedy.Check{})
	}

	writer, err := tail.Resume(s.opts.SegmentBytes)
	if err != nil {
		return nil, err
	}
	if tail.Torn > 0 {
		s.opts.Logger.Warn("cut off a half-written last entry, as a crash leaves one",
			"file", s.segments.Path(tail.End.Segment), "offset", tail.End.Offset, "bytes", tail.Torn)
	}

	s.stamp = s.synced.Stamp
	s.lastBatch = BatchID(s.synced.LastBatch)
	s.applied = Applied(s.synced.Applied)
	s.durable = kv.View{Top: s.staged.Top.Copy(), Frozen: s.staged.Frozen, Base: s.staged.Base, Index: tail.End.Index}
	if s.overlayBytes > 0 {
		s.checkpointWanted.Send()
	}
	return writer, nil
}

// replay applies one journal entry to the overlay.
func (s *Store) replay(e *journal.Entry) error {
	// A full overlay is saved before the entry is applied, not after. An entry is known to be durable only when
	// another one follows it.
	if s.overlayBytes >= core.OverlayBytes {
		if err := s.makeRoomForOverlay(); err != nil {
			return err
		}
		if err := s.state.Save(s.staged.Top, s.synced); err != nil {
			return err
		}
		s.staged.Base.Discard()
		s.staged.Top = kv.NewOverlay()
		s.staged.Base = s.state.NewGeneration()
		s.overlayBytes = 0
	}
	s.synced.Position = e.End
	return schema.ReplayChanges(e.Changes, &s.synced, func(key string, value []byte) { s.setKey(key, value, false) })
}

// reconcile checks that the journal, which ends at end, has all that the state refers to. It also loads the segments'
// usage.
func (s *Store) reconcile(end journal.Position) error {
	if end.Index < s.state.Horizon {
		return &journal.DamageError{Path: s.segments.Path(end.Segment), Offset: end.Offset,
			Cause: fmt.Sprintf("entry %d is missing or fails its checksum, "+
				"and a checkpoint shows that it was once whole", end.Index)}
	}

	sizes, err := s.segments.Sizes()
	if err != nil {
		return err
	}
	s.synced.Position = end
	sizes[end.Segment] = end.Offset
	s.usage = make(map[uint64]*segmentUsage, len(sizes))
	for segment, size := range sizes {
		if segment <= end.Segment {
			s.usage[segment] = &segmentUsage{size: size}
		}
	}

	var fault error
	err = s.staged.Scan(Key(schema.LocalResource, 0, schema.TableSegment), "", func(key string, value []byte) bool {
		segment := KeyNumber(key, 0)
		if usage := s.usage[segment]; usage == nil {
			fault = Damagef("%s is missing, and it holds messages", s.segments.Path(segment))
		} else if !usage.Decode(value) {
			fault = Damagef("the state's record of %s is damaged", s.segments.Path(segment))
		}
		return fault == nil
	})
	return errors.Join(err, fault)
}
