package logmode

import (
	"maps"
	"slices"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
)

const groupCursorMark = "g"

// groupCursor covers all that a member has read since the last commit.
type groupCursor struct {
	log, group store.ResourceID
	seeks      uint64
	turn       int
	// spans leaves out the partitions in which nothing was read.
	spans []span
}

// span is read but not committed: from is where the group stood, and to is the next offset.
type span struct {
	partition int
	from, to  int64
}

// reached is the next offset in each partition that was read, and empty for no cursor or one from before a seek.
func (c *groupCursor) reached(g *group) map[int]int64 {
	if c == nil || c.seeks != g.seeks {
		return nil
	}
	offsets := make(map[int]int64, len(c.spans))
	for _, s := range c.spans {
		offsets[s.partition] = s.to
	}
	return offsets
}

func (c *groupCursor) encode() api.Position {
	raw := core.AppendUvarints(make([]byte, 0, 48), uint64(c.log), uint64(c.group), c.seeks, uint64(c.turn))
	for _, s := range c.spans {
		raw = core.AppendUvarints(raw, uint64(s.partition), uint64(s.from), uint64(s.to-s.from))
	}
	return sealCursor(groupCursorMark, raw)
}

func decodeGroupCursor(text api.Position) (*groupCursor, bool) {
	d := openCursor(groupCursorMark, text)
	c := &groupCursor{log: store.ResourceID(d.Uint()), group: store.ResourceID(d.Uint()), seeks: d.Uint(), turn: int(d.Int())}
	for d.More() {
		s := span{partition: int(d.Int()), from: d.Int()}
		s.to = s.from + d.Int()
		if s.to < s.from {
			d.Fail()
		}
		c.spans = append(c.spans, s)
	}
	return c, d.OK()
}

// parseGroupCursor returns nil for an empty text.
func (l *Log) parseGroupCursor(field, group string, text api.Position) (*groupCursor, error) {
	if text == "" {
		return nil, nil
	}
	c, ok := decodeGroupCursor(text)
	if !ok {
		return nil, core.Errorf(core.Invalid, `%s: %s is not a group's cursor; pass the "next" of a poll unchanged`, field, core.Quote(text))
	}
	if c.log != l.ID {
		return nil, core.Errorf(core.Invalid, "%s: the cursor is from another log, or from an earlier log named %q; poll again without it", field, l.Name)
	}
	// A void cursor's offsets are never used, and after a restore they may lie beyond the log's end.
	if g, exists := l.groups.Get(group); !exists || g.id != c.group || g.seeks != c.seeks {
		return c, nil
	}
	for _, s := range c.spans {
		if err := l.checkOffset(s.partition, s.to); err != nil {
			return nil, err
		}
	}
	return c, nil
}

// checkOffset lets an offset before the earliest pass: a slow member may commit what retention has since taken.
func (l *Log) checkOffset(partition int, offset int64) error {
	if err := l.checkPartition(int64(partition)); err != nil {
		return err
	}
	if t := (track{partition: l.partitions[partition], extent: l.partitions[partition].durable}); offset < 0 || offset > t.extent.latest {
		return t.checkRange(offset)
	}
	return nil
}

func errStaleCommit(format string, args ...any) error {
	return core.Errorf(core.StaleCommit, format+"; poll again without it, and expect to see some messages again", args...)
}

func errOtherGroup(name string) error {
	return errStaleCommit("the cursor is from another group, or from an earlier group named %q", name)
}

// Commit is a checked move of a group's offsets that cannot fail.
type Commit struct {
	group  *group
	member *member
	places []place
}

// Commit moves a group on.
func (e *Engine) Commit(tx *store.Tx, request *api.CommitRequest) (*api.Membership, error) {
	c, err := e.CheckCommit(tx, nil, request)
	if err != nil {
		return nil, err
	}
	return c.Apply(tx), nil
}

// CheckCommit moves no offset. With a draft it is part of a transaction, and
// then holds only if the group stands where it stood when the cursor was read.
func (e *Engine) CheckCommit(tx *store.Tx, draft *Draft, request *api.CommitRequest) (*Commit, error) {
	if (request.Cursor == "") == (request.Offsets == nil) {
		return nil, core.Errorf(core.Invalid, `a commit takes exactly one of "cursor" (the "next" of a poll) and "offsets" (such as {"0":12})`)
	}
	g, m, err := e.findMember(tx, &request.MemberRequest)
	if err != nil {
		return nil, err
	}
	if request.Offsets == nil {
		cursor, err := g.log.parseGroupCursor("cursor", g.name, request.Cursor)
		if err != nil {
			return nil, err
		}
		return g.checkCursor(draft, request.Member, cursor)
	}
	var spans []span
	for _, partition := range slices.Sorted(maps.Keys(request.Offsets)) {
		if err := g.log.checkOffset(partition, request.Offsets[partition]); err != nil {
			return nil, err
		}
		spans = append(spans, span{partition: partition, from: unknownStart, to: request.Offsets[partition]})
	}
	// Offsets do not say when they were read, as a cursor does.
	if m != nil && len(spans) > 0 && g.missedSeek(m) {
		return nil, errStaleCommit("member %s has not polled since the last seek of group %q", core.Quote(m.name), g.name)
	}
	return g.checkSpans(draft, request.Member, spans)
}

// unknownStart is the from of a span that was given as an offset.
const unknownStart = -1

func (g *group) checkCursor(draft *Draft, memberName string, cursor *groupCursor) (*Commit, error) {
	if cursor.group != g.id {
		return nil, errOtherGroup(g.name)
	}
	if cursor.seeks != g.seeks {
		return nil, errStaleCommit("the cursor is from before a seek of group %q", g.name)
	}
	return g.checkSpans(draft, memberName, cursor.spans)
}

func (g *group) checkSpans(draft *Draft, memberName string, spans []span) (*Commit, error) {
	if draft != nil {
		draft.spans += len(spans)
		if draft.spans > core.TransactionOffsets {
			return nil, core.Errorf(core.TooLarge, "a transaction commits at most %d partitions; split it", core.TransactionOffsets)
		}
	}
	c := &Commit{group: g, member: g.members[memberName]}
	for _, each := range spans {
		s := g.slots[each.partition]
		committed := draft.standing(s)
		owns := c.member != nil && s.owner == c.member
		repeats := slices.ContainsFunc(s.past, func(h handover) bool { return h.member == memberName && each.to <= h.committed })
		switch {
		case draft != nil && (each.to < committed || each.from != unknownStart && each.from != committed):
			return nil, errStaleCommit("group %q stands at offset %d of partition %d, not where this commit starts", g.name, committed, s.index)
		case !owns && (draft != nil || !repeats):
			return nil, errStaleCommit("member %s does not own partition %d of group %q any more", core.Quote(memberName), s.index, g.name)
		case owns && each.to > committed:
			if err := g.checkUnpinned(s); err != nil {
				return nil, err
			}
			c.places = append(c.places, place{s.index, each.to})
			draft.commit(s, each.to)
		}
	}
	if draft != nil && len(spans) > 0 && len(c.places) == 0 {
		return nil, errStaleCommit("group %q has committed these offsets already", g.name)
	}
	return c, nil
}

// Apply moves the offsets.
func (c *Commit) Apply(tx *store.Tx) *api.Membership {
	g := c.group
	for _, p := range c.places {
		s := g.slots[p.partition]
		s.committed = p.offset
		g.saveSlot(tx, s)
		if s.owner != s.heir {
			g.log.wakeReaders() // a subscription hands over once it has committed
		}
	}
	return g.membership(c.member)
}

func (d *Draft) standing(s *slot) int64 {
	if d != nil {
		if committed, drafted := d.committed[s]; drafted {
			return committed
		}
	}
	return s.committed
}

func (d *Draft) commit(s *slot, offset int64) {
	if d == nil {
		return
	}
	if d.committed == nil {
		d.committed = map[*slot]int64{}
	}
	d.committed[s] = offset
}
