package store

import (
	"context"
	"time"

	"github.com/tandem-mq/tandem/internal/interrupt"
)

// Forever is a wait without an end.
const Forever time.Duration = -1

// Patience is the deadline of one long poll. One goroutine uses it.
type Patience struct {
	store    *Store
	wait     time.Duration
	deadline time.Duration
	expired  <-chan time.Time
	cancel   func()
}

// Patience returns a deadline that is wait from now, or none for [Forever]. No timer runs until Await is called.
func (s *Store) Patience(wait time.Duration) Patience {
	p := Patience{store: s, wait: wait}
	if wait > 0 {
		p.deadline = s.opts.Clock.Uptime() + wait
	}
	return p
}

// Await waits for the signal, and reports whether it came before the deadline. It fails if ctx ends or the store
// stops.
func (p *Patience) Await(ctx context.Context, signal <-chan struct{}) (bool, error) {
	if p.wait == 0 {
		return false, nil
	}
	if p.wait != Forever && p.cancel == nil {
		p.expired, p.cancel = p.store.opts.Clock.Alarm(p.deadline)
	}
	if p.wait != Forever {
		p.store.polling.Add(1)
		defer p.store.polling.Add(-1)
	}

	select {
	case <-signal:
		return true, nil
	case <-p.expired:
		p.wait = 0
		return false, nil
	case <-ctx.Done():
		return false, Interrupted(ctx)
	case <-p.store.failed:
	case <-p.store.closing:
	}
	// The store has stopped, so this returns the error that every caller gets.
	_, err := p.store.Inspect(func(*Tx) error { return nil })
	return false, err
}

// Polling counts the long polls that are asleep now.
func (s *Store) Polling() int64 { return s.polling.Load() }

// Stop frees the timer, if Await has started one.
func (p *Patience) Stop() {
	if p.cancel != nil {
		p.cancel()
	}
}

// Interrupted is the error of a call whose context has ended.
func Interrupted(ctx context.Context) error { return interrupt.Error(ctx, "waited") }
