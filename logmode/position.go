package logmode

import (
	"slices"
	"strconv"
	"strings"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
)

// position is a parsed api.Position. Exactly one field is set, or none for the earliest offset.
type position struct {
	latest bool
	offset *int64
	time   *int64
	cursor *cursor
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
	if c, ok := decodeCursor(text); ok {
		return position{cursor: &c}, nil
	}
	if at, err := core.ParseTime(string(text)); err == nil {
		return position{time: new(core.UnixNanos(at))}, nil
	}
	hint := ""
	if _, ok := decodeGroupCursor(text); ok {
		hint = " (it is a group's cursor, which only a poll or a commit takes)"
	} else if strings.HasPrefix(string(text), readCursorMark) {
		hint = " (it looks like a cursor that was cut short or changed)"
	}
	return position{}, core.Errorf(core.Invalid,
		`%s: %s is not a position%s; use "earliest", "latest", an offset such as 42, a time such as 2030-01-31T09:00:00Z, or the "next" of an earlier read`,
		field, core.Quote(text), hint)
}

// partitionOf is the one partition that a request covers: the one it names, or else its cursor's.
func (p position) partitionOf(named *int) *int {
	if named == nil && p.cursor != nil {
		return p.cursor.only
	}
	return named
}

// seek sets each track's next offset. It does not check that they lie within the log.
func (s *sight) seek(to position) error {
	if err := s.admits(to); err != nil {
		return err
	}
	for i := range s.tracks {
		t := &s.tracks[i]
		switch {
		case to.latest:
			t.next = t.extent.latest
		case to.offset != nil:
			t.next = *to.offset
		case to.time != nil:
			var err error
			t.next, err = t.offsetAt(s.snapshot, *to.time)
			if err != nil {
				return err
			}
		case to.cursor != nil && to.cursor.only != nil:
			t.next = to.cursor.offsets[0]
		case to.cursor != nil && t.index < len(to.cursor.offsets):
			t.next = to.cursor.offsets[t.index]
		case to.cursor != nil:
			t.next = 0 // the partition was added after the cursor was made
		default:
			t.next = t.extent.earliest
		}
	}
	return nil
}

func (s *sight) admits(to position) error {
	switch c := to.cursor; {
	case to.offset != nil && len(s.tracks) > 1:
		return core.Errorf(core.Invalid, `log %q has %d partitions, each with its own offsets; add "partition" (0 to %d), or use a time or a cursor`,
			s.log.Name, s.partitions, s.partitions-1)
	case c != nil && (c.log != s.log.mark() && s.log.formerEnds[c.log] == nil || len(c.offsets) > s.partitions):
		return core.Errorf(core.Invalid, `the cursor is from another log, or from an earlier log named %q; start again from "earliest" or "latest"`, s.log.Name)
	case c != nil && c.only != nil && *c.only != *s.only:
		return core.Errorf(core.Invalid, `the cursor is from partition %d, not %d; leave "partition" out`, *c.only, *s.only)
	case c != nil:
		return s.checkNotForked(c)
	}
	return nil
}

// seekWithin is seek, and refuses a place outside the log.
func (s *sight) seekWithin(to position) error {
	err := s.seek(to)
	for i := 0; err == nil && i < len(s.tracks); i++ {
		err = s.tracks[i].checkRange(s.tracks[i].next)
	}
	return err
}

func (t *track) checkRange(offset int64) error {
	e := t.extent
	if offset >= e.earliest && offset <= e.latest {
		return nil
	}
	return core.Errorf(core.OffsetOutOfRange, `offset %d is outside partition %d of log %q; use one from %d to %d, "earliest" or "latest"`,
		offset, t.index, t.log.Name, e.earliest, e.latest).With("partition", t.index).With("earliest", e.earliest).With("latest", e.latest)
}

// offsetAt finds the first message stored at or after a time, by bisection: times never fall as offsets rise.
func (t *track) offsetAt(snapshot *store.Snapshot, time int64) (int64, error) {
	// All messages before low are earlier, and none from high on is.
	low, high := t.extent.earliest, t.extent.latest
	for low < high {
		middle := low + (high-low)/2
		var runs []run
		if err := t.scanRefs(snapshot, middle, func(r ref) bool { runs = r.runs; return false }); err != nil {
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
			return max(low, runs[first].offset), nil
		}
	}
	return low, nil
}
