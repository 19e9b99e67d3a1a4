package relay

import (
	"bufio"
	"context"
	"encoding/binary"
	"encoding/json"
	"io"
	"sync"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/transport"
)

// kind says what a frame carries. A frame is its length, its kind, an id, and a body that depends on the kind.
// A frame of an unknown kind is skipped. Nodes of other releases read these numbers, so they never change.
type kind uint64

const (
	// From a follower to the leader. The first three carry an operation's name, a token's digest and a payload.
	// kindListen asks the leader to listen for the NATS messages of that token's caller.
	kindCall      kind = 1
	kindSubscribe kind = 2
	kindListen    kind = 3
	// kindNext asks for a subscription's next delivery, and kindClose ends it. Both carry the id of the subscribe.
	kindNext  kind = 4
	kindClose kind = 5
	// kindCancel tells the leader that the caller no longer waits for the request with the frame's id.
	kindCancel kind = 6
	// kindAck confirms a roster or a ping.
	kindAck kind = 7

	// From the leader. kindRoster carries the list of tokens.
	kindAnswer kind = 8
	kindError  kind = 9
	kindRoster kind = 10
	kindPing   kind = 11
	// kindBye ends the link, and promises that the calls that have no answer may all be sent again.
	kindBye kind = 12
)

const (
	lengthBytes     = 4
	readBufferBytes = 64 << 10
	// maxFrameBytes is more than the largest request or answer that any limits allow.
	maxFrameBytes = 1 << 30
)

type frame struct {
	kind kind
	id   uint64
	body []byte
}

// frameConn sends and receives frames over a tunnel. Frames that are sent during one write share the next write.
type frameConn struct {
	tunnel *transport.Tunnel
	in     *bufio.Reader
	// arrivals counts the reads from the tunnel, each of which may bring many frames.
	arrivals uint64
	done     chan struct{}

	mu      sync.Mutex
	changed sync.Cond
	out     []byte
	closed  bool
}

func newFrameConn(tunnel *transport.Tunnel) *frameConn {
	c := &frameConn{tunnel: tunnel, done: make(chan struct{})}
	c.in = bufio.NewReaderSize(c, readBufferBytes)
	c.changed.L = &c.mu
	context.AfterFunc(tunnel.Life(), c.stopSending)
	go c.writeLoop()
	return c
}

// send queues a frame, whose body the function appends. It waits while too much is unwritten. After the connection
// has ended, frames are dropped.
func (c *frameConn) send(k kind, id uint64, body func(dst []byte) []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	// A frame without a body never waits: the read loops send those, and blocking them could deadlock the link.
	for body != nil && len(c.out) > core.TunnelBytes && !c.closed {
		c.changed.Wait()
	}
	if c.closed {
		return
	}
	start := len(c.out)
	c.out = append(c.out, 0, 0, 0, 0) // the length, filled in below
	c.out = core.AppendUvarints(c.out, uint64(k), id)
	if body != nil {
		c.out = body(c.out)
	}
	binary.LittleEndian.PutUint32(c.out[start:], uint32(len(c.out)-start-lengthBytes))
	if start == 0 {
		c.changed.Broadcast()
	}
}

func (c *frameConn) sendError(id uint64, err error) {
	text, _ := core.AsError(err).MarshalJSON()
	c.send(kindError, id, func(dst []byte) []byte { return append(dst, text...) })
}

func decodeError(text []byte) error {
	decoded := &core.Error{}
	if err := json.Unmarshal(text, decoded); err != nil {
		return err
	}
	return decoded
}

func (c *frameConn) writeLoop() {
	defer close(c.done)
	var writing []byte
	for {
		if cap(writing) > core.PooledBufferBytes {
			writing = nil
		}
		c.mu.Lock()
		for len(c.out) == 0 && !c.closed {
			c.changed.Wait()
		}
		writing, c.out = c.out, writing[:0]
		c.changed.Broadcast()
		c.mu.Unlock()
		_, err := c.tunnel.Write(writing)
		if err != nil || len(writing) == 0 {
			return
		}
	}
}

// Read is the io.Reader behind the buffer c.in. Use read to get a frame.
func (c *frameConn) Read(into []byte) (int, error) {
	c.arrivals++
	return c.tunnel.Read(into)
}

func (c *frameConn) read() (frame, error) {
	var head [lengthBytes]byte
	if _, err := io.ReadFull(c.in, head[:]); err != nil {
		return frame{}, err
	}
	length := binary.LittleEndian.Uint32(head[:])
	if length > maxFrameBytes {
		return frame{}, transport.ErrBroken
	}
	data := make([]byte, length)
	_, err := io.ReadFull(c.in, data)
	d := core.Decode(data)
	return frame{kind: kind(d.Uint()), id: d.Uint(), body: d.Rest()}, err
}

// stopSending makes send drop all further frames.
func (c *frameConn) stopSending() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closed = true
	c.changed.Broadcast()
}

// close writes the frames that are queued, and ends the tunnel.
func (c *frameConn) close() {
	c.stopSending()
	<-c.done
	c.tunnel.CloseWith(nil)
}
