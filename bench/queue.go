package bench

import (
	"context"
	"sync/atomic"
	"time"
)

// queueRun is what a queue trial's consumers share.
type queueRun struct {
	*trial
	// delivered is called when a message arrives for the first time.
	delivered func(number int)
	// ackWait is how long a call that acks may wait for more. The last ack is timed that much late.
	ackWait   time.Duration
	published atomic.Bool
	acked     atomic.Int64
	// finish wakes the consumers that still wait once all is acked.
	finish context.CancelFunc
}

// queue times everything from the first publish to the last ack.
func (t *trial) queue(ctx context.Context) ([]Result, error) {
	return (&queueRun{trial: t, delivered: func(int) {}}).run(ctx, t.produce)
}

// produceFunc publishes all of a trial's messages and returns the latencies to report.
type produceFunc func(context.Context, []Producer) ([]time.Duration, error)

// run consumes while produce publishes. It reads the latencies that produce returns only once all is acked.
func (r *queueRun) run(ctx context.Context, produce produceFunc) ([]Result, error) {
	producers, err := openMany(r.producers, func() (Producer, error) { return r.stream.Producer(ctx) })
	if err != nil {
		return nil, err
	}
	consumers, err := openMany(r.consumers, func() (Consumer, error) { return r.stream.Consumer(ctx, r.batch) })
	if err != nil {
		return nil, err
	}
	result, err := r.timed(r.name, func() (latencies []time.Duration, err error) {
		err = runParallel(ctx, 2, func(ctx context.Context, side int) (err error) {
			if side == 0 {
				return r.drain(ctx, consumers)
			}
			defer r.published.Store(true)
			latencies, err = produce(ctx, producers)
			return err
		})
		return latencies, err
	})
	if err != nil {
		return nil, err
	}
	return []Result{result}, r.verify(ctx, 0)
}

func (r *queueRun) drain(ctx context.Context, consumers []Consumer) error {
	ctx, r.finish = context.WithCancel(ctx)
	defer r.finish()
	err := runParallel(ctx, len(consumers), func(ctx context.Context, worker int) error {
		return r.consume(ctx, consumers[worker])
	})
	if r.acked.Load() >= int64(r.verifier.total) {
		return nil
	}
	return err
}

func (r *queueRun) consume(ctx context.Context, consumer Consumer) error {
	var held int64
	check := func(body []byte) {
		held++
		if number, ok := r.verifier.check(body); ok {
			r.delivered(number)
		}
	}
	for {
		acking, wait, published := held, r.ackWait, r.published.Load()
		held = 0
		if acking == 0 {
			wait = r.options.Quiet
		}
		if err := consumer.Fetch(ctx, wait, check); err != nil {
			return err
		}
		if r.acked.Add(acking) >= int64(r.verifier.total) {
			r.finish()
			return nil
		}
		if published && acking+held == 0 {
			return nil
		}
	}
}
