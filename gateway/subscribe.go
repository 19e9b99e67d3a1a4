package gateway

import (
	"context"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
)

// Subscription is a stream of deliveries, for a door that has a connection to push them down.
type Subscription struct {
	// From is where a log's subscription starts.
	From api.Position
	// Next waits for the next delivery, and gives the rest of its frame.
	Next func(ctx context.Context) (*api.Push, error)
	// Close follows the last Next.
	Close func()
}

// Subscribe starts a subscription. The call's answer is a *Subscription.
func (g *Gateway) Subscribe(request *api.SubscribeRequest) Call {
	switch {
	case (request.Log == "") == (request.Queue == ""):
		return Failed(core.Errorf(core.Invalid, `a subscription names exactly one of "log" and "queue"`))
	case request.Log != "":
		return g.subscribeToLog(request)
	default:
		return g.subscribeToQueue(request)
	}
}

func (g *Gateway) subscribeToLog(request *api.SubscribeRequest) Call {
	if request.Prefetch != 0 || request.Lease != 0 || request.Consumer != "" {
		return Failed(core.Errorf(core.Invalid, `"prefetch", "lease" and "consumer" are for queues; leave them out for a log`))
	}
	if err := core.CheckName(request.Log); err != nil {
		return Failed(err)
	}
	reader, err := g.bridge.Logs.NewReader(&api.ReadRequest{
		Target: api.Target{Name: request.Log}, From: request.From, Partition: request.Partition,
		Max: g.Limits().Messages, MaxBytes: core.DeliveryBytes,
	})
	if err != nil {
		return Failed(err)
	}
	from, err := reader.Locate()
	return Call{err: err, answer: &Subscription{From: from, Close: func() {}, Next: func(ctx context.Context) (*api.Push, error) {
		answer, err := reader.Read(ctx, store.Forever)
		if err != nil {
			return nil, err
		}
		return &api.Push{Messages: answer.Messages, Next: answer.Next}, nil
	}}}
}

func (g *Gateway) subscribeToQueue(request *api.SubscribeRequest) (call Call) {
	if request.From != "" || request.Partition != nil {
		return Failed(core.Errorf(core.Invalid, `"from" and "partition" are for logs; leave them out for a queue`))
	}
	call.ticket, call.err = g.bridge.Store.Update(func(tx *store.Tx) error {
		inner, err := g.bridge.Queues.Subscribe(tx, &api.ReceiveRequest{
			Target: api.Target{Name: request.Queue}, Max: request.Prefetch, MaxBytes: core.DeliveryBytes,
			Lease: request.Lease, Consumer: request.Consumer,
		})
		call.answer = &Subscription{
			Next: func(ctx context.Context) (*api.Push, error) {
				answer, err := inner.Next(ctx)
				if err != nil {
					return nil, err
				}
				return &api.Push{Messages: answer.Messages}, nil
			},
			Close: func() {
				// If the store has stopped, the leases simply run out after the restart.
				_ = g.bridge.Store.Do(func(tx *store.Tx) error { inner.Close(tx); return nil })
			},
		}
		return err
	})
	return call
}
