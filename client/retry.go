package client

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"time"
)

// retryPolicy repeats a failing call, with exponential backoff and jitter. The zero value retries transient errors
// until the context ends.
type retryPolicy struct {
	// giveUpAfter is the time from the first failure after which no attempt starts. 0 means never.
	giveUpAfter time.Duration
	// perAttempt is the timeout of each attempt. 0 means none.
	perAttempt time.Duration
	// longestPause caps the backoff. 0 means the constant of the same name.
	longestPause time.Duration
	// retryable says which errors are retried. Nil means transient.
	retryable func(error) bool
	// onError is called with each error that is retried. It may be nil.
	onError func(error)
	// waitsForRoom may be nil. While it returns true, QueueFull is retried too, regardless of giveUpAfter.
	waitsForRoom func() bool
}

type retriedKey struct{}

// isRetried reports whether ctx belongs to an attempt of a retryPolicy. Calls within one must not retry by
// themselves, or they would overrun that policy's limits.
func isRetried(ctx context.Context) bool { return ctx.Value(retriedKey{}) != nil }

// run calls attempt at least once, and returns the last attempt's error. It does not retry after ctx has ended.
func (r retryPolicy) run(ctx context.Context, attempt func(context.Context) error) error {
	ctx = context.WithValue(ctx, retriedKey{}, true)
	if r.retryable == nil {
		r.retryable = transient
	}

	var failingSince time.Time
	for pause := firstPause; ; pause = min(2*pause, cmp.Or(r.longestPause, longestPause)) {
		err := r.try(ctx, attempt)
		full := r.waitsForRoom != nil && errors.Is(err, QueueFull) && r.waitsForRoom()
		if !full && !r.retryable(err) || ctx.Err() != nil {
			return err
		}

		if failingSince.IsZero() || full {
			failingSince = time.Now()
		}
		jittered := pause/2 + rand.N(pause/2)
		if r.giveUpAfter > 0 && !full && time.Since(failingSince)+jittered > r.giveUpAfter {
			return err
		}
		r.report(err)
		select {
		case <-time.After(jittered):
		case <-ctx.Done():
			return err
		}
	}
}

func (r retryPolicy) try(ctx context.Context, attempt func(context.Context) error) error {
	if r.perAttempt == 0 {
		return attempt(ctx)
	}
	ctx, cancel := context.WithTimeout(ctx, r.perAttempt)
	defer cancel()
	return attempt(ctx)
}

func (r retryPolicy) report(err error) {
	if r.onError != nil && err != nil {
		r.onError(err)
	}
}
