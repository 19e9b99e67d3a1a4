package gateway

import (
	"context"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/gateway/access"
	"github.com/tandem-mq/tandem/gateway/load"
	"github.com/tandem-mq/tandem/internal/memory"
	"github.com/tandem-mq/tandem/internal/protoapi"
)

// fetchPartitionBytes is what a fetch keeps of each partition: its cursor, its place among the partition's waiters,
// and its part of the request and of the answer, in the protocol's form too.
const fetchPartitionBytes = 512

func (g *Gateway) declareFetch() { g.declareRouteless("logs.fetch", readsOnly, slowAs(g.fetch)) }

func (g *Gateway) fetch(
	caller protoapi.Caller, request *protoapi.FetchRequest,
) (func(context.Context) (*protoapi.FetchAnswer, error), error) {
	return func(ctx context.Context) (*protoapi.FetchAnswer, error) {
		return g.bridge.Logs.Fetch(ctx, request, caller.CheckConsume)
	}, nil
}

// reserveFetch is reserveWaiting for a fetch. One that does not wait has as much state, and may wait for memory.
func (g *Gateway) reserveFetch(caller *access.Caller, request *protoapi.FetchRequest) (*memory.Reservation, error) {
	bytes := load.WaiterBytes + fetchPartitionBytes*len(request.Partitions) + memory.SizeOf(request.Logs)
	reserved := g.Load.Memory.Reservation(memory.Waiting, g.Token(caller))
	if !reserved.Cover(bytes) {
		return nil, core.Errorf(core.Busy, "subscriptions, long polls and fetches fill the server's memory; "+
			"end some, fetch fewer partitions, or raise --max-memory")
	}
	return reserved, nil
}
