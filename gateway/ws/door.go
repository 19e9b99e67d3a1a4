// Package ws is the WebSocket door: pipelined requests, and subscriptions.
package ws

import (
	"context"
	"net/http"
	"strings"

	"github.com/coder/websocket"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/gateway"
)

// Door accepts sockets. A socket ends when its request's context does.
type Door struct {
	gateway *gateway.Gateway
	buffers gateway.Buffers
}

// New returns the door to a gateway.
func New(g *gateway.Gateway) *Door { return &Door{gateway: g} }

func (d *Door) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if !strings.EqualFold(r.Header.Get("Upgrade"), "websocket") {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(http.StatusBadRequest)
		_, _ = w.Write(api.AppendError(nil, core.Errorf(core.Invalid, "this route is a WebSocket; connect to it with a WebSocket client")))
		return
	}
	// The REST door in front has checked the origin.
	conn, err := websocket.Accept(w, r, &websocket.AcceptOptions{InsecureSkipVerify: true})
	if err != nil {
		return // Accept has answered
	}
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	s := &socket{
		door: d, conn: conn, ctx: ctx, subscriptions: map[api.Ref]*subscription{},
		pipeline: gateway.NewPipeline(ctx, core.SocketRequests, core.SocketCalls),
	}
	s.run(cancel)
}
