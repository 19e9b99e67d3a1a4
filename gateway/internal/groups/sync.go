package groups

import (
	"bytes"
	"slices"
	"strings"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/internal/protoapi"
	"github.com/tandem-mq/tandem/internal/reason"
)

type syncPromise = Promise[protoapi.SyncGroupAnswer]

// findClassic returns the member of a classic group's current generation that a request is from.
func (c *Coordinator) findClassic(caller protoapi.Caller, who protoapi.GroupMember) (*member, error) {
	g, err := c.find(who.Group)
	if err != nil {
		return nil, err
	}
	m, err := g.identify(who)
	if err == nil && g.isConsumer {
		err = g.errUnknownMember(who.ID)
	}
	if err != nil {
		return nil, g.unlessForbidden(caller, err)
	}
	if err := g.checkSpeaksFor(caller, m); err != nil {
		return nil, err
	}
	return m, g.checkGeneration(who.Generation)
}

// unlessForbidden returns an error about a member, unless the caller has no business knowing who the members are.
func (g *group) unlessForbidden(caller protoapi.Caller, err error) error {
	if forbidden := g.checkUse(caller); forbidden != nil {
		return forbidden
	}
	return err
}

func (g *group) checkGeneration(generation int32) error {
	if generation != g.generation {
		return reason.OldGeneration.Errorf(core.Conflict,
			"group %q is in generation %d, not %d; join it again", g.Name, g.generation, generation)
	}
	return nil
}

// Heartbeat renews the session of a classic group's member. It fails if the member must join again.
func (c *Coordinator) Heartbeat(tx *store.Tx, caller protoapi.Caller, who *protoapi.GroupMember) (*api.Done, error) {
	m, err := c.findClassic(caller, *who)
	if err != nil {
		return nil, err
	}
	m.renew(tx)
	m.group.followLogs(tx)
	if m.group.phase == joining {
		return nil, m.group.errRebalancing()
	}
	return &api.Done{}, nil
}

// Sync gives a member its assignment, once the leader's sync has brought it.
func (c *Coordinator) Sync(
	tx *store.Tx, caller protoapi.Caller, request *protoapi.SyncGroupRequest,
) (*Promise[protoapi.SyncGroupAnswer], error) {
	m, err := c.findClassic(caller, request.Member)
	if err != nil {
		return nil, err
	}
	g := m.group
	if err := g.checkSync(request); err != nil {
		return nil, err
	}
	if g.phase == syncing && m == g.leader {
		if err := g.assign(tx, caller, request.Assignments); err != nil {
			return nil, err
		}
	}

	m.owesSync = false
	if g.phase == stable {
		m.renew(tx)
		return kept(tx, c.store, g.syncAnswer(m)), nil
	}
	if m.sync == nil {
		m.sync = newPromise[protoapi.SyncGroupAnswer](c.store)
	}
	m.renew(tx)
	return m.sync, nil
}

func (g *group) checkSync(request *protoapi.SyncGroupRequest) error {
	if g.phase == joining {
		return g.errRebalancing()
	}
	isOtherType := request.ProtocolType != "" && request.ProtocolType != g.protocolType
	if isOtherType || request.Protocol != "" && request.Protocol != g.protocol {
		return reason.InconsistentProtocol.Errorf(core.Conflict,
			"group %q has chosen the protocol %s; follow that", g.Name, core.Quote(g.protocol))
	}
	return nil
}

// assign stores the leader's assignments and makes the group stable. A member that the leader leaves out gets none.
func (g *group) assign(tx *store.Tx, caller protoapi.Caller, assignments []protoapi.MemberAssignment) error {
	given := map[*member]protoapi.MemberAssignment{}
	for _, assignment := range assignments {
		if m := g.members[assignment.MemberID]; m != nil {
			given[m] = assignment
		}
	}
	growth := 0
	for _, m := range g.members {
		growth += assignmentSize(given[m]) - assignmentSize(m.assignment)
	}
	if err := g.checkRoom(caller, 0, growth); err != nil {
		return err
	}

	g.phase = stable
	g.save(tx)
	for _, m := range g.members {
		if !bytes.Equal(given[m].Data, m.assignment.Data) {
			m.assignment = cloneAssignment(given[m])
			m.recharge()
			m.saveState(tx)
		}
		if m.sync != nil {
			m.sync.settle(tx, g.syncAnswer(m), nil)
			m.sync = nil
			m.renew(tx)
		}
	}
	return nil
}

func (g *group) syncAnswer(m *member) *protoapi.SyncGroupAnswer {
	return &protoapi.SyncGroupAnswer{ProtocolType: g.protocolType, Protocol: g.protocol, Assignment: m.assignment.Data}
}

func assignmentSize(assignment protoapi.MemberAssignment) int {
	size := len(assignment.Data)
	for _, each := range assignment.Logs {
		size += itemBytes + len(each.Log.Name) + 4*len(each.Partitions)
	}
	return size
}

func cloneAssignment(assignment protoapi.MemberAssignment) protoapi.MemberAssignment {
	clone := protoapi.MemberAssignment{Data: bytes.Clone(assignment.Data), Logs: slices.Clone(assignment.Logs)}
	for i, each := range clone.Logs {
		clone.Logs[i].Log.Name = strings.Clone(each.Log.Name)
		clone.Logs[i].Partitions = slices.Clone(each.Partitions)
	}
	return clone
}
