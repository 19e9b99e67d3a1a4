package client_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tandem-mq/tandem/client"
	"github.com/tandem-mq/tandem/core/clocktest"
	"github.com/tandem-mq/tandem/server"
)

func collectInto(got *[]string) func(context.Context, *client.Delivery) error {
	return func(_ context.Context, d *client.Delivery) error {
		*got = append(*got, string(d.Body))
		return nil
	}
}

func TestConsumeCarriesAcksOnTheNextReceive(t *testing.T) {
	f := start(t)
	f.publish(f.queue.Target, numbers(0, 25)...)
	proxied := f.through(func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if r.Method == http.MethodPost && !strings.HasSuffix(r.URL.Path, "/receive") {
			t.Errorf("a separate call to %s", r.URL.Path)
		}
		forward.ServeHTTP(w, r)
	})
	var got []string
	check(proxied.Queue("jobs").Consume(f.ctx, client.ConsumeOptions{Drain: true}, collectInto(&got)))
	f.wantSame(got, numbers(0, 25))
	f.wantQueue(0, 0, 0)
}

func TestConsumeTakesNoMoreThanItsLimit(t *testing.T) {
	f := start(t)
	f.publish(f.queue.Target, numbers(0, 25)...)
	var got []string
	check(f.queue.Consume(f.ctx, client.ConsumeOptions{Limit: 13}, collectInto(&got)))
	f.wantSame(got, numbers(0, 13))
	f.wantQueue(12, 0, 0)
}

func TestConsumeNacksOnErrorAndPanic(t *testing.T) {
	f := start(t, func(c *server.Config) { c.Clock = clocktest.New() })
	f.publish(f.queue.Target, "fails", "panics", "works")
	var heard []error
	options := client.ConsumeOptions{Drain: true, OnError: func(err error) { heard = append(heard, err) }}
	check(f.queue.Consume(f.ctx, options, func(_ context.Context, d *client.Delivery) error {
		switch string(d.Body) {
		case "fails":
			return errors.New("x" + strings.Repeat("é", 10_000))
		case "panics":
			panic("boom")
		}
		return nil
	}))
	f.wantQueue(0, 0, 2)
	if len(heard) != 2 || !strings.Contains(heard[1].Error(), "boom") {
		t.Fatalf("heard %.100q", heard)
	}
}

func TestConsumeReleasesOnCancel(t *testing.T) {
	f := start(t)
	f.publish(f.queue.Target, numbers(0, 5)...)
	ctx, cancel := context.WithCancel(f.ctx)
	defer cancel()
	check(f.queue.Consume(ctx, client.ConsumeOptions{}, func(ctx context.Context, d *client.Delivery) error {
		if string(d.Body) == "2" {
			cancel()
		}
		return ctx.Err()
	}))
	var left []string
	for d := range must(f.queue.Receive(f.ctx, client.ReceiveOptions{Max: 5})).All {
		left = append(left, fmt.Sprintf("%s at %d", d.Body, d.Attempt))
	}
	f.wantSame(left, []string{"2 at 1", "3 at 1", "4 at 1"})
	f.wantQueue(0, 3, 0)
}

func TestCancelDuringAReceiveStrandsNothing(t *testing.T) {
	f := start(t)
	f.publish(f.queue.Target, numbers(0, 5)...)
	ctx, cancel := context.WithCancel(f.ctx)
	defer cancel()
	proxied := f.through(func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		forward.ServeHTTP(w, r)
		cancel()
	})
	var got []string
	check(proxied.Queue("jobs").Consume(ctx, client.ConsumeOptions{Lease: time.Hour}, collectInto(&got)))
	f.wantSame(got, nil)
	f.wantQueue(5, 0, 0)
}

// renewing starts a fixture whose server's time stands still, and returns a
// queue and a function that waits for a renewal which began after it was called.
func renewing(t *testing.T, lease time.Duration) (*fixture, *clocktest.Clock, *client.Queue, func()) {
	clock := clocktest.New()
	f := start(t, func(c *server.Config) { c.Clock = clock })
	must(f.queue.Patch(f.ctx, client.QueueSettings{Lease: new(client.Duration(lease))}))
	proxied, renewed := f.watching("extend")
	return f, clock, proxied.Queue("jobs"), renewed
}

func TestConsumeKeepsLeasesAlive(t *testing.T) {
	const lease = 45 * time.Millisecond
	f, clock, queue, renewed := renewing(t, lease)
	f.publish(f.queue.Target, "quick", "slow", "waiting")
	check(queue.Consume(f.ctx, client.ConsumeOptions{Limit: 3}, func(_ context.Context, d *client.Delivery) error {
		for i := 0; i < 4 && string(d.Body) == "slow"; i++ {
			renewed()
			clock.Advance(lease * 2 / 3)
			f.wantSame(bodies(&must(f.queue.Receive(f.ctx, client.ReceiveOptions{})).Messages), nil)
			f.wantQueue(0, 2, 0)
		}
		return nil
	}))
	f.wantQueue(0, 0, 0)
}

func TestConsumeSkipsWhatItHasLost(t *testing.T) {
	f, _, queue, renewed := renewing(t, 45*time.Millisecond)
	f.publish(f.queue.Target, "kept", "lost", "kept too")
	var got []string
	check(queue.Consume(f.ctx, client.ConsumeOptions{Limit: 3}, func(_ context.Context, d *client.Delivery) error {
		got = append(got, string(d.Body))
		if len(got) == 1 {
			next := d.Receipt
			next.Seq++
			must(f.queue.Nack(f.ctx, client.NackOptions{Release: true}, next))
			renewed()
		}
		return nil
	}))
	f.wantSame(got, []string{"kept", "kept too"})
	f.wantQueue(1, 0, 0)
}

func TestConsumeSurvivesRestarts(t *testing.T) {
	f := start(t)
	ctx, cancel := context.WithCancel(f.ctx)
	defer cancel()
	seen, resume := make(chan string), make(chan struct{})
	ended := background(func() error {
		return f.queue.Consume(ctx, client.ConsumeOptions{}, func(_ context.Context, d *client.Delivery) error {
			seen <- string(d.Body)
			<-resume
			return nil
		})
	})
	f.publish(f.connect(f.server.HTTPURL()).Queue("jobs").Target, "held")
	first := await(f, seen)
	f.server.Restart()
	close(resume)
	f.server.Restart()
	f.publish(f.connect(f.server.HTTPURL()).Queue("jobs").Target, "later")
	f.wantSame([]string{first, await(f, seen)}, []string{"held", "later"})
	cancel()
	check(await(f, ended))
	f.wantQueue(0, 0, 0)
}

func TestConsumeRepeatsAnAckWhoseAnswerWasLost(t *testing.T) {
	f := start(t)
	f.publish(f.queue.Target, numbers(0, 3)...)
	var receives atomic.Int64
	proxied := f.through(func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if r.Method == http.MethodPost && receives.Add(1) == 2 {
			loseAnswer(r, forward)
		}
		forward.ServeHTTP(w, r)
	})
	var got []string
	options := client.ConsumeOptions{Drain: true, OnError: func(err error) { f.wantKind(err, client.OutcomeUnknown) }}
	check(proxied.Queue("jobs").Consume(f.ctx, options, collectInto(&got)))
	f.wantSame(got, numbers(0, 3))
	f.wantQueue(0, 0, 0)
}

func TestLoopsEndOnPermanentErrors(t *testing.T) {
	f := start(t)
	f.wantKind(f.client.Queue("absent").Consume(f.ctx, client.ConsumeOptions{}, nil), client.NotFound)
	_, err := f.client.Log("absent").Follow(f.ctx, client.FollowOptions{}, nil)
	f.wantKind(err, client.NotFound)

	away := f.through(func(w http.ResponseWriter, r *http.Request, _ http.Handler) { refuse(w, r, client.Unavailable) })
	impatient := client.ConsumeOptions{RetryFor: 50 * time.Millisecond}
	f.wantKind(away.Queue("jobs").Consume(f.ctx, impatient, nil), client.Unavailable)
}
