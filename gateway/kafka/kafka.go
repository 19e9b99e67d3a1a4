// Package kafka serves Kafka's protocol. It only translates: a request becomes an operation of the gateway, and its
// answer a response. It keeps nothing that must outlive a connection, so it runs on any node of a cluster.
//
// Start reading at handler.go, which says what a handler is and lists them all.
//
// # A connection
//
// A connection (connection.go) has two goroutines. The reader (read.go) claims memory for each frame (claim.go), checks
// it (shape.go), decodes it and queues it. The answerer (answer.go) takes the requests from that queue one at a time,
// finishes each and writes its response. Responses thus leave in the order of their requests, as the protocol demands.
//
// Kafka itself works on one request of a connection at a time. Here that would cost a producer one sync for each, so
// the reader starts a Produce at once, and only the wait for the disk is left to the answerer. A client cannot tell
// the difference, since a Produce never overtakes a request that changes anything.
//
// The reader goes on reading while a Fetch or a JoinGroup waits, and so notices a client that hangs up. It stops only
// while the connection has too much unanswered, or the server has no memory for the next frame. TCP then slows the
// client down.
//
// # How it ends
//
// Whatever ends a connection cancels its context: the client, a bad frame, a revoked token or a shutdown. That
// interrupts the reader and the request that waits. The answerer still works through the queue, since what has started
// must be finished and a producer with acks=0 counts on what it has sent. Only then is the socket closed.
package kafka

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/gateway"
	"github.com/tandem-mq/tandem/gateway/monitor"
	"github.com/tandem-mq/tandem/internal/memory"
)

// acceptPause is how long the listener rests after an error, such as a lack of file descriptors.
const acceptPause = 100 * time.Millisecond

// Options configure the protocol.
type Options struct {
	// AutoCreate makes a topic on first use, if the client asks for that and its token may.
	AutoCreate bool
	// TLS is nil for a port without TLS.
	TLS *tls.Config
	// Advertise is the host and port that clients are told to reach this node at. Without it, each is told the
	// address that it has reached.
	Advertise string
	// Cluster returns the cluster's id and its nodes as this one sees them. It is nil on a server of its own.
	Cluster func() (id uint64, view *api.Cluster)
}

// Protocol serves Kafka's clients.
type Protocol struct {
	gateway *gateway.Gateway
	options Options
	apis    map[int16]handler
	// requests counts the well-formed requests by their key.
	requests    [kmsg.MaxKey + 1]atomic.Int64
	connections atomic.Int64
	// heavy bounds the claims of requests with a great many entries; see claim.go.
	heavy *memory.Budget
	// bytesAhead counts the memory of all frames that have been read ahead of their claims.
	bytesAhead atomic.Int64
	buffers    bufferPool
	complaints complaints

	port    net.Listener
	running sync.WaitGroup
}

// New returns the protocol, which starts nothing yet.
func New(g *gateway.Gateway, options Options) *Protocol {
	return &Protocol{gateway: g, options: options, apis: handlers(), heavy: newHeavyBudget(g.Limits())}
}

// Start accepts clients until Stop. Their connections end with serving.
func (p *Protocol) Start(serving context.Context, port net.Listener) error {
	p.port = port
	p.running.Go(func() { p.accept(serving) })
	return nil
}

func (p *Protocol) accept(serving context.Context) {
	for {
		socket, err := p.port.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			p.complain("a Kafka client could not be accepted", p.port.Addr(), err)
			time.Sleep(acceptPause)
			continue
		}
		p.admit(serving, socket)
	}
}

// admit serves a connection, unless there are too many. The protocol has no way to tell a client that.
func (p *Protocol) admit(serving context.Context, socket net.Conn) {
	if limit := p.gateway.Limits().Connections; p.connections.Load() >= int64(limit) {
		p.reject(socket, core.Errorf(core.Busy,
			"the port has %d connections, which is the limit; share clients, or raise --max-connections", limit))
		_ = socket.Close()
		return
	}
	p.connections.Add(1)
	p.running.Go(func() {
		defer p.connections.Add(-1)
		p.newSession(serving, socket).run()
	})
}

// Stop returns once the requests that were read have been answered, and all connections are closed.
func (p *Protocol) Stop() error {
	_ = p.port.Close() // the server closes it too
	p.running.Wait()
	return nil
}

// Connections counts the clients' connections.
func (p *Protocol) Connections() int64 { return p.connections.Load() }

// Report adds the protocol's own metrics to a scrape.
func (p *Protocol) Report(scrape *monitor.Scrape) {
	for key := range p.requests {
		_, isServed := p.apis[int16(key)]
		if count := p.requests[key].Load(); isServed || count > 0 {
			scrape.Counter("kafka_requests_total", "Well-formed requests of Kafka's clients.",
				count, "api", kmsg.NameForKey(int16(key)))
		}
	}
}
