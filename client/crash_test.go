package client_test

import (
	"context"
	"testing"
	"time"

	"github.com/tandem-mq/tandem/client"
	"github.com/tandem-mq/tandem/core/clocktest"
	"github.com/tandem-mq/tandem/server"
)

func TestConsumeHandlesAllThatWereLostWithAPoisonousMessage(t *testing.T) {
	const lease = time.Minute
	clock := clocktest.New()
	f := start(t, func(c *server.Config) { c.Clock = clock })
	must(f.queue.Patch(f.ctx, client.QueueSettings{Lease: new(client.Duration(lease)), MaxAttempts: new(3)}))
	f.publish(f.queue.Target, numbers(0, 20)...)
	// A worker that crashes on the first message makes this call and no other.
	for range 3 {
		must(f.queue.Receive(f.ctx, client.ReceiveOptions{Max: 100, Consumer: "crashing"}))
		clock.Advance(lease)
	}
	var got []string
	options := client.ConsumeOptions{Workers: 4, Max: 100, Drain: true}
	check(f.queue.ConsumeBatches(f.ctx, options, func(_ context.Context, batch *client.Messages) error {
		// Workers that share a name make last attempts one after another.
		if stats := must(f.queue.Get(f.ctx)).Stats; stats.Leased != 1 {
			t.Errorf("a last attempt is one of %d leases", stats.Leased)
			return nil
		}
		got = append(got, bodies(batch)...)
		return nil
	}))
	f.wantSame(got, numbers(1, 20))
}

func TestConsumeRunsEachMessageOnceThoughItsBatchOutlastsTheLease(t *testing.T) {
	const lease = 45 * time.Millisecond
	f, clock, queue, renewed := renewing(t, lease)
	f.publish(f.queue.Target, numbers(0, 6)...)
	var got []string
	handle := func(_ context.Context, d *client.Delivery) error {
		renewed()
		renewed() // the first one's acks are through
		clock.Advance(lease * 2 / 3)
		got = append(got, string(d.Body))
		return nil
	}
	check(queue.Consume(f.ctx, client.ConsumeOptions{Max: 100, Drain: true}, handle))
	f.wantSame(got, numbers(0, 6))
	f.wantQueue(0, 0, 0)
}
