package client

import (
	"context"
	"errors"
	"time"
)

// GroupOptions tune [Group.Consume]. Zero values are the defaults.
type GroupOptions struct {
	// Member names this consumer; by default the host's name and a random part.
	// A fixed name gets its partitions back at once after a crash.
	Member string
	// Session (30 s) is how soon the partitions move on if this process dies.
	Session time.Duration
	// From is where a new group starts; [Earliest] by default.
	From Position
	// Max (100) and MaxBytes bound a poll, and so what a crash repeats.
	Max      int
	MaxBytes int64
	// Limit ends the loop after that many messages.
	Limit int64
	// Drain ends the loop at the end of this member's partitions.
	Drain bool
	// RetryFor ends the loop once the server has been away that long. By default it waits for ever.
	RetryFor time.Duration
	// OnSkip hears how many offsets were deleted before the group had read them. Its
	// error ends the loop with the gap uncommitted. Without it, OnError hears of the gap.
	OnSkip func(offsets int64) error
	// OnError hears of each failure that the loop outlives.
	// It may be called while the handler runs, but never twice at once.
	OnError func(error)
}

// Consume joins the group and calls handle for each message of its share, in
// each partition's order. It heartbeats for as long as that takes, and commits
// a poll's messages with the next poll. The Delivery is reused between calls.
//
// An error or a panic in handle ends the loop, since to go on would skip that
// message. However it ends, Consume commits what was handled and leaves. It
// returns nil if ctx or an option ended it and all that succeeded.
func (g *Group) Consume(ctx context.Context, options GroupOptions, handle func(context.Context, *Delivery) error) error {
	return g.consume(ctx, options, func(seat *seat, polled *Polled) error {
		for delivery := range polled.All {
			if ctx.Err() != nil || seat.lost.Load() {
				return nil
			}
			if err := shielded(ctx, handle, delivery); err != nil {
				return err
			}
			seat.handled++
		}
		return nil
	})
}

// ConsumeBatches is [Group.Consume] with one call of handle for all the
// messages of a poll, which are committed together or not at all.
func (g *Group) ConsumeBatches(ctx context.Context, options GroupOptions, handle func(context.Context, *Messages) error) error {
	return g.consume(ctx, options, func(seat *seat, polled *Polled) error {
		err := shielded(ctx, handle, &polled.Messages)
		if err == nil {
			seat.handled = polled.Len()
		}
		return err
	})
}

func (g *Group) consume(ctx context.Context, options GroupOptions, work func(*seat, *Polled) error) error {
	seat := g.newSeat(options)
	policy := retry{within: options.RetryFor, onError: seat.report}
	room := newAllowance(options.Limit, positiveOr(options.Max, defaultGroupMax), 1)
	var poll longPoll
	var idle bool
	var err error
	for most := room.reserve(); err == nil && most > 0 && ctx.Err() == nil; most = room.reserve() {
		var polled *Polled
		err = policy.run(ctx, func(ctx context.Context) error {
			return poll.run(ctx, idle, func(wait time.Duration) (err error) {
				polled, err = seat.poll(ctx, most, wait)
				return err
			})
		})
		if transient(err) && ctx.Err() == nil {
			// A server that is away cannot be told goodbye.
			return err
		}
		if err != nil || ctx.Err() != nil {
			break
		}
		if err = seat.take(polled); err != nil {
			break
		}
		idle = polled.Len() == 0
		if !idle {
			seat.heartbeatWhile(ctx, func() { err = work(seat, polled) })
		} else if options.Drain {
			break
		}
		room.refund(most - seat.handled)
	}
	if ctx.Err() != nil {
		err = nil
	}
	return errors.Join(err, seat.leave(ctx))
}
