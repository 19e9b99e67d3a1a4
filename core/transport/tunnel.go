package transport

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"sync"

	"github.com/tandem-mq/tandem/core"
)

// ErrBroken is the error of a tunnel that has lost bytes, or whose other end has gone silent.
var ErrBroken = core.Errorf(core.Unavailable, "the connection between two nodes has broken; try again shortly")

// pieceBytes is the most data in one frame.
const pieceBytes = 256 << 10

const (
	// frameOpen has the name of the service.
	frameOpen = iota + 1
	// frameData without data is a heartbeat.
	frameData
	// frameClose has an error as JSON, or nothing.
	frameClose
)

// frame is one NATS message of a tunnel. sent is how many bytes its sender had sent before it, by which the receiver
// notices a loss. read is how many its sender has read, by which the receiver knows that it may send more.
type frame struct {
	kind, sent, read uint64
	data             []byte
}

func decodeFrame(data []byte) (frame, bool) {
	d := core.Decode(data)
	f := frame{kind: d.Uint(), sent: d.Uint(), read: d.Uint(), data: d.Rest()}
	return f, d.OK()
}

// Tunnel is a stream of bytes between two nodes, over NATS. NATS may lose messages when a route breaks; the tunnel
// then fails, and never skips bytes. One goroutine may read while another writes.
type Tunnel struct {
	tunnels *Tunnels
	// id names this end, and peer is the subject of the other.
	id, peer string
	ctx      context.Context
	cancel   context.CancelCauseFunc

	// sending keeps frames in the order of their counts, and guards buffer. It is taken before mu.
	sending sync.Mutex
	buffer  []byte

	mu      sync.Mutex
	changed sync.Cond
	inbox   [][]byte
	// received counts the bytes that have arrived, read those that Read has returned, and reported is the value of
	// read that the other end was last told.
	received, read, reported uint64
	// sent counts the bytes that were sent, and acked those that the other end has read.
	sent, acked uint64
	// silent counts the heartbeats since a frame last arrived.
	silent int
	// ended is why the tunnel has ended, or nil.
	ended error
}

func (ts *Tunnels) newTunnel(id, peer string) *Tunnel {
	t := &Tunnel{tunnels: ts, id: id, peer: peer}
	t.changed.L = &t.mu
	t.ctx, t.cancel = context.WithCancelCause(context.Background())
	return t
}

// Life returns a context that ends when either end closes the tunnel, or it breaks.
func (t *Tunnel) Life() context.Context { return t.ctx }

// send publishes a frame. The caller holds t.sending.
func (t *Tunnel) send(kind, sent, read uint64, data []byte) {
	t.buffer = core.AppendUvarints(t.buffer[:0], kind, sent, read)
	t.buffer = append(t.buffer, data...)
	ownSubject := tunnelSubject(t.tunnels.node, t.id)
	if err := t.tunnels.conn.PublishRequest(t.peer, ownSubject, t.buffer); err != nil {
		t.end(ErrBroken)
	}
}

// sendNext sends a frame with the current counts.
func (t *Tunnel) sendNext(kind uint64, data []byte) {
	t.sending.Lock()
	defer t.sending.Unlock()
	t.mu.Lock()
	sent, read := t.sent, t.read
	t.sent += uint64(len(data))
	t.reported = read
	t.mu.Unlock()
	t.send(kind, sent, read, data)
}

func (t *Tunnel) receive(f frame) {
	t.mu.Lock()
	inSequence := f.sent == t.received
	if inSequence && f.kind == frameData && t.ended == nil {
		t.silent = 0
		t.acked = f.read
		if len(f.data) > 0 {
			t.inbox = append(t.inbox, f.data)
			t.received += uint64(len(f.data))
		}
		t.changed.Broadcast()
	}
	t.mu.Unlock()

	switch {
	case !inSequence:
		t.end(ErrBroken)
	case f.kind == frameClose:
		t.end(closeCause(f.data))
	}
}

// closeCause returns the error in a frameClose, or io.EOF if it has none.
func closeCause(data []byte) error {
	cause := &core.Error{}
	if err := json.Unmarshal(data, cause); err != nil {
		return io.EOF
	}
	return cause
}

// heartbeat sends a sign of life, or breaks the tunnel if the other end has sent none for too long.
func (t *Tunnel) heartbeat() {
	t.mu.Lock()
	t.silent++
	lost := t.silent > maxSilentHeartbeats
	t.mu.Unlock()
	if lost {
		t.end(ErrBroken)
	} else {
		t.sendNext(frameData, nil)
	}
}

// Read returns all that arrived before the tunnel ended, and then io.EOF or the error that it was closed with.
func (t *Tunnel) Read(into []byte) (int, error) {
	t.mu.Lock()
	for len(t.inbox) == 0 && t.ended == nil {
		t.changed.Wait()
	}
	if len(t.inbox) == 0 {
		defer t.mu.Unlock()
		return 0, t.ended
	}

	n := copy(into, t.inbox[0])
	t.inbox[0] = t.inbox[0][n:]
	if len(t.inbox[0]) == 0 {
		t.inbox[0] = nil
		t.inbox = t.inbox[1:]
	}
	t.read += uint64(n)
	report := t.read-t.reported >= core.TunnelBytes/4 && t.ended == nil
	t.mu.Unlock()

	if report {
		t.sendNext(frameData, nil)
	}
	return n, nil
}

// Write sends data. It waits while the other end has too much left to read.
func (t *Tunnel) Write(data []byte) (written int, err error) {
	for written < len(data) {
		piece := data[written:min(written+pieceBytes, len(data))]
		t.mu.Lock()
		for t.sent-t.acked+uint64(len(piece)) > core.TunnelBytes && t.ended == nil {
			t.changed.Wait()
		}
		ended := t.ended
		t.mu.Unlock()
		if errors.Is(ended, io.EOF) {
			return written, ErrBroken
		} else if ended != nil {
			return written, ended
		}
		t.sendNext(frameData, piece)
		written += len(piece)
	}
	return written, nil
}

// CloseWith ends the tunnel. The other end reads what was written, and then the cause, or io.EOF for nil.
func (t *Tunnel) CloseWith(cause error) {
	// The tunnel stays listed until its frameClose is sent. A heartbeat for an unlisted tunnel is answered with
	// ErrBroken, which could otherwise overtake the real cause.
	defer t.tunnels.forget(t)
	wasOpen := t.stop(ErrBroken)
	if wasOpen {
		var text []byte
		if cause != nil {
			text, _ = core.AsError(cause).MarshalJSON()
		}
		t.sendNext(frameClose, text)
	}
}

func (t *Tunnel) end(cause error) {
	t.stop(cause)
	t.tunnels.forget(t)
}

// stop ends the tunnel at this end, and reports whether it was still open.
func (t *Tunnel) stop(cause error) bool {
	t.mu.Lock()
	open := t.ended == nil
	if open {
		t.ended = cause
		t.changed.Broadcast()
	}
	t.mu.Unlock()
	t.cancel(ErrBroken)
	return open
}
