package system

import (
	"bytes"
	"context"
	"fmt"

	"github.com/coder/websocket"

	"github.com/tandem-mq/tandem/bench"
)

// Tandem's other protocols. They only publish; the Go client reads back.
var (
	TandemNATS = throughProtocol("tandem-nats", "nats.go, with the code that publishes to JetStream",
		(*tandemServer).natsProducer)
	TandemWebSocket = throughProtocol("tandem-websocket", "A JSON frame for each publish",
		(*tandemServer).socketProducer)
)

// openProducer connects a producer that publishes with an operation to the log or queue of that name.
type openProducer func(t *tandemServer, ctx context.Context, operation, name string) (bench.Producer, error)

// throughProtocol is a system whose producers come from open.
func throughProtocol(system, driven string, open openProducer) System {
	return onTandem(system, driven, func(_ context.Context, t *tandemServer) (bench.Driver, error) {
		return driverFunc(func(ctx context.Context, name string, queue bool) (bench.Stream, error) {
			stream, err := t.create(ctx, name, queue)
			return streamWithProducer{stream, func(ctx context.Context) (bench.Producer, error) {
				return open(t, ctx, collection(queue)+".publish", name)
			}}, err
		}), nil
	})
}

func (t *tandemServer) natsProducer(_ context.Context, operation, name string) (bench.Producer, error) {
	js, err := connectNATS(t.natsURL, &t.closers)
	if err != nil {
		return nil, err
	}
	return newNATSProducer(js.Conn(), "tandem."+operation+"."+name, pipelined)
}

// socket is a WebSocket with one request in flight.
type socket struct {
	conn   *websocket.Conn
	answer bytes.Buffer
}

func (t *tandemServer) dialSocket(ctx context.Context) (*socket, error) {
	conn, _, err := websocket.Dial(ctx, t.Client.Server()+"/v1/ws", nil) //nolint:bodyclose // Dial owns the body.
	if err != nil {
		return nil, err
	}
	t.onClose(func() { _ = conn.CloseNow() })
	return &socket{conn: conn}, nil
}

// request takes no context, since the library would watch it anew for each frame. It ends with the server.
func (s *socket) request(frame []byte) error {
	if err := s.conn.Write(context.Background(), websocket.MessageText, frame); err != nil {
		return err
	}
	_, reader, err := s.conn.Reader(context.Background())
	if err != nil {
		return err
	}
	s.answer.Reset()
	_, err = s.answer.ReadFrom(reader)
	if err == nil && !bytes.Contains(s.answer.Bytes(), []byte(`"result":`)) {
		return fmt.Errorf("a request was answered with %s", &s.answer)
	}
	return err
}

func (t *tandemServer) socketProducer(ctx context.Context, operation, name string) (bench.Producer, error) {
	socket, err := t.dialSocket(ctx)
	frame := fmt.Appendf(nil, `{"ref":1,"op":%q,"name":%q,"message":{"text":"`, operation, name)
	head := len(frame)
	return oneByOne(func(_ context.Context, body []byte) error {
		frame = append(append(frame[:head], body...), `"}}`...)
		return socket.request(frame)
	}), err
}
