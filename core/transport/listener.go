package transport

import (
	"context"
	"crypto/tls"
	"errors"
	"maps"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats-server/v2/server"
)

// acceptPause follows a failed accept, as when the process is out of file descriptors.
const acceptPause = 100 * time.Millisecond

// listener is the port for outside clients, and the register of all connections that pass through this package.
type listener struct {
	address    string
	tls        *tls.Config
	maxPayload int
	// requiresToken is set if a client belongs to no account until it has sent CONNECT.
	requiresToken bool
	port          net.Listener
	serving       sync.WaitGroup

	mu sync.Mutex
	// clients are by the NATS server's id for them.
	clients map[uint64]*Client
	// links has the one that takes each account's requests.
	links map[*server.Account]*Link
	// isClosed is set once no more connections from within the process are served.
	isClosed bool
}

func (s *Server) listen() (net.Addr, error) {
	l := &s.listener
	// NATS has pings of its own in place of TCP's keep-alive.
	port, err := (&net.ListenConfig{KeepAlive: -1}).Listen(context.Background(), "tcp", l.address)
	if err != nil {
		return nil, err
	}
	l.port = port
	l.serving.Go(func() {
		for {
			conn, err := port.Accept()
			switch {
			case errors.Is(err, net.ErrClosed):
				return
			case err != nil:
				s.log.logger.Error("a NATS client could not be accepted", "error", err)
				time.Sleep(acceptPause)
			default:
				l.serving.Go(func() { s.serve(conn, nil) })
			}
		}
	})
	return port.Addr(), nil
}

// localDialer makes an account's connections from within the process, which are served as those at the port are.
type localDialer struct{ account *Account }

// InProcessConn implements nats.InProcessConnProvider.
func (d localDialer) InProcessConn() (net.Conn, error) {
	s := d.account.server
	s.listener.mu.Lock()
	defer s.listener.mu.Unlock()
	if s.listener.isClosed {
		return nil, net.ErrClosed
	}
	near, far := net.Pipe()
	s.listener.serving.Go(func() { s.serve(far, d.account) })
	return near, nil
}

// linkOf returns the link that takes an account's requests, or nil.
func (l *listener) linkOf(a *Account) *Link {
	if !l.requiresToken {
		a = a.server.main
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.links[a.nats]
}

func (l *listener) all() []*Client {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Collect(maps.Values(l.clients))
}

func (l *listener) add(c *Client) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.clients[c.id] = c
	if !l.requiresToken {
		c.admitted.Store(l.links[c.server.main.nats])
	}
}

func (l *listener) remove(c *Client) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.clients, c.id)
}

// awaitClients waits for the connections to end once the NATS server has stopped. Clients get writeTimeout to read
// what is pending for them.
func (l *listener) awaitClients() {
	l.mu.Lock()
	l.isClosed = true
	l.mu.Unlock()
	late := time.AfterFunc(writeTimeout, func() {
		for _, c := range l.all() {
			c.outbox.discard()
		}
	})
	defer late.Stop()
	l.serving.Wait()
}
