package memory

import (
	"context"
	"sync/atomic"
	"time"
)

const (
	// A client that has taken nothing for stalledAfter loses its connection, if others wait for memory.
	// This is about the network, so it runs on the machine's clock.
	stalledAfter   = 3 * time.Second
	patrolInterval = stalledAfter / 6
)

// Client is one connection that answers are written to.
type Client struct {
	budget *Budget
	cutOff func()
	// writingSince is when the write that is under way began, as time since the budget was made, or 0.
	writingSince atomic.Int64

	// No more messages are loaded for the client while it has limit bytes of them unread.
	limit int64
	// unread is guarded by the budget's lock, and drained is signalled when it falls.
	unread  int64
	drained chan struct{}
	// turn is held by the one of its calls that may wait in a pool.
	turn chan struct{}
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

// Connect returns a client with many calls at a time, which may have limit bytes of messages unread,
// and a context for those calls. cutOff is as for [Budget.Watch], or nil for a client that stands for many.
func (b *Budget) Connect(ctx context.Context, limit int, cutOff func()) (context.Context, *Client) {
	if b == nil {
		return ctx, nil
	}
	c := &Client{budget: b}
	if cutOff != nil {
		c = b.Watch(cutOff)
	}
	c.limit, c.drained, c.turn = int64(limit), make(chan struct{}, 1), make(chan struct{}, 1)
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

// BeginWrite notes that the client is offered something, having taken all that came before.
func (c *Client) BeginWrite() {
	if c != nil {
		c.writingSince.Store(max(1, int64(time.Since(c.budget.made))))
	}
}

// EndWrite notes that the client has taken all that it was offered.
func (c *Client) EndWrite() {
	if c != nil {
		c.writingSince.Store(0)
	}
}

// isFull leaves out the bytes of the reservation that asks. The caller holds the budget's lock.
func (c *Client) isFull(own int64) bool { return c != nil && c.unread-own >= c.limit }

// add is called under the budget's lock.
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

// awaitTurn returns when no other call of the client waits, and it has room for more. endTurn must follow a success.
func (c *Client) awaitTurn(ctx context.Context) error {
	if c == nil {
		return nil
	}
	select {
	case c.turn <- struct{}{}:
	case <-ctx.Done():
		return interrupted(ctx)
	}
	for !c.hasRoom() {
		select {
		case <-c.drained:
		case <-ctx.Done():
			c.endTurn()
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

func (c *Client) endTurn() {
	if c != nil {
		<-c.turn
	}
}

// startPatrol makes sure that stalled clients are looked for while anybody waits. The caller holds mu.
func (b *Budget) startPatrol() {
	if b.patrol == nil && b.waiters > 0 {
		b.patrol = time.AfterFunc(patrolInterval, b.cutOffStalled)
	}
}

func (b *Budget) cutOffStalled() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.patrol = nil
	b.startPatrol()
	if !b.waitsForReaders() {
		return
	}
	for c := range b.clients {
		if since := c.writingSince.Load(); since != 0 && time.Since(c.budget.made)-time.Duration(since) > stalledAfter {
			delete(b.clients, c)
			c.cutOff()
		}
	}
}

// waitsForReaders reports whether anybody waits in a pool that unread answers can fill. The caller holds mu.
func (b *Budget) waitsForReaders() bool {
	for i := range b.pools {
		if p := &b.pools[i]; layout[i].unread && (!p.small.IsEmpty() || !p.large.IsEmpty()) {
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

// CutOffGreediest ends the connection with the most unread messages, if that is far more than it may have loaded.
// It is for messages that arrive whether or not there is room, where waiting for one slow client would hold up all.
func (b *Budget) CutOffGreediest() {
	const far = 4
	b.mu.Lock()
	defer b.mu.Unlock()
	var greediest *Client
	for c := range b.clients {
		if c.unread > far*c.limit && (greediest == nil || c.unread > greediest.unread) {
			greediest = c
		}
	}
	if greediest != nil {
		delete(b.clients, greediest)
		greediest.cutOff()
	}
}
