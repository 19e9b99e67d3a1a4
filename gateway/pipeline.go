package gateway

import (
	"context"
	"sync"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/internal/memory"
)

// Respond takes the outcome of one call. The answer counts toward the memory budget until it returns.
type Respond func(answer any, err error)

// Pipeline runs one connection's requests. They start in the order sent, without waiting for each other's sync, and
// only slow ones get a goroutine of their own. Only one goroutine may call its methods.
type Pipeline struct {
	ctx context.Context
	// started holds pointers to keep its buffer small, since every idle connection has one.
	started chan *startedCall
	// slowCalls is a semaphore with an element for each slow call under way.
	slowCalls chan struct{}
	running   sync.WaitGroup
}

type startedCall struct {
	Call
	slow    bool
	respond Respond
}

// NewPipeline holds up to depth unanswered calls before it blocks, and refuses more than slowCalls slow ones.
func NewPipeline(ctx context.Context, depth, slowCalls int) *Pipeline {
	p := &Pipeline{ctx: ctx, started: make(chan *startedCall, depth), slowCalls: make(chan struct{}, slowCalls)}
	p.running.Go(p.finishInOrder)
	return p
}

// Run starts a call of op by calling start, and queues it for its answer. It refuses a slow call if too many are
// under way.
func (p *Pipeline) Run(op *Operation, respond Respond, start func() Call) {
	if op.Slow {
		select {
		case p.slowCalls <- struct{}{}:
		default:
			err := core.Errorf(core.Busy,
				"%d reads and receives are under way already; wait for some to end", cap(p.slowCalls))
			p.Add(Failed(err), respond)
			return
		}
	}

	p.started <- &startedCall{Call: start(), slow: op.Slow, respond: respond}
}

// Add queues a call that has started, and is not slow, for its answer.
func (p *Pipeline) Add(call Call, respond Respond) {
	p.started <- &startedCall{Call: call, respond: respond}
}

// finishInOrder answers the calls in order. A slow call moves to its own goroutine only once the calls before it are
// on disk, so that a read sees the connection's earlier writes.
func (p *Pipeline) finishInOrder() {
	ctx, hold := memory.NewHold(p.ctx)
	for call := range p.started {
		if call.slow {
			p.finishAsync(call)
		} else {
			call.respond(call.Finish(ctx))
			hold.Release()
		}
	}
}

func (p *Pipeline) finishAsync(call *startedCall) {
	p.running.Go(func() {
		ctx, hold := memory.NewHold(p.ctx)
		call.respond(call.Finish(ctx))
		hold.Release()
		<-p.slowCalls
	})
}

// Close returns when every call has been answered. Cancel the context first to end those that wait.
func (p *Pipeline) Close() {
	close(p.started)
	p.running.Wait()
}
