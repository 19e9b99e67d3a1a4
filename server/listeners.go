package server

import (
	"strings"

	"github.com/tandem-mq/tandem/gateway/monitor"
)

// foreignProtocol is another broker's protocol. It has a port of its own, and the server runs without it too.
type foreignProtocol struct {
	// label is also the name of its flag.
	label monitor.Door
	name  string
	// given is the address in the configuration, and usual the one where its clients look by default.
	given, usual string
	build        func(*Server) protocol
}

func (c Config) foreignProtocols() []foreignProtocol {
	return []foreignProtocol{
		{label: monitor.Kafka, name: "Kafka", given: c.Kafka, usual: "127.0.0.1:9092", build: newKafkaProtocol},
	}
}

// spec returns the protocol's line in the list of protocols, if it is to be served.
func (f foreignProtocol) spec(openUsual bool) (spec protocolSpec, isServed bool) {
	spec = protocolSpec{label: f.label, address: f.given, name: f.name, flag: "--" + string(f.label), build: f.build}
	if f.given == "" && openUsual {
		spec.address = f.usual
		spec.optional = true
	}
	spec.isLocalhost = spec.optional || strings.HasPrefix(f.given, "localhost:")
	return spec, spec.address != "" && spec.address != Off
}

// Listener is a port on which the server speaks another broker's protocol.
type Listener struct {
	// Name is the protocol's name for people, such as "Kafka". Label is that of its flag and its metrics.
	Name, Label string
	// Address is a host and a port.
	Address string
}

// Listeners lists the ports that are open besides those of HTTP and NATS.
func (s *Server) Listeners() (open []Listener) {
	for _, f := range s.config.foreignProtocols() {
		if address := s.addresses[f.label]; address != nil {
			open = append(open, Listener{Name: f.name, Label: string(f.label), Address: address.String()})
		}
	}
	return open
}

// connectionsOf counts a protocol's clients. One that is not served has none.
func (s *Server) connectionsOf(label monitor.Door) int64 {
	if p := s.protocols[label]; p != nil {
		return p.Connections()
	}
	return 0
}
