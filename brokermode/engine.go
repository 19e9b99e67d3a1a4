package brokermode

import (
	"time"

	"github.com/tandem-mq/tandem/brokermode/internal/trie"
	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
)

// Engine is all the queues of one store.
type Engine struct {
	store  *store.Store
	limits *core.Limits
	queues *store.Catalog[api.QueueSettings, *Queue]
	byID   map[store.ResourceID]*Queue

	// nonEmpty has the queues that may have something to deliver, and temporary those with an idle_timeout.
	nonEmpty, temporary nameIndex
	// waitersByPattern has the calls that wait on each pattern, and waitedPatterns finds them by a queue's name.
	waitersByPattern map[string]*patternWaiters
	waitedPatterns   trie.Trie[*patternWaiters]
	// patternUses has the last call by each recent pattern, which keeps temporary queues from being deleted.
	patternUses map[patternUser]patternUse
	// unsaved has the queues with parcels whose keys are out of date, and unsavedParcels about how many such
	// parcels there are.
	unsaved        []*Queue
	unsavedParcels int
	changes        store.Changes[*Queue]
	// restored is the cohort of all leases from before the restart, since who held which is not stored.
	restored cohort
	// pinnedReceipts counts the messages that prepared transactions hold.
	pinnedReceipts int
	// followerLeases counts the leased messages of all the queues that follow a log. Consumers can make such queues
	// without managing anything, so together they get only as many leases as one other queue.
	followerLeases int
	// firstDelivery is where the delivery counts of new messages start. It depends on the restore epoch: after a
	// restore, seqs are given out again, and an old receipt must not settle a new message.
	firstDelivery uint32
	// logicalTime is a counter that orders events: when a waiter came, when a queue was served, when a lease began.
	logicalTime uint64

	// These order the queues by when they next need advance. Leases run by uptime, whereas delays and TTLs run by
	// the wall clock.
	uptimeTimers store.Deadlines[*Queue, time.Duration]
	wallTimers   store.Deadlines[*Queue, int64]
	// closing has the closed subscriptions with too many leases to end in one hold of the write lock.
	closing []*Subscription
	// armed is the uptime at which the caller will next call Tick, and earlier asks it to come sooner.
	armed   time.Duration
	earlier store.Signal

	// DeleteIdle must be set. It is called to delete a queue whose idle_timeout has passed, since bindings may have
	// to go with it. If it leaves the queue, a later Tick calls it again.
	DeleteIdle func(*store.Tx, *Queue)
	// Configured, if set, is called when a queue has been made or its settings changed.
	Configured func(*store.Tx, *Queue)
}

// Open loads the queues. Each lease starts afresh.
func Open(tx *store.Tx, s *store.Store, limits *core.Limits) (*Engine, error) {
	e := &Engine{
		store:            s,
		limits:           limits,
		queues:           store.NewCatalog[api.QueueSettings, *Queue]("queue"),
		byID:             map[store.ResourceID]*Queue{},
		nonEmpty:         newNameIndex(),
		temporary:        newNameIndex(),
		waitersByPattern: map[string]*patternWaiters{},
		patternUses:      map[patternUser]patternUse{},
		earlier:          store.NewSignal(),
	}
	tx.AddHolders(newParcelHolders(e))
	if restoreEpoch := tx.Era(); restoreEpoch != 0 {
		e.firstDelivery = 1<<30 + uint32(restoreEpoch%(1<<31))
	}
	err := e.queues.Load(tx, func(definition store.Definition[api.QueueSettings]) (*Queue, error) {
		definition.Settings = definition.Settings.WithDefaults()
		q := e.newQueue(tx, definition)
		return q, q.load(tx)
	})
	return e, err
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
	if isFollowerName(edit.Name) {
		if err := checkFollowerEdit(edit.Name, q, settings); err != nil {
			return nil, err
		}
	}
	storable, err := e.queues.Check(settings)
	if err != nil {
		return nil, err
	}
	if !isNew && *settings.Ordered != *current.Ordered && !q.isEmpty(tx) {
		return nil, core.Errorf(core.Conflict, "ordered: queue %q has messages, dead ones included; "+
			"drain or purge it before you change this", q.Name)
	}
	if err := tx.RequireFormatFor(edit.Name); err != nil {
		return nil, err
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
		// Receives by pattern and filtered consumers have skipped the queue while it was paused.
		q.listNonEmpty()
		for priority := range q.newlyReady {
			addBounded(&q.newlyReady[priority], 1, q.nextSeq-1)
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
