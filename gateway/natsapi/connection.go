package natsapi

import (
	"time"

	"github.com/tandem-mq/tandem/core/transport"
)

const (
	// publishBacklog is how far a connection's publishes without a reply subject may get ahead before its reading pauses.
	publishBacklog = 4 << 20
	// captureWindow is how much a connection may add to its token's lane before it waits for that to start, which is how it takes turns.
	captureWindow = 64 << 10
	// Neither pause lasts longer than this. A server that cannot keep up then drops messages, and the connection's other traffic goes on.
	publishPause = time.Second
	capturePause = 5 * time.Second
)

// connection keeps one client's messages in order. Its requests go into its own lane. What it has captured comes back from the NATS
// server, unmarked and among that of other nodes, into its token's lane. So at each change from one kind to the other, reading
// from the client pauses until the messages before it have started.
type connection struct {
	line   *line
	client *transport.Client
	// lane is made by the first request.
	lane *lane
	// captured is the cost of the captured messages that may not have started, and hasCaptured is set until they are known to have.
	captured    int
	hasCaptured bool
	// overdue is a mark that a pause gave up waiting for.
	overdue *mark
}

// Request implements transport.Receiver.
func (c *connection) Request(message transport.Message) bool {
	if c.lane == nil {
		c.lane = newLane(c.line, c.client)
	}
	if c.hasCaptured {
		m := c.line.markCaptured()
		<-m.started
		c.captured, c.hasCaptured = 0, false
		// A read must see them.
		c.lane.add(arrival{after: m.stored})
	}
	if message.Reply == "" && c.lane.bytes.Load() > publishBacklog && !c.isOverdue() {
		c.pause(c.lane.addMark(), publishPause)
	}
	return c.lane.take(arrival{Message: message})
}

// Plain implements transport.Receiver.
func (c *connection) Plain(subject []byte, size int) {
	if !c.line.door.captures.mayTake(subject) {
		return
	}
	if c.lane != nil && c.lane.bytes.Load() > 0 {
		<-c.lane.addMark().started
	}
	if c.captured >= captureWindow && !c.isOverdue() {
		c.client.Settle()
		c.pause(c.line.markCaptured(), capturePause)
		c.captured = 0
	}
	c.captured += size + messageOverhead
	c.hasCaptured = true
}

func (c *connection) pause(m *mark, longest time.Duration) {
	late := time.NewTimer(longest)
	defer late.Stop()
	select {
	case <-m.started:
	case <-late.C:
		c.overdue = m
	}
}

func (c *connection) isOverdue() bool {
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
