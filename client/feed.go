package client

import (
	"context"
	"fmt"
	"iter"
	"time"

	"github.com/tandem-mq/tandem/core/api"
)

// Feed is a handle on a feed, which the server runs to copy a log's messages into a queue or another log, exactly
// once. [Resource.Put] creates and starts it. The handle is safe for concurrent use.
type Feed struct {
	Resource[FeedSettings, FeedInfo]
}

// Feed returns a handle on the named feed. It makes no request.
func (c *Client) Feed(name string) *Feed {
	identity := func(info *FeedInfo) *api.Identity { return &info.Identity }
	return &Feed{Resource[FeedSettings, FeedInfo]{endpoint{client: c, collection: "feeds", name: name}, identity}}
}

// Feeds yields every feed in the order of names. An error ends the sequence.
func (c *Client) Feeds(ctx context.Context) iter.Seq2[*FeedInfo, error] {
	return list[FeedInfo](ctx, c.Feed("").at)
}

// Name returns the feed's name.
func (f *Feed) Name() string { return f.at.name }

// WaitOptions tune [Feed.Wait]. Zero values are the defaults.
type WaitOptions struct {
	// OnProgress is called each time that Wait has fetched the feed's state.
	OnProgress func(*FeedInfo)
	// RetryFor ends the wait once the server has been unavailable for that long. By default it retries for ever.
	RetryFor time.Duration
	// OnError is called with each error that is retried.
	OnError func(error)
}

// Wait blocks until the feed is done, and returns its final state. If the feed fails, Wait returns its state and an
// error. A feed without Until is never done. Ending ctx ends the wait, but does not stop the feed.
func (f *Feed) Wait(ctx context.Context, options WaitOptions) (info *FeedInfo, err error) {
	policy := retryPolicy{giveUpAfter: options.RetryFor, perAttempt: attemptTimeout, onError: options.OnError}
	for pause := firstPause; ; pause = min(2*pause, longestFeedPause) {
		err = policy.run(ctx, func(ctx context.Context) (err error) {
			info, err = f.Get(ctx)
			return err
		})
		if err != nil {
			return nil, err
		}
		if options.OnProgress != nil {
			options.OnProgress(info)
		}
		if info.Stats.Error != nil {
			return info, fmt.Errorf("feed %q has failed: %s", f.Name(), *info.Stats.Error)
		}
		if info.Stats.State == FeedDone {
			return info, nil
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}
