package ws

import (
	"context"
	"io"
	"sync"
	"time"

	"github.com/coder/websocket"

	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/gateway"
)

// These two are about the network, so they run on the machine's clock.
const (
	// writeTimeout is how long a client may leave one frame unread.
	writeTimeout = 2 * time.Minute
	// farewellTimeout is how long an ending socket may take over its last answers.
	farewellTimeout = 3 * time.Second
	// A frame past the request limit gets an error; one this many times larger closes the socket.
	oversizeFactor = 4
)

// socket is one connection. Nothing is queued for a client: whoever has a frame
// for it blocks until the client reads, so a slow one holds back only itself.
type socket struct {
	door *Door
	conn *websocket.Conn
	ctx  context.Context

	// intake guards the pipeline's input against its closing.
	intake   sync.Mutex
	closed   bool
	pipeline *gateway.Pipeline

	writing sync.Mutex

	mu            sync.Mutex
	subscriptions map[api.Ref]*subscription
	pumps         sync.WaitGroup
}

func (s *socket) run(cancel context.CancelFunc) {
	go func() {
		defer cancel()
		s.readLoop()
	}()
	<-s.ctx.Done()
	cutOff := time.AfterFunc(farewellTimeout, func() { _ = s.conn.CloseNow() })
	defer cutOff.Stop()
	s.intake.Lock()
	s.closed = true
	s.intake.Unlock()
	s.pipeline.Close()
	s.pumps.Wait()
	_ = s.conn.Close(websocket.StatusGoingAway, "the server is shutting down") // unless the client went first
}

func (s *socket) readLoop() {
	limit := s.door.gateway.Limits().RequestBytes
	s.conn.SetReadLimit(oversizeFactor * int64(limit))
	for {
		// Ending a read through its context would close the socket before the last answers.
		_, reader, err := s.conn.Reader(context.Background())
		if err != nil {
			return
		}
		frame, err := io.ReadAll(io.LimitReader(reader, int64(limit)+1))
		if err == nil && len(frame) > limit {
			_, err = io.Copy(io.Discard, reader)
		}
		if err != nil {
			return
		}
		s.intake.Lock()
		if !s.closed {
			s.handle(frame)
		}
		s.intake.Unlock()
	}
}

// send encodes only once it may write, so waiting frames cost no memory.
func (s *socket) send(encode func(dst []byte) []byte) {
	s.writing.Lock()
	defer s.writing.Unlock()
	buffer := s.door.buffers.Get()
	defer s.door.buffers.Put(buffer)
	*buffer = encode(*buffer)
	ctx, cancel := context.WithTimeout(context.Background(), writeTimeout)
	defer cancel()
	if err := s.conn.Write(ctx, websocket.MessageText, *buffer); err != nil {
		_ = s.conn.CloseNow() // which ends the read loop, and so everything else
	}
}

// reply answers the request that has that ref.
func (s *socket) reply(ref api.Ref, answer any, err error) {
	s.send(func(dst []byte) []byte {
		if err == nil {
			var out []byte
			if out, err = api.AppendJSON(append(append(append(dst, `{"ref":`...), ref...), `,"result":`...), answer); err == nil {
				return append(out, '}')
			}
		}
		return appendFailure(dst, "ref", ref, err)
	})
}

// appendFailure writes {"ref":1,"error":{...}}, or the same with "sub".
func appendFailure(dst []byte, name string, ref api.Ref, err error) []byte {
	dst = append(append(append(append(dst, `{"`...), name...), `":`...), ref...)
	opening := len(dst)
	dst = api.AppendError(dst, err)
	dst[opening] = ','
	return dst
}
