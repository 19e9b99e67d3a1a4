// Package clocktest has a clock that moves only when a test moves it.
package clocktest

import (
	"sync"
	"time"
)

// Clock implements core.Clock.
type Clock struct {
	mu     sync.Mutex
	wall   time.Time
	uptime time.Duration
	slept  time.Duration
	alarms map[chan time.Time]time.Duration
}

// New returns a clock that stands at the start of 2030.
func New() *Clock {
	return &Clock{wall: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC), alarms: map[chan time.Time]time.Duration{}}
}

// Wall is the time of day.
func (c *Clock) Wall() time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.wall
}

// Uptime is the sum of all advances.
func (c *Clock) Uptime() time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.uptime
}

// Alarm fires when Advance reaches at.
func (c *Clock) Alarm(at time.Duration) (<-chan time.Time, func()) {
	fired := make(chan time.Time, 1)
	c.mu.Lock()
	c.alarms[fired] = at
	c.mu.Unlock()
	c.Advance(0) // fires it if it is due already
	return fired, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.alarms, fired)
	}
}

// Advance lets time pass.
func (c *Clock) Advance(d time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.wall = c.wall.Add(d)
	c.uptime += d
	for fired, at := range c.alarms {
		if at <= c.uptime {
			fired <- c.wall
			delete(c.alarms, fired)
		}
	}
}

// Suspend lets time pass as it does for a machine that sleeps: Uptime stands still.
func (c *Clock) Suspend(d time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.wall = c.wall.Add(d)
	c.slept += d
}

// Slept is the sum of all suspensions.
func (c *Clock) Slept() time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.slept
}

// Jump moves the time of day alone, as an operator or NTP would.
func (c *Clock) Jump(d time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.wall = c.wall.Add(d)
}
