package server

import (
	"context"
	"fmt"
	"net"

	"github.com/tandem-mq/tandem/core/transport"
	"github.com/tandem-mq/tandem/gateway/monitor"
	"github.com/tandem-mq/tandem/gateway/natsapi"
)

// startEmbeddedNATS starts the NATS server, which lets no client in yet. It belongs to the backend and outlives the
// NATS protocol, since a cluster's journal travels over it too. ownConnections is how many connections Tandem itself
// makes to it; they do not count against the limit on clients.
func (s *Server) startEmbeddedNATS(cluster *transport.Cluster, ownConnections int) error {
	config := s.config
	nats, err := transport.Start(transport.Options{
		Address:        config.NATS,
		MaxPayload:     natsapi.MaxPayload(config.Limits),
		MaxConnections: config.Limits.Connections + ownConnections,
		Guarded:        config.Token != "",
		TLS:            s.tls,
		Logger:         config.Logger,
		Cluster:        cluster,
	})
	if err != nil {
		return err
	}
	s.nats = nats
	s.onCloseDo(nats.Close)
	return nil
}

// natsProtocol serves NATS clients through the embedded NATS server.
type natsProtocol struct {
	server *Server
	// api is set by Start. NATS starts first, so no client can ask for its connections before that.
	api *natsapi.Door
}

func newNATSProtocol(s *Server) protocol { return &natsProtocol{server: s} }

// Start opens the port last, since a publish that arrived before Tandem had subscribed would be lost.
func (p *natsProtocol) Start(serving context.Context, _ net.Listener) error {
	s := p.server
	opened, err := natsapi.Open(serving, s.gateway, s.nats, s.config.Logger)
	if err != nil {
		return fmt.Errorf("cannot start the NATS protocol: %w", err)
	}
	p.api = opened
	s.backend.connect(opened)

	address, err := s.nats.Listen()
	if err != nil {
		return listenError("NATS", "--nats", err)
	}
	s.addresses[monitor.NATS] = address
	return nil
}

// Stop leaves the clients connected, so that they can read their last answers until the NATS server stops.
func (p *natsProtocol) Stop() error {
	if p.api == nil {
		return nil
	}
	return p.api.Close()
}

func (p *natsProtocol) Connections() int64 {
	if p.api == nil {
		return 0
	}
	return int64(p.api.Clients())
}
