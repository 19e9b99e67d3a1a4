package shares

import (
	"math"
	"slices"
	"strings"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/internal/protoapi"
	"github.com/tandem-mq/tandem/internal/reason"
)

type member struct {
	// ShareMember's lists are replaced and never changed, so answers may share them.
	protoapi.ShareMember
	group *group
	token string
	// knownEpoch is the one that the client last sent. It sends that again if it has missed an answer.
	knownEpoch int32
}

// memberBytes is about the memory of a member with that subscription.
func memberBytes(logs []string) int {
	const perLog = 96
	bytes := clientBytes
	for _, log := range logs {
		bytes += perLog + len(log)
	}
	return bytes
}

// Heartbeat lets a member join, stay or leave, and tells it what to consume.
func (c *Coordinator) Heartbeat(
	tx *store.Tx, caller protoapi.Caller, request *protoapi.ShareHeartbeatRequest,
) (*protoapi.ShareHeartbeatAnswer, error) {
	if err := c.checkHeartbeat(request); err != nil {
		return nil, err
	}
	g := c.group(strings.Clone(request.Group))
	defer g.dropIfEmpty()
	m, err := g.findMember(caller, request)
	if err != nil {
		return nil, err
	}
	if request.Epoch == protoapi.ShareEnd {
		m.end(tx)
		return &protoapi.ShareHeartbeatAnswer{Epoch: protoapi.ShareEnd}, nil
	}

	logs, err := m.checkSubscription(caller, request)
	if err != nil {
		return nil, err
	}
	assignment, err := g.assign(tx, logs)
	if err != nil {
		return nil, err
	}
	m.update(request, logs, assignment)

	configs := c.configsOf(g.id)
	c.expireAfter(tx, m, configs.duration(shareSessionTimeout))
	answer := &protoapi.ShareHeartbeatAnswer{Epoch: m.Epoch}
	answer.Interval = api.Duration(configs.duration(shareHeartbeatInterval))
	if request.Subscribes || m.Epoch != request.Epoch {
		answer.Assigns = true
		answer.Assignment = m.Assignment
	}
	return answer, nil
}

func (c *Coordinator) checkHeartbeat(request *protoapi.ShareHeartbeatRequest) error {
	isName := func(log string) bool { return core.CheckName(log) == nil }
	switch {
	case request.Epoch < protoapi.ShareEnd:
		return core.Errorf(core.Invalid, "%d is no member's epoch; join with 0", request.Epoch)
	case request.Epoch == protoapi.ShareBegin && !slices.ContainsFunc(request.Logs, isName):
		return core.Errorf(core.Invalid, "a member that joins must say what it subscribes to; name at least one log")
	case len(request.Logs) > groupLogs:
		return core.Errorf(core.Invalid, "a share group has at most %d logs; subscribe to fewer", groupLogs)
	case request.Rack != nil && len(*request.Rack) > clientTextBytes:
		return core.Errorf(core.Invalid, "a rack's name has at most %d bytes; shorten it", clientTextBytes)
	}
	if err := checkMemberID(request.Member); err != nil {
		return err
	}
	return c.checkID(request.Group)
}

func checkMemberID(id string) error {
	if id == "" || len(id) > clientTextBytes {
		return core.Errorf(core.Invalid, "a member's id has from 1 to %d bytes; have the client make one up",
			clientTextBytes)
	}
	return nil
}

// findMember returns the member that a heartbeat comes from. A new one is not in the group yet.
func (g *group) findMember(caller protoapi.Caller, request *protoapi.ShareHeartbeatRequest) (*member, error) {
	m := g.members[request.Member]
	switch {
	case m != nil && m.token != caller.Token():
		return nil, errOtherToken(request.Member)
	case m == nil && request.Epoch == protoapi.ShareBegin:
		m = &member{group: g, token: caller.Token()}
		m.ID = strings.Clone(request.Member)
		return m, g.check("consume", caller.CheckConsume)
	case m == nil:
		return nil, reason.UnknownMember.Errorf(core.NotFound, "share group %q has no member %s, "+
			"which may have been silent for too long; join again", g.id, core.Quote(request.Member))
	case request.Epoch > 0 && request.Epoch != m.Epoch && request.Epoch != m.knownEpoch:
		return nil, reason.FencedMemberEpoch.Errorf(core.Conflict, "member %s is at epoch %d, not %d; join again",
			core.Quote(m.ID), m.Epoch, request.Epoch)
	}
	return m, nil
}

func errOtherToken(member string) error {
	return reason.GroupForbidden.Errorf(core.Forbidden, "member %s belongs to another token; use an id of your own",
		core.Quote(member))
}

// checkSubscription returns the logs that the member is to subscribe to, if it may and the group has room.
func (m *member) checkSubscription(caller protoapi.Caller, request *protoapi.ShareHeartbeatRequest) ([]string, error) {
	g := m.group
	logs := m.Logs
	if request.Subscribes {
		logs = nil
		for _, log := range slices.Compact(slices.Sorted(slices.Values(request.Logs))) {
			if core.CheckName(log) == nil { // any other can never exist
				logs = append(logs, strings.Clone(log))
			}
		}
	}

	wanted := len(g.subscribers)
	for _, log := range logs {
		if err := caller.CheckConsume(log); err != nil {
			return nil, err
		}
		if g.subscribers[log] == 0 {
			wanted++
		}
	}
	isNew := g.members[m.ID] == nil
	growth := memberBytes(logs)
	if !isNew {
		growth -= memberBytes(m.Logs)
	}
	if isNew && len(g.members) >= core.GroupMembers || wanted > groupLogs || !g.hasRoom(caller, growth) {
		return nil, reason.GroupFull.Errorf(core.Conflict, "share group %q has no room for this member and its "+
			"subscription; use fewer members, or subscribe to fewer logs", g.id)
	}
	return logs, g.account.Check(growth)
}

// assign lists those of the logs that exist, and gives the group a queue on each. It leaves to the next heartbeat the
// logs for whose queues it has no time.
func (g *group) assign(tx *store.Tx, logs []string) (assignment []protoapi.SharedLog, err error) {
	for _, name := range logs {
		log, err := g.logs.Find(name)
		if err != nil || g.queues[name] == nil && !tx.HasTime() {
			continue
		}
		f, err := g.follow(tx, log)
		if err != nil {
			return nil, err
		}
		assignment = append(assignment, protoapi.SharedLog{ID: uint64(log.ID), Name: name, Partitions: f.Partitions()})
	}
	return assignment, nil
}

// update puts the member into its group, as the heartbeat describes it.
func (m *member) update(request *protoapi.ShareHeartbeatRequest, logs []string, assignment []protoapi.SharedLog) {
	g := m.group
	isNew := g.members[m.ID] == nil
	if isNew || !slices.Equal(logs, m.Logs) || !slices.Equal(assignment, m.Assignment) {
		if !isNew {
			m.count(-1)
		}
		m.Logs = logs
		m.Assignment = assignment
		m.count(1)
		g.members[m.ID] = m
		g.raiseEpoch()
	}

	m.Epoch = g.epoch
	m.knownEpoch = request.Epoch
	m.ClientID = strings.Clone(core.Shorten(request.ClientID, clientTextBytes))
	m.ClientHost = strings.Clone(request.ClientHost)
	if request.Rack != nil {
		m.Rack = new(strings.Clone(*request.Rack))
	}
}

// count adds the member to its group's counts, or with a sign of -1 takes it out.
func (m *member) count(sign int) {
	g := m.group
	g.charge(m.token, sign*memberBytes(m.Logs))
	for _, log := range m.Logs {
		g.subscribers[log] += sign
		if g.subscribers[log] == 0 {
			delete(g.subscribers, log)
		}
	}
}

func (g *group) raiseEpoch() { g.epoch = nextEpoch(g.epoch) }

// nextEpoch skips the numbers that begin and end.
func nextEpoch(epoch int32) int32 { return epoch%math.MaxInt32 + 1 }

// end takes the member out of its group. Its session stays, since a client may send its last acks after it has left.
func (m *member) end(*store.Tx) {
	g := m.group
	m.count(-1)
	delete(g.members, m.ID)
	g.expiries.Remove(m)
	g.raiseEpoch()
	g.dropIfEmpty()
}
