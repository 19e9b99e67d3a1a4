// Package ws is the WebSocket protocol. A client sends each request as a JSON frame with an "op" and a "ref" of its
// own choice, and need not wait for one answer before it sends the next. It can also subscribe, and then has messages
// pushed to it.
//
// Start reading at socket.run in socket.go, which is the life of one connection. frame.go reads and starts a request,
// write.go sends what goes back, subscription.go pushes deliveries, and keepalive.go has the pings.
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

// Door is the WebSocket protocol: it accepts sockets. A socket ends when the context of its HTTP request does.
type Door struct {
	gateway *gateway.Gateway
	// buffers are for encoding answers, and frames has a *[smallFrameBytes]byte for reading each small request.
	buffers gateway.Buffers
	frames  sync.Pool
	// keepAlive is how long a socket may send nothing before it pings.
	keepAlive time.Duration
}

// New returns the WebSocket protocol for a gateway.
func New(g *gateway.Gateway) *Door {
	newFrame := func() any { return new([smallFrameBytes]byte) }
	return &Door{gateway: g, keepAlive: keepAliveInterval, frames: sync.Pool{New: newFrame}}
}

// Serve takes over a request for /v1/ws. caller is nil if the socket has yet to show a token.
func (p *Door) Serve(w http.ResponseWriter, r *http.Request, caller *access.Caller) error {
	if !strings.EqualFold(r.Header.Get("Upgrade"), "websocket") {
		return core.Errorf(core.Invalid, "this route is a WebSocket; connect to it with a WebSocket client")
	}

	// Package rest has checked the origin already.
	conn, acceptErr := websocket.Accept(w, r, &websocket.AcceptOptions{InsecureSkipVerify: true})
	if acceptErr == nil {
		p.gateway.Load.Sockets.Add(1)
		defer p.gateway.Load.Sockets.Add(-1)
		p.newSocket(r.Context(), conn).run(caller, http.NewResponseController(w))
	}
	return nil // Accept has answered either way
}
