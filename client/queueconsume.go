package client

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"
)

// ConsumeOptions tune [Queue.Consume], [Queue.ConsumeBatches] and [Queue.Process]. Zero values are the defaults.
type ConsumeOptions struct {
	// Workers is how many handlers run at once. The default is 1.
	Workers int
	// Max is how many messages each worker leases at a time, like a prefetch count. The default is 10 for a single
	// worker, and 1 for several, so that no message waits behind a slow one.
	Max int
	// Lease is how soon messages are delivered again if this process dies. The default is the queue's lease, or 30
	// seconds when consuming a pattern.
	Lease time.Duration
	// Filter is an expression. Messages that do not match it stay in the queue.
	Filter string
	// Consumer names this consumer to the server. The default is the host's name with a random suffix.
	Consumer string
	// Limit ends the loop after that many deliveries.
	Limit int64
	// Drain ends the loop when no message is ready, instead of waiting for more.
	Drain bool
	// RetryFor ends the loop once the server has been unavailable for that long. By default it retries for ever.
	RetryFor time.Duration
	// OnError is called with each error that does not end the loop, including the handler's own.
	// It may be called while a handler runs, but never concurrently with itself.
	OnError func(error)
}

// Consume calls handle for each message, in as many goroutines as there are Workers. A message is acked if handle
// returns nil, and nacked if it returns an error or panics. Leases are renewed for as long as handle runs. Delivery is
// at least once: see [Queue.Process] for results that must be stored exactly once.
//
// The Delivery is reused between calls, so copy it to keep it.
//
// When ctx ends, Consume waits for handle to return, acks the messages that were handled, and releases the rest
// without counting an attempt. It returns nil if ctx, Limit or Drain ended it and this cleanup succeeded.
func (q *Queue) Consume(
	ctx context.Context, options ConsumeOptions, handle func(context.Context, *Delivery) error,
) error {
	return q.consume(ctx, options, func(ctx context.Context, leases *leaseSet, messages *Messages) {
		for delivery := range leases.each(ctx, messages) {
			err := callHandler(ctx, handle, delivery)
			leases.finish(ctx, 1, err, needsAck)
		}
	})
}

// ConsumeBatches is [Queue.Consume] with one call of handle for all the
// messages of a receive, which are acked or nacked together.
func (q *Queue) ConsumeBatches(
	ctx context.Context, options ConsumeOptions, handle func(context.Context, *Messages) error,
) error {
	return q.consume(ctx, options, func(ctx context.Context, leases *leaseSet, messages *Messages) {
		err := callHandler(ctx, handle, messages)
		leases.finish(ctx, messages.Len(), err, needsAck)
	})
}

// receiveHandler handles the messages of one receive, and records their outcomes with leaseSet.finish.
type receiveHandler func(context.Context, *leaseSet, *Messages)

// consume runs the workers. Each has its own receives and leases, and the failure of one ends them all.
func (q *Queue) consume(ctx context.Context, options ConsumeOptions, work receiveHandler) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()

	workers := positiveOr(options.Workers, 1)
	perCall := defaultConsumeMax
	if workers > 1 {
		perCall = 1
	}
	quota := newMessageQuota(options.Limit, positiveOr(options.Max, perCall), workers)
	options.Consumer = cmp.Or(options.Consumer, uniqueName())

	shared := &reporter{onError: options.OnError}
	failures := make([]error, workers)
	var running sync.WaitGroup
	for i := range workers {
		running.Go(func() {
			leases := &leaseSet{reporter: shared, queue: q, options: options}
			err := leases.run(ctx, quota, work)
			if err != nil {
				stop()
			}
			failures[i] = errors.Join(err, leases.close(ctx))
		})
	}
	running.Wait()
	return errors.Join(failures...)
}

// run is one worker's loop: it receives messages and passes them to work, until ctx ends or the quota is spent.
func (s *leaseSet) run(ctx context.Context, quota *messageQuota, work receiveHandler) error {
	policy := retryPolicy{giveUpAfter: s.options.RetryFor, onError: s.report}
	var poll longPoll
	var idle bool
	for maxMessages := quota.reserve(); maxMessages > 0 && ctx.Err() == nil; {
		var messages *Messages
		err := policy.run(ctx, func(ctx context.Context) error {
			return poll.run(ctx, idle, func(wait time.Duration) (err error) {
				messages, err = s.receive(ctx, maxMessages, wait)
				return err
			})
		})
		if ctx.Err() != nil {
			break
		}
		if err != nil {
			return err
		}

		// A receive waits only after an empty one, because one that waits is not safe to cancel; see fetchContext.
		idle = messages.Len() == 0
		if !idle {
			s.keepAliveWhile(ctx, s.options.Lease, func() { work(ctx, s, messages) }, s.renew)
		} else if s.options.Drain {
			quota.refund(maxMessages)
			break
		}
		quota.refund(maxMessages - messages.Len())
		maxMessages = quota.reserve()
	}
	return nil
}
