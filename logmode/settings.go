package logmode

import (
	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/internal/reason"
)

// tableNonce has one key, under partition 0: the nonce of the request that created the log, if that had one.
const tableNonce store.Table = 0x24

// Put creates a log or changes its settings.
func (e *Engine) Put(tx *store.Tx, edit *api.LogEdit) (*api.Log, error) {
	l, err := e.logs.Find(edit.Name)
	isNew := err != nil
	if isNew && edit.Patch {
		return nil, err
	}
	if isNew {
		l = e.newLog()
		l.Name = edit.Name
	}
	settings := api.Apply(&edit.Edit, edit.LogSettings, l.Settings)
	if settings.Partitions == nil {
		settings.Partitions = l.Settings.Partitions // the default would mean shrinking
	}
	changesNothing := !isNew && len(edit.Given) == 0
	if err := l.Configure(tx, settings, changesNothing); err != nil {
		return nil, err
	}
	described := l.Describe()
	described.New = isNew
	return &described, nil
}

// Create makes a log that must not exist yet, unless a call with the same nonce has made it. The log that a dry run
// returns has no id, and must not be used.
func (e *Engine) Create(tx *store.Tx, name string, settings api.LogSettings, nonce string, dryRun bool) (*Log, error) {
	if l, exists := e.logs.Get(name); exists {
		if nonce != "" && string(tx.Get(l.key(tableNonce))) == nonce {
			return l, nil
		}
		return nil, reason.LogExists.Errorf(core.Conflict,
			"log %q exists already; use it, or choose another name", name)
	}
	l := e.newLog()
	l.Name = name
	if err := l.Configure(tx, settings, dryRun); err != nil {
		return nil, err
	}
	if nonce != "" && !dryRun {
		tx.Put(l.key(tableNonce), []byte(nonce))
	}
	return l, nil
}

// Configure replaces all of the log's settings. A dry run only checks them.
func (l *Log) Configure(tx *store.Tx, settings api.LogSettings, dryRun bool) error {
	e := l.engine
	settings = settings.WithDefaults()
	if err := l.checkPartitionCount(settings); err != nil {
		return err
	}
	if err := settings.Check(); err != nil {
		return err
	}
	storable, err := e.logs.Check(settings)
	if err != nil || dryRun {
		return err
	}
	if needsWideFormat(settings) || core.IsEscapedName(l.Name) {
		if err := tx.RequireFormat(store.WideFormat); err != nil {
			return err
		}
	}

	before := l.Settings.WithDefaults()
	if isNew := l.ID == 0; isNew {
		l.Definition = e.logs.Define(tx, l.Name, settings)
		e.byID[l.ID] = l
	}
	l.Settings = settings
	l.defined = tx.Ticket()
	l.settingsVersion++
	l.applySettings()
	l.noteSettings()
	l.keyIndex.applySettings(tx, before)
	e.logs.Put(tx, l.Definition, storable, l)
	tx.OnDurable(e.compactWanted.Send)
	l.noteCounts()
	if e.Configured != nil {
		e.Configured(tx, l)
	}
	return nil
}

// needsWideFormat reports whether a release that knows only the earlier formats would ignore one of the settings.
func needsWideFormat(s api.LogSettings) bool {
	return s.MaxPartitionBytes != nil || s.KeysPerPartition != nil || s.CompactAfter != nil ||
		s.MaxBatchBytes != nil || s.UseAppendTime != nil || s.KafkaConfig != nil
}

func (l *Log) checkPartitionCount(settings api.LogSettings) error {
	count := *settings.Partitions
	if most := l.engine.limits.Partitions; count > most && count > len(l.partitions) {
		return core.Errorf(core.Invalid,
			"partitions: a log has at most %d; ask for fewer, or raise --max-partitions", most)
	}
	if count < len(l.partitions) {
		return core.Errorf(core.Conflict,
			"log %q has %d partitions and cannot shrink to %d; copy it into a new log that has fewer",
			l.Name, len(l.partitions), count)
	}
	keysSpanPartitions := *settings.IndexKeys && !hasKeysPerPartition(settings)
	if count > len(l.partitions) && keysSpanPartitions && l.Describe().Stats.Messages > 0 {
		return core.Errorf(core.Conflict,
			"log %q has messages and a key index, and growing would move its keys; "+
				"feed it into a new log that has more partitions, or turn on keys_per_partition", l.Name)
	}
	return nil
}

// PartitionBytes returns the stored size of each partition.
func (l *Log) PartitionBytes() []int64 {
	sizes := make([]int64, len(l.partitions))
	for i, p := range l.partitions {
		sizes[i] = p.staged.bytes
	}
	return sizes
}
