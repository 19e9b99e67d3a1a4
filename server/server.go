// Package server wires a whole Tandem together, and owns the order of its
// start and shutdown. The serve command runs one; so can a test or another program.
package server

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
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
	"github.com/tandem-mq/tandem/gateway/natsapi"
	"github.com/tandem-mq/tandem/internal/memory"
)

// Server is a running Tandem.
type Server struct {
	config                   Config
	httpAddress, natsAddress net.Addr
	backing                  backing
	// gateway is what the doors use.
	gateway  *gateway.Gateway
	started  time.Time
	syncs    *monitor.Syncs
	natsDoor *natsapi.Door
	memory   *memory.Budget
	// stops holds what Close does, in the opposite order.
	stops []func() error
	close func() error
}

// backing is what stands behind the doors: engines of the server's own, or a cluster.
type backing interface {
	// connect is called once the NATS door is open, and before any client is let in.
	connect(*natsapi.Door)
	// retire comes before anything stops.
	retire()
	ready() error
	hasLeader() bool
	space() store.Space
	backup(context.Context, io.Writer) (bytes int64, err error)
	report(*monitor.Scrape) error
	tidy() error
	failed() <-chan struct{}
}

// Start returns once the server answers at both addresses.
func Start(config Config) (*Server, error) {
	config = config.withDefaults()
	if err := config.check(); err != nil {
		return nil, err
	}
	s := &Server{config: config, syncs: monitor.NewSyncs(), started: config.Clock.Wall().UTC()}
	s.memory = load.NewBudget(&config.Limits)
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

// start brings each part up and notes how to stop it. Shutdown thus hands a cluster's leadership
// over, ends the calls that wait, lets both doors answer what they have accepted, and then closes
// what stands behind them, where the store finishes what is staged and checkpoints.
func (s *Server) start(config Config) error {
	secure, err := config.tlsConfig()
	if err != nil {
		return err
	}
	// The port comes first, so that a second server fails before it has made a folder.
	listener, err := net.Listen("tcp", config.HTTP)
	if err != nil {
		return fmt.Errorf("cannot listen for HTTP: %w; stop what uses that address, or choose another with --http", err)
	}
	s.httpAddress = listener.Addr()
	s.onCloseDo(func() { _ = listener.Close() })

	open := s.openAlone
	if config.Cluster != nil {
		open = s.openMember
	}
	nats, err := open(secure)
	if err != nil {
		return err
	}

	serving, interrupt := context.WithCancelCause(context.Background())
	defer s.onCloseDo(s.backing.retire)
	defer s.onCloseDo(func() {
		interrupt(core.Errorf(core.Unavailable, "the server is shutting down; try again once it is back"))
	})
	s.natsDoor, err = natsapi.Open(serving, s.gateway, nats, config.Logger)
	if err != nil {
		return fmt.Errorf("cannot open the NATS door: %w", err)
	}
	s.onClose(s.natsDoor.Close)
	s.backing.connect(s.natsDoor)
	s.natsAddress, err = nats.Listen()
	if err != nil {
		return fmt.Errorf("cannot listen for NATS: %w; stop what uses that address, or choose another with --nats", err)
	}
	s.onClose(s.serveHTTP(serving, listener.(*net.TCPListener), secure))
	config.warn()
	return nil
}

func (s *Server) storeOptions() store.Options {
	config := s.config
	return store.Options{
		Dir: config.Data, Clock: config.Clock, Logger: config.Logger, FS: config.FS, OnSync: s.syncs.Observe,
		MinFreeBytes: int64(config.MinFreeBytes), SegmentBytes: config.SegmentBytes,
	}
}

// startNATS leaves room for that many connections of the server's own.
func (s *Server) startNATS(secure *tls.Config, cluster *transport.Cluster, own int) (*transport.Server, error) {
	config := s.config
	nats, err := transport.Start(transport.Options{
		Address: config.NATS, MaxPayload: natsapi.MaxPayload(config.Limits), MaxConnections: config.Limits.Connections + own,
		Guarded: config.Token != "", TLS: secure, Logger: config.Logger, Cluster: cluster,
	})
	if err == nil {
		s.onCloseDo(nats.Close)
	}
	return nats, err
}

// parts are a gateway's, but for those that come from a store.
func (s *Server) parts(members gateway.Members) gateway.Parts {
	return gateway.Parts{Load: load.NewWithin(&s.config.Limits, s.memory), Counters: monitor.NewCounters(), Node: s.describe, Members: members, Logger: s.config.Logger}
}

func (s *Server) onClose(stop func() error) { s.stops = append(s.stops, stop) }

func (s *Server) onCloseDo(stop func()) { s.onClose(func() error { stop(); return nil }) }

// HTTPURL is where REST and WebSocket clients connect.
func (s *Server) HTTPURL() string { return s.url("http", "https", s.httpAddress) }

// NATSURL is where NATS clients connect.
func (s *Server) NATSURL() string { return s.url("nats", "tls", s.natsAddress) }

func (s *Server) url(scheme, secureScheme string, address net.Addr) string {
	if s.config.TLSCert != "" {
		scheme = secureScheme
	}
	return scheme + "://" + address.String()
}

// Operations is the table of all that the server can be asked to do.
func (s *Server) Operations() []*gateway.Operation { return s.gateway.Operations() }

// Cluster is the nodes as this one sees them.
func (s *Server) Cluster() *api.Cluster { return s.gateway.Members.Describe() }

// Applied is how far a node's store has got in its cluster's journal, or 0.
func (s *Server) Applied() (seq uint64) {
	if m, ok := s.backing.(*member); ok {
		_ = m.node.Use(func(_ context.Context, s *store.Store) error { // a closed store has got nowhere
			seq = s.Applied().Seq
			return nil
		})
	}
	return seq
}

// Ready says why the server should not be sent requests yet, if so.
func (s *Server) Ready() error { return s.backing.ready() }

// Failed is closed when storage has failed, or a node's folder does not belong in its cluster. Close says why.
func (s *Server) Failed() <-chan struct{} { return s.backing.failed() }

// Tidy does now all that the background would get to: it forgets old ids and frees disk space.
func (s *Server) Tidy() error { return s.backing.tidy() }

// Close finishes what was accepted and stops the server. It may be called again.
func (s *Server) Close() error { return s.close() }
