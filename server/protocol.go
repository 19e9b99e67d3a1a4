package server

import (
	"context"
	"fmt"
	"net"
	"slices"

	"github.com/tandem-mq/tandem/gateway/monitor"
)

// protocol is one way for clients to reach the gateway, such as REST or NATS. It is the same on a standalone server
// and on a cluster's node, since the gateway hides which of the two stands behind it.
//
// The methods are exported and take only standard types, so that a package under gateway/ can implement them without
// importing this one. To add a protocol, write that package and give it a line in [Config.protocols], or
// in [Config.foreignProtocols] if it is another broker's.
type protocol interface {
	// Start returns once clients are served. port is nil unless the server has opened one for the protocol; it is
	// plain TCP, and TLS is the protocol's job. serving ends when shutdown begins, before any Stop, and its cause is
	// the error to give to the calls that are waiting.
	Start(serving context.Context, port net.Listener) error
	// Stop refuses further requests, and returns once those that were accepted have been answered. The protocol
	// must not use the gateway afterwards. Stop is called once after each Start, even one that failed.
	Stop() error
	// Connections counts the clients' open connections. It may be called from any goroutine, and before Start.
	Connections() int64
}

// reporter is a protocol that has metrics of its own.
type reporter interface {
	Report(*monitor.Scrape)
}

// protocolSpec is a line in the list of protocols.
type protocolSpec struct {
	// label is the protocol's name in metrics.
	label monitor.Door
	// address is where clients connect. It is empty for a protocol that shares the port of another.
	address string
	// name and flag are for the error that says that the address cannot be used.
	name, flag string
	// opensOwnPort is set if the protocol listens by itself. Otherwise the server opens the port for it.
	opensOwnPort bool
	// optional is set if nobody asked for the address, so that the server starts without the protocol if it is taken.
	optional bool
	// isLocalhost is set if clients will look for it under that name, which may stand for either loopback address.
	isLocalhost bool
	// build makes the protocol, once the server has its gateway. It must start nothing.
	build func(*Server) protocol
}

// protocols lists the protocols in the order in which they start. They stop in the opposite order.
//
// NATS is first, since the backend can route no message and join no cluster without it. WebSocket comes before REST,
// whose HTTP server hands it its connections.
func (c Config) protocols() []protocolSpec {
	specs := []protocolSpec{
		{label: monitor.NATS, address: c.NATS, opensOwnPort: true, build: newNATSProtocol},
		{label: monitor.WebSocket, build: newWebSocketProtocol},
		{label: monitor.REST, address: c.HTTP, name: "HTTP", flag: "--http", build: newRESTProtocol},
	}
	for _, foreign := range c.foreignProtocols() {
		if spec, isServed := foreign.spec(c.UsualListeners); isServed {
			specs = append(specs, spec)
		}
	}
	return specs
}

// openPorts listens for the protocols that leave that to the server. Nothing accepts connections yet.
func (s *Server) openPorts(specs []protocolSpec) (map[monitor.Door]net.Listener, error) {
	ports := map[monitor.Door]net.Listener{}
	for _, spec := range specs {
		if spec.address == "" || spec.opensOwnPort {
			continue
		}
		port, err := net.Listen("tcp", spec.address)
		if err != nil && spec.optional {
			s.config.Logger.Warn(fmt.Sprintf("%s's clients are not served, since their usual address is taken; "+
				"choose another with %s, or give it the value %s", spec.name, spec.flag, Off), "error", err)
			continue
		}
		if err != nil {
			return nil, listenError(spec.name, spec.flag, err)
		}
		if spec.isLocalhost {
			port = withIPv6Loopback(port)
		}
		s.onCloseDo(func() { _ = port.Close() }) // the protocol may have closed it already
		ports[spec.label] = port
		s.addresses[spec.label] = port.Addr()
	}
	return ports, nil
}

func listenError(name, flag string, cause error) error {
	return fmt.Errorf("cannot listen for %s: %w; stop what uses that address, or choose another with %s",
		name, cause, flag)
}

// startProtocols starts each protocol in order, and has Close stop it.
func (s *Server) startProtocols(
	serving context.Context, specs []protocolSpec, ports map[monitor.Door]net.Listener,
) error {
	wasSkipped := func(spec protocolSpec) bool { return spec.optional && ports[spec.label] == nil }
	specs = slices.DeleteFunc(slices.Clone(specs), wasSkipped)

	// All are built before one starts, since its first client may ask for the connections of the others.
	for _, spec := range specs {
		s.protocols[spec.label] = spec.build(s)
	}

	for _, spec := range specs {
		p := s.protocols[spec.label]
		s.onClose(p.Stop)
		if err := p.Start(serving, ports[spec.label]); err != nil {
			return err
		}
	}
	return nil
}
