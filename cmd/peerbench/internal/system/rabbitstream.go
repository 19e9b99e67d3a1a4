package system

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rabbitmq/rabbitmq-stream-go-client/pkg/amqp"
	"github.com/rabbitmq/rabbitmq-stream-go-client/pkg/message"
	"github.com/rabbitmq/rabbitmq-stream-go-client/pkg/stream"

	"github.com/tandem-mq/tandem/bench"
)

// RabbitStream is a RabbitMQ stream over its own protocol.
var RabbitStream = System{
	Name:     "rabbitmq-stream",
	Needs:    NeedsRabbitMQ,
	Syncs:    "Nothing; it leaves that to the operating system",
	Unsynced: true,
	Driven: "The stream protocol's Go client: a connection each, BatchSend with a batch as one sub-entry, " +
		"confirms awaited by the batch",
	start: func(ctx context.Context, r *Running) error {
		_, url, err := startRabbitMQ(ctx, r)
		if err != nil {
			return err
		}
		// The client logs an error for most connections that it closes.
		log.SetOutput(io.Discard)
		// -1 leaves the sockets' buffers to the system. With the client's own 8 KiB a delivery stalls.
		options := stream.NewEnvironmentOptions().SetUri(url).SetReadBuffer(-1).SetWriteBuffer(-1)
		environment, err := stream.NewEnvironment(options)
		if err != nil {
			return err
		}
		r.onClose(func() { _ = environment.Close() })
		r.Driver = driverFunc(func(_ context.Context, name string, queue bool) (bench.Stream, error) {
			if queue {
				return nil, errors.New("a stream has no acks; use a quorum queue")
			}
			err := environment.DeclareStream(name, stream.NewStreamOptions())
			return &rabbitStream{environment: environment, name: name}, err
		})
		return nil
	},
}

// subEntryMessages lets the server store a whole batch as one entry, which its makers advise for throughput.
const subEntryMessages = 500

type rabbitStream struct {
	environment *stream.Environment
	name        string
	closers
}

func (s *rabbitStream) Producer(context.Context) (bench.Producer, error) {
	producer, err := s.environment.NewProducer(s.name, stream.NewProducerOptions().SetSubEntrySize(subEntryMessages))
	if err != nil {
		return nil, err
	}
	s.onClose(func() { _ = producer.Close() })
	confirms, outcomes := producer.NotifyPublishConfirmation(), make(chan []*stream.ConfirmationStatus, maxAnswers)
	// The client cannot close a producer whose confirms nobody takes.
	go func() {
		for statuses := range confirms {
			outcomes <- statuses
		}
	}()
	var batch []message.StreamMessage
	return producerFunc(func(ctx context.Context, bodies [][]byte) error {
		batch = batch[:0]
		for _, body := range bodies {
			batch = append(batch, amqp.NewMessage(body))
		}
		if err := producer.BatchSend(batch); err != nil {
			return err
		}
		for awaited := len(batch); awaited > 0; {
			select {
			case statuses := <-outcomes:
				for _, status := range statuses {
					if !status.IsConfirmed() {
						return fmt.Errorf("a publish was not confirmed: %w", status.GetError())
					}
				}
				awaited -= len(statuses)
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		return nil
	}), nil
}

func (s *rabbitStream) subscribe(from stream.OffsetSpecification, handle stream.MessagesHandler) error {
	consumer, err := s.environment.NewConsumer(s.name, handle, stream.NewConsumerOptions().SetOffset(from))
	if err == nil {
		s.onClose(func() { _ = consumer.Close() })
	}
	return err
}

func (s *rabbitStream) Consumer(_ context.Context, batch int) (bench.Consumer, error) {
	arrivals, ended := make(chan []byte, batch), make(chan struct{})
	err := s.subscribe(stream.OffsetSpecification{}.First(), func(_ stream.ConsumerContext, m *amqp.Message) {
		push(arrivals, m.GetData(), ended)
	})
	s.onClose(func() { close(ended) })
	return &pushConsumer[[]byte]{arrivals: arrivals, batch: batch, body: func(body []byte) []byte { return body }}, err
}

// Len reads the last chunk, since the protocol tells only where that begins.
func (s *rabbitStream) Len(context.Context) (int, error) {
	var end atomic.Int64
	err := s.subscribe(stream.OffsetSpecification{}.Last(), func(at stream.ConsumerContext, _ *amqp.Message) {
		end.Store(at.Consumer.GetOffset() + 1)
	})
	time.Sleep(settleTime)
	return int(end.Load()), err
}

func (s *rabbitStream) Delete(context.Context) error {
	// Each takes a while to close.
	var closing sync.WaitGroup
	for _, end := range s.closers {
		closing.Go(end)
	}
	closing.Wait()
	return s.environment.DeleteStream(s.name)
}
