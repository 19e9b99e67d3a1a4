package system

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/rabbitmq/amqp091-go"

	"github.com/tandem-mq/tandem/bench"
)

// Quorum is a RabbitMQ quorum queue. It stands in for a log too, which can then be read once.
var Quorum = System{
	Name:   "rabbitmq-quorum",
	Needs:  NeedsRabbitMQ,
	Syncs:  "Each publish before its confirm, in groups. Acks are not confirmed",
	Driven: "amqp091-go: a connection each, confirms awaited by the batch, a prefetch of 300, one ack for many",
	start: func(ctx context.Context, r *Running) error {
		url, _, err := startRabbitMQ(ctx, r)
		r.Driver = driverFunc(func(_ context.Context, name string, queue bool) (bench.Stream, error) {
			q := &quorumQueue{url: url, name: name, asLog: !queue}
			return q, q.administer(func(channel *amqp091.Channel) error {
				arguments := amqp091.Table{amqp091.QueueTypeArg: amqp091.QueueTypeQuorum}
				_, err := channel.QueueDeclare(name, true, false, false, false, arguments)
				return err
			})
		})
		return err
	},
}

// maxPrefetch is the most that a quorum queue grants.
const maxPrefetch = 2000

type quorumQueue struct {
	url, name string
	asLog     bool
	acked     atomic.Int64
	closers
}

func (q *quorumQueue) open(owner *closers) (*amqp091.Channel, error) {
	conn, err := amqp091.Dial(q.url)
	if err != nil {
		return nil, err
	}
	owner.onClose(func() { _ = conn.CloseDeadline(time.Now().Add(5 * time.Second)) })
	return conn.Channel()
}

func (q *quorumQueue) administer(do func(*amqp091.Channel) error) error {
	var own closers
	defer own.closeAll()
	channel, err := q.open(&own)
	if err != nil {
		return err
	}
	return do(channel)
}

func (q *quorumQueue) Producer(context.Context) (bench.Producer, error) {
	channel, err := q.open(&q.closers)
	if err != nil {
		return nil, err
	}
	confirms := channel.NotifyPublish(make(chan amqp091.Confirmation, maxAnswers))
	return producerFunc(func(ctx context.Context, bodies [][]byte) error {
		for _, body := range bodies {
			message := amqp091.Publishing{DeliveryMode: amqp091.Persistent, Body: body}
			if err := channel.Publish("", q.name, false, false, message); err != nil {
				return err
			}
		}
		for range bodies {
			select {
			case confirm := <-confirms:
				if !confirm.Ack {
					return errors.New("a publish was not confirmed")
				}
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		return nil
	}), channel.Confirm(false)
}

func (q *quorumQueue) Consumer(_ context.Context, batch int) (bench.Consumer, error) {
	channel, err := q.open(&q.closers)
	if err != nil {
		return nil, err
	}
	prefetch := min(prefetchBatches*batch, maxPrefetch)
	if err := channel.Qos(prefetch, 0, false); err != nil {
		return nil, err
	}
	deliveries, err := channel.Consume(q.name, "", false, false, false, false, nil)
	if err != nil {
		return nil, err
	}
	// The client's channel has no buffer, so batches could not form on it.
	arrivals := make(chan *amqp091.Delivery, prefetch)
	go func() {
		defer close(arrivals)
		for delivery := range deliveries {
			arrivals <- &delivery
		}
	}()
	return &pushConsumer[*amqp091.Delivery]{
		arrivals: arrivals, batch: batch,
		body: func(delivery *amqp091.Delivery) []byte { return delivery.Body },
		ack: func(_ context.Context, held []*amqp091.Delivery) error {
			q.acked.Add(int64(len(held)))
			return held[len(held)-1].Ack(true)
		},
	}, nil
}

// Len first closes the consumers, since AMQP counts only the messages that none of them holds.
func (q *quorumQueue) Len(context.Context) (held int, err error) {
	// Acks are not confirmed, and those still on their way would be lost with the connection.
	time.Sleep(settleTime)
	q.closeAll()
	time.Sleep(settleTime)
	err = q.administer(func(channel *amqp091.Channel) error {
		queue, err := channel.QueueDeclarePassive(q.name, true, false, false, false, nil)
		held = queue.Messages
		return err
	})
	if q.asLog {
		held += int(q.acked.Load())
	}
	return held, err
}

func (q *quorumQueue) Delete(context.Context) error {
	q.closeAll()
	return q.administer(func(channel *amqp091.Channel) error {
		_, err := channel.QueueDelete(q.name, false, false, false)
		return err
	})
}
