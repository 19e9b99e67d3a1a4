package gateway

import (
	"context"
	"sync"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/internal/memory"
)

// Respond takes the outcome of one call. The answer counts toward the memory budget until it returns.
type Respond func(answer any, err error)

// Pipeline runs one connection's requests: they start in the order sent, without
// waiting for each other's sync, and only slow ones cost a goroutine. One goroutine feeds it.
type Pipeline struct {
	ctx context.Context
	// started holds pointers, since each idle socket pays for its whole depth.
	started chan *startedCall
	// slowCalls has a token for each slow call under way.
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

// Run has start begin a call of op, unless too many slow ones are under way.
func (p *Pipeline) Run(op *Operation, respond Respond, start func() Call) {
	if op.Slow {
		select {
		case p.slowCalls <- struct{}{}:
		default:
			p.Add(Failed(core.Errorf(core.Busy, "%d reads and receives are under way already; wait for some to end", cap(p.slowCalls))), respond)
			return
		}
	}
	p.started <- &startedCall{Call: start(), slow: op.Slow, respond: respond}
}

// Add puts a call that is not slow in line for its answer.
func (p *Pipeline) Add(call Call, respond Respond) {
	p.started <- &startedCall{Call: call, respond: respond}
}

// finishInOrder lets a slow call go only when those before it are on disk, so a read sees them.
func (p *Pipeline) finishInOrder() {
	ctx, hold := memory.NewHold(p.ctx)
	for call := range p.started {
		if call.slow {
			p.finishAside(call)
		} else {
			call.respond(call.Finish(ctx))
			hold.Release()
		}
	}
}

func (p *Pipeline) finishAside(call *startedCall) {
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
