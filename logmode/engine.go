// Package logmode owns logs: partitions, offsets and reads.
//
// It holds rules only. Its memory is guarded by the store's writer turn, and
// time comes from the turn. Readers copy a partition's durable extent in a
// turn, then read a snapshot outside it.
package logmode

import (
	"slices"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
)

// A log's tables. Tables below 0x10 are left to the bridge.
const (
	tableExtent store.Table = 0x10                    // one key a partition
	tableRefs   store.Table = 0x11 | store.HoldsBatch // by last offset
)

// Engine is all the logs of one store.
type Engine struct {
	store  *store.Store
	limits *core.Limits
	logs   *store.Catalog[api.LogSettings, *Log]
}

// Log is one log.
type Log struct {
	engine *Engine
	store.Definition[api.LogSettings]
	partitions []*partition
	// defined completes when the log's settings are on disk.
	defined store.Ticket
	deleted bool
	// spread is the partition that the next keyless message goes to.
	spread int
	// changed is closed when readers have something new to see. It is nil while none waits.
	changed chan struct{}
}

// Open loads the logs.
func Open(tx *store.Tx, s *store.Store, limits *core.Limits) (*Engine, error) {
	e := &Engine{store: s, limits: limits, logs: store.NewCatalog[api.LogSettings, *Log]("log")}
	return e, e.logs.Load(tx, func(definition store.Definition[api.LogSettings]) (*Log, error) {
		definition.Settings = definition.Settings.WithDefaults()
		l := &Log{engine: e, Definition: definition}
		l.grow()
		for _, p := range l.partitions {
			if err := p.load(tx); err != nil {
				return nil, err
			}
		}
		return l, nil
	})
}

// Find returns a log, or an error that says how to create it.
func (e *Engine) Find(name string) (*Log, error) { return e.logs.Find(name) }

// All yields every log, by name.
func (e *Engine) All(yield func(string, *Log) bool) { e.logs.From("")(yield) }

// Put creates a log or changes its settings.
func (e *Engine) Put(tx *store.Tx, edit *api.LogEdit) (*api.Log, error) {
	l, err := e.logs.Find(edit.Name)
	isNew := err != nil
	if isNew && edit.Patch {
		return nil, err
	}
	if isNew {
		l = &Log{engine: e}
	}
	settings := api.Apply(&edit.Edit, edit.LogSettings, l.Settings)
	if settings.Partitions == nil {
		settings.Partitions = l.Settings.Partitions // the default would mean shrinking
	}
	settings = settings.WithDefaults()
	if err := l.checkSettings(settings); err != nil {
		return nil, err
	}
	if isNew {
		l.Definition = e.logs.Define(tx, edit.Name, settings)
	}
	if isNew || len(edit.Given) > 0 {
		l.Settings, l.defined = settings, tx.Ticket()
		l.grow()
		e.logs.Save(tx, l.Definition, l)
	}
	described := l.Describe()
	described.New = isNew
	return &described, nil
}

func (l *Log) checkSettings(settings api.LogSettings) error {
	count := *settings.Partitions
	if most := l.engine.limits.Partitions; count > most && count > len(l.partitions) {
		return core.Errorf(core.Invalid, "partitions: a log has at most %d; ask for fewer, or raise --max-partitions", most)
	}
	if count < len(l.partitions) {
		return core.Errorf(core.Conflict, "log %q has %d partitions and cannot shrink to %d; copy it into a new log that has fewer", l.Name, len(l.partitions), count)
	}
	return nil
}

func (l *Log) grow() {
	l.partitions = slices.Grow(l.partitions, *l.Settings.Partitions-len(l.partitions))
	for index := len(l.partitions); index < *l.Settings.Partitions; index++ {
		l.partitions = append(l.partitions, &partition{log: l, index: index})
	}
}

// Delete removes the log. Its space comes back in the background.
func (l *Log) Delete(tx *store.Tx) {
	for _, p := range l.partitions {
		p.closeRef(tx)
	}
	l.deleted = true
	l.engine.logs.Remove(tx, l.Definition)
	tx.OnDurable(l.wakeReaders)
}

// List describes one page of logs.
func (e *Engine) List(request *api.ListRequest) *api.List[api.Log] {
	logs, next := e.logs.Page(request.After, request.Max)
	page := &api.List[api.Log]{Items: make([]api.Log, len(logs)), Next: next}
	for i, l := range logs {
		page.Items[i] = l.Describe()
	}
	return page
}

// Describe returns the log's settings and staged counts.
func (l *Log) Describe() api.Log {
	stats := api.LogStats{Partitions: make([]api.PartitionStats, len(l.partitions))}
	for i, p := range l.partitions {
		stats.Messages += p.staged.messages
		stats.Bytes += p.staged.bytes
		stats.Partitions[i] = api.PartitionStats{Partition: i, Earliest: p.staged.earliest, Latest: p.staged.latest}
	}
	return api.Log{Identity: api.Identity{Name: l.Name, Created: core.Time(l.Created)}, LogSettings: l.Settings, Stats: stats}
}

func (l *Log) checkPartition(index int64) error {
	if index < 0 || index >= int64(len(l.partitions)) {
		return core.Errorf(core.Invalid, "log %q has no partition %d; use one from 0 to %d", l.Name, index, len(l.partitions)-1)
	}
	return nil
}

func (l *Log) errDeleted() error {
	return core.Errorf(core.NotFound, "log %q has been deleted; create it again and read from its start", l.Name)
}

func (l *Log) awaitChange() <-chan struct{} {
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
