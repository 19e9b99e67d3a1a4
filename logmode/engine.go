package logmode

import (
	"cmp"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tidwall/btree"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
)

// The tables of a log's keys in the store. Tables below 0x10 are left to the bridge.
const (
	tableExtent store.Table = 0x10                    // one key for each partition
	tableIndex  store.Table = 0x11 | store.HoldsBatch // a partition's index entries, by last offset

	// The rest belong to the whole log, and are stored under partition 0.
	tableKeyIndexState store.Table = 0x12
	tableKeys          store.Table = 0x13 // the key index, by its generation and then by message key
	tableSuperseded    store.Table = 0x14 // a worklist
	tableTombstones    store.Table = 0x15 // a worklist
	tableGroups        store.Table = 0x16 // by name
	tableGroupState    store.Table = 0x17 // by group id, then members and partitions
	tableEpochs        store.Table = 0x18 // by the restore epoch that has ended
	tableSeeksSeen     store.Table = 0x19 // by group id, then member

	tableClaims     store.Table = 0x1a // a partition's claims, by first offset
	tableClaimSpans store.Table = 0x1b // a partition's spilled spans, by their claim's first offset and their last
	tableWaiting    store.Table = 0x1c // under partition 0: superseded messages that are too young to remove
	tableKept       store.Table = 0x1d // the tombstone at a partition's end, if compaction has removed it
)

// Engine is all the logs of one store.
type Engine struct {
	store  *store.Store
	limits *core.Limits
	logs   *store.Catalog[api.LogSettings, *Log]
	byID   map[store.ResourceID]*Log
	// compressed maps the name of each log with compression to its *logLayout, for use outside the write lock.
	compressed            sync.Map
	retention, compaction *scheduler
	compactWanted         store.Signal
	indexCache            indexCache

	// transactions has the claims of each open transaction.
	transactions map[TransactionID]map[*partition]*claim
	aborts       abortQueue

	// smallTimeBlockBits, if set, replaces timeBlockBits, so that a test reaches many blocks with few messages.
	smallTimeBlockBits int

	// nextReadAhead is the one reader whose next page is to be read ahead.
	nextReadAhead   atomic.Pointer[Reader]
	readAheadWanted store.Signal

	changes store.Changes[*Log]
	// Configured, if set, is called when a log has been created or its settings have changed.
	Configured func(*store.Tx, *Log)

	// Guests, if set, knows the members that another protocol's coordinator has in the groups.
	Guests Guests
	// groupsByName has the groups of all logs, by group.nameKey.
	groupsByName  btree.Map[string, *group]
	pending       pendingOffsets
	layoutChanges uint64

	// activeGroups holds the groups that have members, ordered by group.due.
	activeGroups *btree.BTreeG[*group]
	// nextTick is the uptime at which Tick will be called next, and earlier fires when that must be sooner.
	nextTick time.Duration
	earlier  store.Signal
}

// Log is one log. The write lock guards its fields, except those that are atomic or say otherwise.
type Log struct {
	engine *Engine
	store.Definition[api.LogSettings]
	partitions []*partition
	keyIndex   keyIndex
	groups     btree.Map[string, *group]
	deleted    bool

	// restoreEpoch is 0 until the log is restored from a backup. epochEnds has, for each earlier epoch, the next offset
	// of each partition at the restore that ended it. Neither changes while a server runs. See epoch.go.
	restoreEpoch store.ResourceID
	epochEnds    map[store.ResourceID][]int64

	// defined completes when the log's settings are on disk.
	defined store.Ticket
	// settingsVersion counts changes of the settings, so that background work can tell that its plan is out of date.
	settingsVersion uint64

	// partitioner has its own lock.
	partitioner stickyPartitioner
	// smallBatches collects the records of the partitions that get only a few in one journal entry.
	smallBatches store.Packer
	// newest is the time of the last append, or 0 if there has been none since the server started.
	newest int64

	// reads counts the reads and polls that have begun, reading those under way, and served their messages.
	reads, reading, served atomic.Int64
	used                   store.LastUse
	changeMark             store.ChangeMark
	// oldestProducer is a lower bound on the times at which the remembered producers last appended.
	oldestProducer atomic.Int64

	// rewriteMu is held by whoever changes stored index entries, from taking a snapshot until the change is on disk.
	// It is taken before the write lock. Appends only add entries, so they do not need it.
	rewriteMu sync.Mutex
	// mayBeTooLarge is set if the log has changed since retention last looked at its size.
	mayBeTooLarge atomic.Bool
	// changed is closed when readers have something new to see. It is nil while none waits.
	changed chan struct{}
}

// Open loads the logs.
func Open(tx *store.Tx, s *store.Store, limits *core.Limits) (*Engine, error) {
	e := &Engine{
		store:           s,
		limits:          limits,
		logs:            store.NewCatalog[api.LogSettings, *Log]("log"),
		byID:            map[store.ResourceID]*Log{},
		retention:       newScheduler(),
		compaction:      newScheduler(),
		compactWanted:   store.NewSignal(),
		transactions:    map[TransactionID]map[*partition]*claim{},
		aborts:          abortQueue{wanted: store.NewSignal()},
		readAheadWanted: store.NewSignal(),
		activeGroups:    newActiveGroups(),
		earlier:         store.NewSignal(),
	}
	tx.AddHolders(batchHolders{e})
	return e, e.logs.Load(tx, func(definition store.Definition[api.LogSettings]) (*Log, error) {
		definition.Settings = definition.Settings.WithDefaults()
		l := e.newLog()
		l.Definition = definition
		e.byID[l.ID] = l
		l.applySettings()
		l.noteSettings()
		for _, p := range l.partitions {
			if err := p.load(tx); err != nil {
				return nil, err
			}
		}
		return l, errors.Join(l.keyIndex.load(tx), l.loadGroups(tx), l.loadEpochs(tx))
	})
}

func (e *Engine) newLog() *Log {
	l := &Log{engine: e}
	l.keyIndex = keyIndex{
		log:        l,
		superseded: worklist{table: tableSuperseded},
		tombstones: worklist{table: tableTombstones},
	}
	return l
}

// Find returns a log, or an error that says how to create it. Call it under the write lock.
func (e *Engine) Find(name string) (*Log, error) { return e.logs.Find(name) }

// lockAndFind is Find for a caller that does not hold the write lock.
func (e *Engine) lockAndFind(name string) (l *Log, err error) {
	ticket, err := e.store.Inspect(func(*store.Tx) (err error) {
		l, err = e.Find(name)
		return err
	})
	if err != nil {
		return nil, cmp.Or(ticket.Wait(), err)
	}
	return l, nil
}

// All yields every log, by name.
func (e *Engine) All(yield func(string, *Log) bool) { e.logs.Ascend("", yield) }

// Ascend visits the logs from a name on.
func (e *Engine) Ascend(from string, visit func(string, *Log) bool) { e.logs.Ascend(from, visit) }

// applySettings adds the partitions that the settings call for, and publishes what compression needs to know.
func (l *Log) applySettings() {
	l.partitions = slices.Grow(l.partitions, *l.Settings.Partitions-len(l.partitions))
	for index := len(l.partitions); index < *l.Settings.Partitions; index++ {
		l.partitions = append(l.partitions, &partition{log: l, index: index})
	}
	l.wakeReaders() // a waiting poll takes up the new partitions
	l.publishLayout()
}

// Delete removes the log. Its space comes back in the background.
func (l *Log) Delete(tx *store.Tx) {
	for _, p := range l.partitions {
		p.closeIndexEntry(tx)
		p.forgetClaims()
	}
	l.deleted = true
	l.noteCounts()
	l.noteSettings()
	l.publishLayout()
	for _, g := range l.groups.Values() {
		g.unlist()
	}
	delete(l.engine.byID, l.ID)
	l.engine.logs.Remove(tx, l.Definition)
	tx.OnDurable(l.wakeReaders)
	tx.OnDurable(l.wakeAllFetches)
}

// List describes one page of logs.
func (e *Engine) List(request *api.ListRequest) *api.List[api.Log] {
	return api.Page(request, e.logs, (*Log).Describe)
}

// Describe returns the log's settings and staged counts.
func (l *Log) Describe() api.Log {
	stats := api.LogStats{Partitions: make([]api.PartitionStats, len(l.partitions))}
	for i, p := range l.partitions {
		stats.Messages += p.staged.messages
		stats.Bytes += p.staged.bytes
		stats.Partitions[i] = api.PartitionStats{Partition: i, Earliest: p.staged.earliest, Latest: p.staged.latest}
		if p.staged.isHeld() {
			stats.Partitions[i].Stable = new(p.staged.stable())
		}
	}
	identity := api.Identity{Name: l.Name, Created: core.Time(l.Created)}
	return api.Log{Identity: identity, LogSettings: l.Settings, Stats: stats}
}

// key makes a store key in one of the tables that belong to the whole log.
func (l *Log) key(table store.Table, numbers ...uint64) string {
	return store.Key(l.ID, 0, table, numbers...)
}

func (l *Log) checkPartition(index int64) error {
	if index < 0 || index >= int64(len(l.partitions)) {
		return l.errNoPartition(index, len(l.partitions))
	}
	return nil
}

func (l *Log) errNoPartition(index int64, count int) error {
	return core.Errorf(core.Invalid, "log %q has no partition %d; use one from 0 to %d", l.Name, index, count-1)
}

func (l *Log) errDeleted() error {
	return core.Errorf(core.NotFound, "log %q has been deleted; create it again and read from its start", l.Name)
}

// AwaitChange returns a channel that is closed when readers have something new to see. Call it under the write lock.
func (l *Log) AwaitChange() <-chan struct{} {
	if l.changed == nil {
		l.changed = make(chan struct{})
	}
	return l.changed
}

func (l *Log) wakeReaders() {
	if l.changed != nil {
		close(l.changed)
		l.changed = nil
	}
}

// update takes the write lock to apply work that was planned outside it, and waits for the sync.
// It fails if the log has been deleted in the meantime.
func (l *Log) update(apply func(*store.Tx)) error {
	return l.engine.store.Do(func(tx *store.Tx) error {
		if l.deleted {
			return l.errDeleted()
		}
		apply(tx)
		return nil
	})
}
