package logmode

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
)

// group is a consumer group: a committed offset and an owner for each partition.
type group struct {
	log  *Log
	name string
	id   store.ResourceID
	// seeks counts the group's seeks. A cursor from before the last one is void.
	seeks   uint64
	slots   []*slot
	members map[string]*member
	// balanced is set once the slots have their heirs. See catchUp.
	balanced bool
	// due is a time before which no session ends. Only setDue changes it.
	due time.Duration
	// changed completes when the group's last change is on disk.
	changed store.Ticket
	deleted bool
}

// slot is a group's state in one partition.
type slot struct {
	index     int
	committed int64
	// owner reads it now, and heir is who should. Both are nil only while the group is empty.
	owner, heir *member
	// past tells a former owner who repeats a commit from one who makes a late one.
	past []handover
	// pins counts the prepared transactions that will commit it.
	pins int
}

// handover is where a member left a partition.
type handover struct {
	member    string
	committed int64
}

type member struct {
	name     string
	session  time.Duration
	deadline time.Duration
	// polling counts its polls and subscriptions under way, which keep it alive.
	polling int
	// polls numbers them, so that an abandoned one hands nothing over behind a newer one's back.
	polls uint64
	// seeksSeen is the group's count of seeks when the member last polled.
	seeksSeen uint64
}

// firstSeek is the seek that places a new group. No member can have read anything before it.
const firstSeek = 1

// notePoll records that a member reads from where the last seek has put the group.
func (g *group) notePoll(tx *store.Tx, m *member) {
	if m.seeksSeen != g.seeks {
		m.seeksSeen = g.seeks
		g.saveSeeksSeen(tx, m)
	}
}

// missedSeek reports that all that the member has read is from before the last seek.
func (g *group) missedSeek(m *member) bool { return m.seeksSeen != g.seeks }

func (l *Log) newGroup(name string, id store.ResourceID) *group {
	g := &group{log: l, name: name, id: id, members: map[string]*member{}, due: notDue}
	g.addSlots()
	l.groups.Set(name, g)
	return g
}

func (g *group) addSlots() {
	for index := len(g.slots); index < len(g.log.partitions); index++ {
		g.slots = append(g.slots, &slot{index: index})
	}
}

// slotAt is a copy of a partition's slot, which may be one that the group has yet to add.
func (g *group) slotAt(index int) slot {
	if index < len(g.slots) {
		return *g.slots[index]
	}
	return slot{index: index}
}

// findGroup also ends the sessions that have run out.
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
		return nil, core.Errorf(core.NotFound, "log %[1]q has no group %[2]q; a first poll creates it: POST /v1/logs/%[1]s/groups/%[2]s/poll", l.Name, target.Group)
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
		// Past the bound a group is shown as its last use or timer left it.
		if work < groupWork && (g.hasSessionDue(tx) || g.needsRebalance() && len(g.members) > 0) {
			work += g.work()
			g.catchUp(tx)
		}
		return g.describe()
	}), nil
}

// DeleteGroup forgets a group's offsets and members. A member that polls again starts a new one.
func (e *Engine) DeleteGroup(tx *store.Tx, request *api.GroupTarget) (*api.Deleted, error) {
	g, err := e.findGroup(tx, request)
	if err == nil {
		err = g.checkUnpinned(g.slots...)
	}
	if err != nil {
		return nil, err
	}
	g.remove(tx)
	return &api.Deleted{Deleted: g.name}, nil
}

func (g *group) checkUnpinned(slots ...*slot) error {
	for _, s := range slots {
		if s.pins > 0 {
			return core.Errorf(core.Conflict, "a prepared transaction holds partition %d of group %q; commit it or roll it back first (GET /v1/transactions lists it)", s.index, g.name)
		}
	}
	return nil
}

func (g *group) describe() api.Group {
	described := api.Group{
		Name: g.name, Log: g.log.Name, Partitions: make([]api.GroupPartition, len(g.log.partitions)),
		Members: slices.AppendSeq([]string{}, maps.Keys(g.members)),
	}
	slices.Sort(described.Members)
	for i := range described.Partitions {
		s := g.slotAt(i)
		progress := api.GroupPartition{Partition: i, Committed: s.committed, Latest: g.log.partitions[i].staged.latest, Lag: g.lagOf(&s)}
		if s.owner != nil {
			progress.Member = &s.owner.name
		}
		described.Partitions[i], described.Lag = progress, described.Lag+progress.Lag
	}
	return described
}

// Seek moves a group's offsets. Its members keep their partitions and go on from there.
func (e *Engine) Seek(request *api.SeekRequest) (described *api.Group, err error) {
	if request.To == "" {
		return nil, core.Errorf(core.Invalid, `"to" is missing; give "earliest", "latest", an offset, a time or a cursor`)
	}
	to, err := parsePosition("to", request.To)
	if err != nil {
		return nil, err
	}
	l, err := e.open(request.Name)
	if err != nil {
		return nil, err
	}
	places, err := l.locate(to, request.Partition)
	if err != nil {
		return nil, err
	}
	err = e.store.Do(func(tx *store.Tx) error {
		if l.deleted {
			return l.errDeleted()
		}
		g, err := e.findGroup(tx, &request.GroupTarget)
		for i := 0; err == nil && i < len(places); i++ {
			err = g.checkUnpinned(g.slots[places[i].partition])
		}
		if err == nil {
			g.seek(tx, places)
			described = new(g.describe())
		}
		return err
	})
	return described, err
}

// locate resolves a position to an offset in each partition that it covers.
func (l *Log) locate(to position, only *int) (places []place, err error) {
	err = l.inspect(to.partitionOf(only), nil, func(s *sight) error {
		err := s.seekWithin(to)
		for _, t := range s.tracks {
			places = append(places, place{t.index, t.next})
		}
		return err
	})
	return places, err
}

// withEarliest has a place for each partition: the given one, or else its earliest offset.
func (l *Log) withEarliest(given []place) []place {
	places := make([]place, len(l.partitions))
	for i, partition := range l.partitions {
		places[i] = place{i, partition.durable.earliest}
	}
	for _, p := range given {
		places[p.partition] = p
	}
	return places
}

func (g *group) seek(tx *store.Tx, places []place) {
	g.seeks++
	g.save(tx)
	for _, p := range places {
		s := g.slots[p.partition]
		s.committed, s.past = p.offset, nil
		g.saveSlot(tx, s)
	}
	g.log.wakeReaders()
}

func checkMemberName(name string) error {
	if name == "" || len(name) > core.MaxNameBytes {
		return core.Errorf(core.Invalid, `"member" is required and has at most %d bytes; choose a name that no other running consumer has, such as its host name`, core.MaxNameBytes)
	}
	return nil
}

func (g *group) membership(m *member) *api.Membership {
	answer := &api.Membership{Partitions: []int{}, Handover: []int{}}
	for _, s := range g.slots {
		if m != nil && s.owner == m {
			answer.Partitions = append(answer.Partitions, s.index)
			if s.heir != m {
				answer.Handover = append(answer.Handover, s.index)
			}
		}
	}
	return answer
}

func sortedMembers(members map[string]*member, before func(a, b *member) int) []*member {
	return slices.SortedFunc(maps.Values(members), func(a, b *member) int { return cmp.Or(before(a, b), cmp.Compare(a.name, b.name)) })
}
