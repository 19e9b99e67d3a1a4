package server

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"testing"

	"github.com/tandem-mq/tandem/gateway/monitor"
)

// fakeProtocol records what the server does with it.
type fakeProtocol struct {
	name     string
	events   *[]string
	startErr error
	serving  context.Context
}

func (p *fakeProtocol) Start(serving context.Context, port net.Listener) error {
	p.serving = serving
	*p.events = append(*p.events, fmt.Sprintf("start %s, port: %t", p.name, port != nil))
	return p.startErr
}

func (p *fakeProtocol) Stop() error {
	*p.events = append(*p.events, fmt.Sprintf("stop %s, interrupted: %t", p.name, p.serving.Err() != nil))
	return nil
}

func (*fakeProtocol) Connections() int64 { return 0 }

func TestProtocolsStopInReverseOrderAndFreeTheirPortsEvenAfterAFailedStart(t *testing.T) {
	for _, failure := range []error{nil, errors.New("b does not start")} {
		var events []string
		fake := func(name, address string, startErr error) protocolSpec {
			build := func(*Server) protocol { return &fakeProtocol{name: name, events: &events, startErr: startErr} }
			return protocolSpec{label: monitor.Door(name), address: address, build: build}
		}
		config := Config{Data: t.TempDir(), HTTP: "127.0.0.1:0", NATS: "127.0.0.1:0"}.withDefaults()
		specs := append(config.protocols(), fake("a", "", nil), fake("b", "127.0.0.1:0", failure))
		specs = append(specs, fake("c", "127.0.0.1:0", nil))

		s := newServer(config)
		if err := s.start(specs); !errors.Is(err, failure) {
			t.Errorf("start gave %v, want %v", err, failure)
		}
		if err := s.Close(); err != nil {
			t.Error(err)
		}

		want := []string{"start a, port: false", "start b, port: true"}
		if failure == nil {
			want = append(want, "start c, port: true", "stop c, interrupted: true")
		}
		want = append(want, "stop b, interrupted: true", "stop a, interrupted: true")
		if !slices.Equal(events, want) {
			t.Errorf("got %q, want %q", events, want)
		}
		for label, address := range s.addresses {
			port, err := net.Listen("tcp", address.String())
			if err != nil {
				t.Fatalf("the port of %s is still taken: %v", label, err)
			}
			_ = port.Close()
		}
	}
}
