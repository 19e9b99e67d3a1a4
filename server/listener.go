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

// spareLife is how long a connection past the limit has to ask and be told so.
const spareLife = 2 * time.Second

// countingListener holds the HTTP port to its quota of connections.
type countingListener struct {
	*net.TCPListener
	quota *load.Quota
	// spare has a token for each connection past the limit.
	spare  chan struct{}
	budget *memory.Budget
}

// countedConn keeps the methods of a TCP connection, which net/http looks for.
type countedConn struct {
	*net.TCPConn
	// refusal is set if it came past the limit.
	refusal error
	release func()
	head    *requestHead
}

func countConnections(listener *net.TCPListener, quota *load.Quota, budget *memory.Budget) net.Listener {
	return &countingListener{TCPListener: listener, quota: quota, budget: budget, spare: make(chan struct{}, core.SpareConnections)}
}

func (l *countingListener) Accept() (net.Conn, error) {
	for {
		tcp, err := l.AcceptTCP()
		if err != nil {
			return nil, err
		}
		conn := &countedConn{TCPConn: tcp, refusal: l.quota.Take(), head: &requestHead{memory: l.budget.Reservation(memory.Waiting, nil), free: firstReadBytes}}
		if conn.refusal == nil {
			conn.release = sync.OnceFunc(l.quota.Give)
			return conn, nil
		}
		select {
		case l.spare <- struct{}{}:
			conn.release = sync.OnceFunc(func() { <-l.spare })
			time.AfterFunc(spareLife, func() { _ = conn.Close() })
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

// noteConn is the HTTP server's ConnContext.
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

// refusalOf says why the requests of a connection cannot be taken, if they cannot.
func refusalOf(ctx context.Context) error { return connOf(ctx).refusal }
