package memory

import (
	"context"
	"sync/atomic"
	"time"
)

const (
	// A client that has taken nothing for stalledAfter loses its connection, if others wait for memory.
	// This is about the network, so it uses real time and not the store's clock.
	stalledAfter       = 3 * time.Second
	stallCheckInterval = stalledAfter / 6
)

// Client is one connection that answers are written to.
type Client struct {
	budget *Budget
	// cutOff makes the connection's writes fail.
	cutOff func()
	// writingSince is when the write that is under way began, as time since the budget was made, or 0.
	writingSince atomic.Int64

	// No more messages are loaded for the client while it has limit bytes of them unread.
	limit int64
	// unread is guarded by the budget's lock. drained is signalled when it falls below limit.
	unread  int64
	drained chan struct{}
	// waitLock is held by the one call of the client that may wait in a pool. It is a channel so that waiting for it
	// can be cancelled.
	waitLock chan struct{}
}

// Watch returns a client that is cut off if it stops reading while others wait.
// cutOff must make its writes fail, and must not block. Close must follow.
func (b *Budget) Watch(cutOff func()) *Client {
	if b == nil {
		return nil
	}
	c := &Client{budget: b, cutOff: cutOff}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.clients[c] = struct{}{}
	return c
}

// Connect returns a client for a connection with many calls at a time, and a context for those calls. The client may
// have limit bytes of messages unread. cutOff is as for [Budget.Watch]. It is nil for a connection that carries the
// calls of many clients, which must never be cut off.
func (b *Budget) Connect(ctx context.Context, limit int, cutOff func()) (context.Context, *Client) {
	if b == nil {
		return ctx, nil
	}
	c := &Client{budget: b}
	if cutOff != nil {
		c = b.Watch(cutOff)
	}
	c.limit = int64(limit)
	c.drained = make(chan struct{}, 1)
	c.waitLock = make(chan struct{}, 1)
	return context.WithValue(ctx, clientKey{}, c), c
}

// Close ends the watch on the client. cutOff is not called after it.
func (c *Client) Close() {
	if c == nil {
		return
	}
	c.budget.mu.Lock()
	defer c.budget.mu.Unlock()
	delete(c.budget.clients, c)
}

// BeginWrite records that a write to the client begins, and so that it has taken all earlier ones.
func (c *Client) BeginWrite() {
	if c != nil {
		c.writingSince.Store(max(1, int64(time.Since(c.budget.created))))
	}
}

// EndWrite records that the client has taken all that was written.
func (c *Client) EndWrite() {
	if c != nil {
		c.writingSince.Store(0)
	}
}

// isFull reports whether the client has reached its limit, not counting own, the bytes of the reservation that asks.
// The caller holds the budget's lock.
func (c *Client) isFull(own int64) bool { return c != nil && c.unread-own >= c.limit }

// add changes the count of unread bytes. The caller holds the budget's lock.
func (c *Client) add(bytes int64) {
	if c == nil {
		return
	}
	wasFull := c.isFull(0)
	c.unread += bytes
	if wasFull && !c.isFull(0) {
		select {
		case c.drained <- struct{}{}:
		default:
		}
	}
}

// beginWait returns once no other call of the client waits and the client is under its limit.
// endWait must follow a success.
func (c *Client) beginWait(ctx context.Context) error {
	if c == nil {
		return nil
	}
	select {
	case c.waitLock <- struct{}{}:
	case <-ctx.Done():
		return interrupted(ctx)
	}
	for !c.hasRoom() {
		select {
		case <-c.drained:
		case <-ctx.Done():
			c.endWait()
			return interrupted(ctx)
		}
	}
	return nil
}

func (c *Client) hasRoom() bool {
	c.budget.mu.Lock()
	defer c.budget.mu.Unlock()
	return !c.isFull(0)
}

func (c *Client) endWait() {
	if c != nil {
		<-c.waitLock
	}
}

// watchForStalls keeps the stall timer running while anybody waits. The caller holds mu.
func (b *Budget) watchForStalls() {
	if b.stallTimer == nil && b.waiters > 0 {
		b.stallTimer = time.AfterFunc(stallCheckInterval, b.cutOffStalled)
	}
}

func (b *Budget) cutOffStalled() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.stallTimer = nil
	b.watchForStalls()
	if !b.waitsForReaders() {
		return
	}

	for c := range b.clients {
		since := time.Duration(c.writingSince.Load())
		if since != 0 && time.Since(b.created)-since > stalledAfter {
			delete(b.clients, c)
			c.cutOff()
		}
	}
}

// waitsForReaders reports whether anybody waits in a pool that unread answers can fill. The caller holds mu.
func (b *Budget) waitsForReaders() bool {
	for i := range b.pools {
		p := &b.pools[i]
		if layout[i].heldByReaders && (!p.small.IsEmpty() || !p.large.IsEmpty()) {
			return true
		}
	}
	return false
}

// chargeTo counts messages that were loaded elsewhere as a client's unread ones.
func (r *Reservation) chargeTo(c *Client) {
	r.budget.mu.Lock()
	defer r.budget.mu.Unlock()
	r.client.add(-r.bytes)
	r.client = c
	c.add(r.bytes)
}

// CutOffGreediest disconnects the slow consumer with the most unread messages, if it is far over its limit.
// It is for messages that arrive whether or not there is room, where waiting for one client would hold up all.
func (b *Budget) CutOffGreediest() {
	const overLimitFactor = 4
	b.mu.Lock()
	defer b.mu.Unlock()
	var slowest *Client
	for c := range b.clients {
		if c.unread > overLimitFactor*c.limit && (slowest == nil || c.unread > slowest.unread) {
			slowest = c
		}
	}
	if slowest != nil {
		delete(b.clients, slowest)
		slowest.cutOff()
	}
}
