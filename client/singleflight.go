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
func (e *singleflight[T]) start(work func() (T, error)) *singleflightCall[T] {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.running == nil {
		run := &singleflightCall[T]{done: make(chan struct{})}
		e.running = run
		go func() {
			defer close(run.done)
			run.value, run.err = work()
			e.mu.Lock()
			defer e.mu.Unlock()
			e.running = nil
		}()
	}
	return e.running
}

func (r *singleflightCall[T]) wait(ctx context.Context) (none T, _ error) {
	select {
	case <-r.done:
		return r.value, r.err
	case <-ctx.Done():
		return none, ctx.Err()
	}
}
