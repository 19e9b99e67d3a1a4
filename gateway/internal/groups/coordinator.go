package groups

import (
	"time"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/internal/memory"
	"github.com/tandem-mq/tandem/internal/reason"
	"github.com/tandem-mq/tandem/logmode"
)

// The limits of coordinated groups, beside core.GroupMembers and protoapi.SubscribedLogs.
const (
	// maxGroups counts the empty ones too.
	maxGroups = 50_000
	// maxGroupBytes and maxServerBytes bound the memory of members, with their metadata and assignments. They leave
	// room in the budget for share groups and transactions.
	maxGroupBytes  = 32 << 20
	maxServerBytes = 64 << 20
	// maxOffers is how many member ids may be handed out and not yet used. Beyond it, the first to expire is dropped.
	maxOffers = 10_000
	// maxTextBytes bounds the name of an instance, a rack, a protocol or its type, and what is kept of a client's.
	maxTextBytes     = 255
	maxMemberIDBytes = maxTextBytes + 64
	maxProtocols     = 32
	// maxMetadataBytes bounds the metadata of one offset.
	maxMetadataBytes = 4096
	// maxRequestOffsets bounds the offsets that one request commits, fetches or deletes.
	maxRequestOffsets = core.TransactionOffsets
	// maxGroupPartitions bounds the partitions of a consumer group, and those that one join adds to a classic one.
	maxGroupPartitions = 100_000

	minSessionTimeout = time.Second
	maxSessionTimeout = 30 * time.Minute
	// linger is how long an empty group is kept without offsets, and so how often one with offsets is looked at.
	linger = 10 * time.Minute
)

// Coordinator is all the groups of one store. The store's write lock guards it.
type Coordinator struct {
	// IsTaken reports whether a share group has that id.
	IsTaken func(id string) bool
	// Config returns one of a group's configs, or "" if it is not set.
	Config func(id, name string) string
	// TokenOf returns the name of an open transaction's token.
	TokenOf func(logmode.TransactionID) string

	store  *store.Store
	logs   *logmode.Engine
	limits *core.Limits
	groups *store.Catalog[struct{}, *group]
	// bytes is the sum of group.bytes, and byToken counts the groups by group.token.
	bytes   int
	byToken map[string]*usage
	offers  offers
	names   logNames
	account *memory.Account

	// sessions says when each member is removed unless it is heard from. A group's deadline is the end of its phase,
	// or of its lingering if it is empty.
	sessions  store.Deadlines[*member, time.Duration]
	deadlines store.Deadlines[*group, time.Duration]
	// nextTick is the uptime at which Tick will be called next, and earlier fires when that must be sooner.
	nextTick time.Duration
	earlier  store.Signal
}

// Open loads the groups, and gives each member a fresh session.
func Open(tx *store.Tx, s *store.Store, logs *logmode.Engine, limits *core.Limits) (*Coordinator, error) {
	c := &Coordinator{
		IsTaken: func(string) bool { return false },
		Config:  func(_, _ string) string { return "" },
		TokenOf: func(logmode.TransactionID) string { return "" },
		byToken: map[string]*usage{},
		store:   s,
		logs:    logs,
		limits:  limits,
		groups:  store.NewCatalog[struct{}, *group]("consumer group"),
		earlier: store.NewSignal(),
	}
	logs.Guests = c
	return c, c.groups.Load(tx, func(definition store.Definition[struct{}]) (*group, error) {
		g := &group{coordinator: c, Definition: definition}
		return g, g.load(tx)
	})
}

// Has reports whether there is a group with that id, here or in some log.
func (c *Coordinator) Has(id string) bool {
	_, exists := c.groups.Get(id)
	return exists || len(c.logs.LogsOfGroup(id)) > 0
}

// find returns the group with an id. If there is none, it returns an empty one that exists only once it is established.
func (c *Coordinator) find(id string) (*group, error) {
	if g, exists := c.groups.Get(id); exists {
		return g, nil
	}
	if err := core.CheckName(id); err != nil {
		return nil, reason.InvalidGroupID.For(core.AsError(err).In("group"))
	}
	return &group{coordinator: c, Definition: store.Definition[struct{}]{Name: id}}, nil
}

// Tick ends the sessions and rebalances that are due, and returns the uptime at which to call it again.
func (c *Coordinator) Tick(tx *store.Tx) time.Duration {
	now := tx.Uptime()
	c.offers.expire(now)
	c.recount()
	for tx.HasTime() {
		if m, due := c.sessions.TakeDue(now); due {
			tx.Spend(m.group.cost() + len(m.logs))
			m.group.expel(tx, m)
		} else if g, due := c.deadlines.TakeDue(now); due {
			tx.Spend(g.cost())
			g.timeOut(tx)
		} else {
			break
		}
	}

	c.nextTick = now + time.Hour
	if _, at, ok := c.sessions.First(); ok {
		c.nextTick = min(c.nextTick, at)
	}
	if _, at, ok := c.deadlines.First(); ok {
		c.nextTick = min(c.nextTick, at)
	}
	return c.nextTick
}

// Earlier fires when Tick must be called sooner than it asked.
func (c *Coordinator) Earlier() store.Signal { return c.earlier }

// tickBy makes sure that Tick is called by that uptime.
func (c *Coordinator) tickBy(at time.Duration) {
	if at < c.nextTick {
		c.nextTick = at
		c.earlier.Send()
	}
}
