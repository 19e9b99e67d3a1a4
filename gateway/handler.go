package gateway

import (
	"context"
	"reflect"

	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/gateway/access"
)

// handler says how an operation runs, and what its request and answer types are.
type handler struct {
	request, answer reflect.Type
	// slow becomes [Operation.Slow].
	slow bool
	// reserves is set if start reserves the memory of the answer itself.
	reserves bool
	start    func(caller *access.Caller, request any) Call
}

// handle makes a handler for requests of type R and answers of type A.
func handle[R, A any](start func(*R) Call) handler {
	return handleFor[R, A](func(_ *access.Caller, request *R) Call { return start(request) })
}

// handleFor is handle for an operation that must know its caller.
func handleFor[R, A any](start func(*access.Caller, *R) Call) handler {
	return handler{
		request: reflect.TypeFor[R](),
		answer:  reflect.TypeFor[A](),
		start:   func(caller *access.Caller, request any) Call { return start(caller, request.(*R)) },
	}
}

// locked runs the whole operation during Start, under the write lock.
func locked[R, A any](g *Gateway, decide func(*store.Tx, *R) (*A, error)) handler {
	return lockedFor(g, func(tx *store.Tx, _ *access.Caller, request *R) (*A, error) { return decide(tx, request) })
}

// lockedFor is locked for an operation that must know its caller.
func lockedFor[R, A any](g *Gateway, decide func(*store.Tx, *access.Caller, *R) (*A, error)) handler {
	return handleFor[R, A](func(caller *access.Caller, request *R) (call Call) {
		call.ticket, call.err = g.bridge.Store.Update(func(tx *store.Tx) (err error) {
			call.answer, err = decide(tx, caller, request)
			return err
		})
		return call
	})
}

// slow is for an operation that may wait or read for long. begin runs during Start, in order with the connection's
// other requests, and the function that it returns runs during Finish.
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

// async is for an operation that does all its work during Finish, so that later requests may overtake it.
func async[R, A any](run func(context.Context, *R) (*A, error)) handler {
	return slow(func(request *R) (func(context.Context) (*A, error), error) {
		return func(ctx context.Context) (*A, error) { return run(ctx, request) }, nil
	})
}

// ignoringContext adapts work that needs no cancelling, because it is bounded and never waits for messages.
func ignoringContext[R, A any](run func(*R) (*A, error)) func(context.Context, *R) (*A, error) {
	return func(_ context.Context, request *R) (*A, error) { return run(request) }
}

// serial runs the whole operation during Start, so that later requests of its connection cannot overtake it.
// Unlike with locked, run takes the write lock itself, as often as it needs to.
func serial[R, A any](run func(*R) (*A, error)) handler {
	return handle[R, A](func(request *R) (call Call) {
		call.answer, call.err = run(request)
		return call
	})
}

// patching turns the handler of a PUT into that of a PATCH, which keeps the settings that the request leaves out.
func patching(put handler) handler {
	patch := put
	patch.start = func(caller *access.Caller, request any) Call {
		request.(interface{ AsPatch() }).AsPatch()
		return put.start(caller, request)
	}
	return patch
}
