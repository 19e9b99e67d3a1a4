package e2e

import (
	"context"
	"net"
	"sync"
	"testing"
)

// link is a TCP proxy through which one node dials another. While it is cut, it is as silent as
// a pulled cable: nothing passes, not even a close, and what was sent arrives late once it is healed.
type link struct {
	address string
	mu      sync.Mutex
	// healed is closed while the link carries.
	healed chan struct{}
}

func newLink(t *testing.T, to string) *link {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	l := &link{address: listener.Addr().String(), healed: make(chan struct{})}
	l.heal()
	var running sync.WaitGroup
	t.Cleanup(func() {
		_ = listener.Close()
		running.Wait()
	})
	running.Go(func() {
		for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
			running.Go(func() { l.carry(t.Context(), near, to) })
		}
	})
	return l
}

func (l *link) cut() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.healed = make(chan struct{})
}

func (l *link) heal() {
	l.mu.Lock()
	defer l.mu.Unlock()
	close(l.healed)
}

// passes waits until the link carries, or the test has ended.
func (l *link) passes(ctx context.Context) bool {
	l.mu.Lock()
	healed := l.healed
	l.mu.Unlock()
	select {
	case <-healed:
		return true
	case <-ctx.Done():
		return false
	}
}

func (l *link) carry(ctx context.Context, near net.Conn, to string) {
	defer near.Close()
	if !l.passes(ctx) {
		return
	}
	far, err := new(net.Dialer).DialContext(ctx, "tcp", to)
	if err != nil {
		return
	}
	hangUp := func() { _, _ = near.Close(), far.Close() }
	defer context.AfterFunc(ctx, hangUp)()
	pump := func(from, into net.Conn) {
		defer hangUp()
		for buffer := make([]byte, 32<<10); ; {
			n, err := from.Read(buffer)
			if !l.passes(ctx) || err != nil {
				return
			}
			if _, err := into.Write(buffer[:n]); err != nil {
				return
			}
		}
	}
	var back sync.WaitGroup
	back.Go(func() { pump(far, near) })
	pump(near, far)
	back.Wait()
}
