package transport

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"sync"

	"github.com/tandem-mq/tandem/core"
)

// ErrBroken ends a tunnel that has lost bytes, or whose other end has gone silent.
var ErrBroken = core.Errorf(core.Unavailable, "the connection between two nodes has broken; try again shortly")

const pieceBytes = 256 << 10

const (
	frameOpen = iota + 1
	// frameData without data is a sign of life.
	frameData
	// frameClose has an error as JSON, or nothing.
	frameClose
)

// frame says how many bytes its sender has sent before it, and how many it has read.
type frame struct {
	kind, sent, read uint64
	data             []byte
}

func decodeFrame(data []byte) (frame, bool) {
	d := core.Decode(data)
	f := frame{kind: d.Uint(), sent: d.Uint(), read: d.Uint(), data: d.Rest()}
	return f, d.OK()
}

// Tunnel is a stream of bytes between two nodes, over NATS. NATS may lose messages when
// a route breaks; a tunnel then fails, and never skips. One goroutine may read while another writes.
type Tunnel struct {
	tunnels  *Tunnels
	id, peer string
	life     context.Context
	endLife  context.CancelCauseFunc

	// sending keeps frames in the order of their counts, and guards buffer. It is taken before mu.
	sending sync.Mutex
	buffer  []byte

	mu      sync.Mutex
	changed sync.Cond
	inbox   [][]byte
	// Of the bytes that were received, read have been read, and the other end knows that of reported.
	received, read, reported uint64
	// Of the bytes that were sent, the other end has read taken.
	sent, taken uint64
	silent      int
	ended       error
}

func (ts *Tunnels) newTunnel(id, peer string) *Tunnel {
	t := &Tunnel{tunnels: ts, id: id, peer: peer}
	t.changed.L = &t.mu
	t.life, t.endLife = context.WithCancelCause(context.Background())
	return t
}

// Life ends when either end closes the tunnel, or it breaks.
func (t *Tunnel) Life() context.Context { return t.life }

func (t *Tunnel) send(kind, sent, read uint64, data []byte) {
	t.buffer = append(core.AppendUvarints(t.buffer[:0], kind, sent, read), data...)
	if t.tunnels.conn.PublishRequest(t.peer, tunnelSubject(t.tunnels.node, t.id), t.buffer) != nil {
		t.end(ErrBroken)
	}
}

func (t *Tunnel) sendNext(kind uint64, data []byte) {
	t.sending.Lock()
	defer t.sending.Unlock()
	t.mu.Lock()
	sent, read := t.sent, t.read
	t.sent, t.reported = sent+uint64(len(data)), read
	t.mu.Unlock()
	t.send(kind, sent, read, data)
}

func (t *Tunnel) receive(f frame) {
	t.mu.Lock()
	whole := f.sent == t.received
	if whole && f.kind == frameData && t.ended == nil {
		t.silent, t.taken = 0, f.read
		if len(f.data) > 0 {
			t.inbox, t.received = append(t.inbox, f.data), t.received+uint64(len(f.data))
		}
		t.changed.Broadcast()
	}
	t.mu.Unlock()
	cause := &core.Error{}
	switch {
	case !whole:
		t.end(ErrBroken)
	case f.kind != frameClose:
	case json.Unmarshal(f.data, cause) == nil:
		t.end(cause)
	default:
		t.end(io.EOF)
	}
}

func (t *Tunnel) beat() {
	t.mu.Lock()
	t.silent++
	lost := t.silent > silentBeats
	t.mu.Unlock()
	if lost {
		t.end(ErrBroken)
	} else {
		t.sendNext(frameData, nil)
	}
}

// Read gives all that arrived before the tunnel ended, and then io.EOF or the error that it was closed with.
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
		t.inbox[0], t.inbox = nil, t.inbox[1:]
	}
	t.read += uint64(n)
	report := t.read-t.reported >= core.TunnelBytes/4 && t.ended == nil
	t.mu.Unlock()
	if report {
		t.sendNext(frameData, nil)
	}
	return n, nil
}

// Write waits while the other end has too much left to read.
func (t *Tunnel) Write(data []byte) (written int, err error) {
	for written < len(data) {
		piece := data[written:min(written+pieceBytes, len(data))]
		t.mu.Lock()
		for t.sent-t.taken+uint64(len(piece)) > core.TunnelBytes && t.ended == nil {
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
	// Still listed until the close is out, or an answer to a stray beat could overtake it.
	defer t.tunnels.forget(t)
	if t.stop(ErrBroken) {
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

// stop reports whether the tunnel was open until now.
func (t *Tunnel) stop(cause error) bool {
	t.mu.Lock()
	open := t.ended == nil
	if open {
		t.ended = cause
		t.changed.Broadcast()
	}
	t.mu.Unlock()
	t.endLife(ErrBroken)
	return open
}
