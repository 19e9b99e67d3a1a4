package transport

// Outside clients connect to a listener of Tandem's own, which passes each connection on to the NATS server through a pipe.
// The NATS server tells nobody which connection sent a message, and bounds its buffers only for each connection. From here,
// the requests for Tandem go to a Receiver for their connection (client.go), and all that the server sends is taken off its
// hands at once, into outboxes (outbox.go) that share one bound (buffers.go, fanout.go). All else passes through unchanged.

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

// listener is the port for outside clients.
type listener struct {
	address    string
	tls        *tls.Config
	maxPayload int
	// asksToken is set if a client belongs to no account until it has sent CONNECT.
	asksToken bool
	port      net.Listener
	serving   sync.WaitGroup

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
	if !l.asksToken {
		a = a.server.main
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.links[a.inner]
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
	if !l.asksToken {
		c.admitted.Store(l.links[c.server.main.inner])
	}
}

func (l *listener) remove(c *Client) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.clients, c.id)
}

// awaitClients gives them a while to take what is pending for them, once the NATS server has stopped.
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

// admission is the NATS server's authentication. It leaves the decision to the gate, and notes the outcome for the listener.
type admission struct{ server *Server }

// Check implements server.Authentication.
func (a admission) Check(client server.ClientAuthentication) bool {
	// Only a connection that bypassed the listener comes over TCP; see start.
	if _, isDirect := client.RemoteAddress().(*net.TCPAddr); isDirect || !a.server.gate.Check(client) {
		return false
	}
	member, ok := client.(interface{ Account() *server.Account })
	if !ok {
		a.server.log.logger.Error("the NATS server does not tell which account a client is in")
		return false
	}
	account, l := member.Account(), &a.server.listener
	l.mu.Lock()
	defer l.mu.Unlock()
	if c := l.clients[client.GetID()]; c != nil {
		c.admitted.Store(l.links[account])
	}
	return true
}
