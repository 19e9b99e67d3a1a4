package store

import (
	"errors"
	"time"

	"github.com/tandem-mq/tandem/core"
)

// Every runs background work at an interval and when wanted, until the store closes.
func (s *Store) Every(interval time.Duration, wanted Signal, work func() error) {
	s.Schedule(s.opts.Clock.Uptime()+interval, wanted, func() (time.Duration, error) {
		// The interval starts before the work, so that time which passes during the work counts towards it.
		next := s.opts.Clock.Uptime() + interval
		return next, work()
	})
}

// Schedule is Every for work that itself says at which uptime it is next due.
func (s *Store) Schedule(next time.Duration, wanted Signal, work func() (time.Duration, error)) {
	s.background.Go(func() {
		for {
			due, cancel := s.opts.Clock.Alarm(next)
			select {
			case <-due:
			case <-wanted:
			case <-s.closing:
			case <-s.failed:
			}
			cancel()
			if s.isStopping() {
				return
			}
			var err error
			next, err = work()
			if errors.Is(err, core.DiskFull) {
				next = max(next, s.opts.Clock.Uptime()+spaceInterval) // the disk monitor has logged this already
			} else if err != nil && !s.isStopping() {
				s.opts.Logger.Error("background work failed", "error", err)
			}
		}
	})
}

// Signal wakes one goroutine. Signals that it has not yet seen merge into one.
type Signal chan struct{}

// NewSignal returns a signal that has not been sent.
func NewSignal() Signal { return make(Signal, 1) }

// Send wakes the goroutine that waits for the signal, now or when it next waits. It never blocks.
func (s Signal) Send() {
	select {
	case s <- struct{}{}:
	default:
	}
}
