package producers

import (
	"slices"
	"time"

	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/gateway/internal/groups"
	"github.com/tandem-mq/tandem/internal/memory"
	"github.com/tandem-mq/tandem/internal/protoapi"
	"github.com/tandem-mq/tandem/logmode"
)

const (
	// maxTimeout is the longest that a producer may ask for its transactions to stay open.
	maxTimeout = 15 * time.Minute
	// idExpiry is how long a transactional id is kept after its last transaction or epoch.
	idExpiry = 7 * 24 * time.Hour
	// maxIDBytes is the length of a transactional id.
	maxIDBytes = 512
	// maxIDs is how many transactional ids a server keeps, and maxTokenIDs how many of them one named token may have.
	maxIDs      = 50_000
	maxTokenIDs = 20_000
	// maxParts is how many partitions and groups one transaction has. All that are open have at most maxOpenParts, and
	// those of one named token maxTokenParts.
	maxParts      = 1 << 15
	maxOpenParts  = 1 << 19
	maxTokenParts = 1 << 18
)

// Estimates of memory: for a transactional id beside its text, and for a part.
const (
	producerBytes = 512
	partBytes     = 48
)

// Coordinator is all the transactional ids of one store. The store's write lock guards it.
type Coordinator struct {
	store  *store.Store
	logs   *logmode.Engine
	groups *groups.Coordinator

	producers    *store.Catalog[record, *producer]
	byProducerID map[int64]*producer
	open         map[logmode.TransactionID]*producer
	// byToken counts what each token that has a transactional id holds, and openParts the parts of all.
	byToken   map[string]*usage
	openParts int
	// bytes is about the memory of all ids and parts.
	bytes   int
	account *memory.Account

	// deadlines has the uptime at which each open transaction times out, and at which each other producer expires.
	deadlines store.Deadlines[*producer, time.Duration]
	// nextTick is the uptime at which Tick will be called next, and earlier fires when that must be sooner.
	nextTick time.Duration
	earlier  store.Signal
}

// usage is what one token holds.
type usage struct{ ids, parts int }

// Open loads the transactional ids.
func Open(tx *store.Tx, s *store.Store, logs *logmode.Engine, consumers *groups.Coordinator) (*Coordinator, error) {
	c := &Coordinator{
		store:        s,
		logs:         logs,
		groups:       consumers,
		producers:    store.NewCatalog[record, *producer]("producer"),
		byProducerID: map[int64]*producer{},
		open:         map[logmode.TransactionID]*producer{},
		byToken:      map[string]*usage{},
		earlier:      store.NewSignal(),
	}
	consumers.TokenOf = func(id logmode.TransactionID) string { return c.open[id].Settings.Token }
	err := c.producers.Load(tx, func(definition store.Definition[record]) (*producer, error) {
		return c.load(tx, definition)
	})
	if err != nil {
		return nil, err
	}

	for _, id := range slices.Concat(logs.OpenTransactions(), consumers.OpenTransactions()) {
		if c.open[id] == nil {
			logs.EndTransaction(tx, id, false)
			consumers.EndTransaction(tx, id, false)
		}
	}
	return c, nil
}

// CountIn charges the ids and their transactions to an account from now on, beginning with those that have been loaded.
func (c *Coordinator) CountIn(account *memory.Account) {
	c.account = account
	c.charge(0)
}

func (c *Coordinator) charge(bytes int) {
	c.bytes += bytes
	c.account.Set(c.bytes)
}

// Fork fences the producers of a store that has just been restored, and aborts their transactions. Each gets a new
// producer id, since the epochs that follow its stored one may have been given out after the backup.
func (c *Coordinator) Fork(tx *store.Tx) {
	var all []*producer
	c.producers.Ascend("", func(_ string, p *producer) bool {
		all = append(all, p)
		return true
	})
	for _, p := range all {
		if p.isOpen() {
			c.end(tx, p, false)
		}
		c.renumber(tx, p)
		p.Settings.Epoch = noEpoch
		p.Settings.Previous = nil
		p.Settings.State = protoapi.TransactionNone
		c.save(tx, p)
	}
}

// Tick aborts the transactions that have timed out and forgets the ids that have expired. It returns the uptime at
// which to call it again.
func (c *Coordinator) Tick(tx *store.Tx) time.Duration {
	for tx.HasTime() {
		p, isDue := c.deadlines.TakeDue(tx.Uptime())
		if !isDue {
			break
		}
		c.passDeadline(tx, p)
	}

	c.nextTick = tx.Uptime() + time.Hour
	if _, at, found := c.deadlines.First(); found {
		c.nextTick = min(c.nextTick, at)
	}
	return c.nextTick
}

// Earlier fires when Tick must be called sooner than it asked.
func (c *Coordinator) Earlier() store.Signal { return c.earlier }

// schedule sets a producer's deadline from the time at which its state began.
func (c *Coordinator) schedule(tx *store.Tx, p *producer) {
	lifetime := idExpiry
	if p.isOpen() {
		lifetime = p.Settings.Timeout
	}
	p.due = tx.Uptime() + lifetime - min(p.age(tx), lifetime)
	c.deadlines.Set(p, p.due)
	if p.due < c.nextTick {
		c.nextTick = p.due
		c.earlier.Send()
	}
}

// passDeadline aborts a producer's transaction and fences it, or forgets it if it has none.
func (c *Coordinator) passDeadline(tx *store.Tx, p *producer) {
	if !p.isOpen() {
		c.remove(tx, p)
		return
	}
	c.store.Logger().Warn("a transaction has timed out; it is aborted, and its producer is fenced",
		"transactional_id", p.Name, "token", p.Settings.Token, "timeout", p.Settings.Timeout)
	c.end(tx, p, false)
	p.Settings.Epoch++
	p.Settings.Previous = nil
	c.save(tx, p)
}

// find returns the producer with a transactional id, or nil. It applies a deadline that Tick has yet to see, so that
// no answer depends on how busy the timer is.
func (c *Coordinator) find(tx *store.Tx, transactionalID string) *producer {
	p, _ := c.producers.Get(transactionalID)
	if p != nil && p.due <= tx.Uptime() {
		c.passDeadline(tx, p)
		p, _ = c.producers.Get(transactionalID)
	}
	return p
}
