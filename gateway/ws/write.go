package ws

import (
	"context"
	"errors"
	"time"

	"github.com/coder/websocket"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/gateway/load"
	"github.com/tandem-mq/tandem/gateway/monitor"
)

// lockWriting takes s.writing. While it waits, it counts the answer's messages as unsent, since they stay in memory.
func (s *socket) lockWriting(answer any) {
	if s.writing.TryLock() {
		return
	}
	answers := s.protocol.gateway.Load.Answers
	bytes := load.SizeOf(answer)
	answers.CountUnsent(bytes)
	s.writing.Lock()
	answers.CountUnsent(-bytes)
}

// send writes one frame. It encodes only once it holds s.writing, so that waiting answers take no buffers. answer is
// what encode will write, and is used to reserve memory.
func (s *socket) send(answer any, encode func(dst []byte) []byte) {
	s.lockWriting(answer)
	defer s.writing.Unlock()
	sending := s.protocol.gateway.Load.Answers.Reserve(s.client, load.JSONSize(answer), 0)
	defer sending.End()
	buffer := s.protocol.buffers.Get()
	defer s.protocol.buffers.Put(buffer)
	*buffer = encode(sending.Grow(*buffer))

	if err := s.write(sending, *buffer); err != nil {
		s.cutOff()
		return
	}
	s.idle.Reset(s.idleAfter)
}

func (s *socket) write(sending *load.Sending, data []byte) error {
	// Reusing one timer costs a fraction of making a context with a deadline for each write.
	if s.writeTimer == nil {
		s.writeTimer = time.AfterFunc(s.limits.ClientTimeout, s.cutOff)
	} else {
		s.writeTimer.Reset(s.limits.ClientTimeout)
	}
	defer s.writeTimer.Stop()
	s.client.BeginWrite()
	defer s.client.EndWrite()

	ctx := context.Background()
	if len(data) <= core.DeliveryBytes || sending == nil {
		return s.conn.Write(ctx, websocket.MessageText, data)
	}
	w, err := s.conn.Writer(ctx, websocket.MessageText)
	if err != nil {
		return err
	}
	return errors.Join(sending.Write(w, data), w.Close())
}

// reply answers the request that has that ref.
func (s *socket) reply(ref api.Ref, answer any, err error) {
	s.protocol.gateway.Counters.CountFailure(monitor.WebSocket, err)
	if err != nil {
		answer = nil
	}
	s.send(answer, func(dst []byte) []byte {
		if err != nil {
			return appendFailure(dst, "ref", ref, err)
		}
		out := dst
		out = append(out, `{"ref":`...)
		out = append(out, ref...)
		out = append(out, `,"result":`...)
		out, encodeErr := api.AppendJSON(out, answer)
		if encodeErr != nil {
			return appendFailure(dst, "ref", ref, encodeErr)
		}
		return append(out, '}')
	})
}

// appendFailure writes {"ref":1,"error":{...}}, or the same with "sub".
func appendFailure(dst []byte, name string, ref api.Ref, err error) []byte {
	dst = append(dst, `{"`...)
	dst = append(dst, name...)
	dst = append(dst, `":`...)
	dst = append(dst, ref...)

	// AppendError writes {"error":{...}}. A comma in place of its opening brace joins the two objects.
	opening := len(dst)
	dst = api.AppendError(dst, err)
	dst[opening] = ','
	return dst
}
