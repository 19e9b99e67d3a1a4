package transport

import (
	"cmp"
	"crypto/sha256"
	"net"
	"sync"
	"time"

	"github.com/nats-io/nats-server/v2/server"
)

// authenticator decides which account a client joins.
type authenticator struct {
	mu sync.Mutex
	// byKey finds the account of a connection from within the process, by the hash of Account.key.
	byKey map[[sha256.Size]byte]*Account
	// admit finds that of an outside client.
	admit func(secret string) *Account
	// isWrong and disconnect are set by SetTokenCheck.
	isWrong    func(secret string) bool
	disconnect func(client uint64) error
	// open is closed once outside clients may come in.
	open chan struct{}
	// made counts the accounts that were made for tokens, and retired has the closed ones, oldest first. The NATS
	// server cannot forget an account, so those are used again.
	made    int
	retired []*Account
}

// Admit sets the function that returns the account for an outside client's token, or nil to refuse the client. Call
// it before Listen.
func (s *Server) Admit(admit func(secret string) *Account) {
	s.auth.mu.Lock()
	defer s.auth.mu.Unlock()
	s.auth.admit = admit
}

// SetTokenCheck limits the error "Authorization Violation" to the tokens that are known to be wrong, since NATS clients
// give up for good when they get it twice. Any other client that cannot be let in just has its connection closed, and
// tries again as it would with a server that is down.
func (s *Server) SetTokenCheck(isWrong func(secret string) bool) {
	s.auth.mu.Lock()
	defer s.auth.mu.Unlock()
	s.auth.isWrong = isWrong
	s.auth.disconnect = s.nats.DisconnectClientByID
}

// Check implements server.Authentication. A client that can only give a user and a password gives the token as the
// password.
func (auth *authenticator) Check(client server.ClientAuthentication) bool {
	secret := cmp.Or(client.GetOpts().Token, client.GetOpts().Password)
	registered := auth.register(client, secret)
	if registered {
		return true
	}
	auth.mu.Lock()
	isWrong := auth.isWrong
	disconnect := auth.disconnect
	auth.mu.Unlock()
	// Closing the connection first keeps the NATS server from sending its error.
	if isWrong != nil && (!auth.isOpen() || !isWrong(secret)) {
		_ = disconnect(client.GetID()) // it fails if the client has gone by itself
	}
	return false
}

func (auth *authenticator) isOpen() bool {
	select {
	case <-auth.open:
		return true
	default:
		return false
	}
}

// register puts the client into its token's account, and reports whether it could.
func (auth *authenticator) register(client server.ClientAuthentication, secret string) bool {
	auth.mu.Lock()
	account := auth.byKey[sha256.Sum256([]byte(secret))]
	auth.mu.Unlock()
	if account == nil {
		account = auth.admitClient(secret)
	}
	if account == nil {
		return false
	}
	account.mu.Lock()
	defer account.mu.Unlock()
	if account.closed.IsZero() {
		// The name replaces the client's own in logs, which may be a secret in the wrong field.
		client.RegisterUser(&server.User{Username: account.nats.Name, Account: account.nats})
	}
	return account.closed.IsZero()
}

func (auth *authenticator) admitClient(secret string) *Account {
	select {
	case <-auth.open:
	case <-time.After(connectTimeout):
		return nil
	}
	auth.mu.Lock()
	admit := auth.admit
	auth.mu.Unlock()
	if admit == nil {
		return nil
	}
	return admit(secret)
}

// authHook is the NATS server's authentication. It leaves the decision to the authenticator, and then tells the
// listener's Client which account it has joined.
type authHook struct{ server *Server }

// Check implements server.Authentication.
func (a authHook) Check(client server.ClientAuthentication) bool {
	// Only a connection that bypassed the listener comes over TCP; see start.
	if _, isDirect := client.RemoteAddress().(*net.TCPAddr); isDirect {
		return false
	}
	admitted := a.server.auth.Check(client)
	if !admitted {
		return false
	}

	joined, ok := client.(interface{ Account() *server.Account })
	if !ok {
		a.server.log.logger.Error("the NATS server does not tell which account a client is in")
		return false
	}
	account := joined.Account()
	l := &a.server.listener
	l.mu.Lock()
	defer l.mu.Unlock()
	if c := l.clients[client.GetID()]; c != nil {
		c.admitted.Store(l.links[account])
	}
	return true
}
