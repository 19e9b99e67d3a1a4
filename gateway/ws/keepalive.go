package ws

import (
	"context"
	"math"
	"time"
)

// keepAliveInterval is half of the 60 seconds after which nginx and many load balancers cut an idle connection.
const keepAliveInterval = 30 * time.Second

// startKeepAlive has the socket send a ping whenever it has sent nothing for the interval.
func (s *socket) startKeepAlive(interval time.Duration) {
	s.idleAfter = interval
	s.idle = time.AfterFunc(math.MaxInt64, s.keepAlive) // it must not fire before it is assigned
	s.idle.Reset(interval)
}

// keepAlive is only for the proxies in between. Whether the client is still there is for watch to judge.
func (s *socket) keepAlive() {
	if s.ctx.Err() != nil {
		return
	}
	s.idle.Reset(s.idleAfter)
	// Behind a frame that the client is slow to take, a ping would time out and close the socket.
	if !s.writing.TryLock() {
		return
	}
	s.writing.Unlock()
	ctx, cancel := context.WithTimeout(context.Background(), keepAliveInterval)
	defer cancel()
	_ = s.conn.Ping(ctx)
}
