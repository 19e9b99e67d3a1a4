package e2e

import (
	"context"
	"errors"
	"math/rand/v2"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tandem-mq/tandem/client"
)

const (
	logName, queueName = "orders", "jobs"
	partitions         = 5
	// lease is short because an audit must wait for the leases that outlived a restart.
	lease = 100 * time.Millisecond

	publishers, consumers = 3, 3
	largestBatch          = 40
	// Every audit reads the whole log, so the bulk of the bytes goes through the queue.
	largestLogBody, largestQueueBody = 100, 3000
)

// workload is traffic on one log and one queue, across the restarts of a server.
type workload struct {
	server     *server
	random     *rand.Rand
	log, queue *ledger
	// restLog leaves the log alone, so that whole segments die.
	restLog bool

	unanswered, unansweredButStored int
}

// drawSeed takes E2E_SEED, if that is set.
func drawSeed(t *testing.T) uint64 {
	t.Helper()
	seed := rand.Uint64()
	if given := os.Getenv("E2E_SEED"); given != "" {
		var err error
		seed, err = strconv.ParseUint(given, 10, 64)
		check(t, err)
	}
	t.Logf("E2E_SEED=%d", seed)
	return seed
}

func newWorkload(s *server) *workload {
	t := s.t
	t.Helper()
	_, err := s.client.Log(logName).Put(t.Context(), client.LogSettings{Partitions: new(partitions)})
	check(t, err)
	_, err = s.client.Queue(queueName).
		Put(t.Context(), client.QueueSettings{Lease: new(client.Duration(lease)), MaxAttempts: new(0)})
	check(t, err)
	return &workload{server: s, random: rand.New(rand.NewPCG(drawSeed(t), 0)), log: newLedger(), queue: newLedger()}
}

// moment is a random time of up to longest.
func (w *workload) moment(longest time.Duration) time.Duration {
	return time.Duration(w.random.Int64N(int64(longest)))
}

// step is one iteration of a client's loop.
type step func(context.Context, *rand.Rand) error

// runUntil loads the server until every client has had an answer and then for
// that long, and calls end while they are all still at work.
func (w *workload) runUntil(span time.Duration, end func()) {
	t := w.server.t
	t.Helper()
	var warm, running sync.WaitGroup
	var ending, ended atomic.Bool
	ctx, cancel := context.WithTimeout(t.Context(), span+maxWait)
	defer cancel()
	for _, next := range w.clients() {
		random := rand.New(rand.NewPCG(w.random.Uint64(), 0))
		warm.Add(1)
		running.Go(func() {
			err := next(ctx, random)
			for warm.Done(); err == nil && !ended.Load(); {
				err = next(ctx, random)
			}
			serverWent := errors.Is(err, client.Unavailable) || errors.Is(err, client.OutcomeUnknown)
			if err != nil && (!serverWent || !ending.Load()) {
				t.Errorf("under load: %v", err)
			}
		})
	}
	defer func() {
		ended.Store(true)
		running.Wait()
		if t.Failed() {
			t.FailNow()
		}
	}()
	warm.Wait()
	time.Sleep(span)
	ending.Store(true)
	end()
}

func (w *workload) clients() []step {
	log, queue := w.server.client.Log(logName), w.server.client.Queue(queueName)
	steps := []step{follower(log, w.log)}
	for range publishers {
		steps = append(steps, publisher(queue.Target, w.queue, largestQueueBody))
		if !w.restLog {
			steps = append(steps, publisher(log.Target, w.log, largestLogBody))
		}
	}
	for range consumers {
		steps = append(steps, consumer(queue, w.queue))
	}
	return steps
}

func publisher(target client.Target, l *ledger, largestBody int) step {
	return func(ctx context.Context, random *rand.Rand) error {
		count := 1 + random.IntN(largestBatch)
		if random.IntN(100) == 0 {
			count *= 20 // more than one stored batch holds
		}
		return publish(ctx, target, l, l.draft(random, count, largestBody))
	}
}

func publish(ctx context.Context, target client.Target, l *ledger, b *batch) error {
	results, err := target.PublishBatch(ctx, l.encode(b))
	if err != nil {
		return err
	}
	return l.confirm(b, results)
}

// follower reads the log's tail: what a reader has seen must outlast a crash too.
func follower(log *client.Log, l *ledger) step {
	from := client.Latest
	return func(ctx context.Context, _ *rand.Rand) error {
		page, err := log.Read(ctx, client.ReadOptions{From: from, Max: auditPage, Wait: lease})
		if err == nil {
			from = page.Next
			_, err = l.see(&page.Messages, 0)
		}
		return err
	}
}

// consumer acks most of what it receives, and lets the other leases run out.
func consumer(queue *client.Queue, l *ledger) step {
	return func(ctx context.Context, random *rand.Rand) error {
		began := l.now()
		received, err := queue.Receive(ctx, client.ReceiveOptions{Max: 1 + random.IntN(10*largestBatch), Wait: lease})
		if err != nil {
			return err
		}
		seen, err := l.see(&received.Messages, began)
		if err != nil {
			return err
		}
		var numbers []int
		var receipts []client.Receipt
		for i, receipt := range received.Receipts() {
			if random.IntN(20) != 0 {
				numbers, receipts = append(numbers, seen[i]), append(receipts, receipt)
			}
		}
		l.acking(numbers)
		settled, err := queue.Ack(ctx, receipts...)
		if errors.Is(err, client.StaleReceipt) {
			settled, err = &client.Settled{Stale: receipts}, nil
		}
		if err == nil {
			l.acked(numbers, settled.Stale)
		}
		return err
	}
}
