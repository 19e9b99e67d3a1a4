package bridge

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/tandem-mq/tandem/core/store"
)

// Findings is what a check has found in a data folder, and what a salvage of it gives.
type Findings struct {
	Sound      bool  `json:"sound"`
	Segments   int64 `json:"segments"`
	Batches    int64 `json:"batches"`
	BatchBytes int64 `json:"batch_bytes"`
	Logs       int   `json:"logs"`
	Queues     int   `json:"queues"`
	// Faults says what is damaged, and Unknown which changes cannot be known because of that.
	Faults  []string     `json:"faults"`
	Unknown []string     `json:"unknown"`
	Losses  []store.Loss `json:"losses"`
	// Changes lists the resources that a salvage drops or renames.
	Changes []string `json:"changes"`
	Notes   []string `json:"notes"`
}

// Inspection is the result of checking a stopped data folder. Repairs are made in a copy of the folder's keys, from
// which Backup and Salvage read. The folder itself is never changed.
type Inspection struct {
	Findings
	checker *store.Survey
}

// Inspect checks a stopped data folder. Damage is reported in the findings, not as an error. progress may be nil.
func Inspect(ctx context.Context, dir string, progress func(done, total int64)) (*Inspection, error) {
	checker, err := store.Examine(ctx, dir, progress)
	if err != nil {
		return nil, err
	}

	in := &Inspection{checker: checker, Findings: Findings{Losses: []store.Loss{}, Changes: []string{}}}
	repairs := []func() error{
		in.adoptOrphans,
		in.repairLogs,
		in.dropDangling,
		in.dropWithoutPlan,
		in.repairQueues,
		in.repairFeeds,
		in.forgetLostIDs,
	}
	for _, repair := range repairs {
		if err := repair(); err != nil {
			return nil, errors.Join(fmt.Errorf("cannot read the data folder %s: %w", dir, err), checker.Close())
		}
	}

	in.Segments = checker.Segments
	in.Batches = checker.Batches
	in.BatchBytes = checker.BatchBytes
	// The lists are never nil, so that JSON shows an empty one as [].
	in.Faults = append([]string{}, checker.Faults...)
	in.Unknown = append([]string{}, checker.Unknown...)
	in.Notes = append([]string{}, checker.Notes...)
	in.Sound = len(in.Faults)+len(in.Losses)+len(in.Changes) == 0
	return in, nil
}

// Close releases the folder, so that a server can open it.
func (in *Inspection) Close() error { return in.checker.Close() }

// Backup writes a backup of all that can be read.
func (in *Inspection) Backup(out io.Writer) (store.BackupInfo, error) { return in.checker.Backup(out) }

// Salvage restores all that can be read into a new or empty folder. progress gets the bytes as they are copied.
func (in *Inspection) Salvage(ctx context.Context, dir string, progress io.Writer) error {
	reader, writer := io.Pipe()
	written := make(chan struct{})
	go func() {
		defer close(written)
		_, err := in.Backup(io.MultiWriter(writer, progress))
		_ = writer.CloseWithError(err) // it cannot fail
	}()
	backup, err := store.ReadBackup(reader)
	if err == nil {
		err = Restore(ctx, backup, dir)
	}
	_ = reader.Close()
	<-written
	return err
}
