package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"sync"
	"time"
)

// ConsumeOptions tune [Queue.Consume]. Zero values are the defaults.
type ConsumeOptions struct {
	// Workers (1) is how many handlers run at once.
	Workers int
	// Max is how many messages each worker leases at a time: 10 for a lone
	// worker, and 1 for several, so that none waits behind a slow one.
	Max int
	// Lease is how soon messages come back if this process dies; by default the queue's, or 30 s for a pattern.
	Lease time.Duration
	// Filter leaves the messages that do not match where they are.
	Filter string
	// Consumer names the caller; by default the host's name and a random part.
	Consumer string
	// Limit ends the loop after that many deliveries.
	Limit int64
	// Drain ends the loop when no message is ready.
	Drain bool
	// RetryFor ends the loop once the server has been away that long. By default it waits for ever.
	RetryFor time.Duration
	// OnError hears of each failure that the loop outlives, the handler's too.
	// It may be called while the handler runs, but never twice at once.
	OnError func(error)
}

// Consume calls handle for each message, in as many goroutines as there are
// Workers. A message is acked if handle returns nil, and nacked if it returns
// an error or panics. Leases are renewed for as long as it takes. The Delivery
// is reused between calls: copy it to keep it.
//
// When ctx ends, Consume waits for handle, acks what was done and releases the
// rest without spending an attempt. It returns nil if ctx or an option ended it
// and all that succeeded.
func (q *Queue) Consume(ctx context.Context, options ConsumeOptions, handle func(context.Context, *Delivery) error) error {
	return q.consume(ctx, options, func(ctx context.Context, held *holding, messages *Messages) {
		for delivery := range held.each(ctx, messages) {
			held.finish(ctx, 1, shielded(ctx, handle, delivery), needsAck)
		}
	})
}

// ConsumeBatches is [Queue.Consume] with one call of handle for all the
// messages of a receive, which are acked or nacked together.
func (q *Queue) ConsumeBatches(ctx context.Context, options ConsumeOptions, handle func(context.Context, *Messages) error) error {
	return q.consume(ctx, options, func(ctx context.Context, held *holding, messages *Messages) {
		held.finish(ctx, messages.Len(), shielded(ctx, handle, messages), needsAck)
	})
}

// shielded turns a handler's panic into an error.
func shielded[T any](ctx context.Context, handle func(context.Context, T) error, input T) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the handler panicked: %v\n%s", cause, debug.Stack())
		}
	}()
	return handle(ctx, input)
}

// consume runs the workers. Each has its own receives and leases, and the failure of one ends them all.
func (q *Queue) consume(ctx context.Context, options ConsumeOptions, work func(context.Context, *holding, *Messages)) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	workers, perCall := positiveOr(options.Workers, 1), defaultConsumeMax
	if workers > 1 {
		perCall = 1
	}
	room := newAllowance(options.Limit, positiveOr(options.Max, perCall), workers)
	options.Consumer = cmp.Or(options.Consumer, uniqueName())
	shared, failures := &reporter{onError: options.OnError}, make([]error, workers)
	var running sync.WaitGroup
	for i := range workers {
		running.Go(func() {
			held := &holding{reporter: shared, queue: q, options: options}
			err := held.run(ctx, room, work)
			if err != nil {
				stop()
			}
			failures[i] = errors.Join(err, held.letGo(ctx))
		})
	}
	running.Wait()
	return errors.Join(failures...)
}

func (h *holding) run(ctx context.Context, room *allowance, work func(context.Context, *holding, *Messages)) error {
	policy := retry{within: h.options.RetryFor, onError: h.report}
	var poll longPoll
	var idle bool
	for most := room.reserve(); most > 0 && ctx.Err() == nil; {
		var messages *Messages
		err := policy.run(ctx, func(ctx context.Context) error {
			return poll.run(ctx, idle, func(wait time.Duration) (err error) {
				messages, err = h.receive(ctx, most, wait)
				return err
			})
		})
		if ctx.Err() != nil {
			break
		}
		if err != nil {
			return err
		}
		// Only an empty queue is waited on; see fetchContext.
		idle = messages.Len() == 0
		if !idle {
			h.keepAliveWhile(ctx, h.options.Lease, func() { work(ctx, h, messages) }, h.renew)
		} else if h.options.Drain {
			room.refund(most)
			break
		}
		room.refund(most - messages.Len())
		most = room.reserve()
	}
	return nil
}
