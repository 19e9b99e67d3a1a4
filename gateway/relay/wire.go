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

// A frame is its length, its kind, an id, and what the kind calls for. A kind that is not known is skipped.
// The numbers are read by nodes of other releases, so they never change.
type kind uint64

const (
	// From a node to its leader. The first three have an operation's name, a token's digest and a request.
	kindCall      kind = 1
	kindSubscribe kind = 2
	kindAttend    kind = 3
	// kindNext and kindClose have the id of the subscribe.
	kindNext   kind = 4
	kindClose  kind = 5
	kindCancel kind = 6
	// kindNoted answers a roster or a ping.
	kindNoted kind = 7

	// From the leader.
	kindAnswer kind = 8
	kindError  kind = 9
	kindRoster kind = 10
	kindPing   kind = 11
	// kindBye says that nothing has come, or will come, of the calls that have no answer.
	kindBye kind = 12
)

const (
	lengthBytes = 4
	readBytes   = 64 << 10
	// frameBytes is past the largest request or answer that limits allow.
	frameBytes = 1 << 30
)

type frame struct {
	kind kind
	id   uint64
	body []byte
}

// wire is frames over a tunnel. Those that are sent while it writes share the next write.
type wire struct {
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

func newWire(tunnel *transport.Tunnel) *wire {
	w := &wire{tunnel: tunnel, done: make(chan struct{})}
	w.in, w.changed.L = bufio.NewReaderSize(w, readBytes), &w.mu
	context.AfterFunc(tunnel.Life(), w.refuse)
	go w.writeLoop()
	return w
}

// send waits while too much is unwritten. A frame for a wire that has ended is dropped.
func (w *wire) send(k kind, id uint64, body func(dst []byte) []byte) {
	w.mu.Lock()
	defer w.mu.Unlock()
	// One without a body never waits, since the loops that read send those.
	for body != nil && len(w.out) > core.TunnelBytes && !w.closed {
		w.changed.Wait()
	}
	if w.closed {
		return
	}
	start := len(w.out)
	w.out = core.AppendUvarints(append(w.out, 0, 0, 0, 0), uint64(k), id)
	if body != nil {
		w.out = body(w.out)
	}
	binary.LittleEndian.PutUint32(w.out[start:], uint32(len(w.out)-start-lengthBytes))
	if start == 0 {
		w.changed.Broadcast()
	}
}

func (w *wire) sendError(id uint64, err error) {
	text, _ := core.AsError(err).MarshalJSON()
	w.send(kindError, id, func(dst []byte) []byte { return append(dst, text...) })
}

func decodeError(text []byte) error {
	told := &core.Error{}
	if err := json.Unmarshal(text, told); err != nil {
		return err
	}
	return told
}

func (w *wire) writeLoop() {
	defer close(w.done)
	for writing := []byte(nil); ; {
		if cap(writing) > core.PooledBufferBytes {
			writing = nil
		}
		w.mu.Lock()
		for len(w.out) == 0 && !w.closed {
			w.changed.Wait()
		}
		writing, w.out = w.out, writing[:0]
		w.changed.Broadcast()
		w.mu.Unlock()
		if _, err := w.tunnel.Write(writing); err != nil || len(writing) == 0 {
			return
		}
	}
}

// Read is for the buffer in front of it.
func (w *wire) Read(into []byte) (int, error) {
	w.arrivals++
	return w.tunnel.Read(into)
}

func (w *wire) read() (frame, error) {
	var head [lengthBytes]byte
	if _, err := io.ReadFull(w.in, head[:]); err != nil {
		return frame{}, err
	}
	length := binary.LittleEndian.Uint32(head[:])
	if length > frameBytes {
		return frame{}, transport.ErrBroken
	}
	data := make([]byte, length)
	_, err := io.ReadFull(w.in, data)
	d := core.Decode(data)
	return frame{kind: kind(d.Uint()), id: d.Uint(), body: d.Rest()}, err
}

func (w *wire) refuse() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.closed = true
	w.changed.Broadcast()
}

// close writes what has been sent, and ends the tunnel.
func (w *wire) close() {
	w.refuse()
	<-w.done
	w.tunnel.CloseWith(nil)
}
