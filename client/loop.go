package client

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"math"
	"os"
	"runtime/debug"
	"sync"
	"time"

	"github.com/tandem-mq/tandem/core"
)

// This file has what the loops share: Queue.Consume, Group.Consume and Log.Follow.

// reporter passes a loop's errors to its OnError callback, one at a time.
type reporter struct {
	reporting sync.Mutex
	onError   func(error)
}

func (r *reporter) report(err error) {
	if r.onError != nil && err != nil {
		r.reporting.Lock()
		defer r.reporting.Unlock()
		r.onError(err)
	}
}

// keepAliveWhile runs work, and meanwhile calls renew often enough to keep a lease or a session of length term from
// expiring. If work is quick, renew is never called.
func (r *reporter) keepAliveWhile(
	ctx context.Context, term time.Duration, work func(), renew func(context.Context) error,
) {
	// Renewals go on after ctx ends, because a handler needs its lease until it has actually returned.
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	var renewer sync.WaitGroup
	defer renewer.Wait()
	defer cancel()

	every := max(term/renewalsPerLease, shortestRenewal)
	ticker := time.NewTicker(every)
	defer ticker.Stop()
	renewer.Go(func() {
		for ctx.Err() == nil {
			select {
			case <-ticker.C:
				attempt, stop := context.WithTimeout(ctx, max(every, settleTimeout))
				err := renew(attempt)
				if ctx.Err() == nil {
					r.report(err)
				}
				stop()
			case <-ctx.Done():
			}
		}
	})
	work()
}

// fetchContext returns the context for a receive or a poll. A request that does not wait is given time to finish
// after ctx ends. Its answer probably has messages, and if that were dropped, nobody could have them until their
// lease or session expired.
func fetchContext(ctx context.Context, wait time.Duration) (context.Context, context.CancelFunc) {
	stop := func() {}
	if wait == 0 {
		ctx, stop = withGrace(ctx, settleTimeout)
	}
	ctx, cancel := context.WithTimeout(ctx, wait+attemptTimeout)
	return ctx, func() {
		cancel()
		stop()
	}
}

// withGrace returns a context that ends a grace period after ctx does.
func withGrace(ctx context.Context, grace time.Duration) (context.Context, context.CancelFunc) {
	longer, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(grace, cancel) })
	return longer, func() {
		stop()
		cancel()
	}
}

// retryBriefly retries a call for up to settleTime, even if ctx has ended. It is for cleaning up.
func (c *Client) retryBriefly(ctx context.Context, attempt func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), c.settleTime())
	defer cancel()
	return retryPolicy{}.run(ctx, attempt)
}

// longPoll finds a wait that the server accepts. The server refuses one above its --max-wait as Invalid, so longPoll
// halves the wait until it fits, and remembers how often it did.
type longPoll struct{ halvings int }

// run makes a call that waits for messages if idle is set, and otherwise one that does not.
func (p *longPoll) run(ctx context.Context, idle bool, call func(wait time.Duration) error) error {
	if !idle {
		return call(0)
	}
	for ; pollWait>>p.halvings >= shortestPoll; p.halvings++ {
		if err := call(pollWait >> p.halvings); !errors.Is(err, Invalid) {
			return err
		}
	}

	// The server allows no useful wait, so pause here instead.
	select {
	case <-time.After(shortestPoll):
		return call(0)
	case <-ctx.Done():
		return ctx.Err()
	}
}

// messageQuota enforces a loop's Limit option. Each worker reserves messages before it asks the server for them, so
// that together the workers never take more than the limit.
type messageQuota struct {
	mu      sync.Mutex
	left    int64
	perCall int
}

// newMessageQuota returns a quota of limit messages, or an unlimited one if limit is 0.
func newMessageQuota(limit int64, perCall, workers int) *messageQuota {
	if limit <= 0 {
		limit = math.MaxInt64
	}
	// No worker may reserve more than its share, or the others would find nothing left and stop.
	share := (limit-1)/int64(workers) + 1
	return &messageQuota{left: limit, perCall: int(min(int64(perCall), share))}
}

// reserve returns how many messages the caller may ask for next, or 0 if the quota is spent.
func (q *messageQuota) reserve() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	maxMessages := min(q.left, int64(q.perCall))
	q.left -= maxMessages
	return int(maxMessages)
}

// refund gives back what a request did not use.
func (q *messageQuota) refund(messages int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.left += int64(messages)
}

// uniqueName returns a default name for a consumer. It starts with the host's name, to show where the consumer runs.
func uniqueName() string {
	const hostBytes, randomBytes = 64, 10
	host, _ := os.Hostname()
	return core.Shorten(cmp.Or(host, "consumer"), hostBytes) + "-" + rand.Text()[:randomBytes]
}

// callHandler calls a user's handler, and turns a panic into an error.
func callHandler[T any](ctx context.Context, handle func(context.Context, T) error, input T) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the handler panicked: %v\n%s", cause, debug.Stack())
		}
	}()
	return handle(ctx, input)
}
