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
	// Up to manyEntries, the store's own bounds cover a request's keys. More overfill its overlay.
	manyEntries = 40_000
	entryBytes  = 320
)

// errCatchingUp has a request with many entries wait for a checkpoint by itself, where it would make all others wait with it.
var errCatchingUp = errors.New("the store is still writing the entries of an earlier request")

// cost counts the keys that the publishes of one request will write.
type cost struct {
	messages, entries int
	// Publishes to one exchange that follow each other share stored batches, and thereby keys.
	exchange string
	queues   brokermode.Estimate
	// logs has how many messages each log has got from them.
	logs map[string]int
}

// checkCost refuses a publish whose index entries would hold the write lock for too long, and take too much memory.
// It cannot be split, since a publish reaches all its destinations or none.
//
// A publish straight to a log or a queue is small enough by --max-messages. A single message is never refused,
// since its sender could not send less.
func (c *checkedPublish) checkCost(tx *store.Tx, d *drafts) error {
	// No message counts for more than a keyed one in a partition of its own in a compacted log.
	const mostForOneMessage = 6
	if c.To.Mode != api.ExchangeMode || d.held {
		return nil
	}
	if isAlone := d.queues == nil; isAlone && mostForOneMessage*c.Count*len(c.legs) <= manyEntries {
		return nil
	}
	sum := &d.cost
	if sum.exchange != c.To.Name {
		sum.exchange, sum.queues, sum.logs = c.To.Name, brokermode.Estimate{}, map[string]int{}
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
	if sum.entries <= manyEntries {
		return nil
	}
	if tx.IsCatchingUp() {
		return errCatchingUp
	}
	return c.meter.Add(entryBytes * (sum.entries - before))
}

// indexEntries is 0 for a destination that is missing, which a later check reports.
func (c *checkedPublish) indexEntries(leg *brokermode.Leg, d *drafts) int {
	switch leg.Mode {
	case api.QueueMode:
		if q, err := c.bridge.Queues.Find(leg.Name); err == nil {
			cargo := store.Cargo{Batch: &c.Batch, Picked: leg.Records}
			return d.cost.queues.Add(&brokermode.Enqueue{Queue: q, Cargo: cargo, Failures: leg.Failures, Terms: d.terms})
		}
	case api.LogMode:
		if l, err := c.bridge.Logs.Find(leg.Name); err == nil {
			return d.cost.addToLog(l, c.Batch.Uses, len(leg.Records))
		}
	}
	return 0
}

func (c *cost) addToLog(l *logmode.Log, uses core.FieldSet, messages int) int {
	// Each partition that gets a message has an entry for its batch, and one for its end.
	const forEachPartition = 2
	untouched := max(0, *l.Settings.Partitions-c.logs[l.Name])
	c.logs[l.Name] += messages
	entries := forEachPartition * min(messages, untouched)
	// A compacted log also reads each key's entry, and a read from disk costs several writes to memory.
	const forEachCompactedKey = 4
	switch {
	case !uses.Has(core.FieldKey):
	case *l.Settings.Compact:
		entries += forEachCompactedKey * messages
	case *l.Settings.IndexKeys:
		entries += messages
	}
	return entries
}

func errTooManyEntries(exchange string) error {
	return core.Errorf(core.TooLarge, "the destinations of exchange %q would need over %d index entries for these messages, "+
		"since each destination has its own for each key, delay, ttl or partition; send fewer messages at a time", exchange, core.IndexEntries)
}
