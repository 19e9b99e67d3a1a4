package kafka

import (
	"context"
	"errors"
	"os"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/gateway/load"
	"github.com/tandem-mq/tandem/internal/memory"
)

// output is the answerer's state.
type output struct {
	// unsent has the small responses that wait for the next, so that all that one sync releases go in one write. It
	// is nil if there are none.
	unsent *[]byte
	// written is when the last write began.
	written time.Time
	// isMute is set once a response has been left out or cut short. The client would take a later one for it.
	isMute bool
	// afterAnswer is what the current request's finisher wants run.
	afterAnswer []func()
}

type holdsBackKey struct{}

// mayHoldBack reports whether ctx is that of a finisher that the answerer runs while it may have unsent responses.
func mayHoldBack(ctx context.Context) bool { return ctx.Value(holdsBackKey{}) != nil }

// answerAll finishes the queued requests in order, until the reader has closed the queue.
func (s *session) answerAll() {
	ctx, hold := memory.NewHold(s.ctx)
	// What has started is stored whether or not anybody waits for it.
	lasting := context.WithValue(context.WithoutCancel(ctx), holdsBackKey{}, true)
	for e := range s.backlog.queue {
		var err error
		if e.hasStarted {
			err = s.guard(func() error { return s.answer(lasting, e) })
		} else {
			s.flush()
			err = s.guard(func() error { return s.answer(ctx, e) })
		}
		hold.Release()
		s.release(e)

		if err != nil {
			s.flush()
			s.output.isMute = true
			s.fail(err)
		}
		s.backlog.remove(e)
		if len(s.backlog.queue) == 0 {
			s.flush()
		}
	}
}

// answer finishes a request, and sends its response or adds it to those that are unsent.
func (s *session) answer(ctx context.Context, e *exchange) error {
	defer s.runAfterAnswer()
	s.clientID = e.clientID
	response, err := e.finish(ctx)
	if err != nil || response == nil || s.output.isMute {
		return err
	}

	size := responseBytes(response)
	if size > memory.SmallBytes {
		s.flush()
		s.sendLarge(e, response, size)
		return nil
	}
	if s.output.unsent == nil {
		s.output.unsent = s.protocol.buffers.get(size)
	}
	*s.output.unsent = e.appendResponse(*s.output.unsent, response)
	if len(*s.output.unsent) > memory.SmallBytes {
		s.flush()
	}
	return nil
}

func (s *session) runAfterAnswer() {
	for _, step := range s.output.afterAnswer {
		step()
	}
	clear(s.output.afterAnswer)
	s.output.afterAnswer = s.output.afterAnswer[:0]
}

// sendLarge waits for memory to encode a response in, and writes it.
func (s *session) sendLarge(e *exchange, response kmsg.Response, size int) {
	sending := s.gateway.Load.Answers.Reserve(s.client, size, bufferBytes(size)-size)
	defer sending.End()
	buffer := s.protocol.buffers.get(size)
	defer s.protocol.buffers.put(buffer)
	*buffer = e.appendResponse(*buffer, response)
	s.runAfterAnswer()
	s.write(sending, *buffer)
}

// flush writes the unsent responses. It is called before anything that may wait.
func (s *session) flush() {
	unsent := s.output.unsent
	if unsent == nil {
		return
	}
	s.output.unsent = nil
	s.write(nil, *unsent)
	s.protocol.buffers.put(unsent)
}

// write sends whole frames. If that fails it ends the connection. sending is nil for small ones.
func (s *session) write(sending *load.Sending, frames []byte) {
	if s.output.isMute {
		return
	}
	s.output.written = time.Now()
	_ = s.socket.SetWriteDeadline(s.output.written.Add(s.gateway.Limits().ClientTimeout)) // or the write fails too
	s.client.BeginWrite()
	err := sending.Write(s.conn, frames)
	s.client.EndWrite()

	s.output.isMute = err != nil
	if errors.Is(err, os.ErrDeadlineExceeded) {
		s.fail(core.Errorf(core.Invalid, "the client does not read its responses; check it, or raise --client-timeout"))
		s.cutOff()
	}
}

// responseBytes is about the size of an encoded response, and rarely less.
func responseBytes(response kmsg.Response) int {
	const framing = 128
	size := framing
	switch response := response.(type) {
	case *kmsg.ProduceResponse:
		for i := range response.Topics {
			topic := &response.Topics[i]
			size += framing + len(topic.Topic)
			for j := range topic.Partitions {
				size += framing/2 + lengthOf(topic.Partitions[j].ErrorMessage)
			}
		}
	case *kmsg.MetadataResponse:
		// A partition has a few numbers, and two lists of the brokers.
		partitionBytes := framing/4 + 2*4*max(len(response.Brokers), 1)
		size += memory.SizeOf(response.Brokers)
		for i := range response.Topics {
			topic := &response.Topics[i]
			size += framing/2 + lengthOf(topic.Topic) + partitionBytes*len(topic.Partitions)
		}
	case *kmsg.FetchResponse:
		for i := range response.Topics {
			topic := &response.Topics[i]
			size += framing + len(topic.Topic)
			for j := range topic.Partitions {
				size += framing/2 + len(topic.Partitions[j].RecordBatches)
			}
		}
	default:
		size += memory.SizeOf(response)
	}
	return size
}

func lengthOf(text *string) int {
	if text == nil {
		return 0
	}
	return len(*text)
}
