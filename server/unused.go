package server

import (
	"net"
	"net/http"
	"sync"
)

// closeUnusedOnShutdown ends the connections that have not sent a request.
// Browsers open spare ones, and net/http would wait five seconds for each.
func closeUnusedOnShutdown(server *http.Server) {
	var mu sync.Mutex
	unused, stopping := map[net.Conn]struct{}{}, false
	server.ConnState = func(conn net.Conn, state http.ConnState) {
		mu.Lock()
		defer mu.Unlock()
		switch {
		case state != http.StateNew:
			delete(unused, conn)
		case stopping:
			_ = conn.Close()
		default:
			unused[conn] = struct{}{}
		}
	}
	server.RegisterOnShutdown(func() {
		mu.Lock()
		defer mu.Unlock()
		stopping = true
		for conn := range unused {
			_ = conn.Close()
		}
	})
}
