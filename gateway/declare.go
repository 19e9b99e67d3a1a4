package gateway

import (
	"context"
	"reflect"
	"strings"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/gateway/access"
	"github.com/tandem-mq/tandem/internal/memory"
)

// handler is how an operation runs, with the types that it takes and gives.
type handler struct {
	request, answer reflect.Type
	slow            bool
	// reserves is set if it reserves the memory of its answer itself.
	reserves bool
	start    func(caller *access.Caller, request any) Call
}

func (g *Gateway) declare(name, route string, action access.Action, summary string, h handler) *Operation {
	op := g.newOperation(name, route, action, summary, h)
	g.table, g.byName[name] = append(g.table, op), op
	return op
}

func (g *Gateway) newOperation(name, route string, action access.Action, summary string, h handler) *Operation {
	method, path, _ := strings.Cut(route, " ")
	op := &Operation{
		Name: name, Method: method, Path: path, Action: action, Summary: summary,
		Request: h.request, Answer: h.answer, Slow: h.slow, gateway: g, start: h.start,
	}
	if !h.reserves {
		op.resultBytes = resultBytes(h.request, h.answer)
	}
	op.permit = usualRule(op)
	return op
}

func handle[R, A any](start func(*R) Call) handler {
	return handleFor[R, A](func(_ *access.Caller, request *R) Call { return start(request) })
}

// handleFor is handle for an operation that must know its caller.
func handleFor[R, A any](start func(*access.Caller, *R) Call) handler {
	return handler{request: reflect.TypeFor[R](), answer: reflect.TypeFor[A](), start: func(caller *access.Caller, request any) Call {
		return start(caller, request.(*R))
	}}
}

// inTurn runs the whole operation in one turn of the writer.
func inTurn[R, A any](g *Gateway, decide func(*store.Tx, *R) (*A, error)) handler {
	return inTurnFor(g, func(tx *store.Tx, _ *access.Caller, request *R) (*A, error) { return decide(tx, request) })
}

func inTurnFor[R, A any](g *Gateway, decide func(*store.Tx, *access.Caller, *R) (*A, error)) handler {
	return handleFor[R, A](func(caller *access.Caller, request *R) (call Call) {
		call.ticket, call.err = g.bridge.Store.Update(func(tx *store.Tx) (err error) {
			call.answer, err = decide(tx, caller, request)
			return err
		})
		return call
	})
}

// slow is for an operation that begins in order and then waits or reads.
func slow[R, A any](begin func(*R) (func(context.Context) (*A, error), error)) handler {
	h := handle[R, A](func(request *R) Call {
		finish, err := begin(request)
		if err != nil {
			return Failed(err)
		}
		return Call{finish: func(ctx context.Context) (any, error) { return finish(ctx) }}
	})
	h.slow = true
	return h
}

// aside is for an operation that does all its work outside the line of a connection's requests.
func aside[R, A any](run func(context.Context, *R) (*A, error)) handler {
	return slow(func(request *R) (func(context.Context) (*A, error), error) {
		return func(ctx context.Context) (*A, error) { return run(ctx, request) }, nil
	})
}

// ignoringContext suits work that is bounded and never waits for messages.
func ignoringContext[R, A any](run func(*R) (*A, error)) func(context.Context, *R) (*A, error) {
	return func(_ context.Context, request *R) (*A, error) { return run(request) }
}

// inLine is for an operation of several turns that later requests of its connection must not overtake.
func inLine[R, A any](run func(*R) (*A, error)) handler {
	return handle[R, A](func(request *R) (call Call) {
		call.answer, call.err = run(request)
		return call
	})
}

// patching makes a put keep the settings that it is not given.
func patching(put handler) handler {
	patch := put
	patch.start = func(caller *access.Caller, request any) Call {
		request.(interface{ AsPatch() }).AsPatch()
		return put.start(caller, request)
	}
	return patch
}

func (g *Gateway) declarePublishing(kind string, mode api.Mode) {
	g.declare(kind+".publish", "POST /v1/"+kind+"/{name}/messages", access.Publish, "Store one message",
		routing[api.PublishRequest, api.OneResult](g, func(request *api.PublishRequest, reserved *memory.Reservation) Call {
			if err := request.Message.CheckGiven(); err != nil {
				return Failed(err)
			}
			done, err := g.bridge.PublishWithin(mode, &api.BatchRequest{Target: request.Target, Messages: request.Message.Batch}, reserved)
			return Call{ticket: done.Ticket, answer: &api.OneResult{Results: done.Results}, err: err, then: done.Announce}
		}))
	g.declare(kind+".batch", "POST /v1/"+kind+"/{name}/batch", access.Publish, "Store many messages, all or none",
		routing[api.BatchRequest, api.Results](g, func(request *api.BatchRequest, reserved *memory.Reservation) Call {
			if request.Messages.Data == nil {
				return Failed(core.Errorf(core.Invalid, `"messages" is missing; send a list such as "messages":[{"value":1}]`))
			}
			done, err := g.bridge.PublishWithin(mode, request, reserved)
			// A pointer into done would keep the whole route alive until the answer is written.
			return Call{ticket: done.Ticket, answer: new(done.Results), err: err, then: done.Announce}
		}))
}
