package bridge

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tandem-mq/tandem/brokermode"
	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/gateway/internal/followers"
	"github.com/tandem-mq/tandem/gateway/internal/groups"
	"github.com/tandem-mq/tandem/gateway/internal/producers"
	"github.com/tandem-mq/tandem/gateway/internal/shares"
	"github.com/tandem-mq/tandem/internal/memory"
	"github.com/tandem-mq/tandem/internal/protoapi"
	"github.com/tandem-mq/tandem/logmode"
)

// How often the background looks for work.
const (
	retentionInterval  = time.Second
	compactionInterval = 5 * time.Second
	abortRetryInterval = 5 * time.Second
	idleInterval       = time.Second
	repackInterval     = 5 * time.Second
	dedupSweepInterval = 10 * time.Second
	producersInterval  = time.Minute
)

// Bridge is both engines on one store. Close it before the store.
type Bridge struct {
	Store  *store.Store
	Logs   *logmode.Engine
	Queues *brokermode.Engine
	Router *brokermode.Router
	// Groups and Producers coordinate the consumers and the transactions of Kafka's clients.
	Groups    *groups.Coordinator
	Producers *producers.Coordinator
	// Followers is the queues that follow a log, and Shares coordinates the share groups that consume from them.
	Followers *followers.Set
	Shares    *shares.Coordinator
	Limits    *core.Limits
	memory    *memory.Budget
	// accounts is what the coordinators hold of that budget.
	accounts []*memory.Account
	// send passes a stored message on to a NATS subject. It is nil until SendThrough is called.
	send atomic.Pointer[func(subject string, record core.Record)]
	// CapturesChanged fires when the background has deleted an exchange.
	CapturesChanged store.Signal

	// The fields from here to temporaries are guarded by the write lock.

	sweeps idSweeps
	// outcomes is where the dedup store keeps how transactions ended.
	outcomes dedupTarget
	prepared *store.Catalog[preparedState, *preparedTransaction]
	// pins counts the prepared transactions that need each log and exchange. Queues keep their own count.
	pins  map[brokermode.Target]int
	feeds *store.Catalog[api.FeedSettings, *feed]
	// feedsFrom and feedsInto find feeds by their source and by their destination.
	feedsFrom, feedsInto feedIndex
	temporaries          temporaries

	// running is the parent context of the feed workers. starting keeps one from starting while Close waits for them.
	running     context.Context
	stop        context.CancelFunc
	starting    sync.Mutex
	feedWorkers sync.WaitGroup
}

// Open loads the engines and starts their background work.
func Open(s *store.Store, limits core.Limits) (*Bridge, error) { return OpenWithin(s, limits, nil) }

// OpenWithin is Open with a memory budget for feeds, subscriptions to exchanges, and the coordinators.
func OpenWithin(s *store.Store, limits core.Limits, budget *memory.Budget) (*Bridge, error) {
	b := newBridge(s, limits)
	b.memory = budget
	if err := s.Load(b.load); err != nil {
		b.Close()
		return nil, err
	}

	b.runTimers(b.Queues.Tick, b.Queues.Earlier())
	b.runTimers(b.Logs.Tick, b.Logs.Earlier())
	b.runTimers(b.Groups.Tick, b.Groups.Earlier())
	b.runTimers(b.Producers.Tick, b.Producers.Earlier())
	b.runTimers(b.Shares.Tick, b.Shares.Earlier())
	s.Every(retentionInterval, nil, b.Logs.Retain)
	s.Every(retentionInterval, nil, b.Followers.Trim)
	s.Every(compactionInterval, b.Logs.CompactWanted(), b.Logs.Compact)
	s.Every(abortRetryInterval, b.Logs.RemoveAbortedWanted(), b.Logs.RemoveAborted)
	s.Every(time.Hour, b.Logs.ReadAheadWanted(), b.Logs.ReadAhead)
	s.Every(repackInterval, nil, b.Queues.Repack)
	s.Every(idleInterval, nil, b.DeleteIdle)
	s.Every(dedupSweepInterval, nil, b.ForgetOldIDs)
	s.Every(producersInterval, nil, b.Logs.ForgetProducers)
	return b, nil
}

func newBridge(s *store.Store, limits core.Limits) *Bridge {
	b := &Bridge{
		Store:           s,
		Limits:          &limits,
		CapturesChanged: store.NewSignal(),
		prepared:        store.NewCatalog[preparedState, *preparedTransaction]("transaction"),
		pins:            map[brokermode.Target]int{},
		feeds:           store.NewCatalog[api.FeedSettings, *feed]("feed"),
		feedsFrom:       feedIndex{},
		feedsInto:       feedIndex{},
	}
	b.sweeps.byID = map[store.ResourceID]*idSweep{}
	b.temporaries.byID = map[store.ResourceID]*temporary{}
	b.running, b.stop = context.WithCancel(context.Background())
	return b
}

func (b *Bridge) load(tx *store.Tx) (err error) {
	b.Logs, err = logmode.Open(tx, b.Store, b.Limits)
	if err != nil {
		return err
	}
	b.Queues, err = brokermode.Open(tx, b.Store, b.Limits)
	if err != nil {
		return err
	}
	b.Queues.DeleteIdle = b.deleteIdleQueue
	b.Router, err = brokermode.OpenRouter(tx, b.Limits)
	if err != nil {
		return err
	}
	b.Router.CountIn(b.memory)
	b.Groups, err = groups.Open(tx, b.Store, b.Logs, b.Limits)
	if err != nil {
		return err
	}
	b.Producers, err = producers.Open(tx, b.Store, b.Logs, b.Groups)
	if err != nil {
		return err
	}

	if err := b.loadShares(tx); err != nil {
		return err
	}
	b.openAccounts()
	if err := b.loadTransactions(tx); err != nil {
		return err
	}

	for target := range b.dedupTargets {
		// The age of the stored ids is not known, so every target is swept once.
		b.sweeps.note(target, 0)
	}
	b.followSettings(tx)
	return b.loadFeeds(tx)
}

// openAccounts gives each coordinator an account of its own, so that the clients of one cannot keep out the others'.
func (b *Bridge) openAccounts() {
	for _, countIn := range []func(*memory.Account){
		b.Groups.CountIn, b.Shares.CountIn, b.Producers.CountIn, b.Logs.CountPendingIn,
	} {
		account := b.memory.Account()
		b.accounts = append(b.accounts, account)
		countIn(account)
	}
}

// followSettings keeps the deadlines for idle resources and for expired ids, and the memory for reading a batch, in
// step with each resource's settings.
func (b *Bridge) followSettings(tx *store.Tx) {
	b.Logs.Configured = func(tx *store.Tx, l *logmode.Log) {
		b.sweeps.follow(dedupTarget{l.ID, *l.Settings.DedupWindow})
		b.watchLog(tx, l)
		b.memory.ExpectRecords(protoapi.RecordLimit(&l.Settings, b.Limits))
	}
	b.Router.Configured = func(tx *store.Tx, x *brokermode.Exchange) {
		b.sweeps.follow(dedupTarget{x.ID, *x.Settings.DedupWindow})
		b.watchExchange(tx, x)
	}
	b.Queues.Configured = func(_ *store.Tx, q *brokermode.Queue) {
		b.sweeps.follow(dedupTarget{q.ID, *q.Settings.DedupWindow})
	}

	for _, l := range b.Logs.All {
		b.watchLog(tx, l)
		b.memory.ExpectRecords(protoapi.RecordLimit(&l.Settings, b.Limits))
	}
	for _, x := range b.Router.All {
		b.watchExchange(tx, x)
	}
}

// SendThrough sets the function that passes messages on to NATS subjects. Until it is called, they are dropped.
func (b *Bridge) SendThrough(send func(subject string, record core.Record)) { b.send.Store(&send) }

// runTimers runs an engine's timers. tick runs under the write lock and returns when it is next due, and the engine
// sends on earlier if it needs a tick sooner.
func (b *Bridge) runTimers(tick func(*store.Tx) time.Duration, earlier store.Signal) {
	b.Store.Schedule(0, earlier, func() (next time.Duration, err error) {
		_, err = b.Store.Update(func(tx *store.Tx) error {
			next = tick(tx)
			return nil
		})
		return next, err
	})
}

// Tidy runs all periodic housekeeping at once, without waiting for its timers.
func (b *Bridge) Tidy() error {
	return errors.Join(
		b.DeleteIdle(),
		b.Logs.RemoveAborted(),
		b.Logs.Retain(),
		b.Followers.Trim(),
		b.Logs.Compact(),
		b.Queues.Repack(),
		b.ForgetOldIDs(),
		b.Logs.ForgetProducers(),
		b.Store.Reclaim(),
	)
}

// Close stops the feeds, and gives back the coordinators' memory. The other background work stops with the store.
func (b *Bridge) Close() {
	b.starting.Lock()
	b.stop()
	b.starting.Unlock()
	b.feedWorkers.Wait()
	for _, account := range b.accounts {
		account.Close()
	}
}
