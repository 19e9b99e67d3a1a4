package gateway

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"reflect"
	"strings"
	"sync/atomic"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/gateway/access"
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

	// local is set if the operation is about the node that is asked, and so is never forwarded.
	local   bool
	gateway *Gateway
	permit  rule
	start   func(caller *access.Caller, request any) Call
	calls   atomic.Int64
	// resendable, if set, replaces the rule that only a view is safe to resend.
	resendable func(request any) bool
	// resultBytes is the memory to reserve before the answer is built, or 0.
	resultBytes int
}

// NewRequest returns a pointer to an empty request.
func (o *Operation) NewRequest() any { return reflect.New(o.Request).Interface() }

// IsRawPublish reports whether REST and NATS take the message's own bytes in place of JSON.
func (o *Operation) IsRawPublish() bool { return o.Request == reflect.TypeFor[api.PublishRequest]() }

// Calls counts the operation's starts.
func (o *Operation) Calls() int64 { return o.calls.Load() }

// Start validates the request, checks the caller's permission and runs the operation's first phase.
// Requests take effect in the order in which they are started. The call must be finished.
func (o *Operation) Start(caller *access.Caller, request any) Call {
	o.calls.Add(1)
	if caller == nil {
		return Failed(errNobody)
	}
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
		call = o.startReserved(caller, request)
	}

	call.caller = caller
	call.token = o.gateway.Token(caller)
	call.waiting = waiting
	if o.Method != http.MethodGet && (o.Action == access.Manage || o.Action == access.Administer) {
		call.onEnd = func(err error) { o.audit(caller, request, err) }
	}
	return call
}

// check validates the request's name and the caller's permission.
func (o *Operation) check(caller *access.Caller, request any) error {
	if targeted, ok := request.(api.Targeted); ok && !o.TakesID {
		if name := targeted.Subject().Name; !o.TakesPattern || !core.HasWildcard(name) {
			if err := o.checkName(name); err != nil {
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

func (o *Operation) checkName(name string) error {
	if strings.HasPrefix(o.Name, "queues.") {
		return core.CheckQueueName(name)
	}
	return core.CheckName(name)
}

// startRead starts a request for messages. It counts the request against the limit on waiting calls, and lowers the
// size of its answer if many others are reading.
func (o *Operation) startRead(caller *access.Caller, request api.Sized, start func(*access.Caller, any) Call) Call {
	g := o.gateway
	waits := request.MayWait()
	readers := int64(1)
	if g.forwarder == nil {
		// A long poll that is waiting loads no messages, so it does not count.
		readers += g.activeReads.Load() - g.bridge.Store.Polling()
	}
	allowed, err := g.Load.Answers.Allowance(readers)
	if err == nil && waits {
		err = g.Load.Waiting.Take()
	}
	if err != nil {
		return Failed(err)
	}

	request.LimitBytes(allowed)
	g.activeReads.Add(1)
	call := start(caller, request)
	call.waits = waits
	call.onEnd = func(error) {
		g.activeReads.Add(-1)
		if waits {
			g.Load.Waiting.Give()
		}
	}
	return call
}

// audit logs who changed what. Changes of settings are logged at debug level, since temporary queues make many.
func (o *Operation) audit(caller *access.Caller, request any, err error) {
	// A call with an unknown outcome, such as an interrupted purge, may have done part of its work.
	if err != nil && !errors.Is(err, core.OutcomeUnknown) {
		return
	}
	if dryRunnable, ok := request.(interface{ IsDryRun() bool }); ok && dryRunnable.IsDryRun() {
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

// QueryPath is a second REST route for an operation whose Path holds free text: a key or a transaction's id.
// That text goes in the query there, since proxies and browsers rewrite a path such as "x/../a".
// It is "" for all other operations.
func (o *Operation) QueryPath() string {
	if o.TakesID {
		return strings.Replace(o.Path, "/transactions/{name}", "/transaction", 1)
	}
	if path, ok := strings.CutSuffix(o.Path, "/{key:.*}"); ok {
		return path
	}
	return ""
}
