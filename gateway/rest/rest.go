// Package rest is the REST protocol: an HTTP route for each operation in the gateway's table. It also has the other
// routes of the HTTP port: health, metrics, backup, the dashboard and the upgrade to WebSocket.
//
// Start reading at [Handler]. A request passes the checks in guard.go, has its body read (body.go) and decoded
// (request.go), runs as an operation, and is answered (answer.go) in the form that the client prefers (accept.go).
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

// Options are what Handler needs besides the gateway.
type Options struct {
	// AllowOrigins names the other origins whose pages may call, or is "*".
	AllowOrigins []string
	// AllowHosts are the host names, besides localhost, that a server without a token answers to. "*" allows all.
	AllowHosts []string
	// AllowShortHosts adds all names without a dot, which only a local network can resolve.
	AllowShortHosts bool
	// Socket serves /v1/ws, or says why not. caller is nil if the request has no token.
	Socket func(w http.ResponseWriter, r *http.Request, caller *access.Caller) error
	// Dashboard serves / and /ui/.
	Dashboard http.Handler
	// Metrics serves /metrics.
	Metrics http.Handler
	// Backup writes the snapshot that /v1/backup serves.
	Backup func(context.Context, io.Writer) error
	// Ready returns why the server takes no requests, or nil. It serves /readyz.
	Ready func() error
	// Refusal is given a request's context, and returns why no request on that connection is taken, or nil.
	Refusal func(context.Context) error
}

const dashboardFiles = "/ui/"

// service holds what all routes share.
type service struct {
	gateway    *gateway.Gateway
	limits     *core.Limits
	opts       Options
	buffers    gateway.Buffers
	compressor *compressor
}

// methods maps the HTTP methods of one path to their handlers.
type methods map[string]http.HandlerFunc

// Handler returns the handler for all routes of the HTTP port.
func Handler(g *gateway.Gateway, opts Options) http.Handler {
	s := &service{gateway: g, limits: g.Limits(), opts: opts, compressor: newCompressor(g.Limits().RequestBytes)}
	// Paths are taken as they come: cleaning would redirect ".." and split "a%2Fb".
	router := mux.NewRouter().SkipClean(true).UseEncodedPath()

	paths := map[string]methods{}
	// A public route needs no token.
	publicRoute := func(method, path string, handler http.HandlerFunc) {
		if paths[path] == nil {
			paths[path] = methods{}
			router.Handle(path, s.byMethod(paths[path]))
		}
		paths[path][method] = handler
	}
	route := func(method, path string, handler callerHandler) { publicRoute(method, path, s.withToken(handler)) }

	for _, op := range g.Operations() {
		serve := func(w http.ResponseWriter, r *http.Request, caller *access.Caller) { s.serve(w, r, caller, op) }
		route(op.Method, op.Path, serve)
		if path := op.QueryPath(); path != "" {
			route(op.Method, path, serve)
		}
	}

	route(http.MethodGet, "/v1/openapi.json", s.openAPI())
	route(http.MethodGet, "/metrics", s.requireAction(access.View, s.withinTimeout(opts.Metrics)))
	route(http.MethodGet, "/v1/backup", s.requireAction(access.Administer, s.backup))
	publicRoute(http.MethodGet, "/v1/ws", s.upgrade)
	publicRoute(http.MethodGet, "/healthz", s.health(func() error { return nil }))
	publicRoute(http.MethodGet, "/readyz", s.health(opts.Ready))
	router.Handle("/", s.withinTimeout(opts.Dashboard))
	router.PathPrefix(dashboardFiles).Handler(s.withinTimeout(opts.Dashboard))
	router.NotFoundHandler = s.withToken(s.noRoute)

	// A request passes these from the last to the first.
	var handler http.Handler = s.checkOrigin(router)
	handler = s.checkHost(handler)
	handler = s.checkConnection(handler)
	return s.addCORSHeaders(handler)
}

// checkConnection refuses the requests of a connection that came past the limit. It lets health probes through, since
// a failed probe gets the server restarted, and that would not cure having too many clients.
func (s *service) checkConnection(next http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		refusal := s.opts.Refusal(r.Context())
		if refusal != nil {
			w.Header().Set("Connection", "close")
		}
		if refusal != nil && r.URL.Path != "/healthz" && r.URL.Path != "/readyz" {
			s.fail(w, refusal)
			return
		}
		next.ServeHTTP(w, r)
	}
}

// withinTimeout bounds how long a client may take to read the answer of a handler from another package.
func (s *service) withinTimeout(next http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		s.startWriting(w)
		next.ServeHTTP(w, r)
	}
}

func (s *service) startWriting(w http.ResponseWriter) {
	deadline := time.Now().Add(s.limits.ClientTimeout)
	_ = http.NewResponseController(w).SetWriteDeadline(deadline) // if the connection has failed, the write fails too
}

// byMethod picks one of a path's handlers by the request's method. HEAD is served as GET.
func (s *service) byMethod(handlers methods) http.HandlerFunc {
	refuse := s.withToken(func(w http.ResponseWriter, r *http.Request, _ *access.Caller) {
		allowed := strings.Join(slices.Sorted(maps.Keys(handlers)), ", ")
		w.Header().Set("Allow", allowed)
		s.fail(w, core.Errorf(core.MethodNotAllowed,
			"%s does not take %s; use %s", core.Quote(r.URL.Path), core.Quote(r.Method), allowed))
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

func (s *service) serve(w http.ResponseWriter, r *http.Request, caller *access.Caller, op *gateway.Operation) {
	ctx, answerMemory := s.gateway.Load.Memory.NewHold(r.Context())
	defer answerMemory.Release()
	answer, err := s.call(ctx, w, r, caller, op)
	if err != nil {
		s.fail(w, err)
		return
	}
	s.answer(w, r, answer)
}

// call reads a request and runs its operation. The request's memory stays claimed until the operation has ended,
// unless that may wait for messages, in which case the gateway accounts for it.
func (s *service) call(
	ctx context.Context, w http.ResponseWriter, r *http.Request, caller *access.Caller, op *gateway.Operation,
) (any, error) {
	claim := s.gateway.Load.Requests.ClaimFor(s.gateway.Token(caller))
	defer claim.Release()
	body, err := s.readBody(w, r, &claim)
	if err != nil {
		return nil, err
	}

	call := s.gateway.Begin(caller, op, len(body), 0, func() (any, error) { return s.decode(r, op, body) })
	if call.Waits() {
		claim.Release()
	}
	return call.Finish(ctx)
}

// openAPI serves the OpenAPI document, which is made when it is first asked for.
func (s *service) openAPI() callerHandler {
	document := sync.OnceValues(func() ([]byte, error) { return openapi.Document(s.gateway.Operations()) })
	return func(w http.ResponseWriter, _ *http.Request, _ *access.Caller) {
		body, err := document()
		if err != nil {
			s.fail(w, err)
			return
		}
		s.send(w, http.StatusOK, jsonType, body, nil)
	}
}

func (s *service) health(check func() error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if err := check(); err != nil {
			s.fail(w, err)
			return
		}
		s.answer(w, r, map[string]string{"status": "ok"})
	}
}

// noRoute answers a request that matches no route, and suggests the nearest ones. A PUT under a collection most
// likely has a name with a slash in it, and so gets the error for an invalid name.
func (s *service) noRoute(w http.ResponseWriter, r *http.Request, _ *access.Caller) {
	var near, unnamed []string
	for _, op := range s.gateway.Operations() {
		collection, rest, named := strings.Cut(op.Path, "{name}")
		name, within := strings.CutPrefix(r.URL.Path, collection)
		if named && within && rest == "" && op.Method == http.MethodPut && r.Method == op.Method {
			// The name passes if the request missed only because a fixed part of the route was escaped.
			if err := core.CheckName(name); err != nil {
				s.fail(w, err)
				return
			}
		}
		route := op.Method + " " + op.Path
		if !named {
			unnamed = append(unnamed, route)
		} else if within {
			near = append(near, route)
		}
	}
	if near == nil {
		near = unnamed
	}
	// The Go client recognizes a missing route by these first words.
	s.fail(w, core.Errorf(core.NotFound,
		"there is no route %s; try %s", core.Quote(r.URL.EscapedPath()), strings.Join(near, ", ")))
}
