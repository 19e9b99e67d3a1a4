package groups

import (
	"bytes"
	"cmp"
	"slices"
	"strings"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/internal/protoapi"
	"github.com/tandem-mq/tandem/internal/reason"
)

type joinPromise = Promise[protoapi.JoinGroupAnswer]

// Join adds a member to a classic group, or has one take part in the next generation.
func (c *Coordinator) Join(
	tx *store.Tx, caller protoapi.Caller, request *protoapi.JoinGroupRequest,
) (*Promise[protoapi.JoinGroupAnswer], error) {
	g, err := c.find(request.Member.Group)
	if err != nil {
		return nil, err
	}
	p, err := classicProfile(caller, request)
	if err != nil {
		return nil, err
	}
	if err := g.checkJoiner(tx, caller, &p); err != nil {
		return nil, err
	}
	m, err := g.findJoiner(tx, request.Member)
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(g.checkCompatible(m, request.ProtocolType, &p), g.checkRoomFor(caller, m, &p)); err != nil {
		return nil, err
	}

	if p.id == "" {
		p.id = newMemberID(cmp.Or(p.instanceID, p.client.ID))
	}
	switch {
	case request.Member.ID == "" && p.instanceID == "" && request.AsksForID:
		c.offers.add(offer{strings.Clone(g.Name), p.id}, tx.Uptime()+p.sessionTimeout)
		c.recount()
		return nil, reason.MemberIDRequired.Errorf(core.Conflict, "join again with this member id").With("member", p.id)
	case m == nil:
		c.offers.remove(offer{g.Name, p.id})
		return g.joinNew(tx, request.ProtocolType, p), nil
	case m.id != p.id:
		return g.joinReturning(tx, m, request, p), nil
	}
	return g.joinAgain(tx, m, request.ProtocolType, p), nil
}

// classicProfile checks what a join says about its member, and copies it.
func classicProfile(caller protoapi.Caller, request *protoapi.JoinGroupRequest) (profile, error) {
	if request.SessionTimeout < minSessionTimeout || request.SessionTimeout > maxSessionTimeout {
		return profile{}, reason.InvalidSessionTimeout.Errorf(core.Invalid,
			"a session timeout is from %v to %v; change session.timeout.ms", minSessionTimeout, maxSessionTimeout)
	}
	if request.ProtocolType == "" || len(request.Protocols) == 0 || len(request.Protocols) > maxProtocols {
		return profile{}, reason.InconsistentProtocol.Errorf(core.Invalid,
			"a member needs a protocol type and from 1 to %d protocols; check its assignors", maxProtocols)
	}
	logs, err := sortedNames(request.Logs)
	err = cmp.Or(err, checkText("an instance id", request.Member.InstanceID))
	err = cmp.Or(err, checkText("a protocol type", request.ProtocolType))

	p := profile{
		id:               strings.Clone(request.Member.ID),
		instanceID:       strings.Clone(request.Member.InstanceID),
		client:           displayedClient(request.Client),
		token:            caller.Token(),
		sessionTimeout:   request.SessionTimeout,
		rebalanceTimeout: request.RebalanceTimeout,
		logs:             logs,
		opaque:           request.Opaque,
	}
	if p.rebalanceTimeout <= 0 {
		p.rebalanceTimeout = p.sessionTimeout
	}
	for _, protocol := range request.Protocols {
		err = cmp.Or(err, checkText("a protocol's name", protocol.Name))
		if !p.supports(protocol.Name) {
			protocol.Name = strings.Clone(protocol.Name)
			protocol.Metadata = bytes.Clone(protocol.Metadata)
			p.protocols = append(p.protocols, protocol)
		}
	}
	return p, err
}

func (g *group) checkJoiner(tx *store.Tx, caller protoapi.Caller, p *profile) error {
	if err := cmp.Or(checkEach(p.logs, caller.CheckConsume), g.checkUse(caller)); err != nil {
		return err
	}
	if p.opaque {
		if err := caller.CheckConsume(g.Name); err != nil {
			return err
		}
	}
	if err := g.checkProtocol(false, reason.InconsistentProtocol); err != nil {
		return err
	}
	return cmp.Or(g.checkLendable(tx, p.logs, reason.InconsistentProtocol), g.checkPartitions(caller, p.logs))
}

// findJoiner returns the member that a join is from or replaces, and nil for a new one.
func (g *group) findJoiner(tx *store.Tx, who protoapi.GroupMember) (*member, error) {
	if who.ID == "" {
		return g.instances[who.InstanceID], nil
	}
	if who.InstanceID == "" && g.coordinator.offers.has(offer{g.Name, who.ID}, tx.Uptime()) {
		return nil, nil
	}
	return g.identify(who)
}

// checkCompatible refuses a member that has no protocol in common with all the others. m is nil for a new one.
func (g *group) checkCompatible(m *member, protocolType string, p *profile) error {
	others := len(g.members)
	if m != nil {
		others--
	}
	isCommon := func(protocol protoapi.GroupProtocol) bool {
		supporters := g.supporters[protocol.Name]
		if m != nil && m.supports(protocol.Name) {
			supporters--
		}
		return supporters == others
	}
	if others > 0 && (protocolType != g.protocolType || !slices.ContainsFunc(p.protocols, isCommon)) {
		return reason.InconsistentProtocol.Errorf(core.Conflict,
			"the member has no protocol in common with the others of group %q; give all a common assignor", g.Name)
	}
	return nil
}

func (g *group) joinNew(tx *store.Tx, protocolType string, p profile) *joinPromise {
	if g.isEmpty() {
		g.establish(tx, false)
		g.gatherUntil = tx.Uptime() + min(longestGathering, p.rebalanceTimeout)
	}
	m := g.add(p.id, p.instanceID)
	g.admit(tx, m, protocolType, p)
	if g.gatherUntil != 0 {
		g.setDeadline(min(g.gatherUntil, tx.Uptime()+gatheringPause))
	}
	return g.awaitGeneration(tx, m)
}

// joinAgain is for a member that has its id. Unless it has something new to say, it has only missed its answer. A
// leader joins a stable group to have it rebalanced, as when it has seen a topic grow.
func (g *group) joinAgain(tx *store.Tx, m *member, protocolType string, p profile) *joinPromise {
	isSame := protocolType == g.protocolType && slices.EqualFunc(m.protocols, p.protocols, isSameProtocol)
	p.instanceID = m.instanceID
	g.admit(tx, m, protocolType, p)
	if isSame && (g.phase == syncing || g.phase == stable && m != g.leader) {
		m.renew(tx)
		return kept(tx, g.coordinator.store, g.joinAnswer(m))
	}
	return g.awaitGeneration(tx, m)
}

// joinReturning is for a new run of a static member, which fences the old one and takes over its assignment.
func (g *group) joinReturning(tx *store.Tx, m *member, request *protoapi.JoinGroupRequest, p profile) *joinPromise {
	formerID := m.id
	isSame := request.ProtocolType == g.protocolType && slices.Equal(m.logs, p.logs)
	m.refuseWaits(tx, g.errFencedInstance(m.instanceID))
	g.rename(m, p.id)
	g.admit(tx, m, request.ProtocolType, p)
	// While the group is syncing, the leader is assigning to the former id.
	if g.phase != stable || !isSame || g.chooseProtocol() != g.protocol {
		return g.awaitGeneration(tx, m)
	}

	m.renew(tx)
	answer := g.joinAnswer(m)
	if m == g.leader && request.CanSkipAssignment {
		answer.SkipAssignment = true
	} else if m == g.leader {
		// An older client must not learn that it leads, or it would make assignments that nobody will get.
		answer.Leader = formerID
		answer.Members = nil
	}
	return kept(tx, g.coordinator.store, answer)
}

// admit stores what a join has said.
func (g *group) admit(tx *store.Tx, m *member, protocolType string, p profile) {
	g.protocolType = strings.Clone(protocolType)
	g.setToken(p.token)
	g.setProfile(tx, m, p)
	g.save(tx)
}

func isSameProtocol(a, b protoapi.GroupProtocol) bool {
	return a.Name == b.Name && bytes.Equal(a.Metadata, b.Metadata)
}

func (p *profile) supports(protocol string) bool {
	return slices.ContainsFunc(p.protocols, func(each protoapi.GroupProtocol) bool { return each.Name == protocol })
}

func (p *profile) metadataFor(protocol string) []byte {
	for _, each := range p.protocols {
		if each.Name == protocol {
			return each.Metadata
		}
	}
	return nil
}

// Leave removes members of a group of either protocol, whoever asks for it.
func (c *Coordinator) Leave(
	tx *store.Tx, caller protoapi.Caller, request *protoapi.LeaveGroupRequest,
) (*protoapi.Outcomes, error) {
	g, err := c.find(request.Group)
	if err != nil {
		return nil, err
	}
	if len(request.Members) > core.GroupMembers {
		return nil, core.Errorf(core.Invalid, "a group has at most %d members; name each once", core.GroupMembers)
	}
	if err := g.checkUse(caller); err != nil {
		return nil, err
	}

	outcomes := &protoapi.Outcomes{Errs: make([]*core.Error, len(request.Members))}
	var leavers []*member
	isLeaving := map[*member]bool{}
	for i, who := range request.Members {
		if static := g.instances[who.InstanceID]; static != nil && who.ID == "" {
			who.ID = static.id
		}
		m, err := g.identify(who)
		switch {
		case c.offers.has(offer{g.Name, who.ID}, tx.Uptime()):
			c.offers.remove(offer{g.Name, who.ID})
		case err != nil:
			outcomes.Errs[i] = core.AsError(err)
		case !isLeaving[m]:
			isLeaving[m] = true
			leavers = append(leavers, m)
		}
	}
	if len(leavers) > 0 {
		g.expel(tx, leavers...)
	}
	return outcomes, nil
}
