package gateway

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net/http"
	"reflect"
	"strings"
	"sync/atomic"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/gateway/access"
	"github.com/tandem-mq/tandem/internal/memory"
)

// Operation is one row of the table.
type Operation struct {
	Name string
	// Method and Path are its REST route. A variable in Path is a field of the request.
	Method, Path string
	// Action is what the caller must be allowed on the name. Some operations ask for more; see permit.go.
	Action  access.Action
	Summary string
	// Request and Answer are struct types of package api.
	Request, Answer reflect.Type
	// TakesPattern is set if the name may be a pattern of names.
	TakesPattern bool
	// TakesID is set if the name is a transaction's id, which may be any text.
	TakesID bool
	// Slow is set if finishing may take longer than a sync.
	Slow bool

	// local is set if it is about the node that is asked, and so is never forwarded.
	local   bool
	gateway *Gateway
	permit  rule
	start   func(caller *access.Caller, request any) Call
	calls   atomic.Int64
	// resultBytes is reserved before the answer is built.
	resultBytes int
}

// NewRequest returns a pointer to an empty request.
func (o *Operation) NewRequest() any { return reflect.New(o.Request).Interface() }

// IsRawPublish reports whether REST and NATS take the message's own bytes in place of JSON.
func (o *Operation) IsRawPublish() bool { return o.Request == reflect.TypeFor[api.PublishRequest]() }

// Calls counts the operation's starts.
func (o *Operation) Calls() int64 { return o.calls.Load() }

// Start checks the request and the caller's right to it, and gives it its turn at
// the writer. Requests take effect in the order of their Starts. The call must be finished.
func (o *Operation) Start(caller *access.Caller, request any) Call {
	o.calls.Add(1)
	if o.gateway.forwarder != nil && !o.local {
		return o.forward(caller, request)
	}
	if err := o.check(caller, request); err != nil {
		return Failed(err)
	}
	waiting, err := o.gateway.reserveWaiting(caller, request)
	if err != nil {
		return Failed(err)
	}
	var call Call
	if read, ok := request.(api.Sized); ok {
		call = o.startRead(caller, read, o.start)
	} else {
		call = o.startWithin(caller, request)
	}
	call.caller, call.token, call.waiting = caller, o.gateway.Token(caller), waiting
	if o.Method != http.MethodGet && (o.Action == access.Manage || o.Action == access.Administer) {
		call.ended = func(err error) { o.record(caller, request, err) }
	}
	return call
}

func (o *Operation) check(caller *access.Caller, request any) error {
	if targeted, ok := request.(api.Targeted); ok && !o.TakesID {
		if name := targeted.Subject().Name; !o.TakesPattern || !core.HasWildcard(name) {
			if err := core.CheckName(name); err != nil {
				return err
			}
		}
	}
	if caller.IsAdmin() {
		return nil
	}
	if ended := context.Cause(caller.Life()); ended != nil {
		return ended
	}
	return o.permit(caller, request)
}

// startRead holds a request for messages to the server's bounds on waiting calls and on answers.
func (o *Operation) startRead(caller *access.Caller, request api.Sized, start func(*access.Caller, any) Call) Call {
	g, waits, gathering := o.gateway, request.MayWait(), int64(1)
	if g.forwarder == nil {
		gathering += g.reading.Load() - g.bridge.Store.Polling()
	}
	allowed, err := g.Load.Answers.Allowance(gathering)
	if err == nil && waits {
		err = g.Load.Waiting.Take()
	}
	if err != nil {
		return Failed(err)
	}
	request.LimitBytes(allowed)
	g.reading.Add(1)
	call := start(caller, request)
	call.waits = waits
	call.ended = func(error) {
		g.reading.Add(-1)
		if waits {
			g.Load.Waiting.Give()
		}
	}
	return call
}

// record logs who changed what. Settings change too often, with temporary queues, to show by default.
func (o *Operation) record(caller *access.Caller, request any, err error) {
	// An interrupted purge has done part of its work.
	if trial, ok := request.(interface{ IsDryRun() bool }); err != nil && !errors.Is(err, core.OutcomeUnknown) || ok && trial.IsDryRun() {
		return
	}
	level := slog.LevelInfo
	if o.Action == access.Manage && (o.Method == http.MethodPut || o.Method == http.MethodPatch) {
		level = slog.LevelDebug
	}
	attributes := []any{"operation", o.Name, "token", caller.Self().Name}
	for _, part := range []string{"Name", "Group", "Binding"} {
		if field := reflect.ValueOf(request).Elem().FieldByName(part); field.IsValid() {
			attributes = append(attributes, strings.ToLower(part), field.String())
		}
	}
	if err != nil {
		attributes = append(attributes, "error", err)
	}
	o.gateway.Logger.Log(context.Background(), level, "changed", attributes...)
}

// Call is an operation that has started.
type Call struct {
	ticket store.Ticket
	answer any
	err    error
	// then, if set, runs once a successful call is on disk.
	then func()
	// finish, if set, makes the answer. It is interrupted if the caller's token goes.
	finish func(context.Context) (any, error)
	caller *access.Caller
	// conceal, if set, edits a successful call's answer.
	conceal func(answer any)
	// ended, if set, runs last, whatever the outcome.
	ended func(error)
	waits bool
	// token is whose the answer's memory is. waiting is held until the call ends, and memory until its answer is written.
	token           any
	waiting, memory *memory.Reservation
}

// Waits reports a call that may wait for messages. Those have a bound of their own, and need not count as bytes in flight.
func (c *Call) Waits() bool { return c.waits }

// Failed is a call that ended before it reached the writer.
func Failed(err error) Call { return Call{err: err} }

// Deferred is a call whose outcome finish gives.
func Deferred(finish func(context.Context) (any, error)) Call { return Call{finish: finish} }

// Finish returns the answer, once all that it was decided from is on disk.
func (c *Call) Finish(ctx context.Context) (answer any, err error) {
	hold := memory.HoldOf(ctx)
	if c.token != nil {
		hold.SetToken(c.token)
	}
	defer hold.Adopt(c.memory)
	defer c.waiting.Release()
	if c.ended != nil {
		defer func() { c.ended(err) }()
	}
	if answer, err = c.await(ctx); err == nil && c.conceal != nil {
		c.conceal(answer)
	}
	return answer, err
}

// Abandon stands in for Finish where a slow call may no longer read the store. It gives back
// the call's memory, and does nothing after a Finish.
func (c *Call) Abandon() { c.waiting.Release() }

func (c *Call) await(ctx context.Context) (any, error) {
	if c.finish != nil && c.caller == nil {
		return c.finish(ctx)
	} else if c.finish != nil {
		ctx, release := c.caller.Bind(ctx)
		defer release()
		return c.finish(ctx)
	}
	if err := cmp.Or(c.ticket.Wait(), c.err); err != nil {
		return nil, err
	}
	if then := c.then; then != nil {
		c.then = nil // it may keep a whole route alive
		then()
	}
	return c.answer, nil
}
