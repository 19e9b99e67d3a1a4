package ws

import (
	"context"
	"math"
	"time"

	"github.com/tandem-mq/tandem/core"
)

// keepAliveInterval is half of the 60 seconds after which nginx and many load balancers cut an idle connection.
const keepAliveInterval = 30 * time.Second

// startKeepAlive has the socket send a ping whenever it has sent nothing for the interval.
func (s *socket) startKeepAlive(interval time.Duration) {
	s.idleAfter = interval
	s.idle = time.AfterFunc(math.MaxInt64, s.keepAlive) // it must not fire before it is assigned
	s.idle.Reset(interval)
}

// keepAlive sends a ping to keep proxies from closing the connection, and ignores the outcome. It is awaitEnd that
// decides whether the client is still there.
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

// awaitEnd returns when the socket's context has ended. It ends that itself if the client shows no token in time, or
// is silent and answers no ping.
func (s *socket) awaitEnd() {
	timer := time.NewTimer(s.limits.StallTimeout())
	defer timer.Stop()
	s.heard.Store(true)
	for {
		select {
		case <-s.ctx.Done():
			return
		case <-timer.C:
		}

		if s.caller.Load() == nil {
			late := core.Errorf(core.Unauthorized,
				`no token was shown in time; begin with {"ref":0,"op":"auth","token":"..."}`)
			s.cancel(s.unauthenticatedError(late))
		} else {
			wasHeard := s.heard.Swap(false)
			if !wasHeard {
				s.ping()
			}
		}
		timer.Reset(s.limits.ClientTimeout)
	}
}

// ping ends the socket if the client does not answer. It does nothing while a write is under way, and leaves the
// client to that write's timeout, since the library gives a ping only 5 seconds to be sent.
func (s *socket) ping() {
	if !s.writing.TryLock() {
		return
	}
	s.writing.Unlock()

	expired := make(chan bool, 1)
	// Ending a write through the socket's context would close it before the last answers.
	go func() {
		ctx, cancel := context.WithTimeout(context.Background(), s.limits.ClientTimeout)
		defer cancel()
		err := s.conn.Ping(ctx)
		expired <- err != nil && ctx.Err() != nil
	}()
	select {
	case <-s.ctx.Done():
	case unanswered := <-expired:
		if unanswered && !s.heard.Load() {
			s.cancel(core.Errorf(core.Unavailable, "a ping went unanswered; keep reading from the socket"))
		}
	}
}
