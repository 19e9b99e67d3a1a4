package groups

import (
	"slices"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/internal/protoapi"
	"github.com/tandem-mq/tandem/internal/reason"
	"github.com/tandem-mq/tandem/logmode"
)

// List returns a page of the groups that the caller may see, including those that only logs know.
func (c *Coordinator) List(
	tx *store.Tx, caller protoapi.Caller, request *protoapi.ListGroupsRequest,
) (*protoapi.ListGroupsAnswer, error) {
	page := &protoapi.ListGroupsAnswer{Next: request.After}
	for tx.HasTime() && len(page.Groups) < core.MaxListItems {
		page.Next = c.nextName(page.Next)
		if page.Next == "" {
			break
		}
		g, err := c.find(page.Next)
		if err != nil {
			return nil, err
		}
		tx.Spend(g.cost() + len(g.logs))
		if g.isVisibleTo(caller) {
			page.Groups = append(page.Groups, g.summary())
		}
	}
	return page, nil
}

// nextName returns the first name of a group after the given one, or "".
func (c *Coordinator) nextName(after string) string {
	next := c.logs.NextGroup(after)
	c.groups.Ascend(store.After(after), func(name string, _ *group) bool {
		if next == "" || name < next {
			next = name
		}
		return false
	})
	return next
}

func (g *group) summary() protoapi.GroupSummary {
	return protoapi.GroupSummary{Name: g.Name, Type: g.typeName(), State: g.state(), ProtocolType: g.protocolType}
}

func (g *group) state() string {
	switch {
	case g.isEmpty():
		return "Empty"
	case g.phase == joining:
		return "PreparingRebalance"
	case g.phase == syncing:
		return "CompletingRebalance"
	case !g.isConsumer:
		return "Stable"
	case g.targetEpoch != g.generation:
		return "Assigning"
	}
	for _, m := range g.members {
		isBehind := m.epoch != g.targetEpoch && m.epoch != protoapi.PauseEpoch
		if isBehind || len(m.assigned) != len(m.target) {
			return "Reconciling"
		}
	}
	return "Stable"
}

// Describe shows a group and its members.
func (c *Coordinator) Describe(
	_ *store.Tx, caller protoapi.Caller, request *protoapi.GroupRequest,
) (*protoapi.GroupDescription, error) {
	g, err := c.find(request.Group)
	switch {
	case err != nil:
		return nil, err
	case !c.Has(g.Name):
		return nil, g.errNotFound()
	case !g.isVisibleTo(caller):
		return nil, g.errForbidden(caller, "view")
	}

	described := &protoapi.GroupDescription{
		GroupSummary:    g.summary(),
		Epoch:           g.generation,
		AssignmentEpoch: g.targetEpoch,
		MayConsume:      g.checkUse(caller) == nil,
		MayDelete:       g.mayDelete(caller),
	}
	if g.isConsumer {
		described.Protocol = g.assignor()
	} else if g.phase == stable {
		described.Protocol = g.protocol
	}
	for _, m := range g.sortedMembers() {
		described.Members = append(described.Members, g.describeMember(caller, m))
	}
	return described, nil
}

func (g *group) describeMember(caller protoapi.Caller, m *member) protoapi.MemberDescription {
	described := protoapi.MemberDescription{
		ID:         m.id,
		InstanceID: m.instanceID,
		Client:     m.client,
		Rack:       m.rack,
		Epoch:      m.epoch,
		Logs:       m.named,
		Regex:      m.regex,
		Assigned:   g.coordinator.withNames(caller, m.assigned),
		Target:     g.coordinator.withNames(caller, m.target),
	}
	if g.phase == stable {
		described.Metadata = m.metadataFor(g.protocol)
		described.Assignment = m.assignment.Data
	}
	return described
}

// withNames lists slots by log, and leaves out the logs that are gone or that the caller may not see.
func (c *Coordinator) withNames(caller protoapi.Caller, slots []slot) (logs []protoapi.GroupPartitions) {
	for _, each := range byLog(slots) {
		if l, err := c.logs.FindRef(each.Log, caller.CheckView); err == nil {
			each.Log.Name = l.Name
			logs = append(logs, each)
		}
	}
	return logs
}

// Delete removes a group that has no members of any kind, with its offsets in all logs.
func (c *Coordinator) Delete(tx *store.Tx, caller protoapi.Caller, request *protoapi.GroupRequest) (*api.Done, error) {
	g, err := c.find(request.Group)
	switch {
	case err != nil:
		return nil, err
	case !c.Has(g.Name):
		return nil, g.errNotFound()
	case !g.mayDelete(caller):
		return nil, g.errForbidden(caller, "manage")
	case !g.isEmpty():
		return nil, g.errNotEmpty()
	}
	logs := c.logs.LogsOfGroup(g.Name)
	for _, l := range logs {
		if err := g.checkDeletable(tx, l); err != nil {
			return nil, err
		}
	}

	for _, l := range logs {
		_, err := c.logs.DeleteGroup(tx, &api.GroupTarget{Target: api.Target{Name: l.Name}, Group: g.Name})
		tx.Must(err) // it has neither guests nor pins
	}
	if g.ID != 0 {
		g.delete(tx)
	}
	return &api.Done{}, nil
}

func (g *group) checkDeletable(tx *store.Tx, l *logmode.Log) error {
	if err := l.CheckLendable(tx, g.Name); err != nil {
		return err
	}
	for partition := range *l.Settings.Partitions {
		if err := l.CheckOffset(g.Name, partition); err != nil {
			return reason.GroupNotEmpty.For(err)
		}
	}
	return nil
}

func (g *group) errNotEmpty() error {
	return reason.GroupNotEmpty.Errorf(core.Conflict, "group %q has members; stop them first", g.Name)
}

// CountGuests implements [logmode.Guests].
func (c *Coordinator) CountGuests(log, group string) int {
	if g, exists := c.groups.Get(group); exists {
		return g.logs[log]
	}
	return 0
}

// ShowGuests implements [logmode.Guests].
func (c *Coordinator) ShowGuests(l *logmode.Log, described *api.Group) {
	g, _ := c.groups.Get(described.Name)
	for _, m := range g.members {
		if _, subscribes := slices.BinarySearch(m.logs, l.Name); subscribes {
			described.Members = append(described.Members, m.id)
			m.showAssignment(described)
		}
	}
	slices.Sort(described.Members)
	for partition := range described.Partitions {
		if owner := g.owners[slot{l.ID, int32(partition)}]; owner != nil {
			described.Partitions[partition].Member = new(owner.id)
		}
	}
}

// showAssignment marks the partitions that a classic group's leader has given to the member.
func (m *member) showAssignment(described *api.Group) {
	for _, each := range m.assignment.Logs {
		if each.Log.Name != described.Log {
			continue
		}
		for _, partition := range each.Partitions {
			if partition >= 0 && int(partition) < len(described.Partitions) {
				described.Partitions[partition].Member = new(m.id)
			}
		}
	}
}
