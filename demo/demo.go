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

// restartPause is how long a worker waits after a failure, such as a visitor deleting its queue.
const restartPause = 2 * time.Second

// Shop is the pipeline with its publishers and workers.
type Shop struct {
	tandem    *client.Client
	generator *generator
	logger    *slog.Logger
}

// Open creates the pipeline and publishes the first orders, so that no page starts empty.
func Open(ctx context.Context, tandem *client.Client, logger *slog.Logger) (*Shop, error) {
	shop := &Shop{tandem: tandem, generator: newGenerator(), logger: logger}
	steps := []func(context.Context) error{shop.createStores, shop.route, shop.publishOpening, shop.prepareRefund}
	for _, step := range steps {
		if err := step(ctx); err != nil {
			return nil, fmt.Errorf("set up the demo's pipeline: %w", err)
		}
	}
	return shop, nil
}

// Run keeps the traffic and the workers going until ctx ends, and returns when they have stopped.
func (s *Shop) Run(ctx context.Context) {
	var running sync.WaitGroup
	for name, job := range s.jobs() {
		running.Go(func() { s.supervise(ctx, name, job) })
	}
	running.Wait()
}

// supervise restarts a job whenever it fails. It logs a failure only if it differs from the last one.
func (s *Shop) supervise(ctx context.Context, name string, job func(context.Context) error) {
	for logged := ""; ctx.Err() == nil; sleep(ctx, restartPause) {
		err := job(ctx)
		if err == nil || ctx.Err() != nil || errors.Is(err, client.Unavailable) || err.Error() == logged {
			continue
		}
		logged = err.Error()
		s.logger.Warn("a part of the demo is held up, and keeps trying", "part", name, "error", err)
	}
}

func sleep(ctx context.Context, span time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(span):
	}
}
