package client

import (
	"context"
	"errors"
	"time"
)

// longPoll fits a loop's wait to the server, which refuses one above its --max-wait.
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
	select {
	case <-time.After(shortestPoll):
		return call(0)
	case <-ctx.Done():
		return ctx.Err()
	}
}
