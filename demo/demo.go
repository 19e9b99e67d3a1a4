// Package demo runs a small shop on a Tandem server, through the public client:
// orders go through an exchange into logs and queues, where workers take them on.
// All that it stores has a limit, so it can run for as long as anybody watches.
package demo

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/tandem-mq/tandem/client"
)

// restartPause is how long a worker rests after a failure, such as a visitor deleting its queue.
const restartPause = 2 * time.Second

// Shop is the pipeline with its publishers and workers.
type Shop struct {
	tandem *client.Client
	till   *till
	logger *slog.Logger
}

// Open creates the pipeline and publishes the first orders, so that no page starts empty.
func Open(ctx context.Context, tandem *client.Client, logger *slog.Logger) (*Shop, error) {
	shop := &Shop{tandem: tandem, till: newTill(), logger: logger}
	for _, step := range []func(context.Context) error{shop.createStores, shop.route, shop.publishOpening, shop.prepareRefund} {
		if err := step(ctx); err != nil {
			return nil, fmt.Errorf("set up the demo's pipeline: %w", err)
		}
	}
	return shop, nil
}

// Run keeps the traffic and the workers going until ctx ends, and returns when they have stopped.
func (s *Shop) Run(ctx context.Context) {
	var staff sync.WaitGroup
	for name, job := range s.jobs() {
		staff.Go(func() { s.keepGoing(ctx, name, job) })
	}
	staff.Wait()
}

// keepGoing starts a job again whenever it fails, and tells of each new failure once.
func (s *Shop) keepGoing(ctx context.Context, name string, job func(context.Context) error) {
	for told := ""; ctx.Err() == nil; rest(ctx, restartPause) {
		err := job(ctx)
		if err == nil || ctx.Err() != nil || errors.Is(err, client.Unavailable) || err.Error() == told {
			continue
		}
		told = err.Error()
		s.logger.Warn("a part of the demo is held up, and keeps trying", "part", name, "error", err)
	}
}

func rest(ctx context.Context, span time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(span):
	}
}
