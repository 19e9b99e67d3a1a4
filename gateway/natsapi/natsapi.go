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
	// deep has an element for each dispatcher that has a deep pipeline.
	deep chan struct{}

	// launching keeps a dispatcher from starting while Close closes closed.
	launching   sync.RWMutex
	closed      chan struct{}
	dispatchers sync.WaitGroup
}

// Open subscribes to requests and captured subjects, and has the NATS server check clients' tokens. Calls that wait
// end when ctx does.
func Open(ctx context.Context, g *gateway.Gateway, server *transport.Server, logger *slog.Logger) (*Door, error) {
	d := &Door{
		ctx:        ctx,
		gateway:    g,
		limits:     g.Limits(),
		maxPayload: MaxPayload(*g.Limits()),
		server:     server,
		logger:     logger,
		drops:      &dropLog{logger: logger, count: g.Counters.CountDrop},
		deep:       make(chan struct{}, deepPipelines),
		closed:     make(chan struct{}),
	}
	d.captures.init()

	if _, err := d.connFor(g.Tokens.Admin()); err != nil {
		return nil, errors.Join(err, d.Close())
	}
	if err := d.captures.update(g); err != nil {
		return nil, errors.Join(err, d.Close())
	}
	server.Admit(d.admit)
	return d, nil
}

// Clients counts the connections of clients, without Tandem's own.
func (d *Door) Clients() int { return max(0, d.server.Clients()-len(d.accounts.all())) }

// BufferedBytes is the size of what clients have yet to read, and of the large messages that they are sending.
func (d *Door) BufferedBytes() int64 { return d.server.BufferedBytes() }

func (d *Door) isClosed() bool {
	select {
	case <-d.closed:
		return true
	default:
		return false
	}
}

// launch starts a dispatcher's goroutine. It reports false if Close has been called.
func (d *Door) launch(run func()) bool {
	d.launching.RLock()
	defer d.launching.RUnlock()
	if d.isClosed() {
		return false
	}
	d.dispatchers.Go(run)
	return true
}

// Close takes no more requests and answers those that it has.
func (d *Door) Close() (err error) {
	conns := d.accounts.close()
	d.captures.close()
	for _, conn := range conns {
		conn.link.UnsubscribeAll()
		// Once Sync returns, all that was captured has reached a dispatcher.
		err = errors.Join(err, conn.link.Sync())
	}

	d.launching.Lock()
	close(d.closed)
	d.launching.Unlock()
	d.dispatchers.Wait()
	for _, conn := range conns {
		conn.link.Close()
	}
	d.drops.report()
	return err
}
