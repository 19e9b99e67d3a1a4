// Package kafka serves Kafka's protocol. STUB(front): all of this file is a first sketch.
package kafka

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"sync"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tandem-mq/tandem/gateway"
	"github.com/tandem-mq/tandem/internal/memory"
)

// Options configure the protocol.
type Options struct {
	// AutoCreate makes a topic on first use, if the client asks for that and its token may.
	AutoCreate bool
}

// Protocol serves Kafka's clients.
type Protocol struct {
	gateway *gateway.Gateway
	options Options
	apis    map[int16]handler
	port    net.Listener
	running sync.WaitGroup
}

// New returns the protocol, which starts nothing yet.
func New(g *gateway.Gateway, options Options) *Protocol {
	return &Protocol{gateway: g, options: options, apis: handlers()}
}

// Start accepts clients.
func (p *Protocol) Start(serving context.Context, port net.Listener) error {
	p.port = port
	p.running.Go(func() {
		for {
			conn, err := port.Accept()
			if err != nil {
				return
			}
			p.running.Go(func() { p.serve(serving, conn) })
		}
	})
	return nil
}

// Stop returns once all clients have gone.
func (p *Protocol) Stop() error {
	_ = p.port.Close()
	p.running.Wait()
	return nil
}

// Connections counts the clients.
func (p *Protocol) Connections() int64 { return 0 }

func (p *Protocol) serve(serving context.Context, conn net.Conn) {
	defer conn.Close()
	defer context.AfterFunc(serving, func() { _ = conn.Close() })()
	s := &session{protocol: p, gateway: p.gateway, caller: p.gateway.Tokens.Admin(), conn: conn}
	defer s.end()
	ctx, client := p.gateway.Load.Memory.Connect(serving, 1<<24, func() { _ = conn.Close() })
	defer client.Close()
	in := bufio.NewReader(conn)
	for {
		if err := s.serveOne(ctx, in); err != nil {
			return
		}
	}
}

func (s *session) serveOne(ctx context.Context, in io.Reader) error {
	var size uint32
	if err := binary.Read(in, binary.BigEndian, &size); err != nil {
		return err
	}
	frame := make([]byte, size)
	if _, err := io.ReadFull(in, frame); err != nil {
		return err
	}
	r := kbin.Reader{Src: frame}
	key, version, id := r.Int16(), r.Int16(), r.Int32()
	if name := r.NullableString(); name != nil {
		s.clientID = *name
	}
	h, ok := s.protocol.apis[key]
	if !ok {
		return errors.New("unknown request")
	}
	request := kmsg.RequestForKey(key)
	request.SetVersion(version)
	if request.IsFlexible() {
		kmsg.SkipTags(&r)
	}
	if err := request.ReadFrom(r.Src); err != nil && key != 18 {
		return err
	}
	claim := s.gateway.Load.Requests.ClaimFor(s.gateway.Token(s.caller))
	defer claim.Release()
	ctx, hold := memory.NewHold(ctx)
	defer hold.Release()
	response, err := h.start(s, request, &claim)(ctx)
	if err != nil || response == nil {
		return err
	}
	out := kbin.AppendInt32(make([]byte, 4, 64), id)
	if response.IsFlexible() && key != 18 {
		out = append(out, 0)
	}
	out = response.AppendTo(out)
	binary.BigEndian.PutUint32(out, uint32(len(out)-4))
	_, err = s.conn.Write(out)
	return err
}

func connectionHandlers() []handler {
	return []handler{inOrder(0, 32767, (*session).apiVersions)}
}

func (s *session) apiVersions(_ context.Context, request *kmsg.ApiVersionsRequest) (kmsg.Response, error) {
	response := request.ResponseKind().(*kmsg.ApiVersionsResponse)
	if request.Version > 4 {
		response.Version = 0
		response.ErrorCode = 35
	}
	for key, h := range s.protocol.apis {
		if key == 18 {
			h.maxVersion = 4
		}
		listed := kmsg.ApiVersionsResponseApiKey{ApiKey: key, MinVersion: h.minVersion, MaxVersion: h.maxVersion}
		response.ApiKeys = append(response.ApiKeys, listed)
	}
	return response, nil
}
