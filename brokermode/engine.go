// Package brokermode owns queues (priorities, leases, retries, dead letters) and
// exchanges, whose router returns destinations and delivers nothing.
//
// It holds rules only. Its memory is guarded by the store's writer turn, and
// time comes from the turn.
//
// The unit of bookkeeping is the parcel: messages of one batch that are in the
// same state. Each parcel is one key, in the table of its state. An operation
// on some of a parcel's messages splits them off into a parcel of their own, so
// cost follows calls and not messages, and no message is ever in two states.
package brokermode

import (
	"time"

	"github.com/tandem-mq/tandem/brokermode/internal/routing"
	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
)

// A queue's tables. Their keys go on with the table's epoch, which a purge
// moves past all that is in it. Tables below 0x10 are left to the bridge.
const (
	tableSummary store.Table = 0x10
	tableReady   store.Table = 0x11 | store.HoldsBatch // by priority, then first seq
	tableHeld    store.Table = 0x12 | store.HoldsBatch // by first seq
	tableDelayed store.Table = 0x13 | store.HoldsBatch // by due time, then first seq
	tableDead    store.Table = 0x14 | store.HoldsBatch // by time of death, then first seq
	tableBlocked store.Table = 0x15 | store.HoldsBatch // by order group, then first seq
	tableGroups  store.Table = 0x16                    // by order group: where its blocked parcels start
	tableExpiry  store.Table = 0x17                    // by expiry, then first seq: the parcel's key
	tableEnd                 = 0x18
)

// Engine is all the queues of one store.
type Engine struct {
	store  *store.Store
	limits *core.Limits
	queues *store.Catalog[api.QueueSettings, *Queue]
	byID   map[store.ResourceID]*Queue

	// stocked has the queues that may have something to deliver, and temporary those with an idle_timeout.
	stocked, temporary nameIndex
	// audiences has the calls that wait on each pattern, and audiencePatterns finds them by a queue's name.
	audiences        map[string]*audience
	audiencePatterns routing.Trie[*audience]
	visits           map[visitor]visit
	// unsaved has the queues with parcels whose keys are behind, and unsavedParcels about how many those are.
	unsaved        []*Queue
	unsavedParcels int
	changes        store.Changes[*Queue]
	// restored is the cohort of all leases from before the start, since nothing says who had which.
	restored cohort
	// pinnedReceipts counts the messages that prepared transactions hold.
	pinnedReceipts int
	// firstDelivery is where new messages start to count. It differs after each restore, since seqs
	// are then given out again, and a receipt from before must not settle another message.
	firstDelivery uint32
	// turns numbers waiters and deliveries, so that both are served in turn.
	turns uint64

	// timers and alarms order the queues that have something to do by when: at an uptime, and at a time of day.
	timers store.Deadlines[*Queue, time.Duration]
	alarms store.Deadlines[*Queue, int64]
	// closing has the closed subscriptions whose leases were too many to end in one turn.
	closing []*Subscription
	// armed is when the driver will call Tick next.
	armed   time.Duration
	earlier store.Signal

	// DeleteIdle is called for a queue whose idle_timeout has passed, since bindings may have to go with it.
	// If it leaves the queue, it is called again in a later turn.
	DeleteIdle func(*store.Tx, *Queue)
	// Configured, if set, is called when a queue has been made or its settings changed.
	Configured func(*store.Tx, *Queue)
}

// Open loads the queues. Each lease starts afresh.
func Open(tx *store.Tx, s *store.Store, limits *core.Limits) (*Engine, error) {
	e := &Engine{
		store: s, limits: limits, queues: store.NewCatalog[api.QueueSettings, *Queue]("queue"),
		byID: map[store.ResourceID]*Queue{}, earlier: store.NewSignal(),
		stocked: newNameIndex(), temporary: newNameIndex(), audiences: map[string]*audience{}, visits: map[visitor]visit{},
	}
	tx.AddHolders(newParcelHolders(e))
	if era := tx.Era(); era != 0 {
		e.firstDelivery = 1<<30 + uint32(era%(1<<31))
	}
	return e, e.queues.Load(tx, func(definition store.Definition[api.QueueSettings]) (*Queue, error) {
		definition.Settings = definition.Settings.WithDefaults()
		q := e.newQueue(tx, definition)
		return q, q.load(tx)
	})
}

// Find returns a queue, or an error that says how to create it.
func (e *Engine) Find(name string) (*Queue, error) { return e.queues.Find(name) }

// All yields every queue, by name.
func (e *Engine) All(yield func(string, *Queue) bool) { e.queues.Ascend("", yield) }

// Ascend visits the queues from a name on.
func (e *Engine) Ascend(from string, visit func(string, *Queue) bool) { e.queues.Ascend(from, visit) }

// Put creates a queue or changes its settings.
func (e *Engine) Put(tx *store.Tx, edit *api.QueueEdit) (*api.Queue, error) {
	q, err := e.queues.Find(edit.Name)
	isNew := err != nil
	if isNew && edit.Patch {
		return nil, err
	}
	var current api.QueueSettings
	if !isNew {
		current = q.Settings
	}
	settings := api.Apply(&edit.Edit, edit.QueueSettings, current).WithDefaults()
	if err := settings.Check(); err != nil {
		return nil, err
	}
	storable, err := e.queues.Check(settings)
	if err != nil {
		return nil, err
	}
	if !isNew && *settings.Ordered != *current.Ordered && !q.isEmpty(tx) {
		return nil, core.Errorf(core.Conflict, "ordered: queue %q has messages, dead ones included; drain or purge it before you change this", q.Name)
	}
	if isNew {
		q = e.newQueue(tx, e.queues.Define(tx, edit.Name, settings))
	}
	if isNew || len(edit.Given) > 0 {
		q.advance(tx)
		q.configure(tx, settings)
		e.queues.Put(tx, q.Definition, storable, q)
	}
	described := q.Describe(tx)
	described.New = isNew
	return &described, nil
}

func (q *Queue) configure(tx *store.Tx, settings api.QueueSettings) {
	before := q.Settings
	q.Settings = settings
	if before.IdleTimeout == nil || settings.IdleTimeout == nil || *before.IdleTimeout != *settings.IdleTimeout {
		q.followIdleTimeout(tx)
	}
	if *before.Paused && q.readyCount() > 0 {
		// Patterns have passed the queue over.
		q.stock()
		for priority := range q.fresh {
			q.fresh[priority].add(1, q.nextSeq-1)
		}
	}
	q.markDirty(tx) // waiters and timers follow the new settings
	if q.engine.Configured != nil {
		q.engine.Configured(tx, q)
	}
}

// List describes one page of queues.
func (e *Engine) List(tx *store.Tx, request *api.ListRequest) *api.List[api.Queue] {
	return api.Page(request, e.queues, func(q *Queue) api.Queue { return q.Describe(tx) })
}

// selector is the queues that a receive or an ack covers: one by name, or all that match a pattern.
type selector struct {
	name    string
	pattern *core.Pattern
}

func parseSelector(name string) (selector, error) {
	if !core.HasWildcard(name) {
		return selector{name: name}, core.CheckName(name)
	}
	pattern, err := core.ParsePattern(name)
	return selector{name: name, pattern: &pattern}, err
}

func (s selector) covers(q *Queue) bool {
	if s.pattern == nil {
		return q.Name == s.name
	}
	return s.pattern.Match(q.Name)
}

// named returns the selector's one queue, or nil for a pattern.
func (e *Engine) named(s selector) (*Queue, error) {
	if s.pattern != nil {
		return nil, nil
	}
	return e.queues.Find(s.name)
}
