package client

import (
	"context"
	"time"
)

// FollowOptions tune [Log.Follow]. Zero values are the defaults.
type FollowOptions struct {
	// From is where to start. The default is [Earliest].
	From Position
	// Partition selects one partition. Nil reads all of them.
	Partition *int
	// Filter is an expression that each message must match.
	Filter string
	// Key selects the messages with that key. Nil matches every message.
	Key []byte
	// Max is the most messages in a page. The default is 1,000.
	Max int
	// Limit ends the loop after that many messages.
	Limit int64
	// Drain ends the loop at the end of the log, instead of waiting for more.
	Drain bool
	// RetryFor ends the loop once the server has been unavailable for that long. By default it retries for ever.
	RetryFor time.Duration
	// OnError is called with each error that is retried.
	OnError func(error)
}

// Follow reads the log in order and calls handle with each page that has messages. At the end of the log it waits for
// more. The server keeps no record of the reader's position; use [Group.Consume] for that.
//
// Follow returns the position after the last page that was handled, from which a later call can continue. The error
// is nil if ctx, Limit or Drain ended the loop. An error from handle ends it too, and is returned.
func (l *Log) Follow(
	ctx context.Context, options FollowOptions, handle func(context.Context, *Page) error,
) (Position, error) {
	policy := retryPolicy{giveUpAfter: options.RetryFor, onError: options.OnError}
	// The first read does not wait. It turns Latest into a cursor at once, so that a later retry skips nothing.
	var idle bool
	var poll longPoll
	read := ReadOptions{From: options.From, Partition: options.Partition, Filter: options.Filter, Key: options.Key}
	quota := newMessageQuota(options.Limit, positiveOr(options.Max, defaultFollowMax), 1)
	for read.Max = quota.reserve(); read.Max > 0; read.Max = quota.reserve() {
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

		quota.refund(read.Max - page.Len())
		read.From = page.Next
		idle = !page.More
		if idle && options.Drain {
			break
		}
	}
	return read.From, nil
}
