package groups

import (
	"cmp"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/internal/protoapi"
	"github.com/tandem-mq/tandem/internal/reason"
)

const (
	defaultSessionTimeout    = 45 * time.Second
	defaultHeartbeatInterval = 5 * time.Second
	// eagerInterval is the interval of a member that waits for others to give up partitions.
	eagerInterval = 500 * time.Millisecond
)

// errUnmatched says that a heartbeat has changed nothing, and must be tried again once its matching has run.
var errUnmatched = errors.New("the regular expression has not been matched")

// heartbeat is one heartbeat of the consumer protocol.
type heartbeat struct {
	*protoapi.ConsumerHeartbeatRequest
	caller protoapi.Caller
	// named is the request's Logs and owned its Owned, both sorted.
	named    []string
	owned    []slot
	matching *matching
}

// ConsumerHeartbeat serves a member of the consumer protocol. It takes the write lock itself, and its outcome may be
// revealed once the ticket is done.
func (c *Coordinator) ConsumerHeartbeat(
	caller protoapi.Caller, request *protoapi.ConsumerHeartbeatRequest,
) (answer *protoapi.ConsumerHeartbeatAnswer, ticket store.Ticket, err error) {
	h, err := newHeartbeat(caller, request)
	for err == nil {
		ticket, err = c.store.Update(func(tx *store.Tx) (err error) {
			answer, err = c.serve(tx, h)
			return err
		})
		if !errors.Is(err, errUnmatched) {
			break
		}
		err = h.matching.run(caller, c.limits)
	}
	return answer, ticket, err
}

func newHeartbeat(caller protoapi.Caller, request *protoapi.ConsumerHeartbeatRequest) (h *heartbeat, err error) {
	if err := checkHeartbeat(request); err != nil {
		return nil, err
	}
	h = &heartbeat{ConsumerHeartbeatRequest: request, caller: caller}
	if request.Owned != nil {
		h.owned, err = slotsOf(*request.Owned)
	}
	if err == nil && request.Logs != nil {
		h.named, err = sortedNames(*request.Logs)
	}
	return h, cmp.Or(err, checkEach(h.named, caller.CheckConsume))
}

func checkHeartbeat(request *protoapi.ConsumerHeartbeatRequest) error {
	who := request.Member
	joins := who.Generation == protoapi.JoinEpoch
	switch {
	case who.Generation < protoapi.PauseEpoch:
		return core.Errorf(core.Invalid, "%d is not a member epoch; send 0 to join", who.Generation)
	case who.ID == "" && !joins, len(who.ID) > maxMemberIDBytes, !utf8.ValidString(who.ID):
		return core.Errorf(core.Invalid, "a member id is from 1 to %d bytes of UTF-8; use a UUID", maxMemberIDBytes)
	case who.Generation == protoapi.PauseEpoch && who.InstanceID == "":
		return core.Errorf(core.Invalid, "only a static member can leave for a while; send its instance id")
	case joins && (request.RebalanceTimeout == nil || request.Logs == nil && request.Regex == nil):
		return core.Errorf(core.Invalid, "a first heartbeat needs a rebalance timeout and a subscription; send both")
	case joins && request.Owned != nil && len(*request.Owned) > 0:
		return core.Errorf(core.Invalid, "a member that joins owns no partitions; give them up first")
	case request.Assignor != nil && *request.Assignor != uniformAssignor && *request.Assignor != rangeAssignor:
		return reason.UnknownAssignor.Errorf(core.Invalid, "there is no assignor %s; use %q or %q",
			core.Quote(*request.Assignor), uniformAssignor, rangeAssignor)
	}
	return cmp.Or(checkText("an instance id", who.InstanceID), checkText("a rack", orElse(request.Rack, "")))
}

func (c *Coordinator) serve(tx *store.Tx, h *heartbeat) (*protoapi.ConsumerHeartbeatAnswer, error) {
	g, err := c.find(h.Member.Group)
	if err != nil {
		return nil, err
	}
	m, err := g.findConsumer(h)
	if err != nil {
		return nil, err
	}
	if h.Member.Generation < protoapi.JoinEpoch {
		g.leave(tx, m, h.Member.Generation)
		return &protoapi.ConsumerHeartbeatAnswer{MemberID: m.id, Epoch: h.Member.Generation}, nil
	}

	p := g.consumerProfile(m, h)
	match, err := g.subscribe(tx, m, h, &p)
	if err != nil {
		return nil, err
	}
	m = g.update(tx, m, h, p)
	m.match = match
	g.retarget(tx)
	g.reconcile(tx, m, h)
	m.renew(tx)
	return g.heartbeatAnswer(m, h), nil
}

// findConsumer returns the member that a heartbeat is from or replaces, and nil for a new one.
func (g *group) findConsumer(h *heartbeat) (*member, error) {
	who := h.Member
	if who.Generation == protoapi.JoinEpoch {
		if err := cmp.Or(g.checkUse(h.caller), g.checkProtocol(true, reason.GroupNotFound)); err != nil {
			return nil, err
		}
		return g.findReturning(who)
	}

	m, err := g.identify(who)
	if err == nil && !g.isConsumer {
		err = g.errUnknownMember(who.ID)
	}
	if err != nil {
		return nil, g.unlessForbidden(h.caller, err)
	}
	if who.Generation < protoapi.JoinEpoch {
		return m, g.checkUse(h.caller)
	}
	return m, cmp.Or(g.checkSpeaksFor(h.caller, m), m.checkEpoch(h))
}

// findReturning returns the member whose place a joiner takes: itself, or its instance's paused member.
func (g *group) findReturning(who protoapi.GroupMember) (*member, error) {
	m := g.members[who.ID]
	static := g.instances[who.InstanceID]
	switch {
	case m != nil && who.InstanceID != "" && m != static:
		return nil, g.errFencedInstance(who.InstanceID)
	case static != nil && static != m && static.epoch != protoapi.PauseEpoch:
		return nil, reason.UnreleasedInstance.Errorf(core.Conflict, "instance %s is still a member of group %q; "+
			"stop it, or wait for its session to end", core.Quote(who.InstanceID), g.Name)
	}
	return cmp.Or(m, static), nil
}

// consumerProfile returns a member's profile as a heartbeat leaves it, apart from its logs. m is nil for a new member.
func (g *group) consumerProfile(m *member, h *heartbeat) (p profile) {
	if m != nil {
		p = m.profile
	}
	if h.Member.Generation == protoapi.JoinEpoch {
		p = profile{
			id:         strings.Clone(cmp.Or(h.Member.ID, newMemberID(h.Client.ID))),
			instanceID: strings.Clone(cmp.Or(p.instanceID, h.Member.InstanceID)),
			client:     displayedClient(h.Client),
			token:      h.caller.Token(),
		}
	}
	if h.Logs != nil {
		p.named = h.named
	}
	p.regex = keepOrClone(p.regex, h.Regex)
	p.assignor = keepOrClone(p.assignor, h.Assignor)
	p.rack = keepOrClone(p.rack, h.Rack)
	p.rebalanceTimeout = orElse(h.RebalanceTimeout, p.rebalanceTimeout)
	p.sessionTimeout = g.configured("consumer.session.timeout.ms", defaultSessionTimeout)
	return p
}

// subscribe sets the logs of a profile, and checks that the group can take it.
func (g *group) subscribe(tx *store.Tx, m *member, h *heartbeat, p *profile) (matchState, error) {
	c := g.coordinator
	isSame := h.Member.Generation != protoapi.JoinEpoch && p.regex == m.regex && slices.Equal(p.named, m.named)
	if isSame && (p.regex == "" || m.match == matchState{c.logs.LayoutVersion(), h.caller}) {
		return m.match, nil
	}
	if !isSame {
		if err := cmp.Or(g.checkUse(h.caller), g.checkLendable(tx, p.named, reason.GroupNotFound)); err != nil {
			return matchState{}, err
		}
	}

	var match matchState
	p.logs = p.named
	if p.regex != "" {
		if h.matching == nil || h.matching.regex != p.regex {
			h.matching = &matching{regex: p.regex, names: c.logNames()}
			return match, errUnmatched
		}
		match = matchState{h.matching.names.version, h.caller}
		p.logs = slices.Clone(p.named)
		for _, name := range h.matching.found {
			if g.checkLendable(tx, []string{name}, reason.GroupNotFound) == nil {
				p.logs = append(p.logs, name)
			} else {
				match = matchState{} // its native members may have left by the next heartbeat
			}
		}
		slices.Sort(p.logs)
		p.logs = slices.Compact(p.logs)
	}
	return match, cmp.Or(g.checkRoomFor(h.caller, m, p), g.checkPartitions(h.caller, p.logs))
}

// update stores what a heartbeat has changed in a profile, and returns the member, which it adds if m is nil.
func (g *group) update(tx *store.Tx, m *member, h *heartbeat, p profile) *member {
	joins := h.Member.Generation == protoapi.JoinEpoch
	needsTargets := m == nil || p.assignor != m.assignor || !slices.Equal(p.logs, m.logs)
	if !joins && !needsTargets && m.hasSameOptions(&p) {
		return m
	}

	if g.isEmpty() {
		g.establish(tx, true)
		g.protocolType = consumerProtocolType
	}
	if m == nil {
		m = g.add(p.id, p.instanceID)
	}
	g.rename(m, p.id)
	g.setProfile(tx, m, p)
	if joins {
		g.setToken(p.token)
	}
	if needsTargets {
		g.nextGeneration()
	}
	g.save(tx)
	return m
}

func (p *profile) hasSameOptions(other *profile) bool {
	return p.regex == other.regex && p.rack == other.rack && slices.Equal(p.named, other.named) &&
		p.sessionTimeout == other.sessionTimeout && p.rebalanceTimeout == other.rebalanceTimeout
}

func (g *group) heartbeatAnswer(m *member, h *heartbeat) *protoapi.ConsumerHeartbeatAnswer {
	interval := g.configured("consumer.heartbeat.interval.ms", defaultHeartbeatInterval)
	if interval >= m.sessionTimeout {
		interval = m.sessionTimeout / 3
	}
	if len(m.assigned) < len(m.target) {
		interval = min(interval, eagerInterval)
	}
	answer := &protoapi.ConsumerHeartbeatAnswer{MemberID: m.id, Epoch: m.epoch, Interval: interval}
	// A client sends all its fields after an error, and may have lost track of its assignment then.
	isFull := h.RebalanceTimeout != nil && h.Owned != nil
	if isFull || !m.confirmed || h.Member.Generation != m.epoch {
		answer.Assignment = new(byLog(m.assigned))
	}
	return answer
}

// configured returns a group's config that is a number of milliseconds.
func (g *group) configured(name string, fallback time.Duration) time.Duration {
	milliseconds, err := strconv.ParseInt(cmp.Or(g.coordinator.Config(g.Name, name), "0"), 10, 32)
	if err != nil || milliseconds <= 0 {
		return fallback
	}
	return min(time.Duration(milliseconds)*time.Millisecond, maxSessionTimeout)
}

func orElse[T any](given *T, fallback T) T {
	if given == nil {
		return fallback
	}
	return *given
}

func keepOrClone(kept string, given *string) string {
	if given == nil || *given == kept {
		return kept
	}
	return strings.Clone(*given)
}
