// Package rest is the HTTP door: a route for each operation, and the health routes.
package rest

import (
	"context"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/gorilla/mux"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/gateway"
	"github.com/tandem-mq/tandem/gateway/access"
	"github.com/tandem-mq/tandem/gateway/openapi"
)

// Options are what the door needs beside the gateway.
type Options struct {
	// AllowOrigins names the other origins whose pages may call, or is "*".
	AllowOrigins []string
	// AllowHosts are the names beside localhost that a server without a token answers to, or is "*".
	AllowHosts []string
	// AllowShortHosts adds all names without a dot, which only a local network can resolve.
	AllowShortHosts bool
	// Socket serves /v1/ws, or says why not. caller is nil if the request has no token.
	Socket func(w http.ResponseWriter, r *http.Request, caller *access.Caller) error
	// Dashboard serves / and /ui/.
	Dashboard http.Handler
	Metrics   http.Handler
	// Backup writes the snapshot that /v1/backup serves.
	Backup func(context.Context, io.Writer) error
	// Ready says why the server takes no requests, if it does not, and Refusal why one connection gets none taken.
	Ready   func() error
	Refusal func(context.Context) error
}

const dashboardFiles = "/ui/"

type door struct {
	gateway *gateway.Gateway
	limits  *core.Limits
	opts    Options
	buffers gateway.Buffers
	coding  *coding
}

// methods is the handlers of one path.
type methods map[string]http.HandlerFunc

// Handler routes every operation.
func Handler(g *gateway.Gateway, opts Options) http.Handler {
	d := &door{gateway: g, limits: g.Limits(), opts: opts, coding: newCoding(g.Limits().RequestBytes)}
	// Paths are taken as they come: cleaning would redirect ".." and split "a%2Fb".
	router := mux.NewRouter().SkipClean(true).UseEncodedPath()
	paths := map[string]methods{}
	open := func(method, path string, handler http.HandlerFunc) {
		if paths[path] == nil {
			paths[path] = methods{}
			router.Handle(path, d.byMethod(paths[path]))
		}
		paths[path][method] = handler
	}
	route := func(method, path string, handler guarded) { open(method, path, d.withToken(handler)) }
	for _, op := range g.Operations() {
		serve := func(w http.ResponseWriter, r *http.Request, caller *access.Caller) { d.serve(w, r, caller, op) }
		route(op.Method, op.Path, serve)
		if path := op.QueryPath(); path != "" {
			route(op.Method, path, serve)
		}
	}
	route(http.MethodGet, "/v1/openapi.json", d.openAPI())
	route(http.MethodGet, "/metrics", d.only(access.View, d.withinTimeout(opts.Metrics)))
	route(http.MethodGet, "/v1/backup", d.only(access.Administer, d.backup))
	open(http.MethodGet, "/v1/ws", d.socket)
	open(http.MethodGet, "/healthz", d.health(func() error { return nil }))
	open(http.MethodGet, "/readyz", d.health(opts.Ready))
	router.Handle("/", d.withinTimeout(opts.Dashboard))
	router.PathPrefix(dashboardFiles).Handler(d.withinTimeout(opts.Dashboard))
	router.NotFoundHandler = d.withToken(d.noRoute)
	return d.shareAnswers(d.checkConnection(d.checkHost(d.checkOrigin(router))))
}

// checkConnection lets a probe through, since a restart would not cure a crowd.
func (d *door) checkConnection(next http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		refusal := d.opts.Refusal(r.Context())
		if refusal != nil {
			w.Header().Set("Connection", "close")
		}
		if refusal != nil && r.URL.Path != "/healthz" && r.URL.Path != "/readyz" {
			d.fail(w, refusal)
			return
		}
		next.ServeHTTP(w, r)
	}
}

// withinTimeout bounds how long a client may take over a foreign handler's answer.
func (d *door) withinTimeout(next http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		d.startWriting(w)
		next.ServeHTTP(w, r)
	}
}

func (d *door) startWriting(w http.ResponseWriter) {
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(d.limits.ClientTimeout)) // the write fails too if the connection has
}

func (d *door) byMethod(handlers methods) http.HandlerFunc {
	refuse := d.withToken(func(w http.ResponseWriter, r *http.Request, _ *access.Caller) {
		allowed := strings.Join(slices.Sorted(maps.Keys(handlers)), ", ")
		w.Header().Set("Allow", allowed)
		d.fail(w, core.Errorf(core.MethodNotAllowed, "%s does not take %s; use %s", core.Quote(r.URL.Path), core.Quote(r.Method), allowed))
	})
	return func(w http.ResponseWriter, r *http.Request) {
		handler := handlers[r.Method]
		if r.Method == http.MethodHead {
			handler = handlers[http.MethodGet]
		}
		if handler == nil {
			handler = refuse
		}
		handler(w, r)
	}
}

func (d *door) serve(w http.ResponseWriter, r *http.Request, caller *access.Caller, op *gateway.Operation) {
	ctx, hold := d.gateway.Load.Memory.NewHold(r.Context())
	defer hold.Release()
	answer, err := d.call(ctx, w, r, caller, op)
	if err != nil {
		d.fail(w, err)
		return
	}
	d.answer(w, r, answer)
}

func (d *door) call(ctx context.Context, w http.ResponseWriter, r *http.Request, caller *access.Caller, op *gateway.Operation) (any, error) {
	claim := d.gateway.Load.Requests.ClaimFor(d.gateway.Token(caller))
	defer claim.Release()
	body, err := d.readBody(w, r, &claim)
	if err != nil {
		return nil, err
	}
	call := d.gateway.Begin(caller, op, len(body), 0, func() (any, error) { return d.decode(r, op, body) })
	if call.Waits() {
		claim.Release()
	}
	return call.Finish(ctx)
}

// openAPI makes the document when it is first asked for.
func (d *door) openAPI() guarded {
	document := sync.OnceValues(func() ([]byte, error) { return openapi.Document(d.gateway.Operations()) })
	return func(w http.ResponseWriter, _ *http.Request, _ *access.Caller) {
		if body, err := document(); err != nil {
			d.fail(w, err)
		} else {
			d.send(w, http.StatusOK, jsonType, body, nil)
		}
	}
}

func (d *door) health(check func() error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if err := check(); err != nil {
			d.fail(w, err)
			return
		}
		d.answer(w, r, map[string]string{"status": "ok"})
	}
}

// noRoute takes a PUT that matches nothing for a name with a slash in it, and otherwise suggests routes.
func (d *door) noRoute(w http.ResponseWriter, r *http.Request, _ *access.Caller) {
	var near, lists []string
	for _, op := range d.gateway.Operations() {
		collection, rest, named := strings.Cut(op.Path, "{name}")
		name, within := strings.CutPrefix(r.URL.Path, collection)
		if named && within && rest == "" && op.Method == http.MethodPut && r.Method == op.Method {
			// The name is fine if it was the route's own words that came escaped.
			if err := core.CheckName(name); err != nil {
				d.fail(w, err)
				return
			}
		}
		if route := op.Method + " " + op.Path; !named {
			lists = append(lists, route)
		} else if within {
			near = append(near, route)
		}
	}
	if near == nil {
		near = lists
	}
	// The Go client knows a missing route by these first words.
	d.fail(w, core.Errorf(core.NotFound, "there is no route %s; try %s", core.Quote(r.URL.EscapedPath()), strings.Join(near, ", ")))
}
