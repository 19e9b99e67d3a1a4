package groups

import (
	"crypto/rand"
	"strings"
	"time"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/internal/protoapi"
)

// Estimates of memory, for the limits on it.
const (
	memberBytes = 1024
	// itemBytes is what a log's name, a protocol or the like takes beside its text.
	itemBytes = 48
	// partitionBytes is what a partition takes that the coordinator assigns.
	partitionBytes = 96
)

// member is one consumer in a group.
type member struct {
	group *group
	// serial numbers the members of a group, and is part of their keys. A static member keeps it when it returns.
	serial uint64
	profile
	classicMember
	consumerMember
	// bytes is what the member has been charged, and chunks how many keys each of its stored parts has.
	bytes  int
	chunks [parts]int
}

// profile is what a member has said about itself. Its slices never change, so answers may share them.
type profile struct {
	id, instanceID string
	client         protoapi.GroupClient
	// token is the name of the token that it has joined with.
	token                            string
	sessionTimeout, rebalanceTimeout time.Duration
	// logs is the sorted names of all that it subscribes to. opaque is set if that is not known.
	logs   []string
	opaque bool

	// protocols is for the classic protocol.
	protocols []protoapi.GroupProtocol

	// The rest is for the consumer protocol. logs has both the named logs and those that regex has matched.
	named                 []string
	regex, assignor, rack string
}

func (p *profile) size() int {
	size := memberBytes + len(p.id) + len(p.instanceID) + len(p.client.ID) + len(p.regex) + len(p.rack)
	for _, name := range p.logs {
		size += itemBytes + len(name)
	}
	for _, protocol := range p.protocols {
		size += itemBytes + len(protocol.Name) + len(protocol.Metadata)
	}
	return size
}

// checkRoomFor refuses a profile for which there is no room. m is nil for a new member.
func (g *group) checkRoomFor(caller protoapi.Caller, m *member, p *profile) error {
	if m == nil {
		return g.checkRoom(caller, 1, p.size())
	}
	return g.checkRoom(caller, 0, p.size()-m.size())
}

// recharge brings the member's share of the limits up to date.
func (m *member) recharge() {
	bytes := m.size() + assignmentSize(m.assignment)
	m.group.charge(bytes - m.bytes)
	m.bytes = bytes
}

// setProfile changes and stores a member's profile.
func (g *group) setProfile(tx *store.Tx, m *member, p profile) {
	g.replaceProfile(tx, m, p)
	m.recharge()
	m.saveProfile(tx)
}

// replaceProfile keeps the group's counts, and the logs that it reads, in step with a member's profile.
func (g *group) replaceProfile(tx *store.Tx, m *member, p profile) {
	gained := without(p.logs, m.logs, strings.Compare)
	lost := without(m.logs, p.logs, strings.Compare)
	g.count(&m.profile, -1)
	m.profile = p
	g.count(&m.profile, 1)

	for _, name := range append(gained, lost...) {
		g.layoutVersion = 0
		if l, err := g.coordinator.logs.Find(name); err == nil {
			l.NoteGuests(tx, g.Name)
		}
	}
}

// count adds a profile to the group's counts if sign is 1, and takes it out if sign is -1.
func (g *group) count(p *profile, sign int) {
	for _, name := range p.logs {
		addTo(g.logs, name, sign)
	}
	for _, protocol := range p.protocols {
		addTo(g.supporters, protocol.Name, sign)
	}
	if p.opaque {
		g.opaque += sign
	}
}

func addTo(counts map[string]int, name string, delta int) {
	counts[name] += delta
	if counts[name] == 0 {
		delete(counts, name)
	}
}

// renew begins a new session, which is cut short if the member has partitions to give up.
func (m *member) renew(tx *store.Tx) {
	c := m.group.coordinator
	if m.join != nil || m.sync != nil {
		c.sessions.Remove(m)
		return
	}
	deadline := tx.Uptime() + m.sessionTimeout
	if len(m.revoking) > 0 {
		deadline = min(deadline, m.revokeBy)
	}
	c.sessions.Set(m, deadline)
	c.tickBy(deadline)
}

// newMemberID returns an id that nobody can guess. Clients recognise their own instance's by its prefix.
func newMemberID(prefix string) string { return displayed(prefix) + "-" + rand.Text() }

// displayed returns a copy of a client's text that is short, and fit for JSON.
func displayed(text string) string {
	return strings.Clone(strings.ToValidUTF8(text[:min(len(text), maxTextBytes)], ""))
}

func displayedClient(client protoapi.GroupClient) protoapi.GroupClient {
	return protoapi.GroupClient{ID: displayed(client.ID), Host: displayed(client.Host)}
}

func checkText(what, text string) error {
	if len(text) > maxTextBytes {
		return core.Errorf(core.Invalid, "%s has at most %d bytes; shorten %s", what, maxTextBytes, core.Quote(text))
	}
	return nil
}

// without returns the items of a that are not in b. Both are sorted.
func without[T any](a, b []T, compare func(T, T) int) (rest []T) {
	for _, item := range a {
		for len(b) > 0 && compare(b[0], item) < 0 {
			b = b[1:]
		}
		if len(b) == 0 || compare(b[0], item) != 0 {
			rest = append(rest, item)
		}
	}
	return rest
}
