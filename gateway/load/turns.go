package load

import (
	"sync"
	"time"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/internal/fair"
)

const (
	// maxWait is about when clients give up, after which the work would be wasted.
	maxWait = 5 * time.Second
	// Once one of a token's requests has waited longer than congestedWait, its new ones are refused until its queue is
	// empty. Refusals must be quick, or the requests in a WebSocket's buffers go stale behind its one in the queue.
	congestedWait = 2 * time.Second
)

// Turns is a fair semaphore that admits a few large requests at a time to be parsed, routed and staged. That limits
// the memory of the work, and leaves CPU time to refuse the others. Tokens are served round robin, so one with many
// connections delays another's request by at most one of its own.
type Turns struct {
	clock core.Clock
	*semaphore
}

// semaphore is behind a pointer so that Turns stays a comparable type.
type semaphore struct {
	mu sync.Mutex
	// free is how many more requests can be admitted now.
	free int
	// waiting has a channel for each request, which is closed when it may start.
	waiting fair.Queue[chan struct{}]
	// congested has the tokens whose new requests are refused.
	congested map[any]bool
}

func newTurns(count int, clock core.Clock) *Turns {
	return &Turns{clock: clock, semaphore: &semaphore{free: count, congested: map[any]bool{}}}
}

// Await is AwaitFor on a server without tokens.
func (t *Turns) Await(waited time.Duration) error { return t.AwaitFor(nil, waited) }

// AwaitFor waits until a token's request is admitted, or refuses it as busy. waited is how long the request has waited
// elsewhere. End must follow a success.
func (t *Turns) AwaitFor(token any, waited time.Duration) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if waited >= maxWait || t.congested[token] {
		return errOverloaded()
	}
	if t.free > 0 {
		t.free--
		return nil
	}

	began := t.clock.Uptime()
	admitted := t.waitInQueue(token, began+maxWait-waited)
	if !t.waiting.Has(token) {
		delete(t.congested, token)
	} else if t.clock.Uptime()-began > congestedWait {
		t.congested[token] = true
	}
	if !admitted {
		return errOverloaded()
	}
	return nil
}

// waitInQueue waits until the request is admitted or the uptime reaches deadline. It releases mu meanwhile.
func (t *Turns) waitInQueue(token any, deadline time.Duration) (admitted bool) {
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

// End ends an admitted request, and admits the next.
func (t *Turns) End() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.waiting.IsEmpty() {
		t.free++
	} else {
		close(t.waiting.Pop())
	}
}

func errOverloaded() error {
	return core.Errorf(core.Busy,
		"large requests arrive faster than they can be stored; slow down and send this one again")
}
