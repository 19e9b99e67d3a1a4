package system

import (
	"bufio"
	"context"
	"net"

	"github.com/gomodule/redigo/redis"
)

// socketBufferBytes holds a whole batch.
const socketBufferBytes = 256 << 10

// bufferedConn is a socket that flushes its writes at the next read. redigo's own
// buffers are 4 KiB, which would cut a pipeline into many writes, and so into many syncs.
type bufferedConn struct {
	net.Conn
	in  *bufio.Reader
	out *bufio.Writer
}

func (c bufferedConn) Write(data []byte) (int, error) { return c.out.Write(data) }

func (c bufferedConn) Read(data []byte) (int, error) {
	if err := c.out.Flush(); err != nil {
		return 0, err
	}
	return c.in.Read(data)
}

func (s *redisStream) dial(ctx context.Context) (redis.Conn, error) {
	socket, err := new(net.Dialer).DialContext(ctx, "tcp", s.address)
	if err != nil {
		return nil, err
	}
	s.onClose(func() { _ = socket.Close() })
	in, out := bufio.NewReaderSize(socket, socketBufferBytes), bufio.NewWriterSize(socket, socketBufferBytes)
	return redis.NewConn(bufferedConn{socket, in, out}, 0, 0), nil
}
