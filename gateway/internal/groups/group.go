package groups

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/internal/protoapi"
	"github.com/tandem-mq/tandem/internal/reason"
)

// group is a group of either protocol. It may change its protocol while it is empty.
type group struct {
	coordinator *Coordinator
	// The ID is 0 until the group is established.
	store.Definition[struct{}]
	isConsumer bool
	// generation is called the group's epoch in the consumer protocol.
	generation int32
	// token is the name of the last token that a member has joined with.
	token string

	members   map[string]*member
	instances map[string]*member
	// lastSerial is the highest serial of a member since the group was loaded.
	lastSerial uint64
	// logs counts the members that subscribe to each name, and opaque those whose subscription is not known.
	logs   map[string]int
	opaque int
	// layout has the subscribed logs that existed at layoutVersion. That is 0 if the subscriptions have changed since.
	layout        map[string]logShape
	layoutVersion uint64
	bytes         int

	classicGroup
	consumerGroup
}

// logShape is what an assignment depends on in a log.
type logShape struct {
	id         store.ResourceID
	partitions int
}

func (g *group) isEmpty() bool { return len(g.members) == 0 }

// cost estimates the work of changing the group's phase, for store.Tx.Spend.
func (g *group) cost() int { return 4 + len(g.members) }

func (g *group) nextGeneration() { g.generation = g.generation%math.MaxInt32 + 1 }

// sortedMembers returns the members in the order in which they joined.
func (g *group) sortedMembers() []*member {
	return slices.SortedFunc(maps.Values(g.members), func(a, b *member) int { return cmp.Compare(a.serial, b.serial) })
}

// checkRoom refuses what would take the group, the server or the caller's token past a limit.
func (g *group) checkRoom(caller protoapi.Caller, newMembers, newBytes int) error {
	c := g.coordinator
	switch {
	case g.ID == 0 && c.groups.Len() >= maxGroups:
		return reason.GroupFull.Errorf(core.Conflict,
			"the server has %d of Kafka's groups, which is the limit; delete those that are not used", maxGroups)
	case len(g.members)+newMembers > core.GroupMembers:
		return reason.GroupFull.Errorf(core.Conflict,
			"group %q has %d members, which is the limit; run fewer consumers", g.Name, core.GroupMembers)
	case newBytes > 0 && g.bytes+newBytes > maxGroupBytes:
		return reason.GroupFull.Errorf(core.TooLarge, "the members of group %q would take over %d bytes, with their "+
			"subscriptions and assignments; split the group", g.Name, maxGroupBytes)
	case newBytes > 0 && c.bytes+newBytes > maxServerBytes:
		return reason.GroupFull.Errorf(core.Busy, "the members of all groups would take over %d bytes, with their "+
			"subscriptions and assignments; stop some consumers", maxServerBytes)
	}
	return cmp.Or(g.checkTokensRoom(caller, newBytes), c.account.Check(newBytes))
}

func (g *group) charge(bytes int) {
	g.bytes += bytes
	g.coordinator.bytes += bytes
	g.coordinator.byToken[g.token].bytes += bytes
	g.coordinator.recount()
}

// establish readies an empty group for its first member, and stores it if it is new.
func (g *group) establish(tx *store.Tx, isConsumer bool) {
	c := g.coordinator
	if g.ID == 0 {
		settings, err := c.groups.Check(struct{}{})
		tx.Must(err)
		g.Definition = c.groups.Define(tx, strings.Clone(g.Name), struct{}{})
		c.groups.Put(tx, g.Definition, settings, g)
		g.countForToken(1)
	}
	g.isConsumer = isConsumer
	g.makeMaps()
	c.deadlines.Remove(g)
}

func (g *group) makeMaps() {
	g.members = map[string]*member{}
	g.instances = map[string]*member{}
	g.logs = map[string]int{}
	g.supporters = map[string]int{}
	g.owners = map[slot]*member{}
}

// add makes a member with no subscription yet.
func (g *group) add(id, instanceID string) *member {
	g.lastSerial++
	m := &member{group: g, serial: g.lastSerial}
	m.id = strings.Clone(id)
	m.instanceID = strings.Clone(instanceID)
	g.list(m)
	return m
}

func (g *group) list(m *member) {
	g.members[m.id] = m
	if m.instanceID != "" {
		g.instances[m.instanceID] = m
	}
}

// rename gives a static member the id of its new run. The caller stores its profile.
func (g *group) rename(m *member, id string) {
	delete(g.members, m.id)
	m.id = strings.Clone(id)
	g.list(m)
}

// expel removes members, and has the others share out their work.
func (g *group) expel(tx *store.Tx, members ...*member) {
	for _, m := range members {
		g.remove(tx, m)
	}
	switch {
	case g.isEmpty():
		g.becomeEmpty(tx)
	case g.isConsumer:
		g.nextGeneration()
		g.save(tx)
	default:
		g.rebalance(tx)
	}
}

func (g *group) remove(tx *store.Tx, m *member) {
	m.refuseWaits(tx, g.errUnknownMember(m.id))
	g.release(m.assigned)
	g.release(m.revoking)
	g.replaceProfile(tx, m, profile{id: m.id, instanceID: m.instanceID})
	g.charge(-m.bytes)
	m.erase(tx)
	delete(g.members, m.id)
	delete(g.instances, m.instanceID)
	g.coordinator.sessions.Remove(m)
	if g.leader == m {
		g.leader = nil
	}
}

// becomeEmpty frees all that only members need.
func (g *group) becomeEmpty(tx *store.Tx) {
	g.nextGeneration()
	g.charge(-g.bytes)
	g.members = nil
	g.instances = nil
	g.logs = nil
	g.layout = nil
	g.classicGroup = classicGroup{protocolType: g.protocolType}
	g.consumerGroup = consumerGroup{targetEpoch: g.generation}
	g.save(tx)
	g.setDeadline(tx.Uptime() + linger)
}

func (g *group) setDeadline(at time.Duration) {
	g.coordinator.deadlines.Set(g, at)
	g.coordinator.tickBy(at)
}

// timeOut runs when the group's deadline has passed.
func (g *group) timeOut(tx *store.Tx) {
	switch {
	case !g.isEmpty():
		g.endPhase(tx)
	case len(g.coordinator.logs.LogsOfGroup(g.Name)) > 0:
		g.setDeadline(tx.Uptime() + linger)
	default:
		g.delete(tx)
	}
}

// delete removes an empty group, but not its offsets.
func (g *group) delete(tx *store.Tx) {
	g.coordinator.deadlines.Remove(g)
	g.countForToken(-1)
	g.coordinator.groups.Remove(tx, g.Definition)
	g.coordinator.recount()
}

// identify returns the member that a request names. It does not look at the generation.
func (g *group) identify(who protoapi.GroupMember) (*member, error) {
	m := g.members[who.ID]
	if who.InstanceID != "" {
		m = g.instances[who.InstanceID]
	}
	if m == nil {
		return nil, g.errUnknownMember(cmp.Or(who.InstanceID, who.ID))
	}
	if m.id != who.ID {
		return nil, g.errFencedInstance(who.InstanceID)
	}
	return m, nil
}

func (g *group) errUnknownMember(id string) error {
	return reason.UnknownMember.Errorf(core.NotFound,
		"%s is not a member of group %q: it left, or its session ran out; join again", core.Quote(id), g.Name)
}

func (g *group) errFencedInstance(instanceID string) error {
	return reason.FencedInstance.Errorf(core.Conflict, "another consumer has joined group %q as instance %s; "+
		"give each its own group.instance.id", g.Name, core.Quote(instanceID))
}

func (g *group) errNotFound() error {
	return reason.GroupNotFound.Errorf(core.NotFound, "there is no group %q; check its name", g.Name)
}

// checkProtocol refuses a new member, for the given reason, if the id belongs to members of another kind.
func (g *group) checkProtocol(isConsumer bool, why reason.Reason) error {
	if g.coordinator.IsTaken(g.Name) {
		return why.Errorf(core.Conflict, "%q is a share group; use another group.id", g.Name)
	}
	if !g.isEmpty() && g.isConsumer != isConsumer {
		return why.Errorf(core.Conflict, "the members of group %q use the %s protocol; "+
			"stop them all before you change group.protocol", g.Name, g.typeName())
	}
	return nil
}

func (g *group) typeName() string {
	if g.isConsumer {
		return protoapi.ConsumerGroup
	}
	return protoapi.ClassicGroup
}
