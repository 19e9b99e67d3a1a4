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

// callerHandler is a handler that is told who calls.
type callerHandler func(w http.ResponseWriter, r *http.Request, caller *access.Caller)

// withToken lets through only a request with a valid token, unless the server has none.
func (s *service) withToken(next callerHandler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		caller, err := s.gateway.Tokens.Authenticate(bearerOf(r))
		if err != nil {
			s.fail(w, err)
			return
		}
		next(w, r, caller)
	}
}

// requireAction lets through only a caller that may take the action on every name.
func (s *service) requireAction(action access.Action, next http.HandlerFunc) callerHandler {
	return func(w http.ResponseWriter, r *http.Request, caller *access.Caller) {
		if err := caller.Check(action, core.AnyWords); err != nil {
			s.fail(w, err)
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

// upgrade starts a WebSocket. A request without a token is let through, since a browser cannot set the header and
// shows its token in the first frame.
func (s *service) upgrade(w http.ResponseWriter, r *http.Request) {
	caller, err := s.gateway.Tokens.Authenticate(bearerOf(r))
	showsTokenLater := r.Header.Get("Authorization") == "" && r.Header.Get("Upgrade") != ""
	if err == nil || showsTokenLater {
		err = s.opts.Socket(w, r, caller)
	}
	if err != nil {
		s.fail(w, err)
	}
}

// checkHost guards against DNS rebinding, where a web page's own name is made to resolve to this server, so that the
// page passes as the same origin. An IP address cannot be rebound. A server with a token needs no such check, since
// the page does not have the token.
func (s *service) checkHost(next http.Handler) http.Handler {
	if !s.gateway.Tokens.IsOpen() {
		return next
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if s.isOwnHost(r.Host) || r.URL.Path == "/healthz" || r.URL.Path == "/readyz" {
			next.ServeHTTP(w, r)
			return
		}
		s.fail(w, core.Errorf(core.Forbidden, "a server without a token does not answer to the name %s; "+
			"use its address or localhost, or start it with --token or --allow-host", core.Quote(r.Host)))
	})
}

func (s *service) isOwnHost(host string) bool {
	if name, _, err := net.SplitHostPort(host); err == nil {
		host = name
	}
	if _, err := netip.ParseAddr(strings.Trim(host, "[]")); err == nil {
		return true
	}
	host = strings.ToLower(host)
	if s.opts.AllowShortHosts && !strings.Contains(host, ".") {
		return true
	}

	host = strings.TrimSuffix(host, ".")
	// Only HTTP/1.0 has no Host, and no browser speaks that.
	if host == "" || host == "localhost" || strings.HasSuffix(host, ".localhost") {
		return true
	}
	return slices.ContainsFunc(s.opts.AllowHosts, func(allowed string) bool {
		return allowed == "*" || strings.EqualFold(allowed, host)
	})
}

func isSameOrigin(origin string, r *http.Request) bool {
	parsed, err := url.Parse(origin)
	return err == nil && strings.EqualFold(parsed.Host, r.Host)
}

func (s *service) allowsOrigin(origin string) bool {
	return slices.ContainsFunc(s.opts.AllowOrigins, func(allowed string) bool {
		return allowed == "*" || strings.EqualFold(strings.TrimSuffix(allowed, "/"), origin)
	})
}

// addCORSHeaders lets the pages of allowed origins read every answer, refusals too, with the headers that say what to
// do next.
func (s *service) addCORSHeaders(next http.Handler) http.Handler {
	if len(s.opts.AllowOrigins) == 0 {
		return next
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// Vary is set even if the request has no Origin, or a cache would hand that answer to a page.
		w.Header().Add("Vary", "Origin")
		if origin := r.Header.Get("Origin"); origin != "" && s.allowsOrigin(origin) {
			w.Header().Set("Access-Control-Allow-Origin", origin)
			w.Header().Set("Access-Control-Expose-Headers", "Retry-After, WWW-Authenticate, Allow, Content-Encoding")
		}
		next.ServeHTTP(w, r)
	})
}

// checkOrigin refuses requests from the pages of other origins, and answers the preflights of allowed ones. That
// matters even on loopback, where any page in the user's browser can POST.
//
// The dashboard's files are public and exempt. Behind a proxy that replaces Host, the dashboard looks like another
// origin, and needs its scripts in order to tell the user so.
func (s *service) checkOrigin(next http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		origin := r.Header.Get("Origin")
		switch {
		case origin == "" || isSameOrigin(origin, r) || strings.HasPrefix(r.URL.EscapedPath(), dashboardFiles):
			next.ServeHTTP(w, r)
		case !s.allowsOrigin(origin):
			s.fail(w, core.Errorf(core.Forbidden,
				"pages from %s may not call this server; name that origin with --allow-origin or, "+
					"if it is a proxy's, have it pass Host on",
				core.Quote(origin)))
		case r.Method == http.MethodOptions:
			w.Header().Set("Access-Control-Allow-Methods", "GET, POST, PUT, PATCH, DELETE")
			requested := strings.Join(r.Header["Access-Control-Request-Headers"], ", ")
			w.Header().Set("Access-Control-Allow-Headers", requested)
			w.WriteHeader(http.StatusNoContent)
		default:
			next.ServeHTTP(w, r)
		}
	}
}
