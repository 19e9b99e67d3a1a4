// Package rest is the HTTP door: a route for each operation, and the health routes.
package rest

import (
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/gorilla/mux"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/gateway"
)

// Options are what the door needs beside the gateway.
type Options struct {
	// AllowOrigins names the other origins whose pages may call, or is "*".
	AllowOrigins []string
	// Socket serves /v1/ws.
	Socket http.Handler
	// Dashboard serves / and /ui/.
	Dashboard http.Handler
	// Ready says why the server takes no requests, if it does not.
	Ready func() error
}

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
	route := func(method, path string, handler http.HandlerFunc) {
		if paths[path] == nil {
			paths[path] = methods{}
			router.Handle(path, d.byMethod(paths[path]))
		}
		paths[path][method] = handler
	}
	for _, op := range g.Operations() {
		route(op.Method, op.Path, func(w http.ResponseWriter, r *http.Request) { d.serve(w, r, op) })
	}
	route(http.MethodGet, "/v1/ws", opts.Socket.ServeHTTP)
	route(http.MethodGet, "/healthz", d.health(func() error { return nil }))
	route(http.MethodGet, "/readyz", d.health(opts.Ready))
	router.Handle("/", opts.Dashboard)
	router.PathPrefix("/ui/").Handler(opts.Dashboard)
	router.NotFoundHandler = http.HandlerFunc(d.noRoute)
	return d.checkOrigin(router)
}

func (d *door) byMethod(handlers methods) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		handler := handlers[r.Method]
		if r.Method == http.MethodHead {
			handler = handlers[http.MethodGet]
		}
		if handler != nil {
			handler(w, r)
			return
		}
		allowed := strings.Join(slices.Sorted(maps.Keys(handlers)), ", ")
		w.Header().Set("Allow", allowed)
		d.fail(w, core.Errorf(core.MethodNotAllowed, "%s does not take %s; use %s", core.Quote(r.URL.Path), core.Quote(r.Method), allowed))
	}
}

func (d *door) serve(w http.ResponseWriter, r *http.Request, op *gateway.Operation) {
	request, err := d.decode(r, op)
	if err != nil {
		d.fail(w, err)
		return
	}
	call := op.Start(request)
	answer, err := call.Finish(r.Context())
	if err != nil {
		d.fail(w, err)
		return
	}
	d.answer(w, r, answer)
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
func (d *door) noRoute(w http.ResponseWriter, r *http.Request) {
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
	d.fail(w, core.Errorf(core.NotFound, "there is no route %s; try %s", core.Quote(r.URL.EscapedPath()), strings.Join(near, ", ")))
}

// checkOrigin matters even on loopback: any page in the user's browser can POST there.
func (d *door) checkOrigin(next http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		origin := r.Header.Get("Origin")
		if origin == "" {
			next.ServeHTTP(w, r)
			return
		}
		if parsed, err := url.Parse(origin); err == nil && strings.EqualFold(parsed.Host, r.Host) {
			next.ServeHTTP(w, r)
			return
		}
		if !slices.ContainsFunc(d.opts.AllowOrigins, func(allowed string) bool {
			return allowed == "*" || strings.EqualFold(strings.TrimSuffix(allowed, "/"), origin)
		}) {
			d.fail(w, core.Errorf(core.Forbidden, "pages from %s may not call this server; name that origin with --allow-origin", core.Quote(origin)))
			return
		}
		w.Header().Set("Access-Control-Allow-Origin", origin)
		w.Header().Add("Vary", "Origin")
		if r.Method != http.MethodOptions {
			next.ServeHTTP(w, r)
			return
		}
		w.Header().Set("Access-Control-Allow-Methods", "GET, POST, PUT, PATCH, DELETE")
		w.Header().Set("Access-Control-Allow-Headers", r.Header.Get("Access-Control-Request-Headers"))
		w.WriteHeader(http.StatusNoContent)
	}
}
