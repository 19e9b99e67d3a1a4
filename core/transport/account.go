package transport

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"math"
	"sync"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
)

// accountRest is how long a closed account lies unused, since a client that
// was cut off may still be working through what it had sent.
const accountRest = time.Minute

// Account is a space of subjects. Nothing that is sent within one can be heard or forged from another.
type Account struct {
	server *Server
	inner  *server.Account
	// key lets this process's own connection in.
	key string

	mu     sync.Mutex
	closed time.Time
}

// gate decides which account a client joins.
type gate struct {
	mu    sync.Mutex
	byKey map[[sha256.Size]byte]*Account
	admit func(secret string) *Account
	// isWrong and hangUp are set by RefuseOnly.
	isWrong func(secret string) bool
	hangUp  func(client uint64) error
	// open is closed once outside clients may come in.
	open chan struct{}
	// The NATS server cannot forget an account, so closed ones are used again, oldest first.
	made    int
	retired []*Account
}

// Admit names who finds the account for an outside client's token, or nil to refuse it. Call it before Listen.
func (s *Server) Admit(admit func(secret string) *Account) {
	s.gate.mu.Lock()
	defer s.gate.mu.Unlock()
	s.gate.admit = admit
}

// RefuseOnly keeps "Authorization Violation" for the tokens that are known to be wrong, since NATS clients give up for good when they
// hear it twice. Any other client that cannot be let in has its connection closed, and tries again as it would with a server that is down.
func (s *Server) RefuseOnly(isWrong func(secret string) bool) {
	s.gate.mu.Lock()
	defer s.gate.mu.Unlock()
	s.gate.isWrong, s.gate.hangUp = isWrong, s.nats.DisconnectClientByID
}

// Check implements server.Authentication. A client that can only give a user and a password gives the token as the password.
func (g *gate) Check(client server.ClientAuthentication) bool {
	secret := cmp.Or(client.GetOpts().Token, client.GetOpts().Password)
	if g.register(client, secret) {
		return true
	}
	g.mu.Lock()
	isWrong, hangUp := g.isWrong, g.hangUp
	g.mu.Unlock()
	// The NATS server says nothing more to a client that it finds closed.
	if isWrong != nil && (!g.isOpen() || !isWrong(secret)) {
		_ = hangUp(client.GetID()) // it fails if the client has gone by itself
	}
	return false
}

func (g *gate) isOpen() bool {
	select {
	case <-g.open:
		return true
	default:
		return false
	}
}

// register puts the client into its token's account, and reports whether it could.
func (g *gate) register(client server.ClientAuthentication, secret string) bool {
	g.mu.Lock()
	account := g.byKey[sha256.Sum256([]byte(secret))]
	g.mu.Unlock()
	if account == nil {
		account = g.admitOutsider(secret)
	}
	if account == nil {
		return false
	}
	account.mu.Lock()
	defer account.mu.Unlock()
	if account.closed.IsZero() {
		// The name replaces the client's own in logs, which may be a secret in the wrong field.
		client.RegisterUser(&server.User{Username: account.inner.Name, Account: account.inner})
	}
	return account.closed.IsZero()
}

func (g *gate) admitOutsider(secret string) *Account {
	select {
	case <-g.open:
	case <-time.After(connectTimeout):
		return nil
	}
	g.mu.Lock()
	admit := g.admit
	g.mu.Unlock()
	if admit == nil {
		return nil
	}
	return admit(secret)
}

// Main is the account of every client of a server that asks for no token.
func (s *Server) Main() *Account { return s.main }

func accountName(number int) string { return fmt.Sprintf("token-%d", number) }

// NewAccount returns an account that has no clients here. In a cluster, those of one slot are one account.
func (s *Server) NewAccount(slot int) *Account {
	g := &s.gate
	g.mu.Lock()
	defer g.mu.Unlock()
	var inner *server.Account
	switch {
	case s.cluster != nil:
		inner, _ = s.nats.LookupOrRegisterAccount(accountName(slot))
	case len(g.retired) > 0 && time.Since(g.retired[0].closed) > accountRest && g.retired[0].inner.NumLocalConnections() == 0:
		inner, g.retired = g.retired[0].inner, g.retired[1:]
	default:
		g.made++
		inner, _ = s.nats.LookupOrRegisterAccount(accountName(g.made))
	}
	return s.wrap(inner)
}

func (s *Server) wrap(inner *server.Account) *Account {
	account := &Account{server: s, inner: inner, key: rand.Text()}
	s.gate.byKey[sha256.Sum256([]byte(account.key))] = account
	return account
}

// Connect opens a connection from within the process.
func (a *Account) Connect(options ...nats.Option) (*nats.Conn, error) {
	// The library's own handler would print past the log.
	logged := nats.ErrorHandler(func(conn *nats.Conn, _ *nats.Subscription, err error) {
		a.server.log.logger.Warn("a connection within the server has a fault", "connection", conn.Opts.Name, "error", err)
	})
	options = append([]nats.Option{logged}, options...)
	// The cluster's own connections send no requests, and must not share the clients' bounds.
	var dialer nats.InProcessConnProvider = localDialer{a}
	if a == a.server.inner || a == a.server.system {
		dialer = a.server.nats
	}
	return nats.Connect("", append(options, nats.InProcessServer(dialer), nats.Token(a.key), nats.Timeout(connectTimeout))...)
}

// HasSubscriber reports whether a message on that subject would reach anybody.
func (a *Account) HasSubscriber(subject string) bool { return a.inner.SubscriptionInterest(subject) }

// Close cuts off the account's clients and admits no more.
func (a *Account) Close() error {
	a.mu.Lock()
	a.closed = time.Now()
	a.mu.Unlock()
	s := a.server
	listed, err := s.nats.Connz(&server.ConnzOptions{Account: a.inner.Name, Username: true, Limit: math.MaxInt32})
	if err != nil {
		return err
	}
	for _, client := range listed.Conns {
		_ = s.nats.DisconnectClientByID(client.Cid) // it fails if the client has gone by itself
	}
	s.gate.mu.Lock()
	defer s.gate.mu.Unlock()
	delete(s.gate.byKey, sha256.Sum256([]byte(a.key)))
	if s.cluster == nil {
		s.gate.retired = append(s.gate.retired, a)
	}
	return nil
}
