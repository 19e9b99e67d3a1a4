package natsapi

import (
	"sync"

	"github.com/nats-io/nats.go"

	"github.com/tandem-mq/tandem/core"
)

// messageOverhead is about what a nats.Msg costs beside its bytes.
const messageOverhead = 192

// intake holds requests between the subscription and the worker, bounded in bytes.
type intake struct {
	mu      sync.Mutex
	arrived sync.Cond
	waiting []*nats.Msg
	bytes   int
	closed  bool
}

func newIntake() *intake {
	in := &intake{}
	in.arrived.L = &in.mu
	return in
}

func cost(message *nats.Msg) int { return message.Size() + messageOverhead }

// add reports whether there was room. An empty intake has room for anything.
func (in *intake) add(message *nats.Msg) bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.bytes > 0 && in.bytes+cost(message) > core.IntakeBytes {
		return false
	}
	in.waiting, in.bytes = append(in.waiting, message), in.bytes+cost(message)
	in.arrived.Signal()
	return true
}

// drain yields the messages in order until the intake is closed and empty.
func (in *intake) drain(yield func(*nats.Msg) bool) {
	const slice = 256
	for done := 0; ; {
		in.mu.Lock()
		in.bytes -= done
		for len(in.waiting) == 0 && !in.closed {
			in.arrived.Wait()
		}
		taken := in.waiting[:min(slice, len(in.waiting))]
		if in.waiting = in.waiting[len(taken):]; len(in.waiting) == 0 {
			in.waiting = nil // lets go of a burst's memory
		}
		in.mu.Unlock()
		if len(taken) == 0 {
			return
		}
		done = 0
		for i, message := range taken {
			done, taken[i] = done+cost(message), nil
			if !yield(message) {
				return
			}
		}
	}
}

func (in *intake) close() {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.closed = true
	in.arrived.Signal()
}
