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
	"github.com/tandem-mq/tandem/gateway/ws"
	"github.com/tandem-mq/tandem/web"
)

const (
	// shutdownTimeout is how long clients get to finish sending a request or reading an answer.
	shutdownTimeout = 5 * time.Second
	// headerSlack is room for a request's own headers and query beside those of its message, which escaping can triple.
	headerSlack = 64 << 10
)

func (s *Server) routes(serving context.Context) http.Handler {
	config := s.config
	ownName, _, _ := net.SplitHostPort(config.HTTP)
	return rest.Handler(s.gateway, rest.Options{
		AllowOrigins: config.AllowOrigins, AllowHosts: append([]string{ownName}, config.AllowHosts...), AllowShortHosts: config.Insecure,
		Socket: ws.New(s.gateway).Serve, Dashboard: web.Handler(), Refusal: refusalOf,
		Metrics: s.gateway.Counters.Metrics(s.syncs, s.report),
		Backup:  s.backup,
		Ready:   func() error { return cmp.Or(s.backing.ready(), context.Cause(serving)) },
	})
}

func (s *Server) serveHTTP(serving context.Context, port *net.TCPListener, secure *tls.Config) (stop func() error) {
	routes, limits, logger := s.routes(serving), s.config.Limits, s.config.Logger
	// A handler that outlasts the HTTP server's patience must still end before the store closes.
	var handlers sync.RWMutex
	server := &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if !handlers.TryRLock() {
				panic(http.ErrAbortHandler)
			}
			defer handlers.RUnlock()
			connOf(r.Context()).head.pause(r)
			routes.ServeHTTP(w, r)
		}),
		BaseContext:       func(net.Listener) context.Context { return serving },
		ConnContext:       noteConn,
		MaxHeaderBytes:    headerSlack + 3*(limits.HeaderBytes+limits.ExpressionBytes+8*limits.KeyBytes) + 16*limits.Partitions,
		ReadHeaderTimeout: limits.StallTimeout(),
		ReadTimeout:       limits.ClientTimeout,
		IdleTimeout:       limits.ClientTimeout,
		ErrorLog:          slog.NewLogLogger(logger.Handler(), slog.LevelWarn),
	}
	closeUnusedOnShutdown(server)
	countHeads(server)
	listener := countConnections(port, &s.gateway.Load.Connections, s.memory)
	if secure != nil {
		// No HTTP/2: a connection then carries one request at a time, which the limits count on.
		listener = tls.NewListener(listener, secure)
	}
	go func() {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			logger.Error("the HTTP door has stopped", "error", err)
		}
	}()
	return func() error {
		patience, cancel := context.WithTimeout(context.Background(), shutdownTimeout)
		defer cancel()
		if server.Shutdown(patience) != nil {
			_ = server.Close() // cuts off the clients that stalled
		}
		handlers.Lock()
		return nil
	}
}
