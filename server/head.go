package server

import (
	"net"
	"net/http"
	"sync"

	"github.com/tandem-mq/tandem/internal/memory"
)

const (
	// The first read of a request is not counted. It brings the start of the body too, and under TLS a whole record.
	firstReadBytes   = 4 << 10
	firstRecordBytes = 20 << 10
	// headGrowth covers net/http's map of headers, which is far larger than many short ones are on the wire.
	headGrowth = 16
)

// requestHead counts toward the memory budget the large heads that net/http reads before any handler can refuse them.
type requestHead struct {
	mu     sync.Mutex
	memory *memory.Reservation
	// The first free of its bytes are not counted.
	bytes, free int
	// paused is set while a handler reads the connection.
	paused, closed bool
}

// countHeads has each connection of a server start a new count whenever it waits for its next request.
func countHeads(server *http.Server) {
	also := server.ConnState
	server.ConnState = func(conn net.Conn, state http.ConnState) {
		if state == http.StateIdle {
			counted(conn).head.resume()
		}
		also(conn, state)
	}
}

// grow reports whether there is room for that many more bytes from the connection.
func (h *requestHead) grow(bytes int) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.paused || h.closed {
		return true
	}
	h.bytes += bytes
	return h.bytes <= h.free || h.memory.Cover(headGrowth*h.bytes)
}

// pause is for when a handler has the request. What its head really takes stays reserved until resume.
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
	h.paused, h.bytes = false, 0
	h.memory.Release()
}

func (h *requestHead) close() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.closed = true
	h.memory.Release()
}
