package client

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"time"
)

// ConsumeOptions tune [Queue.Consume]. Zero values are the defaults.
type ConsumeOptions struct {
	// Max (10) is how many messages are leased at a time.
	Max int
	// Lease is how soon messages come back if this process dies; the queue's by default.
	Lease time.Duration
	// Consumer names the caller.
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

// Consume calls handle for one message at a time; run it in several goroutines
// for more. A message is acked if handle returns nil, and nacked if it returns
// an error or panics. Leases are renewed for as long as it takes. The Delivery
// is reused between calls: copy it to keep it.
//
// When ctx ends, Consume waits for handle, acks what was done and releases the
// rest without spending an attempt. It returns nil if ctx or an option ended it
// and all that succeeded.
func (q *Queue) Consume(ctx context.Context, options ConsumeOptions, handle func(context.Context, *Delivery) error) error {
	return q.consume(ctx, options, func(held *holding, messages *Messages) {
		for delivery := range messages.All {
			if ctx.Err() != nil {
				return
			}
			if held.skipLost() {
				continue
			}
			held.finish(ctx, 1, shielded(ctx, handle, delivery))
		}
	})
}

// ConsumeBatches is [Queue.Consume] with one call of handle for all the
// messages of a receive, which are acked or nacked together.
func (q *Queue) ConsumeBatches(ctx context.Context, options ConsumeOptions, handle func(context.Context, *Messages) error) error {
	return q.consume(ctx, options, func(held *holding, messages *Messages) {
		held.finish(ctx, messages.Len(), shielded(ctx, handle, messages))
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

func (q *Queue) consume(ctx context.Context, options ConsumeOptions, work func(*holding, *Messages)) error {
	held := &holding{queue: q, lease: options.Lease, consumer: options.Consumer, reporter: &reporter{onError: options.OnError}}
	policy := retry{within: options.RetryFor, onError: held.report}
	room := newAllowance(options.Limit, positiveOr(options.Max, defaultConsumeMax))
	var poll longPoll
	var idle bool
	var err error
	for room.next() > 0 && ctx.Err() == nil {
		var messages *Messages
		err = policy.run(ctx, func() error {
			return poll.run(ctx, idle, func(wait time.Duration) (err error) {
				messages, err = held.receive(ctx, room.next(), wait)
				return err
			})
		})
		if err != nil || ctx.Err() != nil || options.Drain && messages.Len() == 0 {
			break
		}
		// Only an empty queue is waited on; see receive.
		if idle = messages.Len() == 0; !idle {
			room.spend(messages.Len())
			held.keepAliveWhile(ctx, held.lease, func() { work(held, messages) }, held.renew)
		}
	}
	if ctx.Err() != nil {
		err = nil
	}
	return errors.Join(err, held.letGo(ctx))
}
