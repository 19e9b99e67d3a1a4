package gateway

import (
	"context"
	"net/http"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/gateway/access"
	"github.com/tandem-mq/tandem/internal/protoapi"
)

// This file has the operations without a REST route, which only other brokers' protocols call. Their types are in
// package protoapi. A request may name many resources, so the handler checks the caller's permission for each.

// effect says what an operation without a route does to the store, and so whether it is safe to resend.
type effect int

const (
	// readsOnly stores nothing.
	readsOnly effect = iota
	// repeatable may store something, but running it twice does no harm.
	repeatable
	// atMostOnce must not be sent to another leader if the first may have run it.
	atMostOnce
)

// declareRouteless adds an operation that is not in the table of [Gateway.Operations].
func (g *Gateway) declareRouteless(name string, does effect, h handler) *Operation {
	op := g.newOperation(name, "", "", "", h)
	op.permit = func(*access.Caller, any) error { return nil }
	op.resendable = func(any) bool { return does != atMostOnce }
	if does != readsOnly {
		op.start = func(caller *access.Caller, request any) Call {
			if err := g.requireWideFormat(caller); err != nil {
				return Failed(err)
			}
			return h.start(caller, request)
		}
	}
	g.routeless[name] = op
	return op
}

// requireWideFormat raises the data's format, which cannot be undone. Any token that can store something could do that
// natively too, but one that only views must not.
func (g *Gateway) requireWideFormat(caller *access.Caller) error {
	if g.bridge.Store.Format() >= store.WideFormat {
		return nil
	}
	if !caller.MayAny(access.Publish) && !caller.MayAny(access.Consume) && !caller.MayAny(access.Manage) {
		return core.Errorf(core.Forbidden, "token %q may only view; ask the admin to allow it more", caller.Self().Name)
	}
	return g.bridge.Store.RequireFormat(store.WideFormat)
}

// Find returns any operation that a protocol may call, with or without a route. It panics if there is none, so the
// name must never come from a client.
func (g *Gateway) Find(name string) *Operation {
	op, err := g.Forwarded(name)
	if err != nil {
		panic(err)
	}
	return op
}

// IsSafeToResend reports whether running the request twice costs at most some leases that nobody holds.
func (o *Operation) IsSafeToResend(request any) bool {
	if o.resendable != nil {
		return o.resendable(request)
	}
	return o.Method == http.MethodGet || o.Action == access.View
}

// resendIf declares which of an operation's requests are safe to resend.
func resendIf[R any](op *Operation, isSafe func(*R) bool) {
	op.resendable = func(request any) bool { return isSafe(request.(*R)) }
}

// lockedAs is locked for an operation that checks its caller's permissions itself.
func lockedAs[R, A any](g *Gateway, decide func(*store.Tx, protoapi.Caller, *R) (*A, error)) handler {
	return lockedFor(g, func(tx *store.Tx, caller *access.Caller, request *R) (*A, error) {
		return decide(tx, permissions{caller}, request)
	})
}

// slowAs is slow for an operation that checks its caller's permissions itself.
func slowAs[R, A any](begin func(protoapi.Caller, *R) (func(context.Context) (*A, error), error)) handler {
	h := handleFor[R, A](func(caller *access.Caller, request *R) Call {
		finish, err := begin(permissions{caller}, request)
		if err != nil {
			return Failed(err)
		}
		return Call{finish: func(ctx context.Context) (any, error) { return finish(ctx) }}
	})
	h.slow = true
	return h
}

// permissions implements [protoapi.Caller].
type permissions struct{ *access.Caller }

func (p permissions) Token() string                  { return p.Self().Name }
func (p permissions) CheckView(name string) error    { return p.Check(access.View, name) }
func (p permissions) CheckPublish(name string) error { return p.Check(access.Publish, name) }
func (p permissions) CheckConsume(name string) error { return p.Check(access.Consume, name) }
func (p permissions) CheckManage(name string) error  { return p.Check(access.Manage, name) }
