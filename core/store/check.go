package store

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/store/internal/journal"
	"github.com/tandem-mq/tandem/core/store/internal/salvage"
	"github.com/tandem-mq/tandem/core/store/internal/schema"
)

// This file is the exported interface to internal/salvage. It adds what needs this package's own types: snapshots,
// transactions, catalog definitions and backups.

// Survey is the result of checking a stopped data folder, and the workspace for salvaging it. It never changes the
// folder. Its keys are a copy in the system's temporary folder, which the engines repair there before [Survey.Backup]
// writes them out. One goroutine uses it.
type Survey struct {
	// Faults says what is damaged, and Unknown which changes cannot be known because of that. Notes are remarks that
	// do not count as damage.
	Faults, Unknown, Notes []string
	// Segments, Batches and BatchBytes count what was verified.
	Segments, Batches, BatchBytes int64

	ctx     context.Context
	checker *salvage.Checker
	// reader serves the batches of the check's snapshots. It has no goroutines and no journal to write to.
	reader  *Store
	certain *Snapshot
}

// Unplaced is an intact batch that may have records whose log or queue is not known. It has the batch's ID, and its
// size in Records and Bytes.
type Unplaced struct {
	ID             BatchID
	Records, Bytes int
}

// Nameless is a resource that has keys but no definition. It has the resource's ID, and as Holder its first key that
// holds a batch, if any. Its method Name returns the name under which it is salvaged.
type Nameless struct {
	ID ResourceID
	// Holder is its first key that holds a batch, whose table tells a log from a queue. It is empty if there is none.
	Holder string
}

// Name returns the name under which the resource is salvaged.
func (n Nameless) Name() string { return fmt.Sprint("salvaged-", n.ID) }

// Loss lists the messages that a check could not find in a queue, or in one partition of a log.
type Loss struct {
	Log       string `json:"log,omitempty"`
	Partition *int   `json:"partition,omitempty"`
	Queue     string `json:"queue,omitempty"`
	// Lost messages are known to have existed. Doubtful ones are missing too, but may have been acked, purged or
	// compacted away.
	Lost     Spans `json:"lost,omitempty"`
	Doubtful Spans `json:"doubtful,omitempty"`
}

// Examine checks a data folder: it reads and verifies all of it. Damage is not an error, but is listed in the result.
// progress may be nil.
func Examine(ctx context.Context, dir string, progress func(done, total int64)) (*Survey, error) {
	checker, err := salvage.Check(ctx, dir, progress)
	if err != nil {
		return nil, err
	}
	reader, err := newReader(dir, checker)
	if err != nil {
		return nil, errors.Join(err, checker.Close())
	}

	report := checker.Report()
	v := &Survey{
		Faults: report.Faults, Unknown: report.Unknown, Notes: report.Notes,
		Segments: report.Segments, Batches: report.Batches, BatchBytes: report.BatchBytes,
		ctx: ctx, checker: checker, reader: reader,
	}
	if report.Certain != nil {
		v.certain = &Snapshot{store: reader, view: *report.Certain}
	}
	return v, nil
}

// newReader returns a store that can only read the batches of a folder that is being checked.
func newReader(dir string, checker *salvage.Checker) (*Store, error) {
	opts := Options{
		Dir:    dir,
		FS:     journal.ReadOnlyDisk{},
		Clock:  core.SystemClock(),
		Logger: slog.New(slog.DiscardHandler),
	}
	s, err := newStore(opts, nil, nil)
	s.segments = checker.Journal()
	return s, err
}

// Fault adds a line to Faults, unless that has reached its limit.
func (v *Survey) Fault(format string, args ...any) {
	v.Faults = salvage.AddLine(v.Faults, format, args...)
}

// Snapshot returns the keys as they have been edited so far. It need not be closed.
func (v *Survey) Snapshot() *Snapshot { return &Snapshot{store: v.reader, view: v.checker.View()} }

// Certain returns the last state before the first unknown change, or nil if there is no such change or no such state.
func (v *Survey) Certain() *Snapshot { return v.certain }

// IsRebuilt reports that the keys were pieced together from damaged files, so any may be stale or missing.
func (v *Survey) IsRebuilt() bool { return v.checker.Report().Rebuilt }

// Format returns the version of the folder's keys and records.
func (v *Survey) Format() int {
	folder, _ := schema.ReadFormat(v.reader.opts.Dir)
	stored, _ := v.Snapshot().format()
	return max(folder.Version, stored)
}

// IsLost reports whether a batch that a key holds cannot be read.
func (v *Survey) IsLost(id BatchID) bool { return v.checker.IsLost(uint64(id)) }

// Unplaced lists the batches that have lost a holder, oldest first. A salvage keeps one only if a key holds it.
func (v *Survey) Unplaced() (found []Unplaced) {
	for _, batch := range v.checker.Report().Unplaced {
		found = append(found, Unplaced{ID: BatchID(batch.ID), Records: batch.Records, Bytes: batch.Bytes})
	}
	return found
}

// Stamp is the last time that the folder is known to have recorded, in Unix nanoseconds.
func (v *Survey) Stamp() int64 { return v.checker.Progress().Stamp }

// Each visits the keys with a prefix as they are now. visit may edit them.
func (v *Survey) Each(prefix string, visit func(key string, value []byte) error) error {
	return v.checker.Each(prefix, visit)
}

// Set puts a key, or deletes it if value is nil. The caller need not count references to batches; Backup does that.
func (v *Survey) Set(key string, value []byte) { v.checker.Set(key, value) }

// Clear deletes the keys with a prefix.
func (v *Survey) Clear(prefix string) error { return v.checker.Clear(prefix) }

// Close removes the copy of the keys, and unlocks the folder.
func (v *Survey) Close() (err error) { return v.checker.Close() }

// Try runs a transaction on the keys as they are now, and discards its changes. A panic in it is returned as an error.
func (v *Survey) Try(decide func(*Store, *Tx) error) error {
	s, err := newReader(v.reader.opts.Dir, v.checker)
	if err != nil {
		return err
	}
	s.staged = v.checker.View()
	s.durable = v.checker.View()
	_, err = s.Inspect(func(tx *Tx) error { return decide(s, tx) })
	return cmp.Or(errors.Unwrap(s.failure), err)
}

// NewID returns a resource id that was never used, as [Tx.NewID] does, and records it in the keys.
func (v *Survey) NewID() (id ResourceID, err error) {
	err = v.Try(func(_ *Store, tx *Tx) error {
		id = tx.NewID()
		return nil
	})
	v.Set(Key(schema.ShardResource, 0, schema.TableLastID), core.AppendUvarints(nil, uint64(id)))
	return id, err
}

// Backup writes the keys as they have been edited, with the batches that they hold.
func (v *Survey) Backup(out io.Writer) (BackupInfo, error) {
	if err := v.checker.Recount(); err != nil {
		return BackupInfo{}, err
	}
	// The key with the version may be among what was lost.
	folder, _ := schema.ReadFormat(v.reader.opts.Dir)
	if folder.Version > FormatVersion {
		v.Set(formatKey, encodeFormat(folder.Version))
	}
	reached := v.checker.Progress()
	snapshot := v.Snapshot()
	snapshot.view.Index = reached.Position.Index
	return snapshot.writeBackup(out, reached, v.ctx.Err)
}

// Definitions returns the definitions in a checked folder's catalog for a noun such as "log". One that cannot be read
// is deleted, and reported as a fault.
func Definitions[S any](v *Survey, noun string) (definitions []Definition[S], err error) {
	prefix := catalogKey(noun, "")
	err = v.Each(prefix, func(key string, value []byte) error {
		definition := Definition[S]{Name: key[len(prefix):]}
		if err := json.Unmarshal(value, &definition); err == nil {
			definitions = append(definitions, definition)
		} else {
			v.Fault("the settings of %s %q are damaged", noun, definition.Name)
			v.Set(key, nil)
		}
		return nil
	})
	return definitions, err
}

// Redefine stores a new or changed definition in the copy of a checked folder's keys.
func Redefine[S any](v *Survey, noun string, definition Definition[S]) error {
	value, err := json.Marshal(definition)
	if err == nil {
		v.Set(catalogKey(noun, definition.Name), value)
	}
	return err
}

// Undefine removes a resource's definition and its keys.
func (v *Survey) Undefine(noun, name string) error {
	value, err := v.Snapshot().Get(catalogKey(noun, name))
	v.Set(catalogKey(noun, name), nil)
	if err != nil {
		return err
	}
	id, ok := definedID(value)
	if !ok || id < schema.FirstResource {
		return nil
	}
	return v.Clear(schema.ResourcePrefix(id))
}

// FindNameless lists the resources whose definitions are lost.
func (v *Survey) FindNameless() (found []Nameless, err error) {
	resources, err := v.checker.FindNameless(definedID)
	for _, resource := range resources {
		found = append(found, Nameless{ID: ResourceID(resource.ID), Holder: resource.Holder})
	}
	return found, err
}

// definedID reads the resource's id from a stored definition of any kind.
func definedID(value []byte) (id uint64, ok bool) {
	var definition Definition[json.RawMessage]
	err := json.Unmarshal(value, &definition)
	return uint64(definition.ID), err == nil
}
