package natsapi

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/tandem-mq/tandem/core/transport"
	"github.com/tandem-mq/tandem/gateway/access"
	"github.com/tandem-mq/tandem/gateway/monitor"
)

// accountConn is Tandem's connection into one token's NATS account. Only that token's clients can publish in the
// account, so the connection that a message came by tells whose it is.
type accountConn struct {
	protocol *Door
	caller   *access.Caller
	account  *transport.Account
	link     *transport.Link
	// captured dispatches what exchanges capture from the token's clients, on all nodes.
	captured *dispatcher
	// starting is a semaphore. It lets only a few of the token's dispatchers start a call at a time, first come first
	// served, so that a token gets no larger share of the server by opening more connections.
	starting chan struct{}
	// bytes is the cost of the messages that wait in all the token's dispatchers.
	bytes atomic.Int64
	// unwatch keeps end from being called when the token is revoked. It reports false if end has started already.
	unwatch func() bool
}

// accountConns has a connection for the admin, and one for each named token that has connected.
type accountConns struct {
	// changing is held for each change. open is replaced and never changed in place, so readers need no lock.
	changing sync.Mutex
	closed   bool
	open     atomic.Pointer[[]*accountConn]
	// ending counts the connections whose end may still run.
	ending sync.WaitGroup
}

func (conns *accountConns) all() []*accountConn {
	if open := conns.open.Load(); open != nil {
		return *open
	}
	return nil
}

func (conns *accountConns) of(caller *access.Caller) *accountConn {
	for _, conn := range conns.all() {
		if conn.caller == caller {
			return conn
		}
	}
	return nil
}

// admit returns the account for a client's token, or nil to refuse the client.
func (p *Door) admit(secret string) *transport.Account {
	caller, err := p.gateway.Tokens.Authenticate(secret)
	if err != nil {
		p.gateway.Counters.CountFailure(monitor.NATS, err)
		return nil
	}
	conn, err := p.connFor(caller)
	if err != nil {
		p.logger.Error("a NATS client could not be let in", "token", caller.Self().Name, "error", err)
		return nil
	}
	p.gateway.Attend(caller)
	return conn.account
}

// Listen opens a connection into a token's account, though none of its clients may have connected to this node. A
// cluster's leader needs that to capture what the token's clients publish on other nodes.
func (p *Door) Listen(caller *access.Caller) error {
	_, err := p.connFor(caller)
	return err
}

// Callers returns the tokens into whose accounts a connection is open.
func (p *Door) Callers() (callers []*access.Caller) {
	for _, conn := range p.accounts.all() {
		callers = append(callers, conn.caller)
	}
	return callers
}

// connFor returns the connection into a caller's account, and opens it if need be. It returns only once that has
// subscribed, so that a client's first publish is not lost.
func (p *Door) connFor(caller *access.Caller) (*accountConn, error) {
	conns := &p.accounts
	conns.changing.Lock()
	defer conns.changing.Unlock()
	if conn := conns.of(caller); conn != nil {
		return conn, nil
	}
	if conns.closed {
		return nil, errors.New("the server is shutting down")
	}

	starting := make(chan struct{}, max(2, runtime.GOMAXPROCS(0)))
	conn := &accountConn{protocol: p, caller: caller, account: p.server.Main(), starting: starting}
	conn.captured = newDispatcher(conn, nil)
	if !caller.IsAdmin() {
		conn.account = p.server.NewAccount(caller.Slot())
	}
	if err := conn.connect(); err != nil {
		return nil, errors.Join(err, conn.account.Close())
	}

	err := p.captures.addAccount(conn)
	open := append(slices.Clip(conns.all()), conn)
	conns.open.Store(&open)
	conns.ending.Add(1)
	conn.unwatch = context.AfterFunc(caller.Life(), conn.end)
	return conn, err
}

func (conn *accountConn) connect() (err error) {
	accept := func(client *transport.Client) transport.Receiver { return &clientConn{conn: conn, client: client} }
	options := transport.LinkOptions{Prefix: subjectPrefix, Accept: accept, Deliver: conn.capture}
	conn.link, err = conn.account.OpenLink(options)
	return err
}

// end cuts off the clients of a token that has been revoked or changed.
func (conn *accountConn) end() {
	p := conn.protocol
	conns := &p.accounts
	defer conns.ending.Done()
	conns.changing.Lock()
	others := slices.DeleteFunc(slices.Clone(conns.all()), func(other *accountConn) bool { return other == conn })
	conns.open.Store(&others)
	conns.changing.Unlock()

	p.captures.removeAccount(conn)
	conn.link.Close()
	if err := conn.account.Close(); err != nil {
		p.logger.Error("a token's NATS connections could not be ended", "token", conn.caller.Self().Name, "error", err)
	}
}

// close keeps connections from being opened or ended, and returns those that are left.
func (conns *accountConns) close() []*accountConn {
	conns.changing.Lock()
	conns.closed = true
	for _, conn := range conns.all() {
		if conn.unwatch() {
			conns.ending.Done()
		}
	}
	conns.changing.Unlock()
	conns.ending.Wait()
	return conns.all()
}
