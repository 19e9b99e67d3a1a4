// Package ws is the WebSocket door: pipelined requests, and subscriptions.
package ws

import (
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/coder/websocket"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/gateway"
	"github.com/tandem-mq/tandem/gateway/access"
)

// Door accepts sockets. A socket ends when its request's context does.
type Door struct {
	gateway *gateway.Gateway
	buffers gateway.Buffers
	frames  sync.Pool
	// keepAlive is how long a socket may send nothing before it pings.
	keepAlive time.Duration
}

// New returns the door to a gateway.
func New(g *gateway.Gateway) *Door {
	return &Door{gateway: g, keepAlive: keepAliveInterval, frames: sync.Pool{New: func() any { return new([spareBytes]byte) }}}
}

// Serve takes over a request for /v1/ws. caller is nil if the socket has yet to show a token.
func (d *Door) Serve(w http.ResponseWriter, r *http.Request, caller *access.Caller) error {
	if !strings.EqualFold(r.Header.Get("Upgrade"), "websocket") {
		return core.Errorf(core.Invalid, "this route is a WebSocket; connect to it with a WebSocket client")
	}
	// The REST door in front has checked the origin.
	if conn, refused := websocket.Accept(w, r, &websocket.AcceptOptions{InsecureSkipVerify: true}); refused == nil {
		d.gateway.Load.Sockets.Add(1)
		defer d.gateway.Load.Sockets.Add(-1)
		d.newSocket(r.Context(), conn).run(caller, http.NewResponseController(w))
	}
	return nil // Accept has answered either way
}
