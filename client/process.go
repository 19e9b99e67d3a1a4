package client

import (
	"context"
	"errors"
	"fmt"
)

// Processor handles one message, and adds its results to ops. It may be called again for the same message, but the
// ops of only one call take effect. Anything else that it does, such as sending mail, may happen more than once.
type Processor func(ctx context.Context, delivery *Delivery, ops *Ops) error

// Process is like [Queue.Consume], but acks each message in the same transaction as the ops that process adds. If the
// server refuses the ops, the message is nacked. If they publish to a queue that is full, Process waits for room.
func (q *Queue) Process(ctx context.Context, options ConsumeOptions, process Processor) error {
	return q.consume(ctx, options, func(ctx context.Context, leases *leaseSet, messages *Messages) {
		for delivery := range leases.each(ctx, messages) {
			tx := q.at.client.NewTransaction()
			tx.Ack(q, delivery.Receipt)
			err := process.fill(ctx, delivery, tx)
			if err == nil {
				err = tx.runInLoop(ctx, retryPolicy{giveUpAfter: options.RetryFor, onError: leases.report})
			}
			leases.finish(ctx, 1, err, alreadyAcked)
		}
	})
}

// Process is like [Group.Consume], but commits each poll in the same transaction as the ops of all its messages. If
// process returns an error, or the server refuses the ops, the loop ends and nothing of that poll takes effect.
// MaxBytes is 1 MiB by default.
func (g *Group) Process(ctx context.Context, options GroupOptions, process Processor) error {
	options.MaxBytes = positiveOr(options.MaxBytes, defaultProcessBytes)
	return g.consume(ctx, options, func(session *groupSession, polled *Polled) error {
		tx := g.at.client.NewTransaction()
		tx.CommitCursor(session.member, polled.Next)
		for delivery := range polled.All {
			if ctx.Err() != nil || session.lost.Load() {
				return nil
			}
			if err := process.fill(ctx, delivery, tx); err != nil {
				return err
			}
		}
		err := tx.runInLoop(ctx, retryPolicy{giveUpAfter: options.RetryFor, onError: session.report})
		switch {
		case err == nil:
			session.handled = polled.Len()
			session.committed = true
		case errors.Is(err, StaleCommit), transient(err):
			// It is safe to go on. The next poll starts at the committed offsets, and if this transaction is still on
			// its way, only one of the two can commit from there.
			session.report(err)
			return nil
		}
		return err
	})
}

func (p Processor) fill(ctx context.Context, delivery *Delivery, tx *Transaction) error {
	handle := func(ctx context.Context, delivery *Delivery) error { return p(ctx, delivery, &tx.Ops) }
	return callHandler(ctx, handle, delivery)
}

// runInLoop is Run for the Process loops. It waits for room in a full queue until ctx ends. Other retries go on for
// a grace period after that, so that finished work is not thrown away.
func (t *Transaction) runInLoop(ctx context.Context, policy retryPolicy) error {
	longer, cancel := withGrace(ctx, t.at.client.settleTime())
	defer cancel()
	policy.waitsForRoom = func() bool { return ctx.Err() == nil }
	if _, err := t.submit(longer, false, policy); err != nil {
		return fmt.Errorf("storing the results: %w", err)
	}
	return nil
}
