package logmode

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/internal/memory"
)

// Poller is a member's poll or subscription. It keeps the member's session alive until it is closed.
type Poller struct {
	group  *group
	member *member
	// serial is this poll's number. It is the member's latest poll while that equals member.polls.
	serial uint64
	joined store.Ticket
	budget api.Budget
	// position is what has been read but not committed, or nil.
	position *groupCursor
	// owned is the partitions that the member owned at the last read.
	owned []int

	// subscribed is set for a subscription, whose commits come separately from its reads. It delays the handover of
	// a partition until all that was delivered from it is committed, or until the uptime graceEnds.
	subscribed bool
	graceEnds  time.Duration
	// delivered is the last cursor that came with messages or a skipped count, and so the last that a subscriber can
	// commit. position may be further, past offsets that compaction has emptied.
	delivered *groupCursor
}

// Join applies the commit that the request carries, and joins the group, which it creates if need be.
// subscribed says that the caller is a subscription and not a single poll.
func (e *Engine) Join(request *api.PollRequest, subscribed bool) (*Poller, error) {
	budget, err := api.NewBudget(cmp.Or(request.Max, api.DefaultReadMax), request.MaxBytes, request.Wait, e.limits)
	err = cmp.Or(err, checkMemberName(request.Member))
	if err != nil {
		return nil, err
	}
	if err := core.CheckName(request.Group); err != nil {
		return nil, core.AsError(err).In("group")
	}
	from, err := parsePosition("from", request.From)
	if err != nil {
		return nil, err
	}
	l, err := e.lockAndFind(request.Name)
	if err != nil {
		return nil, err
	}
	p := &Poller{budget: budget, subscribed: subscribed}
	// Finding where a new group starts may read the disk, so it happens outside the write lock, between two tries.
	var start []address
	for {
		ticket, err := e.store.Update(func(tx *store.Tx) error { return p.join(tx, l, request, from, start) })
		if err != nil {
			return nil, cmp.Or(ticket.Wait(), err)
		}
		if p.group != nil {
			return p, nil
		}
		start, err = l.locate(from, nil)
		if err != nil {
			return nil, core.AsError(err).In("from")
		}
	}
}

// join is the part of Join that runs under the write lock. If the group is new or lacks offsets, and start is nil, it
// does nothing and leaves p.group nil.
func (p *Poller) join(tx *store.Tx, l *Log, request *api.PollRequest, from position, start []address) error {
	if l.deleted {
		return l.errDeleted()
	}
	commit, err := l.parseGroupCursor("commit", request.Group, request.Commit)
	if err != nil {
		return err
	}
	p.position, err = l.parseGroupCursor("after", request.Group, request.After)
	if err != nil {
		return err
	}

	if err := l.checkReclaimable(request.Group); err != nil {
		return err
	}

	g, exists := l.groups.Get(request.Group)
	switch {
	case !exists && (commit != nil || p.position != nil), p.position != nil && p.position.group != g.id:
		return errOtherGroup(request.Group)
	case !exists && l.groups.Len() >= core.Groups:
		return core.Errorf(core.Conflict,
			"log %q has %d groups, which is the limit; delete those that are not used, or read without a group",
			l.Name, core.Groups)
	case !exists && start == nil && from.offset != nil && len(l.partitions) > 1:
		return core.Errorf(core.Invalid, "from: log %q has %d partitions, each with its own offsets; "+
			`start the group at "earliest", "latest", a time or a cursor, then seek single partitions`,
			l.Name, len(l.partitions))
	case start == nil && (!exists || g.lacksOffsets()):
		return nil
	case !exists:
		if err := tx.RequireFormatFor(request.Group); err != nil {
			return err
		}
		g = l.newGroup(request.Group, tx.NewID())
		g.seek(tx, l.withEarliest(start))
	case g.lent:
		g.reclaim(tx, l.withEarliest(start))
	}
	g.catchUp(tx)
	m := g.members[request.Member]
	if m == nil && len(g.members) >= core.GroupMembers {
		return core.Errorf(core.Busy,
			"group %q has %d members, which is the limit; keep a member's name between polls",
			g.name, core.GroupMembers)
	}
	if m != nil {
		g.renew(tx, m)
	}
	if commit != nil {
		checked, err := g.checkCursor(nil, request.Member, commit)
		if err != nil {
			return err
		}
		checked.Apply(tx)
		p.position = cmp.Or(p.position, commit)
	}
	if p.subscribed {
		p.delivered = p.position
	}

	m = g.join(tx, request.Member, time.Duration(request.Session))
	m.polls++
	m.polling++
	if m.polling > 1 {
		l.wakeReaders() // so that the member's older poll ends
	}
	p.group = g
	p.member = m
	p.serial = m.polls
	p.joined = g.changed
	p.owned = g.membership(m).Partitions
	return nil
}

// Joined completes when the membership is on disk.
func (p *Poller) Joined() store.Ticket { return p.joined }

// Close must follow the last Read. A subscription's member then leaves the group, and a poll's begins a new session.
func (p *Poller) Close() {
	g, m := p.group, p.member
	// If the store has stopped, the member simply times out after the restart.
	g.log.engine.store.Eventually(func(tx *store.Tx) {
		m.polling--
		if g.deleted || g.log.deleted || g.members[m.name] != m {
			return
		}
		if p.subscribed && m.polls == p.serial {
			g.removeMembers(tx, m)
		} else {
			g.renew(tx, m)
		}
	})
}

// Read returns as soon as there is a message, the member's partitions change, or wait has passed.
func (p *Poller) Read(ctx context.Context, wait time.Duration) (*api.PollAnswer, error) {
	s := p.group.log.engine.store
	deadline := s.Patience(wait)
	defer deadline.Stop()
	p.group.log.beginRead()
	defer p.group.log.endRead()
	for {
		before := p.owned
		var answer *api.PollAnswer
		var plan *pollPlan
		messages := memory.HoldOf(ctx).Messages()
		err := messages.Retry(ctx, func() (err error) {
			answer, plan, err = p.readOnce(messages)
			return err
		})
		if err != nil || len(answer.Runs) > 0 || answer.Skipped > 0 || plan.ended || !slices.Equal(before, p.owned) {
			return answer, err
		}
		again := true
		switch {
		case plan.more: // read on at once
		case p.graceEnds != 0:
			grace := s.Patience(max(0, p.graceEnds-s.Clock().Uptime()))
			_, err = grace.Await(ctx, plan.changed)
			grace.Stop()
		default:
			again, err = deadline.Await(ctx, plan.changed)
		}
		if !again || err != nil {
			return answer, err
		}
	}
}

// pollPlan is what one read of a poller has decided under the write lock, and then carries out on the snapshot.
type pollPlan struct {
	snapshot *store.Snapshot
	// cursors are the partitions to read. revoking are those that the member still owns, but reads no further.
	cursors, revoking []partitionCursor
	// committed has the committed offset of each of those partitions.
	committed map[int]int64
	next      groupCursor
	// skipped counts the offsets that were truncated away before the group had read them.
	skipped int64
	changed <-chan struct{}
	// ended is set if the member has left or has polled again, and more if a partition was not read to its end.
	ended, more bool
}

// readOnce reads one page from one snapshot, and does not wait for messages.
func (p *Poller) readOnce(reserved *memory.Reservation) (*api.PollAnswer, *pollPlan, error) {
	scan := reserved.BeginScan(p.group.log.engine.limits)
	defer scan.Release()
	plan := &pollPlan{committed: map[int]int64{}}
	var changed store.Ticket
	ticket, err := p.group.log.engine.store.Update(func(tx *store.Tx) error {
		err := p.plan(tx, plan)
		changed = p.group.changed
		return err
	})
	if err != nil {
		return nil, nil, cmp.Or(ticket.Wait(), err)
	}
	defer plan.snapshot.Close()
	merge := mergingIter{snapshot: plan.snapshot, budget: p.budget, memory: reserved}
	if len(plan.cursors) > 0 {
		plan.next.turn, err = merge.fill(plan.cursors, plan.next.turn)
	} else {
		reserved.Release()
	}
	scan.Release()

	// The read has overlapped the sync of the poll's commit and handovers, but the answer must wait for that.
	err = cmp.Or(changed.Wait(), err)
	if err != nil {
		return nil, nil, err
	}
	for i, c := range slices.Concat(plan.cursors, plan.revoking) {
		if from := plan.committed[c.index]; c.next > from {
			plan.next.ranges = append(plan.next.ranges, offsetRange{c.index, from, c.next})
		}
		plan.more = plan.more || i < len(plan.cursors) && c.next < c.extent.stable()
	}
	p.position = &plan.next
	if len(merge.runs) > 0 || plan.skipped > 0 {
		p.delivered = p.position
	}
	messages := api.Messages{Runs: merge.runs}
	p.group.log.served.Add(int64(messages.Len()))
	answer := &api.PollAnswer{Messages: messages, Partitions: p.owned, Next: plan.next.encode(), Skipped: plan.skipped}
	return answer, plan, nil
}

// plan hands over the partitions that are due, and finds where each of the others is to be read.
func (p *Poller) plan(tx *store.Tx, plan *pollPlan) error {
	g, m := p.group, p.member
	plan.ended = g.members[m.name] != m || m.polls != p.serial
	switch {
	case g.log.deleted:
		return g.log.errDeleted()
	case g.deleted:
		return core.Errorf(core.NotFound, "group %q has been deleted; poll again to start a new one", g.name)
	case plan.ended && p.subscribed:
		return core.Errorf(core.Conflict,
			"member %s has left group %q, or another consumer uses its name; subscribe again under a name of its own",
			core.Quote(m.name), g.name)
	}
	g.catchUp(tx)
	if !plan.ended {
		g.notePoll(tx, m)
	}
	plan.next = groupCursor{log: g.log.ID, group: g.id, seeks: g.seeks}
	if p.position != nil {
		plan.next.turn = p.position.turn
	}

	read := p.position.reached(g)
	delivered := p.delivered.reached(g)
	inGrace := p.subscribed && (p.graceEnds == 0 || tx.Uptime() < p.graceEnds)
	for _, gp := range g.partitions {
		if gp.owner != m {
			continue
		}
		partition := g.log.partitions[gp.index]
		c := partitionCursor{partition: partition, extent: partition.durable, next: max(gp.committed, read[gp.index])}
		plan.committed[gp.index] = gp.committed
		switch {
		case plan.ended, gp.target != m && inGrace && delivered[gp.index] > gp.committed:
			plan.revoking = append(plan.revoking, c)
		case gp.target != m:
			g.handOver(tx, gp, gp.target)
		default:
			plan.skipped += max(0, c.extent.earliest-c.next)
			c.next = max(c.next, c.extent.earliest)
			plan.cursors = append(plan.cursors, c)
		}
	}

	if len(plan.revoking) == 0 || plan.ended {
		p.graceEnds = 0
	} else if p.graceEnds == 0 {
		p.graceEnds = tx.Uptime() + m.session
	}
	p.owned = g.membership(m).Partitions
	plan.snapshot = tx.Snapshot()
	plan.changed = g.log.AwaitChange()
	return nil
}
