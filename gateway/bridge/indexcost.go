package bridge

import (
	"errors"

	"github.com/tandem-mq/tandem/brokermode"
	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/logmode"
)

const (
	// A request with up to largeRequestEntries index entries is covered by the store's own limits. One with more can
	// overfill the store's overlay, so it reserves entryBytes of memory for each.
	largeRequestEntries = 40_000
	entryBytes          = 320
)

// errCatchingUp makes a request with many index entries wait for a checkpoint outside the write lock and try again.
// If it went ahead, it would fill the overlay and make every other writer wait.
var errCatchingUp = errors.New("the store is still writing the entries of an earlier request")

// indexCost counts the index entries that the publishes of one request will write.
type indexCost struct {
	messages, entries int
	// Consecutive publishes to one exchange share stored batches, and so entries. The fields below start afresh when
	// the exchange changes.
	exchange string
	queues   brokermode.Estimate
	// logs counts the messages that each log has received.
	logs map[string]int
}

// checkCost refuses a publish whose index entries would hold the write lock for too long, and take too much memory.
// It cannot be split, since a publish reaches all its destinations or none.
//
// A publish straight to a log or a queue is small enough by --max-messages. A single message is never refused,
// since its sender could not send less.
func (c *checkedPublish) checkCost(tx *store.Tx, d *drafts) error {
	// The costliest message has a key and is the only one for its partition of a compacted log; see addToLog.
	const maxPerMessage = 6
	if c.To.Mode != api.ExchangeMode || d.prepared {
		return nil
	}
	inTransaction := d.queues != nil
	if !inTransaction && maxPerMessage*c.Count*len(c.legs) <= largeRequestEntries {
		return nil
	}

	sum := &d.cost
	if sum.exchange != c.To.Name {
		sum.exchange = c.To.Name
		sum.queues = brokermode.Estimate{}
		sum.logs = map[string]int{}
	}

	sum.messages += c.Count
	before := sum.entries
	for _, leg := range c.legs {
		sum.entries += c.indexEntries(leg, d)
		if sum.entries > core.IndexEntries && sum.messages > 1 {
			return errTooManyEntries(c.To.Name)
		}
	}
	sum.queues.Pass(&c.Batch)

	if sum.entries <= largeRequestEntries {
		return nil
	}
	if tx.IsCatchingUp() {
		return errCatchingUp
	}
	return c.meter.Add(entryBytes * (sum.entries - before))
}

// indexEntries estimates one leg's entries. It returns 0 for a missing destination, which a later check reports.
func (c *checkedPublish) indexEntries(leg *brokermode.Leg, d *drafts) int {
	switch leg.Mode {
	case api.QueueMode:
		if q, err := c.bridge.Queues.Find(leg.Name); err == nil {
			cargo := store.Cargo{Batch: &c.Batch, Picked: leg.Records}
			enqueue := &brokermode.Enqueue{Queue: q, Cargo: cargo, Failures: leg.Failures, Terms: d.terms}
			return d.cost.queues.Add(enqueue)
		}
	case api.LogMode:
		if l, err := c.bridge.Logs.Find(leg.Name); err == nil {
			return d.cost.addToLog(l, c.Batch.Uses, len(leg.Records))
		}
	}
	return 0
}

func (c *indexCost) addToLog(l *logmode.Log, uses core.FieldSet, messages int) int {
	// Each partition that gets a message has an entry for its batch, and one for its end.
	const perPartition = 2
	untouched := max(0, *l.Settings.Partitions-c.logs[l.Name])
	c.logs[l.Name] += messages
	entries := perPartition * min(messages, untouched)
	// A compacted log also reads each key's entry, and a read from disk costs several writes to memory.
	const perCompactedKey = 4
	switch {
	case !uses.Has(core.FieldKey):
	case *l.Settings.Compact:
		entries += perCompactedKey * messages
	case *l.Settings.IndexKeys:
		entries += messages
	}
	return entries
}

func errTooManyEntries(exchange string) error {
	return core.Errorf(core.TooLarge,
		"the destinations of exchange %q would need over %d index entries for these messages, "+
			"since each destination has its own for each key, delay, ttl or partition; send fewer messages at a time",
		exchange, core.IndexEntries)
}
