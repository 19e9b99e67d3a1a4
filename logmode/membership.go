package logmode

import (
	"cmp"
	"slices"
	"time"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
)

// join returns a member with its session renewed, and adds it first if it is new.
func (g *group) join(tx *store.Tx, name string, session time.Duration) *member {
	m := g.members[name]
	isNew := m == nil
	if isNew {
		m = &member{name: name, session: time.Duration(api.DefaultSession), seeksSeen: firstSeek}
		g.members[name] = m
	}
	session = cmp.Or(session, m.session)
	if isNew || session != m.session {
		m.session = session
		g.saveMember(tx, m)
	}
	g.notePoll(tx, m)
	g.renew(tx, m)
	if isNew {
		g.rebalance(tx)
	}
	return m
}

// dismiss takes members out and frees their partitions.
func (g *group) dismiss(tx *store.Tx, members ...*member) {
	for _, m := range members {
		delete(g.members, m.name)
		g.forgetMember(tx, m)
	}
	for _, s := range g.slots {
		if s.owner != nil && g.members[s.owner.name] == nil {
			g.handOver(tx, s, nil)
		}
	}
	g.rebalance(tx)
	if len(g.members) == 0 {
		g.setDue(notDue)
	}
}

// catchUp comes before each use of a group. A log's growth and a start leave their rebalance to it, since they would
// otherwise write a key for each partition of each of thousands of groups in one turn.
func (g *group) catchUp(tx *store.Tx) {
	if g.hasSessionDue(tx) {
		g.expire(tx)
	}
	if g.needsRebalance() {
		g.rebalance(tx)
	}
}

func (g *group) needsRebalance() bool { return !g.balanced || len(g.slots) < len(g.log.partitions) }

// rebalance names each partition's heir: shares differ by at most one, and as
// few partitions move as that allows. One without an owner goes to its heir at
// once; the others wait for their owner's next poll.
func (g *group) rebalance(tx *store.Tx) {
	g.addSlots()
	g.balanced = true
	owned := map[*member]int{}
	for _, s := range g.slots {
		owned[s.owner]++
	}
	// Those who own the most get the larger shares.
	members := sortedMembers(g.members, func(a, b *member) int { return cmp.Compare(owned[b], owned[a]) })
	room := map[*member]int{}
	for i, m := range members {
		room[m] = len(g.slots) / len(members)
		if i < len(g.slots)%len(members) {
			room[m]++
		}
	}
	for _, s := range g.slots {
		s.heir = nil
		if room[s.owner] > 0 {
			s.heir = s.owner
			room[s.owner]--
		}
	}
	for _, s := range g.slots {
		for s.heir == nil && len(members) > 0 {
			if room[members[0]] == 0 {
				members = members[1:]
				continue
			}
			s.heir = members[0]
			room[s.heir]--
		}
		if s.owner == nil && s.heir != nil {
			g.handOver(tx, s, s.heir)
		}
	}
	g.log.wakeReaders()
}

func (g *group) handOver(tx *store.Tx, s *slot, to *member) {
	// An owner that has missed a seek has no commit to repeat.
	if from := s.owner; from != nil && !g.missedSeek(from) {
		s.past = slices.DeleteFunc(s.past, func(h handover) bool { return h.member == from.name })
		s.past = append(s.past[max(0, len(s.past)+1-core.Handovers):], handover{from.name, s.committed})
	}
	s.owner = to
	g.saveSlot(tx, s)
	g.log.wakeReaders()
}

func (e *Engine) findMember(tx *store.Tx, request *api.MemberRequest) (*group, *member, error) {
	if err := checkMemberName(request.Member); err != nil {
		return nil, nil, err
	}
	g, err := e.findGroup(tx, &request.GroupTarget)
	if err != nil {
		return nil, nil, err
	}
	m := g.members[request.Member]
	if m != nil {
		g.renew(tx, m)
	}
	return g, m, nil
}

// Heartbeat renews a member's session. It moves no partition.
func (e *Engine) Heartbeat(tx *store.Tx, request *api.MemberRequest) (*api.Membership, error) {
	g, m, err := e.findMember(tx, request)
	if err != nil {
		return nil, err
	}
	if m == nil {
		return nil, g.errNoMember(request.Member)
	}
	return g.membership(m), nil
}

func (g *group) errNoMember(name string) error {
	return core.Errorf(core.NotFound, "%s is not a member of group %q: it left, or its session ran out; poll to join again", core.Quote(name), g.name)
}

// Leave hands a member's partitions on at once. Leaving twice is no fault.
func (e *Engine) Leave(tx *store.Tx, request *api.MemberRequest) (*api.Membership, error) {
	g, m, err := e.findMember(tx, request)
	if err != nil {
		return nil, err
	}
	if m != nil {
		g.dismiss(tx, m)
	}
	return g.membership(nil), nil
}
