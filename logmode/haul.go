package logmode

import (
	"slices"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
)

// Progress is how far a feed has got in a log. Partitions that it does not list were added later.
type Progress struct {
	Next []int64 `json:"next"`
	// Until is nil for a feed that follows the log.
	Until []int64 `json:"until"`
}

// bounds gives the offsets that are left in a partition that ends at latest.
func (p Progress) bounds(partition int, latest int64) (next, until int64) {
	if partition < len(p.Next) {
		next = p.Next[partition]
	}
	if p.Until == nil {
		return next, latest
	}
	if partition < len(p.Until) {
		until = p.Until[partition]
	}
	return next, until
}

// Resolve turns a position into an offset for each partition. It refuses a time that has yet to come.
func (e *Engine) Resolve(name, field string, text api.Position) (l *Log, offsets []int64, err error) {
	at, err := parsePosition(field, text)
	if err != nil {
		return nil, nil, err
	}
	if l, err = e.open(name); err != nil {
		return nil, nil, err
	}
	err = l.inspect(at.partitionOf(nil), nil, func(s *sight) error {
		switch {
		case len(s.tracks) < s.partitions:
			return core.Errorf(core.Invalid, "the cursor covers one partition, and a feed takes all; use a time, or the cursor of a read of the whole log")
		case at.time != nil && *at.time > s.now:
			return core.Errorf(core.Invalid, `%s is in the future, and a feed's bounds are resolved when it is made; use "latest" or an earlier time`, core.Quote(text))
		}
		err := s.seekWithin(at)
		for _, t := range s.tracks {
			offsets = append(offsets, t.next)
		}
		return err
	})
	if err != nil {
		return nil, nil, core.AsError(err).In("%s", field)
	}
	return l, offsets, nil
}

// Lag counts the offsets that a feed has yet to look at.
func (l *Log) Lag(p Progress) (lag int64) {
	for i, each := range l.partitions {
		next, until := p.bounds(i, each.staged.latest)
		lag += max(0, until-next)
	}
	return lag
}

// CheckIntact refuses a progress that retention has overtaken.
func (l *Log) CheckIntact(p Progress) error {
	for i, each := range l.partitions {
		if next, until := p.bounds(i, each.staged.latest); next < min(until, each.staged.earliest) {
			return core.Errorf(core.OffsetOutOfRange, "offsets %d to %d of partition %d of log %q were deleted before the feed had moved them; delete the feed and make a new one",
				next, min(until, each.staged.earliest)-1, i, l.Name)
		}
	}
	return nil
}

// AwaitChange returns a channel that is closed when readers have something new to see.
func (l *Log) AwaitChange() <-chan struct{} { return l.awaitChange() }

// Haul is messages for a feed, with where their records lie, so that it need not copy them.
type Haul struct {
	Runs []api.Run
	// Slots has where each run starts.
	Slots []store.Slot
	// Next is the progress behind them.
	Next []int64
	// Turn is for the next Pull.
	Turn int
	// Changed is closed when there may be more.
	Changed <-chan struct{}
}

// Pull reads on from a feed's progress.
func (l *Log) Pull(p Progress, turn int) (*Haul, error) {
	return l.PullAtMost(p, turn, core.BatchRecords)
}

// PullAtMost is Pull for a feed that wants no more than that many messages.
func (l *Log) PullAtMost(p Progress, turn, most int) (h *Haul, err error) {
	h = &Haul{}
	var overtaken error
	look := func(*store.Tx) { h.Changed, overtaken = l.awaitChange(), l.CheckIntact(p) }
	return h, l.inspect(nil, look, func(s *sight) (err error) {
		if overtaken != nil {
			return overtaken
		}
		for i := range s.tracks {
			t := &s.tracks[i]
			t.next, t.extent.latest = p.bounds(i, t.extent.latest)
		}
		g := gathering{snapshot: s.snapshot, budget: api.Budget{Messages: most, Bytes: core.DeliveryBytes}}
		h.Turn, err = g.gather(s.tracks, turn)
		h.Runs, h.Slots, h.Next = g.runs, g.slots, slices.Grow(h.Next, len(s.tracks))
		for _, t := range s.tracks {
			h.Next = append(h.Next, t.next)
		}
		return err
	})
}

// BeginLoad must come before a feed appends. Several feeds may bring the same
// batch's records to one entry, and a ref has room for those only once.
func (l *Log) BeginLoad(tx *store.Tx) {
	for _, p := range l.partitions {
		p.closeRef(tx)
	}
}
