package logmode

import (
	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
)

// Progress is how far a feed has got in a log, by partition. Partitions that it does not list were added later.
type Progress struct {
	Next []int64 `json:"next"`
	// Until is the offset at which the feed stops in each partition. It is nil for a feed that follows the log.
	Until []int64 `json:"until"`
}

// bounds returns the offsets that the feed has left in a partition that has this stable offset.
func (p Progress) bounds(partition int, stable int64) (next, until int64) {
	if partition < len(p.Next) {
		next = p.Next[partition]
	}
	if p.Until == nil {
		return next, stable
	}
	if partition < len(p.Until) {
		until = p.Until[partition]
	}
	return next, until
}

// Resolve turns a position into an offset for each partition. It refuses a time in the future, and an offset beyond the
// stable one. field names the position in errors.
func (e *Engine) Resolve(name, field string, text api.Position) (l *Log, offsets []int64, err error) {
	at, err := parsePosition(field, text)
	if err != nil {
		return nil, nil, err
	}
	l, err = e.lockAndFind(name)
	if err != nil {
		return nil, nil, err
	}

	err = l.withSnapshot(at.partitionOf(nil), nil, func(s *logSnapshot) error {
		switch {
		case len(s.cursors) < s.partitions:
			return core.Errorf(core.Invalid, "the cursor covers one partition, and a feed takes all; "+
				"use a time, or the cursor of a read of the whole log")
		case at.time != nil && *at.time > s.now:
			return core.Errorf(core.Invalid, "%s is in the future, and a feed's bounds are resolved when it is made; "+
				`use "latest" or an earlier time`, core.Quote(text))
		}
		for i := range s.cursors {
			s.cursors[i].extent = s.cursors[i].extent.upTo(never)
		}
		err := s.seekWithin(at)
		for _, c := range s.cursors {
			offsets = append(offsets, c.next)
		}
		return err
	})
	if err != nil {
		return nil, nil, core.AsError(err).In("%s", field)
	}
	return l, offsets, nil
}

// Lag counts the offsets that a feed has yet to read. Call it under the write lock.
func (l *Log) Lag(p Progress) (lag int64) {
	for i, each := range l.partitions {
		next, until := p.bounds(i, each.staged.stable())
		lag += max(0, until-next)
	}
	return lag
}

// CheckIntact fails if messages that a feed has yet to move have been deleted. Call it under the write lock.
func (l *Log) CheckIntact(p Progress) error {
	for i, each := range l.partitions {
		next, until := p.bounds(i, each.staged.stable())
		deletedUntil := min(until, each.staged.earliest)
		if next < deletedUntil {
			return core.Errorf(core.OffsetOutOfRange,
				"offsets %d to %d of partition %d of log %q were deleted before the feed had moved them; "+
					"delete the feed and make a new one", next, deletedUntil-1, i, l.Name)
		}
	}
	return nil
}
