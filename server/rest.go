package server

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/tandem-mq/tandem/gateway/rest"
	"github.com/tandem-mq/tandem/web"
)

const (
	// shutdownTimeout is how long clients get to finish sending a request or reading an answer.
	shutdownTimeout = 5 * time.Second
	// headerSlack is room for a request's own headers and query, beyond the headers of the message that it carries.
	headerSlack = 64 << 10
)

// restProtocol runs the HTTP server. Besides the REST routes, that serves the dashboard, the metrics and the
// upgrade to WebSocket.
type restProtocol struct {
	server *Server
	http   *http.Server
	// handlers is read-locked by each running handler. Stop locks it for good, and so waits even for those that
	// http.Server does not: WebSockets, and handlers that outlast shutdownTimeout.
	handlers sync.RWMutex
}

func newRESTProtocol(s *Server) protocol { return &restProtocol{server: s} }

func (p *restProtocol) Start(serving context.Context, port net.Listener) error {
	s := p.server
	limits := s.config.Limits
	// Escaping can triple the size of a message's headers and keys, and of a filter.
	escapedBytes := 3 * (limits.HeaderBytes + limits.ExpressionBytes + 8*limits.KeyBytes)
	p.http = &http.Server{
		Handler:           p.trackHandlers(s.routes(serving)),
		BaseContext:       func(net.Listener) context.Context { return serving },
		ConnContext:       noteConn,
		MaxHeaderBytes:    headerSlack + escapedBytes + 16*limits.Partitions,
		ReadHeaderTimeout: limits.StallTimeout(),
		ReadTimeout:       limits.ClientTimeout,
		IdleTimeout:       limits.ClientTimeout,
		ErrorLog:          slog.NewLogLogger(s.config.Logger.Handler(), slog.LevelWarn),
	}
	closeUnusedOnShutdown(p.http)
	countHeads(p.http)

	listener := countConnections(port.(*net.TCPListener), &s.gateway.Load.Connections, s.memory)
	if s.tls != nil {
		// HTTP/2 is not offered: the limits rely on a connection carrying one request at a time.
		listener = tls.NewListener(listener, s.tls)
	}
	go func() {
		if err := p.http.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			s.config.Logger.Error("the HTTP server has stopped", "error", err)
		}
	}()
	return nil
}

func (p *restProtocol) Stop() error {
	ctx, cancel := context.WithTimeout(context.Background(), shutdownTimeout)
	defer cancel()
	if err := p.http.Shutdown(ctx); err != nil {
		_ = p.http.Close() // cuts off the clients that stalled
	}
	p.handlers.Lock()
	return nil
}

// Connections leaves out those that have become WebSockets.
func (p *restProtocol) Connections() int64 {
	load := p.server.gateway.Load
	sockets := load.Sockets.Load()
	return max(0, load.Connections.Used()-sockets)
}

// trackHandlers lets Stop wait for the running handlers, and aborts any that would start after it.
func (p *restProtocol) trackHandlers(routes http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if !p.handlers.TryRLock() {
			panic(http.ErrAbortHandler)
		}
		defer p.handlers.RUnlock()
		connOf(r.Context()).head.pause(r)
		routes.ServeHTTP(w, r)
	}
}

func (s *Server) routes(serving context.Context) http.Handler {
	config := s.config
	ownName, _, _ := net.SplitHostPort(config.HTTP)
	return rest.Handler(s.gateway, rest.Options{
		AllowOrigins:    config.AllowOrigins,
		AllowHosts:      append([]string{ownName}, config.AllowHosts...),
		AllowShortHosts: config.Insecure,
		Socket:          s.webSockets.Serve,
		Dashboard:       web.Handler(),
		Refusal:         refusalOf,
		Metrics:         s.gateway.Counters.Metrics(s.syncs, s.report),
		Backup:          s.backup,
		Ready:           func() error { return cmp.Or(s.backend.ready(), context.Cause(serving)) },
	})
}

// closeUnusedOnShutdown ends the connections that have not sent a request.
// Browsers open spare ones, and net/http would wait five seconds for each.
func closeUnusedOnShutdown(server *http.Server) {
	var mu sync.Mutex
	unused := map[net.Conn]struct{}{}
	stopping := false
	server.ConnState = func(conn net.Conn, state http.ConnState) {
		mu.Lock()
		defer mu.Unlock()
		switch {
		case state != http.StateNew:
			delete(unused, conn)
		case stopping:
			_ = conn.Close()
		default:
			unused[conn] = struct{}{}
		}
	}
	server.RegisterOnShutdown(func() {
		mu.Lock()
		defer mu.Unlock()
		stopping = true
		for conn := range unused {
			_ = conn.Close()
		}
	})
}
