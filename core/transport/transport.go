// Package transport runs the embedded NATS server, which serves NATS clients and connects a cluster's nodes. Start
// reading at [Start].
//
// # Clients
//
// Clients do not connect to the NATS server itself, since that does not tell which connection sent a message, and
// bounds its buffers only for each connection. They connect to a listener of Tandem's own (listener.go), which passes
// each connection on through an in-memory pipe and follows the protocol as it goes by (client.go, wire.go).
//
// Requests for Tandem are taken out on the way in, and go to a [Receiver] for their connection. All that the NATS
// server sends is read at once into the client's outbox (outbox.go), and the outboxes share one bound (buffers.go,
// fanout.go). Everything else passes through unchanged.
//
// Each token's clients are in an [Account] of their own (account.go, auth.go). Tandem answers them, and receives the
// subjects that exchanges capture, over a [Link] into that account (link.go).
//
// # Clusters
//
// In a cluster, the NATS servers are connected by routes (cluster.go). JetStream holds the replicated journal
// (jetstream.go); its files are checked before it starts, and fetched anew if they are damaged (check.go, repair.go).
// A [Tunnel] is a stream of bytes between two nodes, over those routes.
package transport

import (
	"cmp"
	"crypto/sha256"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/tandem-mq/tandem/core"
)

// connectTimeout is how long a client has for its TLS handshake, and again to show its token.
const connectTimeout = 10 * time.Second

// Options configure the server.
type Options struct {
	// Address is host:port; port 0 picks a free one.
	Address string
	// MaxPayload is the size of the largest message. MaxConnections includes those from within the process.
	MaxPayload, MaxConnections int
	// Guarded requires each client to show a token; see [Server.Admit].
	Guarded bool
	// TLS, if set, is required of outside clients.
	TLS *tls.Config
	// Logger gets the NATS server's warnings and errors.
	Logger *slog.Logger
	// Cluster is nil for a server on its own.
	Cluster *Cluster
}

// Server is a running NATS server. Outside clients are let in only after Listen.
type Server struct {
	nats *server.Server
	log  *serverLog
	auth authenticator
	main *Account

	listener      listener
	buffers       buffers
	subscriptions subscriptions
	// The rest is set only in a cluster. internal is the account for the journal and the tunnels, and system is
	// the NATS server's own, through which JetStream is administered.
	cluster          *Cluster
	internal, system *Account
}

func splitAddress(what, address string) (host string, port int, err error) {
	host, portText, err := net.SplitHostPort(address)
	number, badPort := strconv.ParseUint(portText, 10, 16)
	if err != nil || badPort != nil {
		return "", 0, fmt.Errorf(
			"%q is not an address for %s; write it as HOST:PORT, such as 127.0.0.1:4222", address, what)
	}
	return host, cmp.Or(int(number), server.RANDOM_PORT), nil
}

// Start runs the server for connections from within the process and from peers. Clients must wait for Listen.
func Start(opts Options) (s *Server, err error) {
	err = opts.Cluster.startOrRepair(opts.Logger, func() (err error) {
		s, err = start(opts)
		return err
	})
	return s, err
}

func start(opts Options) (*Server, error) {
	_, _, err := splitAddress("NATS", opts.Address)
	if err != nil {
		return nil, err
	}

	// Clients come through Tandem's own listener. In a cluster the NATS server must open a port for them all the
	// same, or it opens none for routes. That one is on loopback, and lets nobody in.
	config := &server.Options{
		Host: "127.0.0.1", Port: server.RANDOM_PORT, NoSigs: true, DontListen: true,
		MaxPayload: int32(opts.MaxPayload), MaxPending: max(core.NATSPendingBytes, 2*int64(opts.MaxPayload)),
		MaxConn: opts.MaxConnections, MaxSubs: core.NATSSubscriptions,
		AuthTimeout: connectTimeout.Seconds(),
	}
	s := &Server{
		log:     &serverLog{logger: opts.Logger},
		cluster: opts.Cluster,
		auth:    authenticator{byKey: map[[sha256.Size]byte]*Account{}, open: make(chan struct{})},
	}
	s.listener = listener{
		address: opts.Address, tls: opts.TLS, maxPayload: opts.MaxPayload,
		requiresToken: opts.Guarded || s.cluster != nil,
		clients:       map[uint64]*Client{}, links: map[*server.Account]*Link{},
	}
	s.buffers.init(&s.listener)
	s.subscriptions.server = s
	s.subscriptions.limit = subscriptionBytes

	if s.listener.requiresToken {
		config.CustomClientAuthentication = authHook{s}
	}
	if opts.TLS != nil {
		config.AuthTimeout += connectTimeout.Seconds()
	}
	// The outboxes leave the NATS server little to hold. A cluster's own connections need more, for snapshots.
	if s.cluster == nil {
		config.MaxPending = s.buffers.limit
	}
	if s.cluster != nil {
		if err := cmp.Or(s.cluster.configure(config), s.cluster.checkRaftLogs()); err != nil {
			return nil, err
		}
	}

	s.nats, err = server.NewServer(config)
	if err != nil {
		return nil, fmt.Errorf("start NATS: %w", err)
	}
	s.main = s.addAccount(s.nats.GlobalAccount())
	if s.cluster != nil {
		journal, _ := s.nats.LookupOrRegisterAccount(journalAccount)
		s.internal = s.addAccount(journal)
		if opts.Guarded {
			registerTokenAccounts(s.nats)
		}
	}

	s.nats.SetLoggerV2(s.log, false, false, false)
	s.nats.Start()
	if err := s.awaitStart(); err != nil {
		s.Close()
		return nil, err
	}
	s.log.started.Store(true)
	return s, nil
}

// awaitStart waits for a cluster's route port, which opens in the background.
func (s *Server) awaitStart() error {
	const pollInterval = 5 * time.Millisecond
	for s.cluster != nil && s.log.fatal.Load() == nil {
		ready := s.nats.ReadyForConnections(pollInterval)
		if ready {
			break
		}
	}

	switch reason := s.log.fatal.Load(); {
	case reason == nil && s.cluster != nil:
		s.auth.mu.Lock()
		defer s.auth.mu.Unlock()
		s.system = s.addAccount(s.nats.SystemAccount())
		return nil
	case reason == nil:
		return nil
	case s.cluster != nil && strings.HasPrefix(*reason, "Can't start JetStream"):
		return s.cluster.startError(errors.New(*reason))
	case strings.Contains(*reason, "listening on"):
		return fmt.Errorf("cannot listen for NATS: %s; "+
			"stop what uses that address, or choose another with --nats or --cluster", *reason)
	default:
		return fmt.Errorf("start NATS: %s", *reason)
	}
}

// Listen lets outside clients in. It is a step of its own because a publish that arrived before Tandem had subscribed
// would be lost unnoticed.
func (s *Server) Listen() (net.Addr, error) {
	close(s.auth.open)
	return s.listen()
}

// Clients counts the connections, including those from within the process, but not the cluster's own.
func (s *Server) Clients() int {
	if s.internal != nil {
		return s.nats.NumClients() - s.internal.nats.NumLocalConnections()
	}
	return s.nats.NumClients()
}

// Close sends clients what is pending for them and stops the server.
func (s *Server) Close() {
	if s.listener.port != nil {
		_ = s.listener.port.Close() // it only stops the accepting
	}
	s.nats.Shutdown()
	s.nats.WaitForShutdown()
	s.listener.awaitClients()
}
