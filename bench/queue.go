package bench

import (
	"context"
	"sync/atomic"
	"time"
)

// queueRun is what a queue trial's consumers share.
type queueRun struct {
	*trial
	published atomic.Bool
	acked     atomic.Int64
	// finish wakes the consumers that still wait once all is acked.
	finish context.CancelFunc
}

// queue times everything from the first publish to the last ack.
func (t *trial) queue(ctx context.Context) ([]Result, error) {
	producers, err := several(t.producers, func() (Producer, error) { return t.stream.Producer(ctx) })
	if err != nil {
		return nil, err
	}
	consumers, err := several(t.consumers, func() (Consumer, error) { return t.stream.Consumer(ctx, t.batch) })
	if err != nil {
		return nil, err
	}
	run := &queueRun{trial: t}
	var calls []time.Duration
	start := time.Now()
	err = together(ctx, 2, func(ctx context.Context, side int) (err error) {
		if side == 0 {
			return run.drain(ctx, consumers)
		}
		defer run.published.Store(true)
		calls, err = t.produce(ctx, producers)
		return err
	})
	if err != nil {
		return nil, err
	}
	return []Result{newResult(t.name, t.ledger, time.Since(start), calls)}, t.verdict(ctx, 0)
}

func (r *queueRun) drain(ctx context.Context, consumers []Consumer) error {
	ctx, r.finish = context.WithCancel(ctx)
	defer r.finish()
	err := together(ctx, len(consumers), func(ctx context.Context, worker int) error { return r.consume(ctx, consumers[worker]) })
	if r.acked.Load() >= int64(r.ledger.total) {
		return nil
	}
	return err
}

func (r *queueRun) consume(ctx context.Context, consumer Consumer) error {
	var held int64
	check := func(body []byte) {
		held++
		r.ledger.check(body)
	}
	for {
		// A call that acks must not wait, or the last ack would be timed late.
		acking, wait, published := held, time.Duration(0), r.published.Load()
		if held = 0; acking == 0 {
			wait = r.quiet
		}
		if err := consumer.Fetch(ctx, wait, check); err != nil {
			return err
		}
		if r.acked.Add(acking) >= int64(r.ledger.total) {
			r.finish()
			return nil
		}
		if published && acking+held == 0 {
			return nil
		}
	}
}
