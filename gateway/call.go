package gateway

import (
	"cmp"
	"context"

	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/gateway/access"
	"github.com/tandem-mq/tandem/internal/memory"
)

// Call is an operation that has started. Either it has its outcome already and waits only for the disk, or it has
// a finish function that produces the outcome.
type Call struct {
	// ticket is done when all that answer or err depends on is on disk.
	ticket store.Ticket
	answer any
	err    error
	// onDurable, if set, runs once a successful call is on disk.
	onDurable func()
	// finish, if set, produces the outcome. Its context ends if the caller's token is revoked or changed.
	finish func(context.Context) (any, error)
	caller *access.Caller
	// redact, if set, edits a successful call's answer.
	redact func(answer any)
	// onEnd, if set, runs last, whatever the outcome.
	onEnd func(error)
	waits bool
	// token is the owner to whom the answer's memory is charged; see [Gateway.Token].
	token any
	// waiting is held until the call ends, and memory until its answer is written.
	waiting, memory *memory.Reservation
}

// Waits reports whether the call may wait for messages. Such calls have a limit of their own, so a protocol need not
// count them as bytes in flight.
func (c *Call) Waits() bool { return c.waits }

// IsDone reports whether Finish would return without waiting.
func (c *Call) IsDone() bool { return c.finish == nil && c.ticket.Done() }

// Failed returns a call that has failed without touching the store.
func Failed(err error) Call { return Call{err: err} }

// Deferred returns a call whose outcome is that of finish, which runs during [Call.Finish].
func Deferred(finish func(context.Context) (any, error)) Call { return Call{finish: finish} }

// Finish returns the call's outcome, once everything that it depends on is on disk.
func (c *Call) Finish(ctx context.Context) (answer any, err error) {
	hold := memory.HoldOf(ctx)
	if c.token != nil {
		hold.SetToken(c.token)
	}
	defer hold.Adopt(c.memory)
	defer c.waiting.Release()
	if c.onEnd != nil {
		defer func() { c.onEnd(err) }()
	}

	answer, err = c.await(ctx)
	if err != nil {
		return answer, Advise(err)
	}
	if c.redact != nil {
		c.redact(answer)
	}
	return answer, nil
}

// Abandon replaces Finish for a slow call that may no longer read the store. It releases the call's memory, and does
// nothing after a Finish.
func (c *Call) Abandon() { c.waiting.Release() }

func (c *Call) await(ctx context.Context) (any, error) {
	if c.finish != nil && c.caller == nil {
		return c.finish(ctx)
	}
	if c.finish != nil {
		ctx, release := c.caller.Bind(ctx)
		defer release()
		return c.finish(ctx)
	}

	if err := cmp.Or(c.ticket.Wait(), c.err); err != nil {
		return nil, err
	}
	if onDurable := c.onDurable; onDurable != nil {
		c.onDurable = nil // the closure may keep a whole route alive
		onDurable()
	}
	return c.answer, nil
}
