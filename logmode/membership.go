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

// removeMembers takes members out of the group, and gives their partitions to the others at once.
func (g *group) removeMembers(tx *store.Tx, members ...*member) {
	for _, m := range members {
		delete(g.members, m.name)
		g.forgetMember(tx, m)
	}
	for _, gp := range g.partitions {
		if gp.owner != nil && g.members[gp.owner.name] == nil {
			g.handOver(tx, gp, nil)
		}
	}
	g.rebalance(tx)
	if len(g.members) == 0 {
		g.setDue(notDue)
	}
}

// catchUp must be called before each use of a group. It expires sessions, and does the rebalance that is owed after the
// log has grown or the server has started. Those two leave it undone, since they would otherwise write a key for each
// partition of each of thousands of groups while they hold the write lock.
func (g *group) catchUp(tx *store.Tx) {
	if g.hasSessionDue(tx) {
		g.expire(tx)
	}
	if g.needsRebalance() {
		g.rebalance(tx)
	}
}

func (g *group) needsRebalance() bool {
	return !g.balanced || len(g.partitions) < len(g.log.partitions)
}

// rebalance computes the target assignment. Members' shares differ by at most one, and as few partitions move as that
// allows. A partition without an owner goes to its target at once, and the others at their owner's next poll.
func (g *group) rebalance(tx *store.Tx) {
	g.addPartitions()
	g.balanced = true
	owned := map[*member]int{}
	for _, gp := range g.partitions {
		owned[gp.owner]++
	}

	// Those who own the most get the larger shares. room is how many more partitions each member is to get.
	members := sortedMembers(g.members, func(a, b *member) int { return cmp.Compare(owned[b], owned[a]) })
	room := map[*member]int{}
	for i, m := range members {
		room[m] = len(g.partitions) / len(members)
		if i < len(g.partitions)%len(members) {
			room[m]++
		}
	}
	for _, gp := range g.partitions {
		gp.target = nil
		if room[gp.owner] > 0 {
			gp.target = gp.owner
			room[gp.owner]--
		}
	}
	for _, gp := range g.partitions {
		for gp.target == nil && len(members) > 0 {
			if room[members[0]] == 0 {
				members = members[1:]
				continue
			}
			gp.target = members[0]
			room[gp.target]--
		}
		if gp.owner == nil && gp.target != nil {
			g.handOver(tx, gp, gp.target)
		}
	}
	g.log.wakeReaders()
}

// handOver changes a partition's owner. to may be nil.
func (g *group) handOver(tx *store.Tx, gp *groupPartition, to *member) {
	// An owner that has missed a seek has no commit to repeat.
	if from := gp.owner; from != nil && !g.missedSeek(from) {
		gp.formerOwners = slices.DeleteFunc(gp.formerOwners, func(h handover) bool { return h.member == from.name })
		forgotten := max(0, len(gp.formerOwners)+1-core.Handovers)
		gp.formerOwners = append(gp.formerOwners[forgotten:], handover{from.name, gp.committed})
	}
	gp.owner = to
	g.savePartition(tx, gp)
	g.log.wakeReaders()
}

// findMember returns a request's group and member, and renews the member's session. The member is nil if the group has
// none of that name.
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
	return core.Errorf(core.NotFound,
		"%s is not a member of group %q: it left, or its session ran out; poll to join again", core.Quote(name), g.name)
}

// Leave removes a member, and gives its partitions to the others at once. Leaving twice is not an error.
func (e *Engine) Leave(tx *store.Tx, request *api.MemberRequest) (*api.Membership, error) {
	g, m, err := e.findMember(tx, request)
	if err != nil {
		return nil, err
	}
	if m != nil {
		g.removeMembers(tx, m)
	}
	return g.membership(nil), nil
}
