package server

import (
	"context"
	"crypto/tls"
	"net"
	"sync"
	"time"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/gateway/load"
)

// spareLife is how long a connection past the limit has to ask and be told so.
const spareLife = 2 * time.Second

// countingListener holds the HTTP port to its quota of connections.
type countingListener struct {
	*net.TCPListener
	quota *load.Quota
	// spare has a token for each connection past the limit.
	spare chan struct{}
}

// countedConn keeps the methods of a TCP connection, which net/http looks for.
type countedConn struct {
	*net.TCPConn
	// refusal is set if it came past the limit.
	refusal error
	release func()
}

func countConnections(listener *net.TCPListener, quota *load.Quota) net.Listener {
	return &countingListener{TCPListener: listener, quota: quota, spare: make(chan struct{}, core.SpareConnections)}
}

func (l *countingListener) Accept() (net.Conn, error) {
	for {
		tcp, err := l.AcceptTCP()
		if err != nil {
			return nil, err
		}
		conn := &countedConn{TCPConn: tcp, refusal: l.quota.Take()}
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

func (c *countedConn) Close() error {
	c.release()
	return c.TCPConn.Close()
}

type refusalKey struct{}

// noteRefusal is the HTTP server's ConnContext.
func noteRefusal(ctx context.Context, conn net.Conn) context.Context {
	if secure, ok := conn.(*tls.Conn); ok {
		conn = secure.NetConn()
	}
	if refusal := conn.(*countedConn).refusal; refusal != nil {
		return context.WithValue(ctx, refusalKey{}, refusal)
	}
	return ctx
}

// refusalOf says why the requests of a connection cannot be taken, if they cannot.
func refusalOf(ctx context.Context) error {
	refusal, _ := ctx.Value(refusalKey{}).(error)
	return refusal
}
