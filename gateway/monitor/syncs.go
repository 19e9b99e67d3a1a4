package monitor

import (
	"sync/atomic"
	"time"
)

// Syncs watches the journal's writes. It exists before the store does.
type Syncs struct {
	// average follows the last few dozen writes, in nanoseconds.
	average atomic.Int64
}

// Observe is the store's OnSync, which one goroutine calls.
func (s *Syncs) Observe(took time.Duration, _ int) {
	const inertia = 16
	if average := s.average.Load(); average != 0 {
		took = time.Duration(average) + (took-time.Duration(average))/inertia
	}
	s.average.Store(int64(took))
}

// Average is how long the recent writes took.
func (s *Syncs) Average() time.Duration { return time.Duration(s.average.Load()) }
