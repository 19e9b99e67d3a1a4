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

// Poller is a member's poll or subscription. It keeps the member alive until it is closed.
type Poller struct {
	group  *group
	member *member
	serial uint64
	joined store.Ticket
	budget api.Budget
	// at is what has been read but not committed, if anything.
	at *groupCursor
	// owned is what the member owned when it last looked.
	owned []int
	// subscribed delays a handover until all that was delivered is committed, or until graceEnds.
	subscribed bool
	// told is the last cursor that came with something. at may be further, past offsets that compaction has emptied.
	told      *groupCursor
	graceEnds time.Duration
}

// Join commits what the request carries and joins the group, which it creates if need be.
func (e *Engine) Join(request *api.PollRequest, subscribed bool) (*Poller, error) {
	budget, err := api.NewBudget(cmp.Or(request.Max, api.DefaultReadMax), request.MaxBytes, request.Wait, e.limits)
	if err = cmp.Or(err, checkMemberName(request.Member)); err != nil {
		return nil, err
	}
	if err := core.CheckName(request.Group); err != nil {
		return nil, core.AsError(err).In("group")
	}
	from, err := parsePosition("from", request.From)
	if err != nil {
		return nil, err
	}
	l, err := e.open(request.Name)
	if err != nil {
		return nil, err
	}
	p := &Poller{budget: budget, subscribed: subscribed}
	// The second try, if there is one, knows where the new group starts.
	for start := []place(nil); ; {
		ticket, err := e.store.Update(func(tx *store.Tx) error { return p.join(tx, l, request, from, start) })
		if err != nil {
			return nil, cmp.Or(ticket.Wait(), err)
		}
		if p.group != nil {
			return p, nil
		}
		if start, err = l.locate(from, nil); err != nil {
			return nil, core.AsError(err).In("from")
		}
	}
}

// join leaves p.group nil if the group is new and start is not known yet.
func (p *Poller) join(tx *store.Tx, l *Log, request *api.PollRequest, from position, start []place) error {
	if l.deleted {
		return l.errDeleted()
	}
	commit, err := l.parseGroupCursor("commit", request.Group, request.Commit)
	if err != nil {
		return err
	}
	p.at, err = l.parseGroupCursor("after", request.Group, request.After)
	if err != nil {
		return err
	}
	g, exists := l.groups.Get(request.Group)
	switch {
	case !exists && (commit != nil || p.at != nil), p.at != nil && p.at.group != g.id:
		return errOtherGroup(request.Group)
	case !exists && l.groups.Len() >= core.Groups:
		return core.Errorf(core.Conflict, "log %q has %d groups, which is the limit; delete those that are not used, or read without a group", l.Name, core.Groups)
	case !exists && start == nil && from.offset != nil && len(l.partitions) > 1:
		return core.Errorf(core.Invalid, `from: log %q has %d partitions, each with its own offsets; start the group at "earliest", "latest", a time or a cursor, then seek single partitions`, l.Name, len(l.partitions))
	case !exists && start == nil:
		return nil
	case !exists:
		g = l.newGroup(request.Group, tx.NewID())
		g.seek(tx, l.withEarliest(start))
	}
	g.catchUp(tx)
	m := g.members[request.Member]
	if m == nil && len(g.members) >= core.GroupMembers {
		return core.Errorf(core.Busy, "group %q has %d members, which is the limit; keep a member's name between polls", g.name, core.GroupMembers)
	} else if m != nil {
		g.renew(tx, m)
	}
	if commit != nil {
		checked, err := g.checkCursor(nil, request.Member, commit)
		if err != nil {
			return err
		}
		checked.Apply(tx)
		p.at = cmp.Or(p.at, commit)
	}
	if p.subscribed {
		p.told = p.at
	}
	m = g.join(tx, request.Member, time.Duration(request.Session))
	m.polls++
	m.polling++
	if m.polling > 1 {
		l.wakeReaders()
	}
	p.group, p.member, p.serial, p.joined, p.owned = g, m, m.polls, g.changed, g.membership(m).Partitions
	return nil
}

// Joined completes when the membership is on disk.
func (p *Poller) Joined() store.Ticket { return p.joined }

// Close follows the last Read. A subscription's member then leaves; a poll's starts a new session.
func (p *Poller) Close() {
	g, m := p.group, p.member
	// If the store has stopped, the member simply times out after the restart.
	g.log.engine.store.Eventually(func(tx *store.Tx) {
		m.polling--
		if g.deleted || g.log.deleted || g.members[m.name] != m {
			return
		}
		if p.subscribed && m.polls == p.serial {
			g.dismiss(tx, m)
		} else {
			g.renew(tx, m)
		}
	})
}

// Read returns as soon as there is a message, the member's partitions change, or wait has passed.
func (p *Poller) Read(ctx context.Context, wait time.Duration) (*api.PollAnswer, error) {
	s := p.group.log.engine.store
	patience := s.Patience(wait)
	defer patience.Stop()
	p.group.log.beginRead()
	defer p.group.log.endRead()
	for {
		before := p.owned
		var answer *api.PollAnswer
		var look *pollLook
		messages := memory.HoldOf(ctx).Messages()
		err := messages.Retry(ctx, func() (err error) {
			answer, look, err = p.readOnce(messages)
			return err
		})
		if err != nil || len(answer.Runs) > 0 || answer.Skipped > 0 || look.ended || !slices.Equal(before, p.owned) {
			return answer, err
		}
		again := true
		switch {
		case look.more:
		case p.graceEnds != 0:
			grace := s.Patience(max(0, p.graceEnds-s.Clock().Uptime()))
			_, err = grace.Await(ctx, look.changed)
			grace.Stop()
		default:
			again, err = patience.Await(ctx, look.changed)
		}
		if !again || err != nil {
			return answer, err
		}
	}
}

// pollLook is what one turn found for a poller.
type pollLook struct {
	snapshot *store.Snapshot
	// tracks are the partitions to read, and held those that only wait for their commit.
	tracks, held []track
	committed    map[int]int64
	next         groupCursor
	skipped      int64
	changed      <-chan struct{}
	// ended is set if the member has left or polled again; more, if a partition was not read to its end.
	ended, more bool
}

func (p *Poller) readOnce(reserved *memory.Reservation) (*api.PollAnswer, *pollLook, error) {
	scan := reserved.BeginScan(p.group.log.engine.limits)
	defer scan.Release()
	look := &pollLook{committed: map[int]int64{}}
	var changed store.Ticket
	ticket, err := p.group.log.engine.store.Update(func(tx *store.Tx) error {
		err := p.look(tx, look)
		changed = p.group.changed
		return err
	})
	if err != nil {
		return nil, nil, cmp.Or(ticket.Wait(), err)
	}
	defer look.snapshot.Close()
	g := gathering{snapshot: look.snapshot, budget: p.budget, memory: reserved}
	if len(look.tracks) > 0 {
		look.next.turn, err = g.gather(look.tracks, look.next.turn)
	} else {
		reserved.Release()
	}
	scan.Release()
	// Reading overlaps the sync of the poll's commit, but nothing is told before it.
	if err = cmp.Or(changed.Wait(), err); err != nil {
		return nil, nil, err
	}
	for i, t := range slices.Concat(look.tracks, look.held) {
		if from := look.committed[t.index]; t.next > from {
			look.next.spans = append(look.next.spans, span{t.index, from, t.next})
		}
		look.more = look.more || i < len(look.tracks) && t.next < t.extent.latest
	}
	p.at = &look.next
	if len(g.runs) > 0 || look.skipped > 0 {
		p.told = p.at
	}
	messages := api.Messages{Runs: g.runs}
	p.group.log.served.Add(int64(messages.Len()))
	return &api.PollAnswer{Messages: messages, Partitions: p.owned, Next: look.next.encode(), Skipped: look.skipped}, look, nil
}

// look hands over what is due, and finds where each remaining partition is to be read.
func (p *Poller) look(tx *store.Tx, look *pollLook) error {
	g, m := p.group, p.member
	look.ended = g.members[m.name] != m || m.polls != p.serial
	switch {
	case g.log.deleted:
		return g.log.errDeleted()
	case g.deleted:
		return core.Errorf(core.NotFound, "group %q has been deleted; poll again to start a new one", g.name)
	case look.ended && p.subscribed:
		return core.Errorf(core.Conflict, "member %s has left group %q, or another consumer uses its name; subscribe again under a name of its own", core.Quote(m.name), g.name)
	}
	g.catchUp(tx)
	if !look.ended {
		g.notePoll(tx, m)
	}
	look.next = groupCursor{log: g.log.ID, group: g.id, seeks: g.seeks}
	if p.at != nil {
		look.next.turn = p.at.turn
	}
	read, told := p.at.reached(g), p.told.reached(g)
	inGrace := p.subscribed && (p.graceEnds == 0 || tx.Uptime() < p.graceEnds)
	for _, s := range g.slots {
		if s.owner != m {
			continue
		}
		partition := g.log.partitions[s.index]
		t := track{partition: partition, extent: partition.durable, next: max(s.committed, read[s.index])}
		look.committed[s.index] = s.committed
		switch {
		case look.ended, s.heir != m && inGrace && told[s.index] > s.committed:
			look.held = append(look.held, t)
		case s.heir != m:
			g.handOver(tx, s, s.heir)
		default:
			look.skipped += max(0, t.extent.earliest-t.next)
			t.next = max(t.next, t.extent.earliest)
			look.tracks = append(look.tracks, t)
		}
	}
	if len(look.held) == 0 || look.ended {
		p.graceEnds = 0
	} else if p.graceEnds == 0 {
		p.graceEnds = tx.Uptime() + m.session
	}
	p.owned = g.membership(m).Partitions
	look.snapshot, look.changed = tx.Snapshot(), g.log.awaitChange()
	return nil
}
