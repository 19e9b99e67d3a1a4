package natsapi

import (
	"time"

	"github.com/tandem-mq/tandem/core/transport"
)

const (
	// publishBacklog is how many bytes may wait in a connection's dispatcher before a publish without a reply subject
	// pauses the reading from that connection.
	publishBacklog = 4 << 20
	// captureWindow is how many bytes a connection may add to its token's dispatcher before it waits for them to
	// start. That way the token's connections take turns.
	captureWindow = 64 << 10
	// These bound the two pauses. After that, a server that cannot keep up drops messages, and the connection's other
	// traffic goes on.
	publishPause = time.Second
	capturePause = 5 * time.Second
)

// clientConn keeps one client's messages in order, though they travel by two ways. Its requests go straight to its
// own dispatcher. Its captured messages come back from the NATS server, mixed with those of other clients and nodes,
// to its token's dispatcher. So whenever the client changes from one kind to the other, reading from it pauses until
// its earlier messages have started.
type clientConn struct {
	conn   *accountConn
	client *transport.Client
	// requests is made by the client's first request.
	requests *dispatcher
	// captured is the cost of the messages that were captured since the last wait for them.
	captured int
	// hasCaptured is set while some captured message may not have started.
	hasCaptured bool
	// overdue is a barrier that a pause gave up waiting for. There is no further pause until it has been reached.
	overdue *barrier
}

// Request implements transport.Receiver.
func (c *clientConn) Request(message transport.Message) bool {
	if c.requests == nil {
		c.requests = newDispatcher(c.conn, c.client)
	}
	if c.hasCaptured {
		b := c.conn.captureBarrier()
		<-b.started
		c.captured = 0
		c.hasCaptured = false
		// If this request is a read, it must see them, so it also waits until they are on disk.
		c.requests.enqueue(inbound{after: b.stored})
	}
	if message.Reply == "" && c.requests.bytes.Load() > publishBacklog && !c.isOverdue() {
		c.pause(c.requests.addBarrier(), publishPause)
	}
	return c.requests.submit(inbound{Message: message})
}

// BeforePublish implements transport.Receiver.
func (c *clientConn) BeforePublish(subject []byte, size int) {
	if !c.conn.protocol.captures.matchesBytes(subject) {
		return
	}
	if c.requests != nil && c.requests.bytes.Load() > 0 {
		b := c.requests.addBarrier()
		<-b.started
	}
	if c.captured >= captureWindow && !c.isOverdue() {
		c.client.AwaitDelivered()
		c.pause(c.conn.captureBarrier(), capturePause)
		c.captured = 0
	}
	c.captured += size + messageOverhead
	c.hasCaptured = true
}

// pause blocks the reading from the client until a barrier is reached, or for at most longest.
func (c *clientConn) pause(b *barrier, longest time.Duration) {
	late := time.NewTimer(longest)
	defer late.Stop()
	select {
	case <-b.started:
	case <-late.C:
		c.overdue = b
	}
}

func (c *clientConn) isOverdue() bool {
	if c.overdue == nil {
		return false
	}
	select {
	case <-c.overdue.started:
		c.overdue = nil
		return false
	default:
		return true
	}
}
