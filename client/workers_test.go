package client_test

import (
	"context"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/tandem-mq/tandem/client"
)

func TestWorkersRunAtOnceAndReleaseOnCancel(t *testing.T) {
	const workers = 4
	f := start(t)
	must(f.queue.Patch(f.ctx, client.QueueSettings{Exclusive: new(true)}))
	f.publish(f.queue.Target, numbers(0, 10)...)
	ctx, cancel := context.WithCancel(f.ctx)
	defer cancel()
	began := make(chan struct{})
	ended := background(func() error {
		handle := func(ctx context.Context, _ *client.Delivery) error {
			began <- struct{}{}
			<-ctx.Done()
			return ctx.Err()
		}
		return f.queue.Consume(ctx, client.ConsumeOptions{Workers: workers}, handle)
	})
	for range workers {
		await(f, began)
	}
	f.wantQueue(10-workers, workers, 0)
	cancel()
	check(await(f, ended))
	f.wantQueue(10, 0, 0)
	for d := range must(f.queue.Peek(f.ctx, client.PeekOptions{})).All {
		if d.Attempt != 1 {
			t.Errorf("seq %d has spent an attempt", d.Seq)
		}
	}
}

func TestWorkersShareALimitAndWaitForNoSlowOne(t *testing.T) {
	f := start(t)
	f.publish(f.queue.Target, numbers(0, 30)...)
	var quick atomic.Int64
	othersDone := make(chan struct{})
	handle := func(_ context.Context, d *client.Delivery) error {
		if d.Seq == 1 {
			await(f, othersDone)
		} else if quick.Add(1) == 19 {
			close(othersDone)
		}
		return nil
	}
	check(f.queue.Consume(f.ctx, client.ConsumeOptions{Workers: 3, Limit: 20}, handle))
	f.wantQueue(10, 0, 0)
}

func TestWorkersKeepEachKeysOrder(t *testing.T) {
	f := start(t)
	must(f.queue.Patch(f.ctx, client.QueueSettings{Ordered: new(true)}))
	var batch client.Batch
	for i := range 100 {
		batch.Add(&client.Message{Key: []byte(strconv.Itoa(i % 5)), Body: []byte(strconv.Itoa(i / 5))})
	}
	must(f.queue.PublishBatch(f.ctx, &batch))
	var mu sync.Mutex
	got := map[string][]string{}
	handle := func(_ context.Context, d *client.Delivery) error {
		mu.Lock()
		defer mu.Unlock()
		got[string(d.Key)] = append(got[string(d.Key)], string(d.Body))
		return nil
	}
	check(f.queue.Consume(f.ctx, client.ConsumeOptions{Workers: 8, Drain: true}, handle))
	for _, key := range numbers(0, 5) {
		f.wantSame(got[key], numbers(0, 20))
	}
}

func TestConsumeByPatternAndFilter(t *testing.T) {
	f := start(t)
	for _, name := range []string{"jobs.a", "jobs.b", "other"} {
		must(f.client.Queue(name).Put(f.ctx, client.QueueSettings{}))
		f.publish(f.client.Queue(name).Target, "skip", name)
	}
	var got []string
	options := client.ConsumeOptions{Filter: `text != "skip"`, Drain: true}
	check(f.client.Queue("jobs.#").Consume(f.ctx, options, collectInto(&got)))
	slices.Sort(got)
	f.wantSame(got, []string{"jobs.a", "jobs.b"})
	if s := must(f.client.Queue("jobs.a").Get(f.ctx)).Stats; s.Ready != 1 || s.Acked != 1 {
		t.Fatalf("the queue has %+v", s)
	}
	f.wantKind(f.client.Queue("jobs*").Consume(f.ctx, client.ConsumeOptions{Workers: 3}, nil), client.Invalid)
	f.wantKind(f.client.Queue("jobs.*").Delete(f.ctx), client.Invalid)
}

func TestADrainByFilterReachesTheEndOfALongQueue(t *testing.T) {
	f := start(t)
	f.buryNeedle(f.queue.Target)
	var got []string
	check(f.queue.Consume(f.ctx, client.ConsumeOptions{Filter: `text == "needle"`, Drain: true}, collectInto(&got)))
	f.wantSame(got, []string{"needle"})
}
