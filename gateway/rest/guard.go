package rest

import (
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/gateway/access"
)

// guarded is a handler that is reached only with a token, unless the server has none.
type guarded func(w http.ResponseWriter, r *http.Request, caller *access.Caller)

func (d *door) withToken(next guarded) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		caller, err := d.gateway.Tokens.Authenticate(bearerOf(r))
		if err != nil {
			d.fail(w, err)
			return
		}
		next(w, r, caller)
	}
}

// only lets a caller through that may take the action on every name.
func (d *door) only(action access.Action, next http.HandlerFunc) guarded {
	return func(w http.ResponseWriter, r *http.Request, caller *access.Caller) {
		if err := caller.Check(action, core.AnyWords); err != nil {
			d.fail(w, err)
			return
		}
		next(w, r)
	}
}

func bearerOf(r *http.Request) string {
	scheme, secret, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return ""
	}
	return strings.TrimSpace(secret)
}

// socket lets a browser, which cannot set a header, show its token in the first frame.
func (d *door) socket(w http.ResponseWriter, r *http.Request) {
	caller, err := d.gateway.Tokens.Authenticate(bearerOf(r))
	if err == nil || r.Header.Get("Authorization") == "" && r.Header.Get("Upgrade") != "" {
		err = d.opts.Socket(w, r, caller)
	}
	if err != nil {
		d.fail(w, err)
	}
}

// checkHost stops a page whose own name has been made to resolve to this server, and so passes
// for the same origin. An address cannot be rebound, and such a page has no token.
func (d *door) checkHost(next http.Handler) http.Handler {
	if !d.gateway.Tokens.IsOpen() {
		return next
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if d.isOwnHost(r.Host) || r.URL.Path == "/healthz" || r.URL.Path == "/readyz" {
			next.ServeHTTP(w, r)
			return
		}
		d.fail(w, core.Errorf(core.Forbidden, "a server without a token does not answer to the name %s; use its address or localhost, or start it with --token or --allow-host", core.Quote(r.Host)))
	})
}

func (d *door) isOwnHost(host string) bool {
	if name, _, err := net.SplitHostPort(host); err == nil {
		host = name
	}
	if _, err := netip.ParseAddr(strings.Trim(host, "[]")); err == nil {
		return true
	}
	host = strings.ToLower(host)
	if d.opts.AllowShortHosts && !strings.Contains(host, ".") {
		return true
	}
	// HTTP/1.0 has no Host, and no browser speaks it.
	host = strings.TrimSuffix(host, ".")
	return host == "" || host == "localhost" || strings.HasSuffix(host, ".localhost") ||
		slices.ContainsFunc(d.opts.AllowHosts, func(allowed string) bool { return allowed == "*" || strings.EqualFold(allowed, host) })
}

func isSameOrigin(origin string, r *http.Request) bool {
	parsed, err := url.Parse(origin)
	return err == nil && strings.EqualFold(parsed.Host, r.Host)
}

func (d *door) allowsOrigin(origin string) bool {
	return slices.ContainsFunc(d.opts.AllowOrigins, func(allowed string) bool {
		return allowed == "*" || strings.EqualFold(strings.TrimSuffix(allowed, "/"), origin)
	})
}

// shareAnswers lets the pages of allowed origins read every answer, refusals too, with the headers that say what to do next.
func (d *door) shareAnswers(next http.Handler) http.Handler {
	if len(d.opts.AllowOrigins) == 0 {
		return next
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// Also without an Origin, or a cache would hand that answer to a page.
		w.Header().Add("Vary", "Origin")
		if origin := r.Header.Get("Origin"); origin != "" && d.allowsOrigin(origin) {
			w.Header().Set("Access-Control-Allow-Origin", origin)
			w.Header().Set("Access-Control-Expose-Headers", "Retry-After, WWW-Authenticate, Allow, Content-Encoding")
		}
		next.ServeHTTP(w, r)
	})
}

// checkOrigin matters even on loopback: any page in the user's browser can POST there.
// The dashboard's files are public and exempt. Behind a proxy that replaces Host, the page
// looks foreign, and needs its scripts to say so.
func (d *door) checkOrigin(next http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		origin := r.Header.Get("Origin")
		switch {
		case origin == "" || isSameOrigin(origin, r) || strings.HasPrefix(r.URL.EscapedPath(), dashboardFiles):
			next.ServeHTTP(w, r)
		case !d.allowsOrigin(origin):
			d.fail(w, core.Errorf(core.Forbidden,
				"pages from %s may not call this server; name that origin with --allow-origin or, if it is a proxy's, have it pass Host on",
				core.Quote(origin)))
		case r.Method == http.MethodOptions:
			w.Header().Set("Access-Control-Allow-Methods", "GET, POST, PUT, PATCH, DELETE")
			w.Header().Set("Access-Control-Allow-Headers", strings.Join(r.Header["Access-Control-Request-Headers"], ", "))
			w.WriteHeader(http.StatusNoContent)
		default:
			next.ServeHTTP(w, r)
		}
	}
}
