// Package shares coordinates share groups, whose members take a log's messages one by one, as from a queue. It also
// keeps the configs of groups of every kind (configs.go).
//
// A share group's state in a log is a queue that follows the log; see package followers. Those queues and the configs
// are all that is stored. A group exists while it has such a queue, a member or a session.
//
// A member (membership.go) is a client that heartbeats. Its subscription makes the queues. Every member is assigned
// every partition of its logs, since leases already keep members from getting the same message. So nothing is ever
// revoked, and no member waits for another.
//
// A session (session.go) is a client that fetches and settles messages (fetch.go, acks.go). It holds the leases, and
// lists the partitions to fetch from, which each request may change. Its requests are numbered. A client that loses an
// answer therefore begins a new session, and that ends the old one's leases, as does the end of its connection.
//
// Members and sessions are only in memory. After a restart their clients are told so, and join again.
//
// A caller must be allowed an action on all the group's logs to do it to the group: to consume them to join it, to
// view them to describe it, and to manage them to change it (admin.go). A member or a session answers only to the
// token that began it.
package shares

import (
	"time"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/gateway/internal/followers"
	"github.com/tandem-mq/tandem/internal/memory"
	"github.com/tandem-mq/tandem/internal/protoapi"
	"github.com/tandem-mq/tandem/internal/reason"
	"github.com/tandem-mq/tandem/logmode"
)

// kind is in the names of the groups' queues.
const kind = "share"

const (
	// groupLogs bounds the logs that a group has consumed, and also those that its members subscribe to.
	groupLogs = 1024
	// groupPartitions bounds the partitions of a group when it takes on a log, and those of a session or a request.
	groupPartitions = 1 << 15
	// clientTextBytes bounds a member's id, its rack and its client's name.
	clientTextBytes = 255
	// clientsBytes bounds the memory of all members and sessions together, and groupBytes that of one group's.
	clientsBytes = 32 << 20
	groupBytes   = 8 << 20
	// tokenBytes bounds that of one named token's, so that it leaves room for the others.
	tokenBytes = clientsBytes / 2
	// clientBytes is about what a member or a session takes before its lists.
	clientBytes = 2 << 10
)

// ConsumerGroups is the groups of the other kinds, which take their ids from the same set.
type ConsumerGroups interface {
	Has(id string) bool
	// LogsOf lists the logs that a group has offsets in or subscribes to.
	LogsOf(id string) []string
}

// Coordinator is all the share groups of one store. The store's write lock guards it.
type Coordinator struct {
	store     *store.Store
	logs      *logmode.Engine
	followers *followers.Set
	others    ConsumerGroups
	limits    *core.Limits
	configs   *store.Catalog[configValues, store.Definition[configValues]]

	groups map[string]*group
	// byConnection has the sessions whose last fetch came by each connection.
	byConnection map[string]map[*session]struct{}
	// bytes is about the memory of all members and sessions, and byToken that of each token's.
	bytes   int
	byToken map[string]int
	account *memory.Account

	// expiries has each member and session, by the uptime at which it is taken for gone.
	expiries store.Deadlines[client, time.Duration]
	// nextTick is the uptime at which Tick will be called next, and earlier fires when that must be sooner.
	nextTick time.Duration
	earlier  store.Signal
}

// client is a member or a session.
type client interface{ end(*store.Tx) }

type group struct {
	*Coordinator
	id string
	// epoch rises whenever a member comes or goes, or what one is assigned changes.
	epoch int32
	// queues has the group's queue on each log, by the log's name.
	queues map[string]*followers.Follower
	// members and sessions are by the member's id. subscribers counts the members that want each log.
	members     map[string]*member
	sessions    map[string]*session
	subscribers map[string]int
	// ownBytes is its part of Coordinator.bytes.
	ownBytes int
}

// Open loads the configs, and finds the groups by their queues.
func Open(
	tx *store.Tx, s *store.Store, logs *logmode.Engine, set *followers.Set, others ConsumerGroups, limits *core.Limits,
) (*Coordinator, error) {
	c := &Coordinator{
		store: s, logs: logs, followers: set, others: others, limits: limits,
		configs:      store.NewCatalog[configValues, store.Definition[configValues]](configsNoun),
		groups:       map[string]*group{},
		byToken:      map[string]int{},
		byConnection: map[string]map[*session]struct{}{},
		earlier:      store.NewSignal(),
	}
	for _, f := range set.All {
		if f.Kind == kind {
			c.group(f.Group).queues[f.Log.Name] = f
		}
	}
	return c, c.configs.Load(tx, loadConfigs)
}

// CountIn charges the members and sessions to an account. Call it before there are any.
func (c *Coordinator) CountIn(account *memory.Account) { c.account = account }

// Has reports whether there is a share group with that id.
func (c *Coordinator) Has(id string) bool { return c.groups[id] != nil }

// group finds or adds a group. One that is left empty must be passed to dropIfEmpty.
func (c *Coordinator) group(id string) *group {
	g := c.groups[id]
	if g == nil {
		g = &group{
			Coordinator: c, id: id,
			queues:      map[string]*followers.Follower{},
			members:     map[string]*member{},
			sessions:    map[string]*session{},
			subscribers: map[string]int{},
		}
		c.groups[id] = g
	}
	return g
}

func (g *group) dropIfEmpty() {
	if len(g.queues)+len(g.members)+len(g.sessions) == 0 && g.groups[g.id] == g {
		delete(g.groups, g.id)
	}
}

// find returns a group that exists.
func (c *Coordinator) find(id string) (*group, error) {
	if err := c.checkID(id); err != nil {
		return nil, err
	}
	g := c.groups[id]
	if g == nil {
		return nil, reason.GroupNotFound.Errorf(core.NotFound, "there is no share group %q; join it to make it", id)
	}
	return g, nil
}

// checkID refuses an id that no share group can have at present. One that exists keeps its id even if a native group
// takes it too, which that may do in any log.
func (c *Coordinator) checkID(id string) error {
	if err := core.CheckName(id); err != nil {
		return reason.InvalidGroupID.For(err)
	}
	if !c.Has(id) && c.others.Has(id) {
		return reason.GroupNotFound.Errorf(core.Conflict,
			"group %q is a consumer group, not a share group; choose another id", id)
	}
	return nil
}

// check refuses a caller unless allowed returns nil for each log that the group has consumed or subscribes to. The
// error names no log, since the caller may not be allowed to know it.
func (g *group) check(action string, allowed func(log string) error) error {
	for log := range g.queues {
		if allowed(log) != nil {
			return errForbidden(g.id, action)
		}
	}
	for log := range g.subscribers {
		if g.queues[log] == nil && allowed(log) != nil {
			return errForbidden(g.id, action)
		}
	}
	return nil
}

func errForbidden(id, action string) error {
	return reason.GroupForbidden.Errorf(core.Forbidden, "the token lacks the action %q for a log of group %q; "+
		"ask the admin to allow it, or use another group", action, id)
}

// follow returns the group's queue on a log, and makes it as the configs say if there is none.
func (g *group) follow(tx *store.Tx, log *logmode.Log) (*followers.Follower, error) {
	if f := g.queues[log.Name]; f != nil {
		return f, nil
	}
	partitions := *log.Settings.Partitions
	for _, f := range g.queues {
		partitions += f.Partitions()
	}
	if len(g.queues) >= groupLogs || partitions > groupPartitions {
		return nil, reason.GroupFull.Errorf(core.Conflict, "share group %q cannot take on log %q, since a group has "+
			"at most %d logs and %d partitions; delete its offsets in others",
			g.id, log.Name, groupLogs, groupPartitions)
	}

	configs := g.configsOf(g.id)
	settings := api.QueueSettings{Lease: new(configs.lease()), MaxAttempts: new(configs.number(deliveryLimit))}
	f, err := g.followers.Add(tx, log, kind, g.id, settings, configs.start(tx.Now()))
	if err != nil {
		return nil, reason.GroupFull.For(err)
	}
	g.queues[log.Name] = f
	return f, nil
}

// Forget is called when a follower has been deleted.
func (c *Coordinator) Forget(f *followers.Follower) {
	if f.Kind == kind {
		g := c.groups[f.Group]
		delete(g.queues, f.Log.Name)
		g.dropIfEmpty()
	}
}

// hasRoom reports whether the members and sessions may take that many more bytes.
func (g *group) hasRoom(caller protoapi.Caller, bytes int) bool {
	fitsToken := caller.IsAdmin() || g.byToken[caller.Token()]+bytes <= tokenBytes
	return bytes <= 0 || fitsToken && g.bytes+bytes <= clientsBytes && g.ownBytes+bytes <= groupBytes
}

func (g *group) charge(token string, bytes int) {
	g.bytes += bytes
	g.ownBytes += bytes
	g.account.Set(g.bytes)
	g.byToken[token] += bytes
	if g.byToken[token] == 0 {
		delete(g.byToken, token)
	}
}

// expireAfter ends a member or a session if it is not heard from for that long.
func (c *Coordinator) expireAfter(tx *store.Tx, who client, silence time.Duration) {
	at := tx.Uptime() + silence
	c.expiries.Set(who, at)
	if at < c.nextTick {
		c.nextTick = at
		c.earlier.Send()
	}
}

// Tick ends the members and sessions that have gone silent, and returns the uptime at which to call it again.
func (c *Coordinator) Tick(tx *store.Tx) time.Duration {
	for tx.HasTime() {
		who, isDue := c.expiries.TakeDue(tx.Uptime())
		if !isDue {
			break
		}
		tx.Spend(1)
		who.end(tx)
	}
	c.nextTick = tx.Uptime() + time.Hour
	if _, at, ok := c.expiries.First(); ok {
		c.nextTick = min(c.nextTick, at)
	}
	return c.nextTick
}

// Earlier fires when Tick must be called sooner than it asked.
func (c *Coordinator) Earlier() store.Signal { return c.earlier }
