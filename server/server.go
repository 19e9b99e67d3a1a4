// Package server puts a whole Tandem together, and owns the order of its start and shutdown. The serve command runs
// one, and so can a test or another program.
//
// A server has three layers. Its protocols (protocol.go) take requests from clients and pass them to the gateway.
// Behind the gateway stands a backend (backend.go): either a standalone server's own store and engines, or a node of
// a cluster. Start reading at Server.start, which brings them up.
package server

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/core/transport"
	"github.com/tandem-mq/tandem/gateway"
	"github.com/tandem-mq/tandem/gateway/load"
	"github.com/tandem-mq/tandem/gateway/monitor"
	"github.com/tandem-mq/tandem/gateway/ws"
	"github.com/tandem-mq/tandem/internal/memory"
)

// Server is a running Tandem.
type Server struct {
	config  Config
	started time.Time
	// tls is nil for a server without TLS.
	tls    *tls.Config
	syncs  *monitor.Syncs
	memory *memory.Budget

	// These three are set when the backend opens. gateway is all that a protocol sees of the backend.
	backend backend
	gateway *gateway.Gateway
	nats    *transport.Server

	// protocols and addresses are by each protocol's label. They do not change once Start has returned.
	protocols map[monitor.Door]protocol
	addresses map[monitor.Door]net.Addr
	// webSockets is set by the WebSocket protocol, for the HTTP server to hand connections to.
	webSockets *ws.Door

	// cleanups are run by Close, from the last to the first.
	cleanups []func() error
	close    func() error
}

// Start starts a server, and returns once it answers at all its addresses. If it fails, it leaves nothing open.
func Start(config Config) (*Server, error) {
	config = config.withDefaults()
	if err := config.check(); err != nil {
		return nil, err
	}

	s := newServer(config)
	if err := s.start(config.protocols()); err != nil {
		_ = s.Close() // the error of the start is the one to report
		return nil, err
	}
	config.warn()
	return s, nil
}

func newServer(config Config) *Server {
	s := &Server{
		config:    config,
		started:   config.Clock.Wall().UTC(),
		syncs:     monitor.NewSyncs(),
		memory:    load.NewBudget(&config.Limits),
		protocols: map[monitor.Door]protocol{},
		addresses: map[monitor.Door]net.Addr{},
	}
	s.close = sync.OnceValue(func() (err error) {
		for _, cleanup := range slices.Backward(s.cleanups) {
			err = errors.Join(err, cleanup())
		}
		return err
	})
	return s
}

// start brings each part up and registers how to stop it. Close runs those steps backwards, so a shutdown:
//
//  1. hands a cluster's leadership to another node,
//  2. ends the calls that are waiting, such as long polls,
//  3. stops each protocol, which answers the requests that it has accepted,
//  4. closes the backend, whose store syncs what is staged and writes a checkpoint.
//
// After a failed start, Close undoes just the steps that were reached.
func (s *Server) start(specs []protocolSpec) (err error) {
	s.tls, err = s.config.tlsConfig()
	if err != nil {
		return err
	}

	// The ports come first, so that a second server at the same address fails before it has made a data folder.
	ports, err := s.openPorts(specs)
	if err != nil {
		return err
	}

	if s.config.Cluster == nil {
		err = s.openStandalone()
	} else {
		err = s.openClusterNode()
	}
	if err != nil {
		return err
	}

	serving, interrupt := context.WithCancelCause(context.Background())
	err = s.startProtocols(serving, specs, ports)
	// These two are registered even after an error, since a protocol's Stop waits for its calls to end.
	s.onCloseDo(func() {
		interrupt(core.Errorf(core.Unavailable, "the server is shutting down; try again once it is back"))
	})
	s.onCloseDo(s.backend.handOver)
	return err
}

// onClose has Close run cleanup, before all that was registered earlier.
func (s *Server) onClose(cleanup func() error) { s.cleanups = append(s.cleanups, cleanup) }

// onCloseDo is onClose for a cleanup that cannot fail.
func (s *Server) onCloseDo(cleanup func()) {
	s.onClose(func() error {
		cleanup()
		return nil
	})
}

// HTTPURL returns the URL where REST and WebSocket clients connect.
func (s *Server) HTTPURL() string { return s.url("http", "https", s.addresses[monitor.REST]) }

// NATSURL returns the URL where NATS clients connect.
func (s *Server) NATSURL() string { return s.url("nats", "tls", s.addresses[monitor.NATS]) }

func (s *Server) url(scheme, secureScheme string, address net.Addr) string {
	if s.config.TLSCert != "" {
		scheme = secureScheme
	}
	return scheme + "://" + address.String()
}

// Operations returns the table of all operations that the server offers.
func (s *Server) Operations() []*gateway.Operation { return s.gateway.Operations() }

// Cluster describes the cluster's nodes as this one sees them.
func (s *Server) Cluster() *api.Cluster { return s.gateway.Members.Describe() }

// Applied returns the sequence number of the last entry of the cluster's journal that this node has applied. It is 0
// on a standalone server.
func (s *Server) Applied() (seq uint64) {
	if n, ok := s.backend.(*clusterNode); ok {
		// Use fails only while the store is closed, and 0 is the answer then.
		_ = n.node.Use(func(_ context.Context, s *store.Store) error {
			seq = s.Applied().Seq
			return nil
		})
	}
	return seq
}

// Ready returns nil if the server can take requests, and otherwise the reason why not.
func (s *Server) Ready() error { return s.backend.ready() }

// Failed returns a channel that is closed when storage has failed, or a node's folder does not belong in its cluster.
// Close then returns the reason.
func (s *Server) Failed() <-chan struct{} { return s.backend.failed() }

// Tidy runs the background clean-up at once: it forgets expired deduplication ids and frees disk space.
func (s *Server) Tidy() error { return s.backend.tidy() }

// Close finishes what was accepted and stops the server. It may be called again.
func (s *Server) Close() error { return s.close() }
