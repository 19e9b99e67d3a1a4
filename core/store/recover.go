package store

import (
	"errors"
	"fmt"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/store/internal/journal"
)

// recover replays the journal past Badger's position. Nothing else runs yet.
func (s *Store) recover() (*journal.Writer, error) {
	s.staged = view{top: newOverlay(), frozen: newOverlay(), base: s.state.newGeneration()}
	s.synced = s.state.saved
	writer, torn, err := s.segments.Recover(s.synced.position, s.replay)
	if err == nil {
		s.synced.position = writer.End()
		err = s.loadUsage()
	}
	if err != nil {
		if writer != nil {
			err = errors.Join(err, writer.Close())
		}
		return nil, fmt.Errorf("%w; nothing was cut off: put the file right or restore a backup", err)
	}
	if end := writer.End(); torn > 0 {
		s.opts.Logger.Warn("cut off a half-written last entry, as a crash leaves one",
			"file", s.segments.Path(end.Segment), "offset", end.Offset, "bytes", torn)
	}
	s.stamp, s.lastBatch = s.synced.stamp, s.synced.lastBatch
	s.durable = view{top: s.staged.top.Copy(), frozen: s.staged.frozen, base: s.staged.base}
	if s.overlayBytes > 0 {
		s.checkpointWanted.Send()
	}
	return writer, nil
}

func (s *Store) replay(e *journal.Entry) error {
	err := replayChanges(e.Changes, &s.synced, func(key string, value []byte) { s.setKey(key, value, false) })
	s.synced.position = e.End
	if err != nil || s.overlayBytes < core.OverlayBytes {
		return err
	}
	if err := s.state.save(s.staged.top, s.synced); err != nil {
		return err
	}
	s.staged.base.txn.Discard()
	s.staged.top, s.staged.base, s.overlayBytes = newOverlay(), s.state.newGeneration(), 0
	return nil
}

// loadUsage matches the segment files with what the state says lies in them.
func (s *Store) loadUsage() error {
	sizes, err := s.segments.Sizes()
	if err != nil {
		return err
	}
	s.usage = make(map[uint64]*segmentUsage, len(sizes))
	for segment, size := range sizes {
		s.usage[segment] = &segmentUsage{size: size}
	}
	var fault error
	err = s.staged.scan(Key(localResource, 0, tableSegment), "", func(key string, value []byte) bool {
		segment := KeyNumber(key, 0)
		if usage := s.usage[segment]; usage == nil {
			fault = fmt.Errorf("%s is missing, and it holds messages", s.segments.Path(segment))
		} else if !usage.decode(value) {
			fault = fmt.Errorf("the state's record of %s is damaged", s.segments.Path(segment))
		}
		return fault == nil
	})
	return errors.Join(err, fault)
}
