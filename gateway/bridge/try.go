package bridge

import (
	"cmp"
	"context"

	"github.com/tandem-mq/tandem/brokermode"
	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/internal/memory"
)

// Try routes and checks a message as a publish would, and stops before the first change.
func (b *Bridge) Try(request *api.TryRequest) (*api.Trial, error) {
	return b.TryContext(context.Background(), request)
}

// TryContext is Try for a caller that may have to wait for memory.
func (b *Bridge) TryContext(ctx context.Context, request *api.TryRequest) (trial *api.Trial, err error) {
	reserved := memory.HoldOf(ctx).Messages().Beside(memory.Routing)
	defer reserved.Release()
	message := request.Message.Batch
	if err := cmp.Or(request.Message.CheckGiven(), checkFields(api.ExchangeMode, message.Uses)); err != nil {
		return nil, err
	}

	err = b.withRetries(reserved, func(meter *memory.Meter) error {
		route, err := b.Router.TryWithin(request.Name, message, meter)
		if err != nil {
			return err
		}
		return b.Store.Do(func(tx *store.Tx) error {
			if _, err := b.Router.Find(request.Name); err != nil {
				return err
			}
			if route == nil || !route.IsCurrent() {
				return errReroute
			}
			trial = route.Explain(tx)
			if refusal := b.refusalOf(tx, route); refusal != nil {
				trial.Refusal = core.AsError(refusal)
			}
			return nil
		})
	})
	return trial, err
}

// refusalOf returns the error that publishing the route's one message would get, or nil.
func (b *Bridge) refusalOf(tx *store.Tx, route *brokermode.Route) error {
	refusal := route.Refusals[0]
	for _, leg := range route.Legs {
		if refusal == nil {
			_, refusal = b.checkLeg(tx, leg, store.Cargo{Batch: &route.Batch, Picked: leg.Records}, nil, &drafts{})
		}
	}
	return refusal
}
