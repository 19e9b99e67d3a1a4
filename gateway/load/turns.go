package load

import (
	"sync/atomic"
	"time"

	"github.com/tandem-mq/tandem/core"
)

const (
	// longestWait is about when clients give up, after which the work would be wasted.
	longestWait = 5 * time.Second
	// A wait past crowdedWait closes the line until it is empty. A WebSocket has one request in
	// it and more behind that in its buffers, which only quick refusals keep from growing stale.
	crowdedWait = 2 * time.Second
)

// Turns admits a few large requests at a time to be parsed, routed and staged.
// That bounds the memory of the work, and leaves time to refuse the others.
type Turns struct {
	clock   core.Clock
	working chan struct{}
	waiting atomic.Int64
	crowded atomic.Bool
}

func newTurns(count int, clock core.Clock) *Turns {
	return &Turns{clock: clock, working: make(chan struct{}, count)}
}

// Await takes a request that has waited that long elsewhere. End must follow a success.
func (t *Turns) Await(waited time.Duration) error {
	if waited >= longestWait || t.crowded.Load() && t.waiting.Load() > 0 {
		return errBehind()
	}
	t.crowded.Store(false)
	select {
	case t.working <- struct{}{}:
		return nil
	default:
	}
	began := t.clock.Uptime()
	t.waiting.Add(1)
	defer t.waiting.Add(-1)
	expired, cancel := t.clock.Alarm(began + longestWait - waited)
	defer cancel()
	defer func() {
		if t.clock.Uptime()-began > crowdedWait {
			t.crowded.Store(true)
		}
	}()
	select {
	case t.working <- struct{}{}:
		return nil
	case <-expired:
		return errBehind()
	}
}

// End lets the next one in.
func (t *Turns) End() { <-t.working }

func errBehind() error {
	return core.Errorf(core.Busy, "large requests arrive faster than they can be stored; slow down and send this one again")
}
