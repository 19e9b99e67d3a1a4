// Package servertest starts a real Tandem inside a test: one server with [Start], or three nodes with [StartCluster].
package servertest

import (
	"strings"
	"testing"

	"github.com/tandem-mq/tandem/server"
)

// Server is a server on free loopback ports, with a temporary folder, that stops with its test.
type Server struct {
	*server.Server
	// Config is what Restart uses.
	Config server.Config
	t      testing.TB
}

// Start starts a server. Options may change its configuration first.
func Start(t testing.TB, options ...func(*server.Config)) *Server {
	t.Helper()
	s := &Server{t: t, Config: server.Config{Data: t.TempDir(), HTTP: "127.0.0.1:0", NATS: "127.0.0.1:0"}}
	for _, option := range options {
		option(&s.Config)
	}
	s.start()
	_, s.Config.HTTP, _ = strings.Cut(s.HTTPURL(), "://")
	_, s.Config.NATS, _ = strings.Cut(s.NATSURL(), "://")
	s.Config.Kafka = s.KafkaAddress()
	t.Cleanup(s.stop)
	return s
}

// Restart stops the server, unless it is closed already, and starts it on the same folder and ports.
func (s *Server) Restart() {
	s.t.Helper()
	s.stop()
	s.start()
}

func (s *Server) start() {
	s.t.Helper()
	started, err := server.Start(s.Config)
	if err != nil {
		s.t.Fatalf("start the server: %v", err)
	}
	s.Server = started
}

// stop closes the server. It ignores a storage failure if the test brought its own file system, since the test then
// caused the failure on purpose.
func (s *Server) stop() {
	s.t.Helper()
	err := s.Close()
	select {
	case <-s.Failed():
		if s.Config.FS != nil {
			return
		}
	default:
	}
	if err != nil {
		s.t.Errorf("stop the server: %v", err)
	}
}
