package shares

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/gateway/internal/followers"
	"github.com/tandem-mq/tandem/internal/protoapi"
	"github.com/tandem-mq/tandem/internal/reason"
)

type session struct {
	group                     *group
	member, token, connection string
	// epoch is the one that the next request must have.
	epoch      int32
	consumer   *followers.Consumer
	partitions partitionSet
}

// partitionSet has sorted partitions, by their log's id. Neither it nor its lists ever change, since a fetch uses them
// outside the write lock. They need not exist.
type partitionSet map[uint64][]int

// with returns the set as a request changes it.
func (set partitionSet) with(added, forgotten []protoapi.SharePartitions) partitionSet {
	if len(added)+len(forgotten) == 0 {
		return set
	}
	changed := partitionSet{}
	maps.Copy(changed, set)
	for log, partitions := range gather(added) {
		changed[log] = slices.Compact(slices.Sorted(slices.Values(slices.Concat(set[log], partitions))))
	}
	for log, partitions := range gather(forgotten) {
		slices.Sort(partitions)
		changed[log] = slices.DeleteFunc(slices.Clone(changed[log]), func(partition int) bool {
			_, found := slices.BinarySearch(partitions, partition)
			return found
		})
	}
	maps.DeleteFunc(changed, func(_ uint64, partitions []int) bool { return len(partitions) == 0 })
	return changed
}

// gather joins the lists of each log that is named more than once.
func gather(lists []protoapi.SharePartitions) map[uint64][]int {
	byLog := map[uint64][]int{}
	for _, list := range lists {
		byLog[list.Log] = append(byLog[list.Log], list.Partitions...)
	}
	return byLog
}

func (set partitionSet) count() (partitions int) {
	for _, list := range set {
		partitions += len(list)
	}
	return partitions
}

// bytes is about the memory of a session that has these partitions.
func (set partitionSet) bytes() int {
	const perLog, perPartition = 128, 16
	return clientBytes + perLog*len(set) + perPartition*set.count()
}

// findSession returns the session that a request goes on with or ends.
func (c *Coordinator) findSession(caller protoapi.Caller, request protoapi.ShareSession) (*session, error) {
	var s *session
	if g := c.groups[request.Group]; g != nil {
		s = g.sessions[request.Member]
	}
	switch {
	case request.Epoch == protoapi.ShareBegin:
		return nil, reason.SessionEpoch.Errorf(core.Conflict, "only a fetch can begin a share session; fetch first")
	case s == nil:
		return nil, errNoSession(request)
	case s.token != caller.Token():
		return nil, errOtherToken(request.Member)
	case request.Epoch != s.epoch && request.Epoch != protoapi.ShareEnd:
		return nil, reason.SessionEpoch.Errorf(core.Conflict,
			"the share session is at epoch %d, not %d; begin a new one", s.epoch, request.Epoch)
	}
	return s, nil
}

func errNoSession(request protoapi.ShareSession) error {
	return reason.SessionNotFound.Errorf(core.NotFound, "member %s has no session in share group %s; "+
		"join the group, and begin a new one", core.Quote(request.Member), core.Quote(request.Group))
}

// resumeSession returns the session that a fetch goes on with, after it has changed its partitions.
func (c *Coordinator) resumeSession(caller protoapi.Caller, request *protoapi.ShareFetchRequest) (*session, error) {
	s, err := c.findSession(caller, request.Session)
	if err != nil {
		return nil, err
	}
	partitions := s.partitions.with(request.Added, request.Forgotten)
	growth := partitions.bytes() - s.partitions.bytes()
	if err := s.group.checkSession(caller, partitions, growth); err != nil {
		return nil, err
	}
	s.group.charge(s.token, growth)
	s.partitions = partitions
	return s, nil
}

// beginSession makes a session in place of any that the member has. The member need not have joined since a restart.
func (c *Coordinator) beginSession(
	tx *store.Tx, caller protoapi.Caller, request *protoapi.ShareFetchRequest,
) (*session, error) {
	id := request.Session
	if err := checkMemberID(id.Member); err != nil {
		return nil, err
	}
	if len(request.Acks) > 0 {
		return nil, core.Errorf(core.Invalid, "a new share session holds no messages; begin it without acks")
	}
	g := c.groups[id.Group]
	if g == nil {
		return nil, errNoSession(id)
	}

	old := g.sessions[id.Member]
	m := g.members[id.Member]
	if old != nil && old.token != caller.Token() || m != nil && m.token != caller.Token() {
		return nil, errOtherToken(id.Member)
	}
	if m == nil {
		if err := g.check("consume", caller.CheckConsume); err != nil {
			return nil, err
		}
	}
	partitions := partitionSet{}.with(request.Added, request.Forgotten)
	growth := partitions.bytes()
	if old != nil {
		growth -= old.partitions.bytes()
	} else if len(g.sessions) >= core.GroupMembers {
		return nil, errSessionLimit(g.id)
	}
	if err := g.checkSession(caller, partitions, growth); err != nil {
		return nil, err
	}

	if old != nil {
		old.release(tx)
	}
	s := &session{group: g, member: strings.Clone(id.Member), token: caller.Token(), partitions: partitions}
	s.consumer = c.followers.NewConsumer()
	g.sessions[s.member] = s
	g.charge(s.token, partitions.bytes())
	return s, nil
}

func (g *group) checkSession(caller protoapi.Caller, partitions partitionSet, growth int) error {
	if len(partitions) > groupLogs || partitions.count() > groupPartitions || !g.hasRoom(caller, growth) {
		return errSessionLimit(g.id)
	}
	if err := g.account.Check(growth); err != nil {
		return reason.SessionLimit.For(err)
	}
	return nil
}

func errSessionLimit(group string) error {
	return reason.SessionLimit.Errorf(core.Busy, "share group %q has no room for this session; "+
		"use fewer consumers, or fetch from fewer partitions", group)
}

// advance ends the session if its request asks for that, and otherwise makes it ready for the next. A session whose
// node has failed never hears that its connection has ended, so it also ends once it is silent and its leases are over.
func (s *session) advance(tx *store.Tx, epoch int32, wait api.Duration) {
	if epoch == protoapi.ShareEnd {
		s.end(tx)
		return
	}
	s.epoch = nextEpoch(s.epoch)
	configs := s.group.configsOf(s.group.id)
	s.group.expireAfter(tx, s, time.Duration(wait+configs.lease())+configs.duration(shareSessionTimeout))
}

// bind makes the session end with that connection, or with none for "".
func (s *session) bind(connection string) {
	if connection == s.connection {
		return
	}
	all := s.group.byConnection
	delete(all[s.connection], s)
	if len(all[s.connection]) == 0 {
		delete(all, s.connection)
	}

	s.connection = strings.Clone(connection)
	if connection == "" {
		return
	}
	if all[connection] == nil {
		all[s.connection] = map[*session]struct{}{}
	}
	all[connection][s] = struct{}{}
}

// Disconnect ends the sessions of a connection that has ended. Only its node knows its id, so it needs no permission.
func (c *Coordinator) Disconnect(tx *store.Tx, request *protoapi.ShareDisconnectRequest) (*api.Nothing, error) {
	for s := range c.byConnection[request.Connection] {
		s.end(tx)
	}
	return &api.Nothing{}, nil
}

func (s *session) end(tx *store.Tx) {
	s.release(tx)
	s.group.dropIfEmpty()
}

// release takes the session out of its group, and gives its messages to others.
func (s *session) release(tx *store.Tx) {
	g := s.group
	s.consumer.Close(tx)
	s.bind("")
	g.charge(s.token, -s.partitions.bytes())
	g.expiries.Remove(s)
	delete(g.sessions, s.member)
}

// queueOn returns the group's queue on the log with an id, if the caller may consume that.
func (g *group) queueOn(caller protoapi.Caller, id uint64) (*followers.Follower, error) {
	log, err := g.logs.FindRef(protoapi.LogRef{ID: id}, caller.CheckConsume)
	if err != nil {
		return nil, err
	}
	f := g.queues[log.Name]
	if f == nil {
		return nil, reason.PartitionNotFound.Errorf(core.NotFound,
			"share group %q has not been assigned log %q; subscribe to it first", g.id, log.Name)
	}
	return f, nil
}

func errNoPartition(log string, partitions int) error {
	return reason.PartitionNotFound.Errorf(core.NotFound,
		"log %q has no such partition; use one from 0 to %d", log, partitions-1)
}
