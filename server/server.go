// Package server wires a whole Tandem together, and owns the order of its
// start and shutdown. The serve command runs one; so can a test or another program.
package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/core/transport"
	"github.com/tandem-mq/tandem/gateway"
	"github.com/tandem-mq/tandem/gateway/bridge"
	"github.com/tandem-mq/tandem/gateway/monitor"
	"github.com/tandem-mq/tandem/gateway/natsapi"
	"github.com/tandem-mq/tandem/gateway/rest"
	"github.com/tandem-mq/tandem/gateway/ws"
	"github.com/tandem-mq/tandem/web"
)

const (
	headerTimeout = 10 * time.Second
	idleTimeout   = 2 * time.Minute
	// shutdownTimeout is how long clients get to finish sending a request or reading an answer.
	shutdownTimeout = 5 * time.Second
)

// Config says where a server lives. Data, HTTP and NATS are required.
type Config struct {
	// Data is the data folder.
	Data string
	// HTTP and NATS are addresses to listen on; port 0 picks a free port.
	HTTP, NATS   string
	AllowOrigins []string
	// Limits are the defaults if zero.
	Limits core.Limits
	// Clock is the machine's if nil.
	Clock core.Clock
	// Logger is silent if nil.
	Logger *slog.Logger
	// FS is the real disk if nil.
	FS store.FS
}

// Server is a running Tandem.
type Server struct {
	httpAddress, natsAddress net.Addr
	bridge                   *bridge.Bridge
	gateway                  *gateway.Gateway
	started                  time.Time
	syncs                    monitor.Syncs
	// stops holds what Close does, in the opposite order.
	stops []func() error
	close func() error
}

// Start returns once the server answers at both addresses.
func Start(config Config) (*Server, error) {
	config.Limits = cmp.Or(config.Limits, core.DefaultLimits())
	config.Logger = cmp.Or(config.Logger, slog.New(slog.DiscardHandler))
	// An empty address would mean every interface, and an empty folder the current one.
	if config.Data == "" || config.HTTP == "" || config.NATS == "" {
		return nil, errors.New("--data, --http and --nats must not be empty; give each a value, or leave it out for its default")
	}
	if err := config.Limits.Check(); err != nil {
		return nil, err
	}
	s := &Server{}
	s.close = sync.OnceValue(func() (err error) {
		for _, stop := range slices.Backward(s.stops) {
			err = errors.Join(err, stop())
		}
		return err
	})
	if err := s.start(config); err != nil {
		_ = s.Close() // the first fault is the one to tell
		return nil, err
	}
	return s, nil
}

// start brings each part up and notes how to stop it. Shutdown thus ends the
// calls that wait, lets both doors answer what they have accepted, then stops
// NATS, and last has the store finish what is staged and checkpoint.
func (s *Server) start(config Config) error {
	// The port comes first, so that a second server fails before it has made a folder.
	listener, err := net.Listen("tcp", config.HTTP)
	if err != nil {
		return fmt.Errorf("cannot listen for HTTP: %w; stop what uses that address, or choose another with --http", err)
	}
	s.httpAddress = listener.Addr()
	s.onClose(func() error { _ = listener.Close(); return nil })

	storage, err := store.Open(store.Options{Dir: config.Data, Clock: config.Clock, Logger: config.Logger, FS: config.FS, OnSync: s.syncs.Observe})
	if err != nil {
		return err
	}
	s.onClose(storage.Close)
	if s.bridge, err = bridge.Open(storage, config.Limits); err != nil {
		return fmt.Errorf("cannot load the data folder %s: %w", config.Data, err)
	}
	s.onClose(func() error { s.bridge.Close(); return nil })
	watching, err := monitor.Start(s.bridge)
	if err != nil {
		return err
	}
	s.started = storage.Clock().Wall().UTC()
	operations := gateway.New(s.bridge, watching, s.describe)
	s.gateway = operations

	nats, err := transport.Start(transport.Options{Address: config.NATS, MaxPayload: natsapi.MaxPayload(config.Limits), Logger: config.Logger})
	if err != nil {
		return err
	}
	s.onClose(func() error { nats.Close(); return nil })

	serving, interrupt := context.WithCancelCause(context.Background())
	defer s.onClose(func() error {
		interrupt(core.Errorf(core.Unavailable, "the server is shutting down; try again once it is back"))
		return nil
	})
	natsDoor, err := natsapi.Open(serving, operations, nats, config.Logger)
	if err != nil {
		return fmt.Errorf("cannot open the NATS door: %w", err)
	}
	s.onClose(natsDoor.Close)
	if s.natsAddress, err = nats.Listen(); err != nil {
		return fmt.Errorf("cannot listen for NATS: %w; stop what uses that address, or choose another with --nats", err)
	}
	s.onClose(serveHTTP(serving, listener, operations, storage, config))
	return nil
}

func serveHTTP(serving context.Context, listener net.Listener, operations *gateway.Gateway, storage *store.Store, config Config) (stop func() error) {
	sockets := ws.New(operations)
	routes := rest.Handler(operations, rest.Options{AllowOrigins: config.AllowOrigins, Socket: sockets, Dashboard: web.Handler(), Ready: func() error {
		_, err := storage.Inspect(func(*store.Tx) error { return context.Cause(serving) })
		return err
	}})
	// A handler that outlasts the HTTP server's patience must still end before the store closes.
	var handlers sync.RWMutex
	server := &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if !handlers.TryRLock() {
				panic(http.ErrAbortHandler)
			}
			defer handlers.RUnlock()
			routes.ServeHTTP(w, r)
		}),
		BaseContext:       func(net.Listener) context.Context { return serving },
		ReadHeaderTimeout: headerTimeout,
		IdleTimeout:       idleTimeout,
		ErrorLog:          slog.NewLogLogger(config.Logger.Handler(), slog.LevelWarn),
	}
	closeUnusedOnShutdown(server)
	go func() {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			config.Logger.Error("the HTTP door has stopped", "error", err)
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

func (s *Server) onClose(stop func() error) { s.stops = append(s.stops, stop) }

// HTTPURL is where REST and WebSocket clients connect.
func (s *Server) HTTPURL() string { return "http://" + s.httpAddress.String() }

// NATSURL is where NATS clients connect.
func (s *Server) NATSURL() string { return "nats://" + s.natsAddress.String() }

// Operations is the table of all that the server can be asked to do.
func (s *Server) Operations() []*gateway.Operation { return s.gateway.Operations() }

// Failed is closed when storage has failed. The server then refuses all work; Close says why.
func (s *Server) Failed() <-chan struct{} { return s.bridge.Store.Failed() }

// Tidy does now all that the background would get to: it forgets old ids and frees disk space.
func (s *Server) Tidy() error { return s.bridge.Tidy() }

// Close finishes what was accepted and stops the server. It may be called again.
func (s *Server) Close() error { return s.close() }
