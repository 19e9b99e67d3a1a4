package logmode

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/internal/remedy"
)

// group is a consumer group. It has a committed offset and an owner for each partition of its log.
//
// A rebalance (membership.go) only sets each partition's target. The owner hands the partition over at its next poll
// (poll.go), after that poll's commit, so two members never read the same partition at once. A partition moves without
// its owner only when that member leaves or its session expires (session.go).
type group struct {
	log  *Log
	name string
	id   store.ResourceID
	// seeks counts the group's seeks. A cursor from before the last one is void.
	seeks uint64
	// partitions may be shorter than the log's, until catchUp.
	partitions []*groupPartition
	members    map[string]*member
	// balanced is set once the partitions have their targets, which are not stored. See catchUp.
	balanced bool
	// due is an uptime before which no session ends. Only setDue may change it, as it orders Engine.activeGroups.
	due time.Duration
	// changed completes when the group's last change is on disk.
	changed store.Ticket
	deleted bool
	// lent is set while the offsets are those of guests, and pending has those that open transactions hold, by
	// partition. See guests.go.
	lent    bool
	pending map[int][]pendingOffset
}

// groupPartition is a group's state in one partition.
type groupPartition struct {
	index int
	// committed is the next offset that the group has to process.
	committed int64
	// owner is the member that reads it, and target the member that should. Both are nil while the group is empty.
	owner, target *member
	// formerOwners has the last few handovers. They tell a former owner's repeated commit from a late one.
	formerOwners []handover
	// pins counts the prepared transactions that will commit it.
	pins int
	// unset is set if a lent group has no offset here, and committed is then 0. note is what a guest has added to it.
	unset bool
	note  note
}

// handover records the committed offset at which a member gave up a partition.
type handover struct {
	member    string
	committed int64
}

// member is one consumer in a group.
type member struct {
	name string
	// session is its session timeout, and deadline the uptime at which its current session ends.
	session  time.Duration
	deadline time.Duration
	// polling counts its polls and subscriptions under way. Its session does not end while there is one.
	polling int
	// polls is the number of its latest poll. An older one that is still running must not hand partitions over.
	polls uint64
	// seeksSeen is the group's count of seeks when the member last polled.
	seeksSeen uint64
}

// firstSeek is the seek that sets a new group's offsets. No member can have read anything before it.
const firstSeek = 1

// notePoll records that a member reads from where the last seek has put the group.
func (g *group) notePoll(tx *store.Tx, m *member) {
	if m.seeksSeen != g.seeks {
		m.seeksSeen = g.seeks
		g.saveSeeksSeen(tx, m)
	}
}

// missedSeek reports whether the member has not polled since the last seek, so that all it has read is out of date.
func (g *group) missedSeek(m *member) bool { return m.seeksSeen != g.seeks }

func (l *Log) newGroup(name string, id store.ResourceID) *group {
	g := &group{log: l, name: name, id: id, members: map[string]*member{}, due: notDue}
	g.addPartitions()
	l.groups.Set(name, g)
	l.engine.groupsByName.Set(g.nameKey(), g)
	return g
}

func (g *group) addPartitions() {
	for index := len(g.partitions); index < len(g.log.partitions); index++ {
		g.partitions = append(g.partitions, &groupPartition{index: index, unset: g.lent})
	}
}

// partitionAt returns a copy of the group's state in a partition, which may be one that the group has yet to add.
func (g *group) partitionAt(index int) groupPartition {
	if index < len(g.partitions) {
		return *g.partitions[index]
	}
	return groupPartition{index: index, unset: g.lent}
}

// findGroup returns a group, after bringing it up to date with catchUp.
func (e *Engine) findGroup(tx *store.Tx, target *api.GroupTarget) (*group, error) {
	if err := core.CheckName(target.Group); err != nil {
		return nil, core.AsError(err).In("group")
	}
	l, err := e.Find(target.Name)
	if err != nil {
		return nil, err
	}
	g, ok := l.groups.Get(target.Group)
	if !ok {
		return nil, core.Errorf(core.NotFound,
			"log %q has no group %q; a first poll creates it", l.Name, target.Group).
			Suggest(remedy.Poll{Log: l.Name, Group: target.Group})
	}
	g.catchUp(tx)
	return g, nil
}

// GetGroup describes a group.
func (e *Engine) GetGroup(tx *store.Tx, request *api.GroupTarget) (*api.Group, error) {
	g, err := e.findGroup(tx, request)
	if err != nil {
		return nil, err
	}
	return new(g.describe()), nil
}

// ListGroups describes one page of a log's groups.
func (e *Engine) ListGroups(tx *store.Tx, request *api.PartsRequest) (*api.List[api.Group], error) {
	l, err := e.Find(request.Name)
	if err != nil {
		return nil, err
	}
	work := 0
	return api.Page(&request.ListRequest, &l.groups, func(g *group) api.Group {
		// The work under the write lock is bounded. Beyond that, a group is shown without catching up.
		if work < groupWork && (g.hasSessionDue(tx) || g.needsRebalance() && len(g.members) > 0) {
			work += g.cost()
			g.catchUp(tx)
		}
		return g.describe()
	}), nil
}

// DeleteGroup forgets a group's offsets and members. A member that polls again starts a new one.
func (e *Engine) DeleteGroup(tx *store.Tx, request *api.GroupTarget) (*api.Deleted, error) {
	g, err := e.findGroup(tx, request)
	if err == nil {
		err = cmp.Or(g.log.checkNoGuests(g.name), g.checkUnpinned(g.partitions...))
	}
	if err != nil {
		return nil, err
	}
	g.remove(tx)
	return &api.Deleted{Deleted: g.name}, nil
}

func (g *group) checkUnpinned(partitions ...*groupPartition) error {
	for _, gp := range partitions {
		if gp.pins > 0 {
			return core.Errorf(core.Conflict,
				"a prepared transaction holds partition %d of group %q; "+
					"commit it or roll it back first", gp.index, g.name).Suggest(remedy.ListPrepared{})
		}
	}
	return nil
}

func (g *group) describe() api.Group {
	described := api.Group{
		Name:       g.name,
		Log:        g.log.Name,
		Partitions: make([]api.GroupPartition, len(g.log.partitions)),
		Members:    slices.AppendSeq([]string{}, maps.Keys(g.members)),
	}
	slices.Sort(described.Members)
	for i := range described.Partitions {
		gp := g.partitionAt(i)
		progress := api.GroupPartition{
			Partition: i,
			Committed: gp.committed,
			Latest:    g.log.partitions[i].staged.latest,
			Lag:       g.lagOf(&gp),
			Unset:     gp.unset,
		}
		if gp.owner != nil {
			progress.Member = &gp.owner.name
		}
		described.Partitions[i] = progress
		described.Lag += progress.Lag
	}
	if g.lent && g.log.countGuests(g.name) > 0 {
		g.log.engine.Guests.ShowGuests(g.log, &described)
	}
	return described
}

// Seek moves a group's offsets. Its members keep their partitions and go on from there.
func (e *Engine) Seek(request *api.SeekRequest) (described *api.Group, err error) {
	if request.To == "" {
		return nil, core.Errorf(core.Invalid,
			`"to" is missing; give "earliest", "latest", an offset, a time or a cursor`)
	}
	to, err := parsePosition("to", request.To)
	if err != nil {
		return nil, err
	}
	l, err := e.lockAndFind(request.Name)
	if err != nil {
		return nil, err
	}
	addresses, err := l.locate(to, request.Partition)
	if err != nil {
		return nil, err
	}
	err = e.store.Do(func(tx *store.Tx) error {
		if l.deleted {
			return l.errDeleted()
		}
		g, err := e.findGroup(tx, &request.GroupTarget)
		err = cmp.Or(err, l.checkNoGuests(request.Group))
		for i := 0; err == nil && i < len(addresses); i++ {
			err = g.checkUnpinned(g.partitions[addresses[i].partition])
		}
		if err == nil {
			g.seek(tx, addresses)
			described = new(g.describe())
		}
		return err
	})
	return described, err
}

// locate resolves a position to an offset in each partition that it covers.
func (l *Log) locate(to position, only *int) (addresses []address, err error) {
	err = l.withSnapshot(to.partitionOf(only), nil, func(s *logSnapshot) error {
		err := s.seekWithin(to)
		for _, c := range s.cursors {
			addresses = append(addresses, address{c.index, c.next})
		}
		return err
	})
	return addresses, err
}

// withEarliest returns an address in each partition: the given one, or else the partition's earliest offset.
func (l *Log) withEarliest(given []address) []address {
	addresses := make([]address, len(l.partitions))
	for i, partition := range l.partitions {
		addresses[i] = address{i, partition.durable.earliest}
	}
	for _, p := range given {
		addresses[p.partition] = p
	}
	return addresses
}

// seek sets committed offsets, and voids all cursors of the group.
func (g *group) seek(tx *store.Tx, addresses []address) {
	g.seeks++
	g.save(tx)
	for _, p := range addresses {
		gp := g.partitions[p.partition]
		gp.formerOwners = nil
		g.move(tx, gp, p.offset)
	}
	g.log.wakeReaders()
}

func checkMemberName(name string) error {
	if name == "" || len(name) > core.MaxNameBytes {
		return core.Errorf(core.Invalid, `"member" is required and has at most %d bytes; `+
			"choose a name that no other running consumer has, such as its host name", core.MaxNameBytes)
	}
	return nil
}

// membership lists the partitions that a member owns, and those of them that it is to hand over. m may be nil.
func (g *group) membership(m *member) *api.Membership {
	answer := &api.Membership{Partitions: []int{}, Handover: []int{}}
	for _, gp := range g.partitions {
		if m != nil && gp.owner == m {
			answer.Partitions = append(answer.Partitions, gp.index)
			if gp.target != m {
				answer.Handover = append(answer.Handover, gp.index)
			}
		}
	}
	return answer
}

func sortedMembers(members map[string]*member, compare func(a, b *member) int) []*member {
	return slices.SortedFunc(maps.Values(members), func(a, b *member) int {
		return cmp.Or(compare(a, b), cmp.Compare(a.name, b.name))
	})
}
