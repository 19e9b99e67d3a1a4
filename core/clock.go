package core

import "time"

// Clock is the only source of time for the store and everything above it.
type Clock interface {
	// Wall is the time of day. It may jump.
	Wall() time.Time
	// Uptime is a monotonic clock, which never jumps. Leases and sessions are timed by it.
	Uptime() time.Duration
	// Alarm returns a channel that fires once Uptime reaches at, and a function that cancels it.
	Alarm(at time.Duration) (fired <-chan time.Time, cancel func())
}

// SystemClock returns the machine's clock.
func SystemClock() Clock { return systemClock{start: time.Now()} }

type systemClock struct{ start time.Time }

func (systemClock) Wall() time.Time { return time.Now() }

func (c systemClock) Uptime() time.Duration { return time.Since(c.start) }

func (c systemClock) Alarm(at time.Duration) (<-chan time.Time, func()) {
	timer := time.NewTimer(at - c.Uptime())
	return timer.C, func() { timer.Stop() }
}
