package gateway

import (
	"context"

	"github.com/tandem-mq/tandem/internal/protoapi"
)

// fetchPartitionBytes is what a fetch keeps of each partition: its cursor, its place among the partition's waiters, and
// its result.
const fetchPartitionBytes = 256

func (g *Gateway) declareFetch() { g.declareRouteless("logs.fetch", readsOnly, slowAs(g.fetch)) }

func (g *Gateway) fetch(
	caller protoapi.Caller, request *protoapi.FetchRequest,
) (func(context.Context) (*protoapi.FetchAnswer, error), error) {
	return func(ctx context.Context) (*protoapi.FetchAnswer, error) {
		return g.bridge.Logs.Fetch(ctx, request, caller.CheckConsume)
	}, nil
}
