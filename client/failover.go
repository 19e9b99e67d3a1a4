package client

import (
	"context"
	"errors"
	"time"
)

// effect is what a call does to the server, which decides whether it is repeated when its outcome is unknown.
type effect int

const (
	// writes is never repeated. It is the zero value, so a call is safe unless it says otherwise.
	writes effect = iota
	// writesIdempotently does no harm if it is made twice.
	writesIdempotently
	reads
)

// withFailover runs attempt against the server. With several addresses it runs it against the current node, and
// retries on other nodes as far as the call's effect allows.
func (c *Client) withFailover(
	ctx context.Context, callEffect effect, attempt func(ctx context.Context, server string) error,
) error {
	switch {
	case c.nodes == nil:
		return attempt(ctx, c.servers[0])
	case !c.retriesItself(ctx):
		return c.nodes.try(ctx, attempt)
	}

	var unknownErr error
	err := c.failoverPolicy(callEffect).run(ctx, func(ctx context.Context) error {
		err := c.nodes.try(ctx, attempt)
		if errors.Is(err, OutcomeUnknown) {
			unknownErr = err
		}
		return err
	})
	if unknownErr != nil && err != nil && callEffect != reads {
		// An earlier attempt may have taken effect, even if the last error's kind says that nothing happened.
		return unknownErr
	}
	return err
}

// retriesItself reports whether a single call should retry. One that runs under a retryPolicy leaves it to that.
func (c *Client) retriesItself(ctx context.Context) bool {
	return c.nodes != nil && c.failoverTimeout > 0 && !isRetried(ctx)
}

// failoverPolicy returns the retry policy of a single call. It does not retry if no node has ever answered, because
// then the addresses are probably wrong.
func (c *Client) failoverPolicy(callEffect effect) retryPolicy {
	retryable := func(err error) bool {
		safe := errors.Is(err, Unavailable) || callEffect != writes && errors.Is(err, OutcomeUnknown)
		return safe && c.nodes.everReached()
	}
	return retryPolicy{giveUpAfter: c.failoverTimeout, longestPause: longestFailoverPause, retryable: retryable}
}

// settleTime is how long a consumer retries a nack, or its last acks and commits. In a cluster it covers a failover.
func (c *Client) settleTime() time.Duration {
	if c.nodes == nil {
		return settleTimeout
	}
	return max(settleTimeout, c.failoverTimeout)
}
