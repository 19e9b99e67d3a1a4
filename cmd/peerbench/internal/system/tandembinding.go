package system

import (
	"bytes"
	"context"
	"errors"
	"time"

	"github.com/tandem-mq/tandem/bench"
	"github.com/tandem-mq/tandem/client"
)

// The workload's text is wrapped as JSON. The field that the filter reads comes last, so that the filter has to scan
// the whole body.
const (
	orderHead   = `{"note":"`
	orderTail   = `","total":150}`
	orderFilter = "value.total > 100"
	smallOrder  = `{"total":50}`
)

// Tandem with a queue that is fed through an exchange.
var (
	TandemBinding = throughBinding("tandem-binding",
		"The Go client, with JSON bodies, through an exchange's binding", nil)
	TandemFiltered = throughBinding("tandem-filtered",
		"The same, with the filter `"+orderFilter+"` on the last field of the body", new(orderFilter))
)

func throughBinding(system, driven string, filter *string) System {
	return onTandem(system, driven, func(_ context.Context, t *tandemServer) (bench.Driver, error) {
		return driverFunc(func(ctx context.Context, name string, _ bool) (bench.Stream, error) {
			queue, err := t.CreateQueue(ctx, name)
			bound := boundQueue{queue, t.Client.Exchange(name)}
			if err != nil {
				return nil, err
			}
			if _, err := bound.exchange.Put(ctx, client.ExchangeSettings{}); err != nil {
				return nil, err
			}
			settings := client.BindingSettings{To: client.Destination{Queue: name}, Filter: filter}
			_, err = bound.exchange.Binding("orders").Put(ctx, settings)
			if err == nil && filter != nil {
				// The verifier fails the run if the filter lets this through.
				_, err = bound.exchange.Publish(ctx, &client.Message{Kind: client.JSON, Body: []byte(smallOrder)})
			}
			return bound, err
		}), nil
	})
}

type boundQueue struct {
	bench.Stream
	exchange *client.Exchange
}

func (q boundQueue) Producer(context.Context) (bench.Producer, error) {
	var batch client.Batch
	order := client.Message{Kind: client.JSON, Body: []byte(orderHead)}
	return producerFunc(func(ctx context.Context, bodies [][]byte) error {
		batch.Reset()
		for _, body := range bodies {
			order.Body = append(append(order.Body[:len(orderHead)], body...), orderTail...)
			batch.Add(&order)
		}
		_, err := q.exchange.PublishBatch(ctx, &batch)
		return err
	}), nil
}

func (q boundQueue) Consumer(ctx context.Context, batch int) (bench.Consumer, error) {
	consumer, err := q.Stream.Consumer(ctx, batch)
	return unwrappingConsumer{consumer}, err
}

func (q boundQueue) Delete(ctx context.Context) error {
	return errors.Join(q.exchange.Delete(ctx), q.Stream.Delete(ctx))
}

type unwrappingConsumer struct{ bench.Consumer }

func (u unwrappingConsumer) Fetch(ctx context.Context, wait time.Duration, each func([]byte)) error {
	return u.Consumer.Fetch(ctx, wait, func(order []byte) {
		each(bytes.TrimSuffix(bytes.TrimPrefix(order, []byte(orderHead)), []byte(orderTail)))
	})
}
