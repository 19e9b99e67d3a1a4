package campaign

import (
	"sync"
	"time"

	"github.com/tandem-mq/tandem/core/clocktest"
)

// moment bounds the server's time. After a jump of the clock, the server may follow the jump or go on from where it
// was.
type moment struct {
	earliest, latest time.Time
	uptime           time.Duration
}

// clock is the server's clock. It stands still while mu is held for reading.
type clock struct {
	*clocktest.Clock
	mu     sync.RWMutex
	bounds moment
}

func newClock() *clock {
	c := &clock{Clock: clocktest.New()}
	// A restore runs on the machine's clock, which must not be the later one.
	c.Jump(max(0, time.Since(c.Wall())+24*time.Hour))
	c.bounds = moment{earliest: c.Wall(), latest: c.Wall()}
	return c
}

func (c *clock) now() moment {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.bounds
}

func (c *clock) advance(d time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.Advance(d)
	c.bounds = moment{c.bounds.earliest.Add(d), c.bounds.latest.Add(d), c.Uptime()}
}

func (c *clock) jump(d time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.Jump(d)
	c.bounds.earliest = earlier(c.bounds.earliest, c.Wall())
	c.bounds.latest = c.bounds.latest.Add(max(0, d))
}

// wrongDuring puts the clock right again after run, which must take less than a minute of it. No timer may fire early
// for that.
func (c *clock) wrongDuring(by time.Duration, run func()) {
	c.jump(min(by, 0))
	c.Jump(max(by, 0))
	run()
	c.Jump(-by)
}

func (c *clock) whileStill(look func()) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	look()
}

func earlier(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}
