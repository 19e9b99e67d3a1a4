package logmode

import (
	"fmt"
	"maps"
	"slices"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
)

// parseGroupCursor decodes and checks the cursor in a field of a request. It returns nil for an empty text.
func (l *Log) parseGroupCursor(field, group string, text api.Position) (*groupCursor, error) {
	if text == "" {
		return nil, nil
	}
	c, ok := decodeGroupCursor(text)
	if !ok {
		return nil, core.Errorf(core.Invalid,
			`%s: %s is not a group's cursor; pass the "next" of a poll unchanged`, field, core.Quote(text))
	}
	if c.log != l.ID {
		return nil, core.Errorf(core.Invalid,
			"%s: the cursor is from another log, or from an earlier log named %q; poll again without it", field, l.Name)
	}
	// The offsets in a cursor of another group, or from before a seek, are never used. They are not checked, since
	// after a restore they may lie beyond the log's end.
	if g, exists := l.groups.Get(group); !exists || g.id != c.group || g.seeks != c.seeks {
		return c, nil
	}
	for _, r := range c.ranges {
		if err := l.checkOffset(r.partition, r.to); err != nil {
			return nil, err
		}
	}
	return c, nil
}

// checkOffset refuses an offset that a group cannot commit. One before the earliest is allowed: a slow member may
// commit messages that retention has deleted since it read them.
func (l *Log) checkOffset(partition int, offset int64) error {
	if err := l.checkPartition(int64(partition)); err != nil {
		return err
	}
	p := l.partitions[partition]
	if offset < 0 || offset > p.durable.stable() {
		c := partitionCursor{partition: p, extent: p.durable.upTo(never)}
		return c.checkRange(offset)
	}
	return nil
}

func errStaleCommit(format string, args ...any) error {
	const advice = "; poll again without it, and expect to see some messages again"
	return core.Errorf(core.StaleCommit, format+advice, args...)
}

func errOtherGroup(name string) error {
	return errStaleCommit("the cursor is from another group, or from an earlier group named %q", name)
}

// Commit is a checked move of a group's offsets that cannot fail.
type Commit struct {
	group   *group
	member  *member
	offsets []address
}

// Commit stores a group's progress.
func (e *Engine) Commit(tx *store.Tx, request *api.CommitRequest) (*api.Membership, error) {
	c, err := e.CheckCommit(tx, nil, request)
	if err != nil {
		return nil, err
	}
	return c.Apply(tx), nil
}

// CheckCommit checks a commit, and moves no offset. With a draft the commit is part of a transaction, and is then
// valid only if the group's offsets are still where they were when the cursor was read.
func (e *Engine) CheckCommit(tx *store.Tx, draft *Draft, request *api.CommitRequest) (*Commit, error) {
	if (request.Cursor == "") == (request.Offsets == nil) {
		return nil, core.Errorf(core.Invalid,
			`a commit takes exactly one of "cursor" (the "next" of a poll) and "offsets" (such as {"0":12})`)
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
	var ranges []offsetRange
	for _, partition := range slices.Sorted(maps.Keys(request.Offsets)) {
		if err := g.log.checkOffset(partition, request.Offsets[partition]); err != nil {
			return nil, err
		}
		ranges = append(ranges, offsetRange{partition: partition, from: unknownStart, to: request.Offsets[partition]})
	}
	// Unlike a cursor, plain offsets do not say whether they were read before the last seek, so the time of the
	// member's last poll decides.
	if m != nil && len(ranges) > 0 && g.missedSeek(m) {
		return nil, errStaleCommit("member %s has not polled since the last seek of group %q",
			core.Quote(m.name), g.name)
	}
	return g.checkRanges(draft, request.Member, ranges)
}

// unknownStart is the from of a range that was given as an offset and not as a cursor.
const unknownStart = -1

func (g *group) checkCursor(draft *Draft, memberName string, cursor *groupCursor) (*Commit, error) {
	if cursor.group != g.id {
		return nil, errOtherGroup(g.name)
	}
	if cursor.seeks != g.seeks {
		return nil, errStaleCommit("the cursor is from before a seek of group %q", g.name)
	}
	return g.checkRanges(draft, memberName, cursor.ranges)
}

// checkRanges decides which offsets a commit moves. A plain commit may be repeated, even by a partition's former owner,
// and then moves nothing. A commit in a transaction must come from the owner, start where the group stands, and move
// something, or the transaction's other parts would take effect twice.
func (g *group) checkRanges(draft *Draft, memberName string, ranges []offsetRange) (*Commit, error) {
	inTransaction := draft != nil
	if inTransaction {
		draft.commitCount += len(ranges)
		if draft.commitCount > core.TransactionOffsets {
			return nil, core.Errorf(core.TooLarge,
				"a transaction commits at most %d partitions; split it", core.TransactionOffsets)
		}
	}

	c := &Commit{group: g, member: g.members[memberName]}
	for _, each := range ranges {
		gp := g.partitions[each.partition]
		committed := draft.committedOffset(gp)
		owns := c.member != nil && gp.owner == c.member
		repeats := slices.ContainsFunc(gp.formerOwners, func(h handover) bool {
			return h.member == memberName && each.to <= h.committed
		})
		switch {
		case inTransaction && (each.to < committed || each.from != unknownStart && each.from != committed):
			return nil, errStaleCommit("group %q stands at offset %d of partition %d, not where this commit starts",
				g.name, committed, gp.index)
		case !owns && (inTransaction || !repeats):
			return nil, errStaleCommit("member %s does not own partition %d of group %q any more",
				core.Quote(memberName), gp.index, g.name)
		case owns && each.to > committed:
			if err := g.checkUnpinned(gp); err != nil {
				return nil, err
			}
			c.offsets = append(c.offsets, address{gp.index, each.to})
			draft.commit(gp, each.to)
		}
	}
	if inTransaction && len(ranges) > 0 && len(c.offsets) == 0 {
		return nil, errStaleCommit("group %q has committed these offsets already", g.name)
	}
	return c, nil
}

// Apply stages the new offsets, and returns the member's partitions.
func (c *Commit) Apply(tx *store.Tx) *api.Membership {
	g := c.group
	for _, p := range c.offsets {
		progress := g.partitions[p.partition]
		g.move(tx, progress, p.offset)
		if progress.owner != progress.target {
			g.log.wakeReaders() // a subscription hands over once it has committed
		}
	}
	return g.membership(c.member)
}

// committedOffset is a partition's committed offset after the earlier parts of the transaction. d may be nil.
func (d *Draft) committedOffset(gp *groupPartition) int64 {
	if d != nil {
		if committed, drafted := d.committed[gp]; drafted {
			return committed
		}
	}
	return gp.committed
}

func (d *Draft) commit(gp *groupPartition, offset int64) {
	if d == nil {
		return
	}
	if d.committed == nil {
		d.committed = map[*groupPartition]int64{}
	}
	d.committed[gp] = offset
}

// Offsets returns the new offset of each partition that the commit moves, for a prepared transaction to store.
func (c *Commit) Offsets() map[int]int64 {
	offsets := make(map[int]int64, len(c.offsets))
	for _, p := range c.offsets {
		offsets[p.partition] = p.offset
	}
	return offsets
}

// PreparedCommit rebuilds a commit from its Offsets. Its pins have kept it valid, whoever owns the partitions by now.
func (l *Log) PreparedCommit(group string, offsets map[int]int64) (*Commit, error) {
	g, ok := l.groups.Get(group)
	if !ok {
		return nil, fmt.Errorf("group %q of log %q is missing", group, l.Name)
	}
	c := &Commit{group: g}
	for _, partition := range slices.Sorted(maps.Keys(offsets)) {
		c.offsets = append(c.offsets, address{partition, offsets[partition]})
	}
	return c, nil
}

// Pin locks the offsets of the commit's partitions for a prepared transaction, so that nobody else can move them.
// sign is 1 to lock them and -1 to unlock them.
func (c *Commit) Pin(sign int) {
	for _, p := range c.offsets {
		c.group.partitions[p.partition].pins += sign
	}
}
