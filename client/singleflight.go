package client

import (
	"context"
	"sync"
)

// singleflight runs one piece of work at a time in the background. Callers that arrive while it runs share its
// result. Nothing cancels the work, so it needs a timeout of its own.
type singleflight[T any] struct {
	mu      sync.Mutex
	running *singleflightCall[T]
}

// singleflightCall is one run of the work. Read value and err only after done is closed.
type singleflightCall[T any] struct {
	done  chan struct{}
	value T
	err   error
}

// start returns the call that is running, or starts a new one.
func (s *singleflight[T]) start(work func() (T, error)) *singleflightCall[T] {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.running == nil {
		run := &singleflightCall[T]{done: make(chan struct{})}
		s.running = run
		go func() {
			defer close(run.done)
			run.value, run.err = work()
			s.mu.Lock()
			defer s.mu.Unlock()
			s.running = nil
		}()
	}
	return s.running
}

func (c *singleflightCall[T]) wait(ctx context.Context) (none T, _ error) {
	select {
	case <-c.done:
		return c.value, c.err
	case <-ctx.Done():
		return none, ctx.Err()
	}
}
