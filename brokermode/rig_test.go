package brokermode_test

import (
	"context"
	"log/slog"
	"os"
	"testing"
	"time"

	"github.com/tandem-mq/tandem/brokermode"
	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/clocktest"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/core/store/storetest"
)

const queueRigSegmentBytes = 256 << 10

type reporter interface {
	Helper()
	Fatalf(format string, args ...any)
}

// queueRig is a queue engine on a real store. Its timers run only when a test calls tick.
type queueRig struct {
	reporter
	dir    string
	disk   *storetest.Disk
	clock  *clocktest.Clock
	limits core.Limits
	store  *store.Store
	engine *brokermode.Engine
}

func newQueueRig(t testing.TB) *queueRig {
	r := &queueRig{
		reporter: t,
		dir:      t.TempDir(),
		disk:     storetest.NewDisk(),
		clock:    clocktest.New(),
		limits:   core.DefaultLimits(),
	}
	r.open()
	t.Cleanup(func() {
		r.reporter = t
		r.must(r.store.Close())
	})
	return r
}

func (r *queueRig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatalf("%v", err)
	}
}

func (r *queueRig) open() {
	var err error
	logger := slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError}))
	options := store.Options{Dir: r.dir, FS: r.disk, Clock: r.clock, Logger: logger, SegmentBytes: queueRigSegmentBytes}
	r.store, err = store.Open(options)
	r.must(err)
	r.must(r.store.Do(func(tx *store.Tx) (err error) {
		r.engine, err = brokermode.Open(tx, r.store, &r.limits)
		return err
	}))
	r.engine.DeleteIdle = func(tx *store.Tx, q *brokermode.Queue) { q.Delete(tx) }
}

func (r *queueRig) restart() {
	r.must(r.store.Close())
	r.open()
}

// tick runs the timers until none is due, and returns how long it is until the next one.
func (r *queueRig) tick() time.Duration {
	const mostTicks = 5000
	for range mostTicks {
		var next time.Duration
		r.must(r.store.Do(func(tx *store.Tx) error {
			next = r.engine.Tick(tx)
			return nil
		}))
		if next > r.clock.Uptime() {
			return next - r.clock.Uptime()
		}
	}
	r.Fatalf("the timers never rest")
	return 0
}

func (r *queueRig) pass(d time.Duration) {
	r.clock.Advance(d)
	r.tick()
}

func (r *queueRig) inQueue(name string, act func(*store.Tx, *brokermode.Queue) error) error {
	return r.store.Do(func(tx *store.Tx) error {
		q, err := r.engine.Find(name)
		if err != nil {
			return err
		}
		return act(tx, q)
	})
}

func (r *queueRig) tryPut(name, settings string) (described *api.Queue, err error) {
	var edit api.QueueEdit
	r.must(api.Bind([]byte(settings), &edit, &r.limits))
	edit.Name = name
	err = r.store.Do(func(tx *store.Tx) (err error) {
		described, err = r.engine.Put(tx, &edit)
		return err
	})
	return described, err
}

func (r *queueRig) put(name, settings string) {
	r.Helper()
	_, err := r.tryPut(name, settings)
	r.must(err)
}

func (r *queueRig) stats(name string) (stats api.QueueStats) {
	r.Helper()
	r.must(r.inQueue(name, func(tx *store.Tx, q *brokermode.Queue) error {
		stats = q.Describe(tx).Stats
		return nil
	}))
	return stats
}

func (r *queueRig) enqueue(tx *store.Tx, q *brokermode.Queue, messages ...core.Message) error {
	var records []byte
	for i := range messages {
		records = messages[i].AppendRecord(records)
	}
	batch, err := core.ParseBatch(records, &r.limits)
	if err != nil {
		return err
	}
	enqueue := brokermode.Enqueue{Queue: q, Cargo: store.Cargo{Batch: &batch}}
	err = enqueue.Check(tx, nil)
	if err == nil {
		enqueue.Apply(tx)
	}
	return err
}

func (r *queueRig) publish(name string, messages ...core.Message) error {
	return r.inQueue(name, func(tx *store.Tx, q *brokermode.Queue) error { return r.enqueue(tx, q, messages...) })
}

func (r *queueRig) receive(name string, request api.ReceiveRequest) []api.Delivery {
	r.Helper()
	request.Name = name
	answer, err := r.engine.Receive(&request).Finish(context.Background())
	r.must(err)
	return deliveriesOf(&answer.Messages)
}

func deliveriesOf(messages *api.Messages) (all []api.Delivery) {
	for d := range messages.All {
		all = append(all, *d)
	}
	return all
}

// peek goes through all pages.
func (r *queueRig) peek(name string, request api.PeekRequest) (all []api.Delivery) {
	r.Helper()
	request.Name = name
	for {
		page, err := r.engine.Peek(&request)
		r.must(err)
		all = append(all, deliveriesOf(&page.Messages)...)
		if page.Next == nil {
			return all
		}
		request.After = *page.Next
	}
}

// reclaim repacks sparse batches and frees the journal's dead space.
func (r *queueRig) reclaim() {
	r.Helper()
	r.must(r.engine.Repack())
	r.must(r.store.Reclaim())
}
