package groups

import (
	"time"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/internal/protoapi"
	"github.com/tandem-mq/tandem/internal/reason"
)

// Consumers tend to start together. So the first generation of an empty group waits until nobody has come for
// gatheringPause, but no longer than longestGathering.
const (
	gatheringPause   = 200 * time.Millisecond
	longestGathering = 3 * time.Second
)

// phase is where a classic group is in its rebalance. The numbers are stored.
type phase uint8

const (
	stable phase = iota
	joining
	syncing
)

// classicGroup is the part of a group that only the classic protocol uses.
type classicGroup struct {
	phase                  phase
	protocolType, protocol string
	// leader may be nil while the group is joining.
	leader *member
	// supporters counts the members that can follow each protocol.
	supporters map[string]int
	// gatherUntil is the latest end of the wait for the first members, and 0 once that is over.
	gatherUntil time.Duration
}

// classicMember is the part of a member that only the classic protocol uses.
type classicMember struct {
	// assignment has no MemberID.
	assignment protoapi.MemberAssignment
	// join and sync are set while the member waits.
	join *joinPromise
	sync *syncPromise
	// owesSync is set from the member's join of a generation until it asks for its assignment.
	owesSync bool
}

// refuseWaits ends the member's waits with an error, and leaves its session to the caller.
func (m *member) refuseWaits(tx *store.Tx, err error) {
	if m.join != nil {
		m.join.settle(tx, nil, err)
		m.join = nil
	}
	if m.sync != nil {
		m.sync.settle(tx, nil, err)
		m.sync = nil
	}
}

// awaitGeneration has a member wait for the next generation, and begins a rebalance if none is under way.
func (g *group) awaitGeneration(tx *store.Tx, m *member) *joinPromise {
	g.beginJoining(tx)
	if m.join == nil {
		m.join = newPromise[protoapi.JoinGroupAnswer](g.coordinator.store)
	}
	promise := m.join
	m.renew(tx)
	g.rebalance(tx)
	return promise
}

// rebalance makes sure that a new generation is coming, and begins it if all members are waiting for it.
func (g *group) rebalance(tx *store.Tx) {
	g.beginJoining(tx)
	if g.gatherUntil != 0 {
		return
	}
	for _, m := range g.members {
		if m.join == nil {
			return
		}
	}
	g.beginGeneration(tx)
}

func (g *group) beginJoining(tx *store.Tx) {
	if g.phase == joining {
		return
	}
	g.phase = joining
	g.save(tx)
	for _, m := range g.members {
		if m.sync != nil {
			m.refuseWaits(tx, g.errRebalancing())
			m.renew(tx)
		}
	}
	if g.gatherUntil == 0 {
		g.startPhaseTimer(tx)
	}
}

// startPhaseTimer gives the members as long as the slowest of them has asked for.
func (g *group) startPhaseTimer(tx *store.Tx) {
	var longest time.Duration
	for _, m := range g.members {
		longest = max(longest, m.rebalanceTimeout)
	}
	g.setDeadline(tx.Uptime() + longest)
}

// endPhase removes the members that have not joined or synced in time. A static member that has not joined stays
// until its session ends, and is given work as if it had.
func (g *group) endPhase(tx *store.Tx) {
	g.gatherUntil = 0
	var late []*member
	anyJoined := false
	for _, m := range g.members {
		anyJoined = anyJoined || m.join != nil
		if g.phase == joining && m.join == nil && m.instanceID == "" || g.phase != joining && m.owesSync {
			late = append(late, m)
		}
	}
	if g.phase != joining {
		if len(late) > 0 {
			g.expel(tx, late...)
		}
		return
	}

	for _, m := range late {
		g.remove(tx, m)
	}
	switch {
	case g.isEmpty():
		g.becomeEmpty(tx)
	case anyJoined:
		g.beginGeneration(tx)
	default:
		g.startPhaseTimer(tx) // nobody is there to lead
	}
}

// beginGeneration answers the members that wait to join, of which there must be one.
func (g *group) beginGeneration(tx *store.Tx) {
	members := g.sortedMembers()
	for i := 0; g.leader == nil || g.leader.join == nil; i++ {
		g.leader = members[i]
	}
	g.nextGeneration()
	g.protocol = g.chooseProtocol()
	g.phase = syncing
	g.save(tx)
	g.startPhaseTimer(tx)
	g.followLogs(tx)

	for _, m := range members {
		m.owesSync = m.join != nil
		if m.join != nil {
			m.join.settle(tx, g.joinAnswer(m), nil)
			m.join = nil
			m.renew(tx)
		}
	}
}

// chooseProtocol has each member vote for its favourite among the protocols that all support. The leader breaks a tie.
func (g *group) chooseProtocol() string {
	votes := map[string]int{}
	for _, m := range g.members {
		for _, protocol := range m.protocols {
			if g.supporters[protocol.Name] == len(g.members) {
				votes[protocol.Name]++
				break
			}
		}
	}
	chosen := g.leader.protocols[0].Name
	for _, protocol := range g.leader.protocols {
		if votes[protocol.Name] > votes[chosen] {
			chosen = protocol.Name
		}
	}
	return chosen
}

func (g *group) joinAnswer(m *member) *protoapi.JoinGroupAnswer {
	answer := &protoapi.JoinGroupAnswer{
		MemberID:     m.id,
		Generation:   g.generation,
		ProtocolType: g.protocolType,
		Protocol:     g.protocol,
		Leader:       g.leader.id,
	}
	if m != g.leader {
		return answer
	}
	for _, each := range g.sortedMembers() {
		answer.Members = append(answer.Members, protoapi.JoinedMember{
			ID: each.id, InstanceID: each.instanceID, Metadata: each.metadataFor(g.protocol),
		})
	}
	return answer
}

func (g *group) errRebalancing() error {
	return reason.Rebalancing.Errorf(core.Conflict, "group %q is rebalancing; join it again", g.Name)
}
