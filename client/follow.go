package client

import (
	"context"
	"time"
)

// FollowOptions tune [Log.Follow]. Zero values are the defaults.
type FollowOptions struct {
	// From is where to start; [Earliest] by default.
	From Position
	// Partition is nil for all of them.
	Partition *int
	// Filter is an expression, and Key a key, that each message must match. A nil Key matches all.
	Filter string
	Key    []byte
	// Max (1,000) bounds a page.
	Max int
	// Limit ends the loop after that many messages.
	Limit int64
	// Drain ends the loop at the end of the log.
	Drain bool
	// RetryFor ends the loop once the server has been away that long. By default it waits for ever.
	RetryFor time.Duration
	// OnError hears of each failure that the loop outlives.
	OnError func(error)
}

// Follow calls handle with each page that has messages, in order, and waits
// for more at the end of the log. It returns the position after the last page
// that was handled, and nil if ctx or an option ended it. An error from handle
// ends it too.
func (l *Log) Follow(ctx context.Context, options FollowOptions, handle func(context.Context, *Page) error) (Position, error) {
	policy := retry{within: options.RetryFor, onError: options.OnError}
	// The first read does not wait: it turns Latest into a cursor, so that a retry skips nothing.
	var idle bool
	var poll longPoll
	read := ReadOptions{From: options.From, Partition: options.Partition, Filter: options.Filter, Key: options.Key}
	room := newAllowance(options.Limit, positiveOr(options.Max, defaultFollowMax), 1)
	for read.Max = room.reserve(); read.Max > 0; read.Max = room.reserve() {
		var page *Page
		err := policy.run(ctx, func(ctx context.Context) error {
			return poll.run(ctx, idle, func(wait time.Duration) (err error) {
				ctx, cancel := context.WithTimeout(ctx, wait+attemptTimeout)
				defer cancel()
				read.Wait = wait
				page, err = l.Read(ctx, read)
				return err
			})
		})
		if ctx.Err() != nil {
			break
		}
		if err == nil && page.Len() > 0 {
			err = handle(ctx, page)
		}
		if err != nil {
			return read.From, err
		}
		room.refund(read.Max - page.Len())
		read.From, idle = page.Next, !page.More
		if idle && options.Drain {
			break
		}
	}
	return read.From, nil
}
