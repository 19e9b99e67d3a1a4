package load

import (
	"sync"
	"time"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/internal/fair"
)

const (
	// longestWait is about when clients give up, after which the work would be wasted.
	longestWait = 5 * time.Second
	// A wait past crowdedWait closes a token's line until it is empty. A WebSocket has one request in
	// it and more behind that in its buffers, which only quick refusals keep from growing stale.
	crowdedWait = 2 * time.Second
)

// Turns admits a few large requests at a time to be parsed, routed and staged. That bounds
// the memory of the work, and leaves time to refuse the others. Tokens take turns, so one with
// many connections delays another's request by one of its own at most.
type Turns struct {
	clock core.Clock
	*line
}

// line lies behind a pointer because programs may compare Turns.
type line struct {
	mu   sync.Mutex
	free int
	// waiting has a channel for each request, which is closed when it may start.
	waiting fair.Queue[chan struct{}]
	crowded map[any]bool
}

func newTurns(count int, clock core.Clock) *Turns {
	return &Turns{clock: clock, line: &line{free: count, crowded: map[any]bool{}}}
}

// Await is AwaitFor on a server without tokens.
func (t *Turns) Await(waited time.Duration) error { return t.AwaitFor(nil, waited) }

// AwaitFor takes a token's request that has waited that long elsewhere. End must follow a success.
func (t *Turns) AwaitFor(token any, waited time.Duration) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if waited >= longestWait || t.crowded[token] {
		return errBehind()
	}
	if t.free > 0 {
		t.free--
		return nil
	}
	began := t.clock.Uptime()
	admitted := t.waitInLine(token, began+longestWait-waited)
	if !t.waiting.Has(token) {
		delete(t.crowded, token)
	} else if t.clock.Uptime()-began > crowdedWait {
		t.crowded[token] = true
	}
	if !admitted {
		return errBehind()
	}
	return nil
}

// waitInLine lets go of mu while it waits.
func (t *Turns) waitInLine(token any, deadline time.Duration) (admitted bool) {
	ready := make(chan struct{})
	place := t.waiting.Push(token, ready)
	t.mu.Unlock()
	expired, cancel := t.clock.Alarm(deadline)
	select {
	case <-ready:
	case <-expired:
	}
	cancel()
	t.mu.Lock()
	select {
	case <-ready:
		return true
	default:
		t.waiting.Remove(place)
		return false
	}
}

// End lets the next one in.
func (t *Turns) End() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.waiting.IsEmpty() {
		t.free++
	} else {
		close(t.waiting.Pop())
	}
}

func errBehind() error {
	return core.Errorf(core.Busy, "large requests arrive faster than they can be stored; slow down and send this one again")
}
