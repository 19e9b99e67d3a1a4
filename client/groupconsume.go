package client

import (
	"context"
	"errors"
	"time"
)

// GroupOptions tune [Group.Consume], [Group.ConsumeBatches] and [Group.Process]. Zero values are the defaults.
type GroupOptions struct {
	// Member names this consumer. The default is the host's name with a random suffix. A consumer that restarts
	// under the same name gets its partitions back at once, without waiting for its old session to expire.
	Member string
	// Session is how soon the partitions are reassigned if this process dies. The default is 30 seconds.
	Session time.Duration
	// From is where the group starts if it is new. The default is [Earliest].
	From Position
	// Max and MaxBytes limit the number and the total size of a poll's messages, and so how many are handled again
	// after a crash. Max is 100 by default.
	Max      int
	MaxBytes int64
	// Limit ends the loop after that many messages.
	Limit int64
	// Drain ends the loop at the end of this member's partitions, instead of waiting for more.
	Drain bool
	// RetryFor ends the loop once the server has been unavailable for that long. By default it retries for ever.
	RetryFor time.Duration
	// OnSkip is called with the number of offsets that were deleted before the group had read them. If it returns an
	// error, the loop ends without committing past the gap. If OnSkip is nil, the gap is reported to OnError.
	OnSkip func(offsets int64) error
	// OnError is called with each error that does not end the loop.
	// It may be called while the handler runs, but never concurrently with itself.
	OnError func(error)
}

// Consume joins the group and calls handle for each message of the partitions assigned to this member, in order
// within each partition. It sends heartbeats while handle runs, and commits each poll's messages with the next poll,
// so delivery is at least once. The Delivery is reused between calls, so copy it to keep it.
//
// An error or a panic in handle ends the loop, because going on would skip that message. When the loop ends, Consume
// commits what was handled and leaves the group. It returns nil if ctx, Limit or Drain ended it and this cleanup
// succeeded.
func (g *Group) Consume(
	ctx context.Context, options GroupOptions, handle func(context.Context, *Delivery) error,
) error {
	return g.consume(ctx, options, func(session *groupSession, polled *Polled) error {
		for delivery := range polled.All {
			if ctx.Err() != nil || session.lost.Load() {
				return nil
			}
			if err := callHandler(ctx, handle, delivery); err != nil {
				return err
			}
			session.handled++
		}
		return nil
	})
}

// ConsumeBatches is [Group.Consume] with one call of handle for all the
// messages of a poll, which are committed together or not at all.
func (g *Group) ConsumeBatches(
	ctx context.Context, options GroupOptions, handle func(context.Context, *Messages) error,
) error {
	return g.consume(ctx, options, func(session *groupSession, polled *Polled) error {
		err := callHandler(ctx, handle, &polled.Messages)
		if err == nil {
			session.handled = polled.Len()
		}
		return err
	})
}

// consume polls and passes each poll's messages to work, which counts those that it has handled in the session.
func (g *Group) consume(ctx context.Context, options GroupOptions, work func(*groupSession, *Polled) error) error {
	session := g.newSession(options)
	policy := retryPolicy{giveUpAfter: options.RetryFor, onError: session.report}
	quota := newMessageQuota(options.Limit, positiveOr(options.Max, defaultGroupMax), 1)
	var poll longPoll
	var idle bool
	var err error
	for size := quota.reserve(); err == nil && size > 0 && ctx.Err() == nil; size = quota.reserve() {
		var polled *Polled
		err = policy.run(ctx, func(ctx context.Context) error {
			return poll.run(ctx, idle, func(wait time.Duration) (err error) {
				polled, err = session.poll(ctx, size, wait)
				return err
			})
		})
		if transient(err) && ctx.Err() == nil {
			// The server has been unavailable for all of RetryFor, so committing and leaving would fail too.
			return err
		}
		if err != nil || ctx.Err() != nil {
			break
		}

		err = session.accept(polled)
		if err != nil {
			break
		}
		idle = polled.Len() == 0
		if !idle {
			session.heartbeatWhile(ctx, func() { err = work(session, polled) })
		} else if options.Drain {
			break
		}
		quota.refund(size - session.handled)
	}
	if ctx.Err() != nil {
		err = nil
	}
	return errors.Join(err, session.leave(ctx))
}
