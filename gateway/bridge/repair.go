package bridge

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tandem-mq/tandem/brokermode"
	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/logmode"
)

// reportChange adds a line to the findings' Changes.
func (in *Inspection) reportChange(format string, args ...any) {
	in.Changes = append(in.Changes, fmt.Sprintf(format, args...))
}

// adoptOrphans handles keys whose resource has lost its definition. A log or a queue gets a new name, and anything
// else is dropped.
func (in *Inspection) adoptOrphans() error {
	orphans, err := in.checker.FindNameless()
	if err != nil {
		return err
	}
	// If nothing explains the orphans, the state has lost keys unnoticed, such as with a table file from another copy.
	if len(orphans) > 0 && in.checker.Unknown == nil {
		in.checker.Unknown = []string{"the state has lost keys, and it cannot be known which: " +
			"settings, tokens, group offsets, ids and whole logs or queues may be missing or older"}
	}

	for _, found := range orphans {
		noun := "log"
		adopted, err := logmode.Adopt(in.checker, found)
		if err == nil && !adopted {
			noun = "queue"
			adopted, err = brokermode.Adopt(in.checker, found)
		}
		if err != nil {
			return err
		}
		if adopted {
			in.reportChange("a %s has lost its name and settings; it is kept as %q", noun, found.Name())
			continue
		}
		if err := in.checker.Clear(store.ResourcePrefix(found.ID)); err != nil {
			return err
		}
		in.reportChange("resource %d has lost its name and settings, "+
			"and held no messages or was a prepared transaction; it is dropped", found.ID)
	}
	return nil
}

func (in *Inspection) repairLogs() error {
	losses, err := logmode.Mend(in.checker)
	if err != nil {
		return err
	}
	in.Losses = append(in.Losses, losses...)
	name, count, err := logmode.Place(in.checker)
	if count > 0 {
		in.reportChange("%d messages were found without their log or queue, "+
			"and may include some that are listed as lost or were never committed; "+
			"they are kept in the new log %q", count, name)
	}
	return err
}

// dropDangling drops the bindings and feeds whose destination is lost. Loading the engines would not notice them.
func (in *Inspection) dropDangling() error {
	exists := map[api.Destination]bool{}
	logs, logsErr := store.Definitions[json.RawMessage](in.checker, "log")
	queues, queuesErr := store.Definitions[json.RawMessage](in.checker, "queue")
	exchanges, exchangesErr := store.Definitions[json.RawMessage](in.checker, "exchange")
	for _, d := range logs {
		exists[api.Destination{Log: d.Name}] = true
	}
	for _, d := range queues {
		exists[api.Destination{Queue: d.Name}] = true
	}
	for _, d := range exchanges {
		exists[api.Destination{Exchange: d.Name}] = true
	}
	in.Logs = len(logs)
	in.Queues = len(queues)
	if err := cmp.Or(logsErr, queuesErr, exchangesErr); err != nil {
		return err
	}

	for _, noun := range []string{"binding", "feed"} {
		links, err := store.Definitions[struct{ To api.Destination }](in.checker, noun)
		if err != nil {
			return err
		}
		for _, link := range links {
			if to := link.Settings.To; to.Subject == "" && !exists[to] {
				if err := in.drop(noun, link.Name, "its destination is lost"); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// dropWithoutPlan drops the prepared transactions that have lost the key that refers to their plan's batch. Such a
// transaction would still load here, but a salvage copies only the batches that some key refers to.
func (in *Inspection) dropWithoutPlan() error {
	prepared, err := store.Definitions[preparedState](in.checker, "transaction")
	if err != nil {
		return err
	}
	for _, definition := range prepared {
		reference, err := in.checker.Snapshot().Get(store.Key(definition.ID, 0, tablePlan))
		if err == nil && store.HeldBatch(reference) != definition.Settings.Plan {
			err = in.drop("transaction", definition.Name, "its plan is lost")
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (in *Inspection) drop(noun, name, why string) error {
	why, _, _ = strings.Cut(why, ";") // an error's advice follows the semicolon, and does not apply here
	in.reportChange("%s %q is dropped: %s", noun, name, why)
	return in.checker.Undefine(noun, name)
}

// repairQueues repairs the queues, and then drops whatever keeps the engines from loading. Dropping a prepared
// transaction unpins its messages, so the queues are then repaired again. Only the first pass reports losses.
func (in *Inspection) repairQueues() error {
	for first := true; ; first = false {
		pins, err := in.pinnedReceipts()
		if err != nil {
			return err
		}
		faults := in.checker.Faults
		losses, err := brokermode.Mend(in.checker, pins)
		if first {
			in.Losses = append(in.Losses, losses...)
		} else {
			in.checker.Faults = faults
		}
		if err != nil {
			return err
		}

		droppedTransaction, err := in.dropUnloadable()
		if err != nil || !droppedTransaction {
			return err
		}
	}
}

// dropUnloadable drops one resource after another until the engines load. It stops early after a transaction.
func (in *Inspection) dropUnloadable() (droppedTransaction bool, err error) {
	for {
		err := in.checker.Try(func(s *store.Store, tx *store.Tx) error {
			_, err := loadOffline(s, tx)
			return err
		})
		broken, ok := errors.AsType[*store.LoadError](err)
		if !ok {
			return false, err
		}
		if err := in.drop(broken.Noun, broken.Name, broken.Err.Error()); err != nil {
			return false, err
		}
		if broken.Noun == "transaction" {
			return true, nil
		}
	}
}

// pinnedReceipts lists the receipts that prepared transactions pin. It skips a plan that cannot be read, whose
// transaction dropUnloadable drops.
func (in *Inspection) pinnedReceipts() (brokermode.Pins, error) {
	pins := brokermode.Pins{}
	prepared, err := store.Definitions[preparedState](in.checker, "transaction")
	for _, definition := range prepared {
		steps, _ := decodePlan(in.checker.Snapshot(), definition.Settings.Plan)
		for _, s := range steps {
			for _, receipt := range s.Op.Receipts {
				pins[receipt] = s.Op.Queue
			}
		}
	}
	return pins, err
}

// forgetLostIDs deletes the dedup ids of lost messages, so that they can be published again under the same ids.
func (in *Inspection) forgetLostIDs() error {
	if len(in.Losses) == 0 {
		return nil
	}
	lost := map[api.Routed]store.Spans{}
	for _, loss := range in.Losses {
		place := api.Routed{Mode: api.QueueMode, Name: loss.Queue}
		if loss.Log != "" {
			place = api.Routed{Mode: api.LogMode, Name: loss.Log, Partition: *loss.Partition}
		}
		lost[place] = slices.Concat(loss.Lost, loss.Doubtful).Tidy()
	}

	for _, noun := range []string{"log", "queue", "exchange"} {
		targets, err := store.Definitions[json.RawMessage](in.checker, noun)
		if err != nil {
			return err
		}
		for _, target := range targets {
			err := in.checker.Each(dedupTarget{id: target.ID}.prefix(), func(key string, value []byte) error {
				if refersToLoss(value, target.Name, lost) {
					in.checker.Set(key, nil)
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

// refersToLoss reports whether a value of the dedup store names a lost position. A result that is split over several
// keys is assumed to, since it is too large to be worth reassembling.
func refersToLoss(stored []byte, target string, lost map[api.Routed]store.Spans) bool {
	d := core.Decode(stored)
	d.Int() // the time
	parts := d.Int()
	var results api.Results
	if parts != 1 || !results.DecodeRuns(d.Rest()) {
		return true
	}

	for _, run := range results.Runs {
		if results.Mode != api.ExchangeMode {
			run.Routed = []api.Routed{{Mode: results.Mode, Name: target, Partition: run.Partition, Position: run.First}}
		}
		for _, to := range run.Routed {
			spans := lost[api.Routed{Mode: to.Mode, Name: to.Name, Partition: to.Partition}]
			if spans.Touches(to.Position, to.Position+int64(run.Count)-1) {
				return true
			}
		}
	}
	return false
}

// repairFeeds moves back each feed that is past the end of its log, which damage may have left with fewer partitions
// or offsets. The log will assign those offsets again, and the feed must not skip the messages that get them.
func (in *Inspection) repairFeeds() error {
	if in.checker.Faults == nil && in.checker.Unknown == nil {
		return nil
	}

	var moved []*feed
	err := in.checker.Try(func(s *store.Store, tx *store.Tx) error {
		b, err := loadOffline(s, tx)
		if err != nil {
			return err
		}
		b.feeds.Ascend("", func(_ string, f *feed) bool {
			partitions := f.log.Describe().Stats.Partitions
			next := withinLog(f.progress.Next, partitions)
			until := withinLog(f.progress.Until, partitions)
			if !slices.Equal(next, f.progress.Next) || !slices.Equal(until, f.progress.Until) {
				f.progress.Next = next
				f.progress.Until = until
				moved = append(moved, f)
			}
			return true
		})
		return nil
	})
	if err != nil {
		return err
	}

	for _, f := range moved {
		value, err := json.Marshal(f.progress)
		if err != nil {
			return err
		}
		in.checker.Set(store.Key(f.ID, 0, tableProgress), value)
		in.reportChange("feed %q had passed the end of what is left of its log; it is moved back to that end", f.Name)
	}
	return nil
}

// withinLog returns a copy of the offsets that is clamped to the log's partitions and their ends. nil stays nil.
func withinLog(offsets []int64, partitions []api.PartitionStats) []int64 {
	offsets = slices.Clone(offsets[:min(len(offsets), len(partitions))])
	for i := range offsets {
		offsets[i] = min(offsets[i], partitions[i].Latest)
	}
	return offsets
}
