package kafka

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"runtime/debug"
	"sync"
	"time"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/gateway/access"
	"github.com/tandem-mq/tandem/internal/memory"
)

// These are about the network, so they use the machine's clock and not the server's.
const (
	// idleTimeout is Kafka's own. Its clients expect it, and close their idle connections a little earlier.
	idleTimeout = 10 * time.Minute
	// closeTimeout is how long a connection that is ending may take to send its last responses.
	closeTimeout = 3 * time.Second
	// lingerTimeout is how long the last response gets to leave, before closing the socket may discard it.
	lingerTimeout = 100 * time.Millisecond
)

// errPanicked ends a connection whose handler has panicked.
var errPanicked = errors.New("a handler has panicked")

// connection is the part of a session that handlers have no use for.
type connection struct {
	// socket is the TCP connection, which may be beneath TLS.
	socket net.Conn
	// ctx ends when no more requests are to be read.
	ctx    context.Context
	cancel context.CancelCauseFunc
	// client is the connection as the memory budget knows it.
	client  *memory.Client
	backlog backlog
	login   login
	// input belongs to the reader, and output to the answerer.
	input  input
	output output
}

func (p *Protocol) newSession(serving context.Context, socket net.Conn) *session {
	g := p.gateway
	s := &session{protocol: p, gateway: g, conn: socket}
	s.socket = socket
	if p.options.TLS != nil {
		s.conn = tls.Server(socket, p.options.TLS)
	}
	if g.Tokens.IsOpen() {
		s.caller = g.Tokens.Admin()
	}

	// The budget cuts a client off under its lock, and closing waits for the write that it interrupts.
	ctx, client := g.Load.Memory.Connect(serving, core.UnreadBytes, func() { go s.cutOff() })
	s.client = client
	s.ctx, s.cancel = context.WithCancelCause(ctx)
	s.backlog.init()
	s.login.deadline = time.Now().Add(g.Limits().StallTimeout())
	s.input.Reader = bufio.NewReaderSize(timedReader{s}, readBufferBytes)
	return s
}

// run serves the connection until it ends, sends the last responses, and closes it.
func (s *session) run() {
	defer s.client.Close()
	interrupted := make(chan *time.Timer, 1)
	context.AfterFunc(s.ctx, func() {
		_ = s.socket.SetReadDeadline(time.Unix(1, 0)) // it fails only if the socket is closed already
		interrupted <- time.AfterFunc(closeTimeout, s.cutOff)
	})

	var answerer sync.WaitGroup
	answerer.Go(s.answerAll)
	s.fail(s.guard(s.readAll))
	close(s.backlog.queue)
	answerer.Wait()

	closing := <-interrupted
	defer closing.Stop()
	s.login.stopWatching()
	for _, cleanup := range s.cleanups {
		_ = s.guard(func() error { // the connection has ended already
			cleanup()
			return nil
		})
	}
	s.linger()
	_ = s.conn.Close()
}

// guard runs work, and turns a panic into an error, so that a bug in a handler costs only one connection.
func (s *session) guard(work func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			s.gateway.Logger.Error("a Kafka request has met a bug, and its connection is closed; please report this",
				"panic", cause, "stack", string(debug.Stack()))
			err = errPanicked
		}
	}()
	return work()
}

// fail ends the connection. A cause that is Tandem's own, and not the network's, is logged.
func (s *session) fail(cause error) {
	if _, isOwn := errors.AsType[*core.Error](cause); isOwn && s.ctx.Err() == nil {
		s.protocol.reject(s.socket, cause)
	}
	s.cancel(cause)
}

// cutOff closes the socket at once. That fails the reader and every write.
func (s *session) cutOff() { _ = s.socket.Close() }

// linger discards what the client is still sending, for a moment. Closing a socket with unread input resets it, which
// would lose the responses that are on their way.
func (s *session) linger() {
	halves, canHalfClose := s.conn.(interface{ CloseWrite() error })
	if !canHalfClose || time.Since(s.output.written) > closeTimeout || halves.CloseWrite() != nil {
		return
	}
	_ = s.socket.SetReadDeadline(time.Now().Add(lingerTimeout))
	_, _ = io.Copy(io.Discard, s.socket)
}

// setCaller authenticates the connection, and has it end if the caller's token is revoked or changed.
func (s *session) setCaller(caller *access.Caller) {
	s.login.stopWatching()
	s.caller = caller
	s.login.unwatch = context.AfterFunc(caller.Life(), func() { s.cancel(context.Cause(caller.Life())) })
}

// shakeHands completes the TLS handshake, if the port has TLS.
func (s *session) shakeHands() error {
	secure, isSecure := s.conn.(*tls.Conn)
	if !isSecure {
		return nil
	}
	ctx, cancel := context.WithDeadline(s.ctx, s.login.deadline)
	defer cancel()
	err := secure.HandshakeContext(ctx)
	if _, isPlain := errors.AsType[tls.RecordHeaderError](err); isPlain {
		return core.Errorf(core.Invalid, "the client does not use TLS, and this port takes nothing else; "+
			"set its security.protocol to SSL, or to SASL_SSL if the server has a token")
	}
	if err == nil || errors.Is(err, io.EOF) { // a health check only connects
		return err
	}
	return core.Errorf(core.Invalid, "the TLS handshake failed (%v); check that the client trusts the certificate", err)
}
