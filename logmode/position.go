package logmode

import (
	"slices"
	"strconv"
	"strings"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
)

// position is a parsed api.Position. At most one field is set, and none means the earliest offset.
type position struct {
	latest bool
	offset *int64
	time   *int64
	cursor *readCursor
}

func parsePosition(field string, text api.Position) (position, error) {
	if text == "" || text == api.Earliest {
		return position{}, nil
	}
	if text == api.Latest {
		return position{latest: true}, nil
	}
	if offset, err := strconv.ParseInt(string(text), 10, 64); err == nil {
		return position{offset: &offset}, nil
	}
	if c, ok := decodeReadCursor(text); ok {
		return position{cursor: &c}, nil
	}
	if at, err := core.ParseTime(string(text)); err == nil {
		return position{time: new(core.UnixNanos(at))}, nil
	}
	hint := ""
	if _, ok := decodeGroupCursor(text); ok {
		hint = " (it is a group's cursor, which only a poll or a commit takes)"
	} else if strings.HasPrefix(string(text), readCursorPrefix) {
		hint = " (it looks like a cursor that was cut short or changed)"
	}
	return position{}, core.Errorf(core.Invalid,
		`%s: %s is not a position%s; use "earliest", "latest", an offset such as 42, `+
			`a time such as 2030-01-31T09:00:00Z, or the "next" of an earlier read`,
		field, core.Quote(text), hint)
}

// partitionOf returns the one partition that a request covers: the one that it names, or else its cursor's.
// Nil means all.
func (p position) partitionOf(named *int) *int {
	if named == nil && p.cursor != nil {
		return p.cursor.only
	}
	return named
}

// seek sets each cursor's next offset. It does not check that those lie within the log.
func (s *logSnapshot) seek(to position) error {
	if err := s.checkPosition(to); err != nil {
		return err
	}
	for i := range s.cursors {
		pc := &s.cursors[i]
		switch {
		case to.latest:
			pc.next = pc.extent.stable()
		case to.offset != nil:
			pc.next = *to.offset
		case to.time != nil:
			var err error
			pc.next, err = pc.offsetAt(s.stored, *to.time)
			if err != nil {
				return err
			}
		case to.cursor != nil && to.cursor.only != nil:
			pc.next = to.cursor.offsets[0]
		case to.cursor != nil && pc.index < len(to.cursor.offsets):
			pc.next = to.cursor.offsets[pc.index]
		case to.cursor != nil:
			pc.next = 0 // the partition was added after the cursor was made
		default:
			pc.next = pc.extent.earliest
		}
	}
	return nil
}

// checkPosition refuses a position that does not fit the log, or the partitions that the snapshot covers.
func (s *logSnapshot) checkPosition(to position) error {
	switch c := to.cursor; {
	case to.offset != nil && len(s.cursors) > 1:
		return core.Errorf(core.Invalid,
			`log %q has %d partitions, each with its own offsets; add "partition" (0 to %d), or use a time or a cursor`,
			s.log.Name, s.partitions, s.partitions-1)
	case c != nil && (c.log != s.log.epoch() && s.log.epochEnds[c.log] == nil || len(c.offsets) > s.partitions):
		return core.Errorf(core.Invalid,
			`the cursor is from another log, or from an earlier log named %q; start again from "earliest" or "latest"`,
			s.log.Name)
	case c != nil && c.only != nil && *c.only != *s.only:
		return core.Errorf(core.Invalid,
			`the cursor is from partition %d, not %d; leave "partition" out`, *c.only, *s.only)
	case c != nil:
		return s.checkEpoch(c)
	}
	return nil
}

// seekWithin is seek, but refuses an offset outside its partition.
func (s *logSnapshot) seekWithin(to position) error {
	err := s.seek(to)
	for i := 0; err == nil && i < len(s.cursors); i++ {
		err = s.cursors[i].checkRange(s.cursors[i].next)
	}
	return err
}

// checkRange accepts an offset beyond the stable one, since a producer may have been told it. A reader waits there.
func (pc *partitionCursor) checkRange(offset int64) error {
	e := pc.extent
	if offset >= e.earliest && offset <= e.latest {
		return nil
	}
	err := core.Errorf(core.OffsetOutOfRange,
		`offset %d is outside partition %d of log %q; use one from %d to %d, "earliest" or "latest"`,
		offset, pc.index, pc.log.Name, e.earliest, e.latest)
	return err.With("partition", pc.index).With("earliest", e.earliest).With("latest", e.latest)
}

// offsetAt returns the offset of the first message stored at or after a time, or else the stable offset. It searches by
// bisection, since times never fall as offsets rise.
func (pc *partitionCursor) offsetAt(snapshot *store.Snapshot, time int64) (int64, error) {
	// All messages before low are earlier, and none from high on is.
	low, high := pc.extent.earliest, pc.extent.stable()
	for low < high {
		middle := low + (high-low)/2
		var runs []run
		err := pc.scanIndex(snapshot, middle, func(entry indexEntry) bool {
			runs = entry.runs
			return false
		})
		if err != nil {
			return 0, err
		}
		switch first := slices.IndexFunc(runs, func(r run) bool { return r.time >= time }); {
		case len(runs) == 0:
			high = middle
		case first < 0:
			low = runs[len(runs)-1].end()
		case first == 0:
			high = min(middle, runs[0].offset)
		default:
			return min(max(low, runs[first].offset), pc.extent.stable()), nil
		}
	}
	return min(low, pc.extent.stable()), nil
}
