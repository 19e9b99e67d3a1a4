package server

import (
	"context"
	"crypto/tls"
	"net"
	"sync"
	"time"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/gateway/load"
	"github.com/tandem-mq/tandem/internal/memory"
)

// overflowTimeout is how long a connection past the limit stays open, so that it can send a request and get an error.
const overflowTimeout = 2 * time.Second

// countingListener enforces the limit on connections to the HTTP port. It accepts a few more for a moment, to tell
// them why they are refused, and closes the rest at once.
type countingListener struct {
	*net.TCPListener
	quota *load.Quota
	// overflow has an element for each open connection past the limit.
	overflow chan struct{}
	budget   *memory.Budget
}

// countedConn is a connection that counts against the limit. It embeds *net.TCPConn and not net.Conn, since net/http
// looks for methods such as CloseWrite.
type countedConn struct {
	*net.TCPConn
	// refusal is set if it came past the limit.
	refusal error
	release func()
	head    *requestHead
}

func countConnections(listener *net.TCPListener, quota *load.Quota, budget *memory.Budget) net.Listener {
	overflow := make(chan struct{}, core.SpareConnections)
	return &countingListener{TCPListener: listener, quota: quota, budget: budget, overflow: overflow}
}

func (l *countingListener) Accept() (net.Conn, error) {
	for {
		tcp, err := l.AcceptTCP()
		if err != nil {
			return nil, err
		}

		refusal := l.quota.Take()
		head := &requestHead{memory: l.budget.Reservation(memory.Waiting, nil), free: firstReadBytes}
		conn := &countedConn{TCPConn: tcp, refusal: refusal, head: head}
		if conn.refusal == nil {
			conn.release = sync.OnceFunc(l.quota.Give)
			return conn, nil
		}

		select {
		case l.overflow <- struct{}{}:
			conn.release = sync.OnceFunc(func() { <-l.overflow })
			time.AfterFunc(overflowTimeout, func() { _ = conn.Close() })
			return conn, nil
		default:
			_ = tcp.Close()
		}
	}
}

func (c *countedConn) Read(into []byte) (int, error) {
	n, err := c.TCPConn.Read(into)
	if !c.head.grow(n) {
		return 0, memory.ErrBusy
	}
	return n, err
}

func (c *countedConn) Close() error {
	c.head.close()
	c.release()
	return c.TCPConn.Close()
}

type connKey struct{}

// noteConn is the HTTP server's ConnContext. It puts the connection into the context of its requests, for connOf.
func noteConn(ctx context.Context, conn net.Conn) context.Context {
	if _, secure := conn.(*tls.Conn); secure {
		counted(conn).head.free = firstRecordBytes
	}
	return context.WithValue(ctx, connKey{}, counted(conn))
}

func counted(conn net.Conn) *countedConn {
	if secure, ok := conn.(*tls.Conn); ok {
		conn = secure.NetConn()
	}
	return conn.(*countedConn)
}

func connOf(ctx context.Context) *countedConn { return ctx.Value(connKey{}).(*countedConn) }

// refusalOf returns the error for a request whose connection came past the limit, or nil.
func refusalOf(ctx context.Context) error { return connOf(ctx).refusal }
