// Package transport owns the embedded NATS server.
package transport

import (
	"crypto/sha256"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/tandem-mq/tandem/core"
)

// connectTimeout is how long a client has for its TLS handshake, and again to show its token.
const connectTimeout = 10 * time.Second

// Options configure the server.
type Options struct {
	// Address is host:port; port 0 picks a free one.
	Address                    string
	MaxPayload, MaxConnections int
	// Guarded has each client show a token; see [Server.Admit].
	Guarded bool
	// TLS, if set, is required of outside clients.
	TLS    *tls.Config
	Logger *slog.Logger
}

// Server is a running NATS server. Outside clients reach it only after Listen.
type Server struct {
	nats *server.Server
	log  *serverLog
	gate gate
	main *Account
}

// Start runs the server for connections from within the process.
func Start(opts Options) (*Server, error) {
	host, portText, err := net.SplitHostPort(opts.Address)
	port, badPort := strconv.ParseUint(portText, 10, 16)
	if err != nil || badPort != nil {
		return nil, fmt.Errorf("%q is not an address for NATS; write it as HOST:PORT, such as 127.0.0.1:4222", opts.Address)
	}
	config := &server.Options{
		Host: host, Port: int(port), NoSigs: true, DontListen: true,
		MaxPayload: int32(opts.MaxPayload), MaxPending: max(core.NATSPendingBytes, 2*int64(opts.MaxPayload)),
		MaxConn: opts.MaxConnections, MaxSubs: core.NATSSubscriptions,
		TLSConfig: opts.TLS, TLSTimeout: connectTimeout.Seconds(), AuthTimeout: connectTimeout.Seconds(),
	}
	s := &Server{log: &serverLog{logger: opts.Logger}, gate: gate{byKey: map[[sha256.Size]byte]*Account{}}}
	if opts.Guarded {
		config.CustomClientAuthentication = &s.gate
	}
	if port == 0 {
		config.Port = server.RANDOM_PORT
	}
	inner, err := server.NewServer(config)
	if err != nil {
		return nil, fmt.Errorf("start NATS: %w", err)
	}
	s.nats, s.main = inner, s.wrap(inner.GlobalAccount())
	inner.SetLoggerV2(s.log, false, false, false)
	inner.Start()
	if reason := s.log.fatal.Load(); reason != nil {
		s.Close()
		return nil, fmt.Errorf("start NATS: %s", *reason)
	}
	s.log.started.Store(true)
	return s, nil
}

// Listen opens the client port. It is a step of its own because a publish that
// arrived before Tandem had subscribed would be lost without a word.
func (s *Server) Listen() (net.Addr, error) {
	s.nats.AcceptLoop(make(chan struct{}))
	if address := s.nats.Addr(); address != nil {
		return address, nil
	}
	return nil, fmt.Errorf("%s", *s.log.fatal.Load())
}

// Clients counts the connections, those from within the process too.
func (s *Server) Clients() int { return s.nats.NumClients() }

// Close sends clients what is pending for them and stops the server.
func (s *Server) Close() {
	s.nats.Shutdown()
	s.nats.WaitForShutdown()
}

// serverLog keeps a fatal error for the caller, where the stock logger would exit.
type serverLog struct {
	logger *slog.Logger
	fatal  atomic.Pointer[string]
	// Warnings during start-up are about options that Tandem chose, not the operator.
	started atomic.Bool
}

func (l *serverLog) Fatalf(format string, args ...any) {
	l.fatal.Store(new(fmt.Sprintf(format, args...)))
}

func (l *serverLog) Errorf(format string, args ...any) {
	l.logger.Error("nats", "says", withoutSecrets(fmt.Sprintf(format, args...)))
}

// withoutSecrets cuts a line where it starts to quote a client, which may have put a token anywhere.
func withoutSecrets(line string) string {
	for _, opening := range []string{server.ErrAuthentication.Error(), "parser ERROR", "Parse Error"} {
		if before, _, found := strings.Cut(line, opening); found {
			line = before + opening
		}
	}
	return line
}

func (l *serverLog) Warnf(format string, args ...any) {
	if l.started.Load() {
		l.logger.Warn("nats", "says", fmt.Sprintf(format, args...))
	}
}

// Noticef passes on the one notice that means lost messages.
func (l *serverLog) Noticef(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); strings.Contains(text, "Slow Consumer") {
		l.logger.Warn("nats", "says", text)
	}
}

func (*serverLog) Debugf(string, ...any) {}
func (*serverLog) Tracef(string, ...any) {}
