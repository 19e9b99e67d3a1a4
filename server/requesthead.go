package server

import (
	"net"
	"net/http"
	"sync"

	"github.com/tandem-mq/tandem/internal/memory"
)

const (
	// The first read of a request is not counted, since it may bring the start of the body too. Under TLS it brings a
	// whole record.
	firstReadBytes   = 4 << 10
	firstRecordBytes = 20 << 10
	// headGrowth is the memory reserved for each byte of a head. Many short headers take far more room in net/http's
	// map than on the wire.
	headGrowth = 16
)

// requestHead counts the head of a connection's current request, that is its request line and headers, toward the
// memory budget. net/http reads a whole head before any handler could refuse it.
type requestHead struct {
	mu     sync.Mutex
	memory *memory.Reservation
	// bytes have been read of this head. Nothing is reserved until they pass free.
	bytes, free int
	// paused is set while a handler reads the connection.
	paused, closed bool
}

// countHeads has each connection of a server start a new count whenever it waits for its next request.
func countHeads(server *http.Server) {
	previous := server.ConnState
	server.ConnState = func(conn net.Conn, state http.ConnState) {
		if state == http.StateIdle {
			counted(conn).head.resume()
		}
		previous(conn, state)
	}
}

// grow counts bytes that were read from the connection, and reports whether the budget has room for them.
func (h *requestHead) grow(bytes int) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.paused || h.closed {
		return true
	}
	h.bytes += bytes
	return h.bytes <= h.free || h.memory.Cover(headGrowth*h.bytes)
}

// pause stops counting, since a handler has the request and accounts for the body itself. The reservation shrinks to
// the head's real size, and lasts until resume.
func (h *requestHead) pause(r *http.Request) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.paused = true
	if h.memory.Bytes() > 0 {
		h.memory.Set(memory.SizeOf(r.Header) + 2*len(r.RequestURI))
	}
}

// resume starts the count of the next request.
func (h *requestHead) resume() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.paused = false
	h.bytes = 0
	h.memory.Release()
}

func (h *requestHead) close() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.closed = true
	h.memory.Release()
}
