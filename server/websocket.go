package server

import (
	"context"
	"net"

	"github.com/tandem-mq/tandem/gateway/ws"
)

// webSocketProtocol has no port of its own. It serves the connections that are upgraded on the HTTP port.
type webSocketProtocol struct{ server *Server }

func newWebSocketProtocol(s *Server) protocol { return webSocketProtocol{s} }

func (p webSocketProtocol) Start(context.Context, net.Listener) error {
	p.server.webSockets = ws.New(p.server.gateway)
	return nil
}

// Stop has nothing left to wait for. Each socket runs within an HTTP handler and ends with the serving context, and
// REST, which stops first, waits for all handlers.
func (webSocketProtocol) Stop() error { return nil }

func (p webSocketProtocol) Connections() int64 { return p.server.gateway.Load.Sockets.Load() }
