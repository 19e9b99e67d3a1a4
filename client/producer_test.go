package client_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tandem-mq/tandem/client"
	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/server"
)

func (f *fixture) send(producer *client.Producer, all ...string) (pending []client.Pending) {
	for _, body := range all {
		pending = append(pending, must(producer.Send(f.ctx, text(body))))
	}
	return pending
}

// gated returns a log whose requests wait until the channel is closed.
func (f *fixture) gated(requests *atomic.Int64) (*client.Log, chan struct{}) {
	gate := make(chan struct{})
	return f.through(func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		requests.Add(1)
		select {
		case <-gate:
			forward.ServeHTTP(w, r)
		case <-f.ctx.Done():
		}
	}).Log("orders"), gate
}

func TestProducerStoresEachMessageOnceThroughFaults(t *testing.T) {
	f := start(t)
	var mu sync.Mutex
	dice, lost := rand.New(rand.NewPCG(1, 2)), 0
	faulty := f.through(func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		mu.Lock()
		defer mu.Unlock()
		switch roll := dice.IntN(16); {
		case roll < 2:
			lost++
			loseAnswer(r, forward)
		case roll < 5:
			refuse(w, r, []client.ErrorKind{client.Busy, client.Unavailable, client.OutcomeUnknown}[roll-2])
		default:
			forward.ServeHTTP(w, r)
		}
	})
	producer := faulty.Log("orders").NewProducer(client.ProducerOptions{BatchMessages: 50})
	pending := f.send(producer, numbers(0, 2000)...)
	check(producer.Close(f.ctx))
	for i, one := range pending {
		if result := must(one.Wait(f.ctx)); result.Offset != int64(i) {
			t.Fatalf("message %d has %+v", i, result)
		}
	}
	f.wantSame(f.stored(), numbers(0, 2000))
	mu.Lock()
	defer mu.Unlock()
	if lost == 0 {
		t.Fatal("no answer was lost")
	}
}

func TestProducerRetriesAcrossARestart(t *testing.T) {
	f := start(t)
	var first atomic.Bool
	lost, restarted := make(chan struct{}), make(chan struct{})
	proxied := f.through(func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if !first.Swap(true) {
			defer close(lost)
			loseAnswer(r, forward)
		}
		<-restarted
		forward.ServeHTTP(w, r)
	})
	producer := proxied.Log("orders").NewProducer(client.ProducerOptions{})
	f.send(producer, numbers(0, 100)...)
	await(f, lost)
	f.server.Restart()
	close(restarted)
	check(producer.Close(f.ctx))
	f.wantSame(f.stored(), numbers(0, 100))
}

func TestProducerDoesNotRetryPastTheDedupWindow(t *testing.T) {
	f := start(t)
	must(f.log.Patch(f.ctx, client.LogSettings{DedupWindow: new(client.Duration(time.Millisecond))}))
	proxied := f.through(func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if r.Method == http.MethodPost {
			loseAnswer(r, forward)
		}
		forward.ServeHTTP(w, r)
	})
	producer := proxied.Log("orders").NewProducer(client.ProducerOptions{})
	f.send(producer, "a")
	f.wantKind(producer.Close(f.ctx), client.OutcomeUnknown)
	f.wantSame(f.stored(), []string{"a"})
}

func TestProducerThatGivesUpReportsFailedOrUnknown(t *testing.T) {
	outcomes := map[client.ErrorKind]client.ProducerStats{
		client.Busy: {Failed: 1}, client.OutcomeUnknown: {Unknown: 1},
	}
	for firstFailure, want := range outcomes {
		f := start(t)
		var asked atomic.Bool
		proxied := f.through(func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
			if asked.Swap(true) {
				refuse(w, r, client.Busy)
			} else {
				refuse(w, r, firstFailure)
			}
		})
		producer := proxied.Log("orders").NewProducer(client.ProducerOptions{RetryFor: 100 * time.Millisecond})
		f.send(producer, "a")
		f.wantKind(producer.Close(f.ctx), firstFailure)
		if got := producer.Stats(); got != want {
			t.Fatalf("after %s: got %+v, want %+v", firstFailure, got, want)
		}
	}
}

func TestProducerFailsOnlyTheBadMessage(t *testing.T) {
	f := start(t)
	log, gate := f.gated(new(atomic.Int64))
	producer := log.NewProducer(client.ProducerOptions{})
	pending := f.send(producer, slices.Insert(numbers(0, 100), 40, "\xff is not text")...)
	close(gate)
	f.wantKind(producer.Flush(f.ctx), client.Invalid)
	for i, one := range pending {
		if _, err := one.Wait(f.ctx); (err != nil) != (i == 40) {
			t.Fatalf("message %d: %v", i, err)
		}
	}
	f.send(producer, "100")
	check(producer.Close(f.ctx))
	f.wantSame(f.stored(), numbers(0, 101))
	_, err := producer.Send(f.ctx, text("late"))
	f.wantKind(err, client.ErrClosed)
}

func TestStopOnErrorLeavesNoGap(t *testing.T) {
	f := start(t)
	log, gate := f.gated(new(atomic.Int64))
	producer := log.NewProducer(client.ProducerOptions{StopOnError: true, BatchMessages: 30})
	f.send(producer, slices.Insert(numbers(0, 100), 40, "\xff")...)
	close(gate)
	f.wantKind(producer.Flush(f.ctx), client.Invalid)
	_, err := producer.Send(f.ctx, text("late"))
	f.wantKind(err, client.Invalid)
	f.wantSame(f.stored(), numbers(0, 40))
	if got := producer.Stats(); got != (client.ProducerStats{Stored: 40, Failed: 61}) {
		t.Fatalf("got %+v", got)
	}
}

func TestProducerFitsALowerLimit(t *testing.T) {
	f := start(t, func(c *server.Config) {
		c.Limits = core.DefaultLimits()
		c.Limits.Messages = 7
	})
	log, gate := f.gated(new(atomic.Int64))
	producer := log.NewProducer(client.ProducerOptions{})
	f.send(producer, numbers(0, 100)...)
	close(gate)
	check(producer.Close(f.ctx))
	if stored := must(f.log.Get(f.ctx)).Stats.Messages; stored != 100 {
		t.Fatalf("%d messages are stored", stored)
	}
}

func TestProducerBatchesAndBoundsItsMemory(t *testing.T) {
	f := start(t)
	var requests atomic.Int64
	log, gate := f.gated(&requests)
	producer := log.NewProducer(client.ProducerOptions{BufferBytes: 100_000})
	body := strings.Repeat("x", 1000)
	f.send(producer, slices.Repeat([]string{body}, 100)...)
	ended, cancel := context.WithCancel(f.ctx)
	cancel()
	_, err := producer.Send(ended, text(body))
	f.wantKind(err, context.Canceled)
	close(gate)
	check(producer.Flush(f.ctx))
	if requests.Load() > 2 || len(f.stored()) != 100 {
		t.Fatalf("%d requests stored %d messages", requests.Load(), len(f.stored()))
	}
}

func TestCloseAbandonsWhenItsContextEnds(t *testing.T) {
	f := start(t)
	log, gate := f.gated(new(atomic.Int64))
	defer close(gate)
	producer := log.NewProducer(client.ProducerOptions{BatchMessages: 1})
	pending := f.send(producer, "a", "b")
	ended, cancel := context.WithCancel(f.ctx)
	cancel()
	if producer.Close(ended) == nil {
		t.Fatal("Close claims that all was stored")
	}
	if _, err := pending[1].Wait(f.ctx); err == nil || errors.Is(err, client.OutcomeUnknown) {
		t.Fatalf("a message that never left has %v", err)
	}
}

func TestSharedProducerKeepsEachSendersOrder(t *testing.T) {
	f := start(t)
	producer := f.log.NewProducer(client.ProducerOptions{BufferBytes: 2000, BatchBytes: 500})
	var senders sync.WaitGroup
	for _, sender := range numbers(0, 8) {
		senders.Go(func() {
			for _, n := range numbers(0, 300) {
				f.send(producer, sender+n)
			}
		})
	}
	senders.Wait()
	check(producer.Close(f.ctx))
	bySender := map[string][]string{}
	for _, body := range f.stored() {
		bySender[body[:1]] = append(bySender[body[:1]], body[1:])
	}
	for _, sender := range numbers(0, 8) {
		f.wantSame(bySender[sender], numbers(0, 300))
	}
}
