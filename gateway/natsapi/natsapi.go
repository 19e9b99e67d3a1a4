// Package natsapi is the NATS protocol. It offers every operation as a request on tandem.OPERATION.NAME, captures
// plain subjects for exchanges, and delivers messages that stock NATS clients can ack.
//
// Each token has a NATS account of its own, and this package has one connection into each (account.go). A message
// comes in by one of two ways:
//
// A request, whose subject starts with "tandem.", is handed over by package transport as it reads the client's
// connection (client.go). It goes to the dispatcher of that connection (dispatcher.go).
//
// Any other message is plain, and goes to the NATS server. If an exchange captures its subject (capture.go), the
// server delivers it to the account's connection, and it goes to the dispatcher of that token.
//
// A dispatcher decodes its messages (request.go, captured.go) and starts their operations in the order of arrival.
// answer.go and next.go send the answers.
package natsapi

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/transport"
	"github.com/tandem-mq/tandem/gateway"
)

const (
	subjectPrefix = "tandem."
	// worstEscape is how many bytes one byte can become in JSON, as in \u0000.
	worstEscape = 6
	// longestReply bounds a reply subject, so that an ack subject still fits beside it in NATS's protocol line of
	// 4096 bytes. A longer line would end the account's connection.
	longestReply = 3 << 10
)

// MaxPayload returns the size of a NATS message that can hold any request, and any one message as JSON.
func MaxPayload(limits core.Limits) int {
	const slack = 1 << 20
	largestMessage := limits.MessageBytes + limits.HeaderBytes + limits.KeyBytes*int(core.FieldHeader)
	return max(limits.RequestBytes, worstEscape*largestMessage) + slack
}

// Door is the NATS protocol: it serves the subjects under "tandem.", and those that exchanges capture.
type Door struct {
	// ctx ends the calls that wait.
	ctx        context.Context
	gateway    *gateway.Gateway
	limits     *core.Limits
	maxPayload int
	server     *transport.Server
	logger     *slog.Logger
	accounts   accountConns
	captures   captures
	drops      *dropLog
	buffers    gateway.Buffers
	// slowCalls counts the reads and receives under way.
	slowCalls atomic.Int64
	// deepInUse is a semaphore with an element for each dispatcher that has a deep pipeline.
	deepInUse chan struct{}

	// launching is read-locked to start a dispatcher, so that none starts once Close has begun to wait for them.
	launching   sync.RWMutex
	closed      chan struct{}
	dispatchers sync.WaitGroup
}

// Open subscribes to requests and captured subjects, and has the NATS server check clients' tokens. Calls that wait
// end when ctx does.
func Open(ctx context.Context, g *gateway.Gateway, server *transport.Server, logger *slog.Logger) (*Door, error) {
	p := &Door{
		ctx:        ctx,
		gateway:    g,
		limits:     g.Limits(),
		maxPayload: MaxPayload(*g.Limits()),
		server:     server,
		logger:     logger,
		drops:      &dropLog{logger: logger, count: g.Counters.CountDrop},
		deepInUse:  make(chan struct{}, deepPipelines),
		closed:     make(chan struct{}),
	}
	p.captures.init()

	if _, err := p.connFor(g.Tokens.Admin()); err != nil {
		return nil, errors.Join(err, p.Close())
	}
	if err := p.captures.update(g); err != nil {
		return nil, errors.Join(err, p.Close())
	}
	server.Admit(p.admit)
	return p, nil
}

// Clients counts the connections of clients, without Tandem's own.
func (p *Door) Clients() int { return max(0, p.server.Clients()-len(p.accounts.all())) }

// BufferedBytes returns the size of what clients have yet to read, and of the large messages that they are sending.
func (p *Door) BufferedBytes() int64 { return p.server.BufferedBytes() }

func (p *Door) isClosed() bool {
	select {
	case <-p.closed:
		return true
	default:
		return false
	}
}

// launch starts a dispatcher's goroutine. It reports false if Close has been called.
func (p *Door) launch(run func()) bool {
	p.launching.RLock()
	defer p.launching.RUnlock()
	if p.isClosed() {
		return false
	}
	p.dispatchers.Go(run)
	return true
}

// Close refuses further requests, and returns once those that were accepted have been answered.
func (p *Door) Close() (err error) {
	conns := p.accounts.close()
	p.captures.close()
	for _, conn := range conns {
		conn.link.UnsubscribeAll()
		// Once Sync returns, all that was captured has reached a dispatcher.
		err = errors.Join(err, conn.link.Sync())
	}

	p.launching.Lock()
	close(p.closed)
	p.launching.Unlock()
	p.dispatchers.Wait()
	for _, conn := range conns {
		conn.link.Close()
	}
	p.drops.report()
	return err
}
