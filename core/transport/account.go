package transport

import (
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"math"
	"sync"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
)

// accountCooldown is how long a closed account stays unused before another token may get it. The NATS server may
// still be working through what a disconnected client had sent.
const accountCooldown = time.Minute

// Account is a NATS account: a separate space of subjects. Nothing that is sent within one can be received or forged
// from another.
type Account struct {
	server *Server
	// nats is the NATS server's own record of the account.
	nats *server.Account
	// key is the token with which this process's own connections log in.
	key string

	mu sync.Mutex
	// closed is when Close was called, or zero.
	closed time.Time
}

// Main returns the account of every client of a server that asks for no token.
func (s *Server) Main() *Account { return s.main }

func accountName(number int) string { return fmt.Sprintf("token-%d", number) }

// NewAccount returns an account for a token, with no clients on this node yet. In a cluster, tokenNumber identifies
// the token: the accounts with the same number on all nodes are one account.
func (s *Server) NewAccount(tokenNumber int) *Account {
	auth := &s.auth
	auth.mu.Lock()
	defer auth.mu.Unlock()
	var natsAccount *server.Account
	switch {
	case s.cluster != nil:
		natsAccount, _ = s.nats.LookupOrRegisterAccount(accountName(tokenNumber))
	case len(auth.retired) > 0 && auth.retired[0].isReusable():
		natsAccount = auth.retired[0].nats
		auth.retired = auth.retired[1:]
	default:
		auth.made++
		natsAccount, _ = s.nats.LookupOrRegisterAccount(accountName(auth.made))
	}
	return s.addAccount(natsAccount)
}

// isReusable reports whether a closed account may be given to another token.
func (a *Account) isReusable() bool {
	return time.Since(a.closed) > accountCooldown && a.nats.NumLocalConnections() == 0
}

// addAccount wraps an account of the NATS server, and lets this process's own connections into it. Once the server
// runs, the caller must hold the authenticator's lock.
func (s *Server) addAccount(natsAccount *server.Account) *Account {
	account := &Account{server: s, nats: natsAccount, key: rand.Text()}
	s.auth.byKey[sha256.Sum256([]byte(account.key))] = account
	return account
}

// Connect opens a connection from within the process.
func (a *Account) Connect(options ...nats.Option) (*nats.Conn, error) {
	// The library's default handler would print to standard error and bypass the log.
	logged := nats.ErrorHandler(func(conn *nats.Conn, _ *nats.Subscription, err error) {
		a.server.log.logger.Warn("a connection within the server has a fault",
			"connection", conn.Opts.Name, "error", err)
	})
	options = append([]nats.Option{logged}, options...)

	// The cluster's own connections send no requests, and must not share the clients' bounds.
	var dialer nats.InProcessConnProvider = localDialer{a}
	if a == a.server.internal || a == a.server.system {
		dialer = a.server.nats
	}
	options = append(options, nats.InProcessServer(dialer), nats.Token(a.key), nats.Timeout(connectTimeout))
	return nats.Connect("", options...)
}

// HasSubscriber reports whether a message on that subject would reach anybody.
func (a *Account) HasSubscriber(subject string) bool { return a.nats.SubscriptionInterest(subject) }

// Close cuts off the account's clients and admits no more.
func (a *Account) Close() error {
	a.mu.Lock()
	a.closed = time.Now()
	a.mu.Unlock()

	s := a.server
	listed, err := s.nats.Connz(&server.ConnzOptions{Account: a.nats.Name, Username: true, Limit: math.MaxInt32})
	if err != nil {
		return err
	}
	for _, client := range listed.Conns {
		_ = s.nats.DisconnectClientByID(client.Cid) // it fails if the client has gone by itself
	}
	s.auth.mu.Lock()
	defer s.auth.mu.Unlock()
	delete(s.auth.byKey, sha256.Sum256([]byte(a.key)))
	if s.cluster == nil {
		s.auth.retired = append(s.auth.retired, a)
	}
	return nil
}
