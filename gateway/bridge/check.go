package bridge

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/tandem-mq/tandem/brokermode"
	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/logmode"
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

// Inspection is a stopped data folder that has been checked, and mended in a copy of its keys.
type Inspection struct {
	Findings
	survey *store.Survey
}

// Inspect verifies a stopped data folder without changing it. Damage is no error, but a finding. progress may be nil.
func Inspect(ctx context.Context, dir string, progress func(done, total int64)) (*Inspection, error) {
	v, err := store.Examine(ctx, dir, progress)
	if err != nil {
		return nil, err
	}
	n := &Inspection{survey: v, Findings: Findings{Losses: []store.Loss{}, Changes: []string{}}}
	steps := []func() error{n.nameNameless, n.mendLogs, n.dropDangling, n.dropPlanless, n.mendQueues, n.mendFeeds, n.forgetLostIDs}
	for _, step := range steps {
		if err := step(); err != nil {
			return nil, errors.Join(fmt.Errorf("cannot read the data folder %s: %w", dir, err), v.Close())
		}
	}
	n.Segments, n.Batches, n.BatchBytes = v.Segments, v.Batches, v.BatchBytes
	n.Faults, n.Unknown, n.Notes = append([]string{}, v.Faults...), append([]string{}, v.Unknown...), append([]string{}, v.Notes...)
	n.Sound = len(n.Faults)+len(n.Losses)+len(n.Changes) == 0
	return n, nil
}

// Close lets a server open the folder.
func (n *Inspection) Close() error { return n.survey.Close() }

// Backup writes all that can be read.
func (n *Inspection) Backup(out io.Writer) (store.BackupInfo, error) { return n.survey.Backup(out) }

// Salvage restores all that can be read into a new or empty folder. progress gets the bytes as they are copied.
func (n *Inspection) Salvage(ctx context.Context, dir string, progress io.Writer) error {
	reader, writer := io.Pipe()
	written := make(chan struct{})
	go func() {
		defer close(written)
		_, err := n.Backup(io.MultiWriter(writer, progress))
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

func (n *Inspection) change(format string, args ...any) {
	n.Changes = append(n.Changes, fmt.Sprintf(format, args...))
}

func (n *Inspection) nameNameless() error {
	nameless, err := n.survey.FindNameless()
	if err != nil {
		return err
	}
	for _, found := range nameless {
		noun := "log"
		adopted, err := logmode.Adopt(n.survey, found)
		if err == nil && !adopted {
			noun = "queue"
			adopted, err = brokermode.Adopt(n.survey, found)
		}
		if err != nil {
			return err
		}
		if adopted {
			n.change("a %s has lost its name and settings; it is kept as %q", noun, found.Name())
			continue
		}
		if err := n.survey.Clear(store.ResourcePrefix(found.ID)); err != nil {
			return err
		}
		n.change("resource %d has lost its name and settings, and held no messages or was a prepared transaction; it is dropped", found.ID)
	}
	return nil
}

func (n *Inspection) mendLogs() error {
	losses, err := logmode.Mend(n.survey)
	if err != nil {
		return err
	}
	n.Losses = append(n.Losses, losses...)
	name, count, err := logmode.Place(n.survey)
	if count > 0 {
		n.change("%d messages were found without their log or queue, and may include some that are listed as lost; they are kept in the new log %q", count, name)
	}
	return err
}

// dropDangling drops the bindings and feeds that lead nowhere. Loading would not notice them.
func (n *Inspection) dropDangling() error {
	exists := map[api.Destination]bool{}
	logs, err1 := store.Definitions[json.RawMessage](n.survey, "log")
	queues, err2 := store.Definitions[json.RawMessage](n.survey, "queue")
	exchanges, err3 := store.Definitions[json.RawMessage](n.survey, "exchange")
	for _, d := range logs {
		exists[api.Destination{Log: d.Name}] = true
	}
	for _, d := range queues {
		exists[api.Destination{Queue: d.Name}] = true
	}
	for _, d := range exchanges {
		exists[api.Destination{Exchange: d.Name}] = true
	}
	n.Logs, n.Queues = len(logs), len(queues)
	if err := cmp.Or(err1, err2, err3); err != nil {
		return err
	}
	for _, noun := range []string{"binding", "feed"} {
		links, err := store.Definitions[struct{ To api.Destination }](n.survey, noun)
		if err != nil {
			return err
		}
		for _, link := range links {
			if to := link.Settings.To; to.Subject == "" && !exists[to] {
				if err := n.drop(noun, link.Name, "its destination is lost"); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// dropPlanless drops the prepared transactions that no longer hold their plan. One would load here, where the plan's batch
// is still known, but a salvage keeps only the batches that are held.
func (n *Inspection) dropPlanless() error {
	prepared, err := store.Definitions[heldTerms](n.survey, "transaction")
	if err != nil {
		return err
	}
	for _, definition := range prepared {
		holder, err := n.survey.Snapshot().Get(store.Key(definition.ID, 0, tablePlan))
		if err == nil && store.HeldBatch(holder) != definition.Settings.Plan {
			err = n.drop("transaction", definition.Name, "its plan is lost")
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (n *Inspection) drop(noun, name, why string) error {
	why, _, _ = strings.Cut(why, ";") // the cure is for another occasion
	n.change("%s %q is dropped: %s", noun, name, why)
	return n.survey.Undefine(noun, name)
}

// mendQueues also loads the engines, and drops what keeps them from loading. A
// prepared transaction that goes lets go of its messages, so the queues come again after it.
func (n *Inspection) mendQueues() error {
	for first := true; ; first = false {
		pins, err := n.pinnedReceipts()
		if err != nil {
			return err
		}
		faults := n.survey.Faults
		losses, err := brokermode.Mend(n.survey, pins)
		if first {
			n.Losses = append(n.Losses, losses...)
		} else {
			n.survey.Faults = faults
		}
		for again := false; err == nil && !again; {
			err = n.survey.Try(func(s *store.Store, tx *store.Tx) error { _, err := loadAtRest(s, tx); return err })
			broken, ok := errors.AsType[*store.LoadError](err)
			if !ok {
				return err
			}
			err, again = n.drop(broken.Noun, broken.Name, broken.Err.Error()), broken.Noun == "transaction"
		}
		if err != nil {
			return err
		}
	}
}

// pinnedReceipts passes over a plan that cannot be read; loading drops its transaction.
func (n *Inspection) pinnedReceipts() (brokermode.Pins, error) {
	pins := brokermode.Pins{}
	prepared, err := store.Definitions[heldTerms](n.survey, "transaction")
	for _, definition := range prepared {
		steps, _ := decodePlan(n.survey.Snapshot(), definition.Settings.Plan)
		for _, s := range steps {
			for _, receipt := range s.Op.Receipts {
				pins[receipt] = s.Op.Queue
			}
		}
	}
	return pins, err
}

// forgetLostIDs lets a lost message be published again under its id.
func (n *Inspection) forgetLostIDs() error {
	if len(n.Losses) == 0 {
		return nil
	}
	lost := map[api.Routed]store.Spans{}
	for _, loss := range n.Losses {
		place := api.Routed{Mode: api.QueueMode, Name: loss.Queue}
		if loss.Log != "" {
			place = api.Routed{Mode: api.LogMode, Name: loss.Log, Partition: *loss.Partition}
		}
		lost[place] = slices.Concat(loss.Lost, loss.Doubtful).Tidy()
	}
	for _, noun := range []string{"log", "queue", "exchange"} {
		targets, err := store.Definitions[json.RawMessage](n.survey, noun)
		if err != nil {
			return err
		}
		for _, target := range targets {
			err := n.survey.Each(dedupTarget{id: target.ID}.prefix(), func(key string, value []byte) error {
				if tellsOfLoss(value, target.Name, lost) {
					n.survey.Set(key, nil)
				}
				return nil
			})
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// tellsOfLoss is also true of a result that takes several keys, which is too large to be worth putting together.
func tellsOfLoss(remembered []byte, target string, lost map[api.Routed]store.Spans) bool {
	d := core.Decode(remembered)
	var results api.Results
	if _, parts := d.Int(), d.Int(); parts != 1 || !results.DecodeRuns(d.Rest()) {
		return true
	}
	for _, run := range results.Runs {
		if results.Mode != api.ExchangeMode {
			run.Routed = []api.Routed{{Mode: results.Mode, Name: target, Partition: run.Partition, Position: run.First}}
		}
		for _, to := range run.Routed {
			if lost[api.Routed{Mode: to.Mode, Name: to.Name, Partition: to.Partition}].Touches(to.Position, to.Position+int64(run.Count)-1) {
				return true
			}
		}
	}
	return false
}
