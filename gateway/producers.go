package gateway

import (
	"slices"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/gateway/access"
	"github.com/tandem-mq/tandem/internal/memory"
	"github.com/tandem-mq/tandem/internal/protoapi"
)

func (g *Gateway) declareProducers() {
	coordinator := g.bridge.Producers
	produce := g.declareRouteless("logs.produce", atMostOnce,
		reservingItself(handleFor[protoapi.ProduceRequest, protoapi.ProduceAnswer](g.produce)))
	resendIf(produce, isIdempotent)

	// Each transaction calls these, so they do not reserve the worst case for their answers.
	g.declareRouteless("producers.init", repeatable, reservingItself(lockedFor(g, g.initProducer)))
	g.declareRouteless("producers.add_group", repeatable, reservingItself(lockedAs(g, coordinator.AddGroup)))
	g.declareRouteless("producers.end", repeatable, reservingItself(lockedAs(g, coordinator.End)))
	g.declareRouteless("producers.add_partitions", repeatable,
		reservingErrors(g, lockedAs(g, coordinator.AddPartitions), func(request *protoapi.AddPartitionsRequest) int {
			return len(request.Logs)
		}))
	g.declareRouteless("producers.stage_offsets", repeatable,
		reservingErrors(g, lockedAs(g, coordinator.StageOffsets), func(request *protoapi.StageOffsetsRequest) int {
			return len(request.Commit.Offsets)
		}))

	g.declareRouteless("producers.list_transactions", readsOnly, lockedAs(g, coordinator.List))
	g.declareRouteless("producers.describe_transactions", readsOnly, lockedAs(g, coordinator.Describe))
	g.declareRouteless("producers.describe", readsOnly, slowAs(coordinator.DescribeProducers))
}

// reservingItself keeps the worst case from being reserved for each of a handler's answers.
func reservingItself(h handler) handler {
	h.reserves = true
	return h
}

// reservingErrors is for an answer that is small unless many parts of the request fail. count says how many errors it
// may have.
func reservingErrors[R any](g *Gateway, h handler, count func(*R) int) handler {
	const errorBytes = 512
	start := h.start
	h.start = func(caller *access.Caller, request any) Call {
		reserved := g.Load.Memory.Reservation(memory.Results, g.Token(caller))
		if err := reserved.AwaitBriefly(errorBytes * count(request.(*R))); err != nil {
			return Failed(err)
		}
		call := start(caller, request)
		call.memory = reserved
		return call
	}
	return reservingItself(h)
}

func (g *Gateway) produce(caller *access.Caller, request *protoapi.ProduceRequest) Call {
	reserved := g.Load.Memory.Reservation(memory.Routing, g.Token(caller))
	answer, ticket, err := g.bridge.Logs.Produce(permissions{caller}, request, g.bridge.Producers, reserved)
	call := Call{ticket: ticket, answer: answer, err: err}
	if reserved.Bytes() > 0 {
		call.memory = reserved
		call.onDurable = func() { reserved.Set(min(reserved.Bytes(), memory.SizeOf(answer))) }
	}
	return call
}

func isIdempotent(request *protoapi.ProduceRequest) bool {
	isPlain := func(batch protoapi.ProduceBatch) bool { return batch.Producer.ID < 0 }
	return !slices.ContainsFunc(request.Batches, isPlain)
}

func (g *Gateway) initProducer(
	tx *store.Tx, caller *access.Caller, request *protoapi.InitProducerRequest,
) (*protoapi.Producer, error) {
	// A transaction may commit offsets and nothing else.
	if !caller.MayAny(access.Publish) && !caller.MayAny(access.Consume) {
		return nil, core.Errorf(core.Forbidden,
			"token %q may neither publish nor consume anything; ask the admin to allow it", caller.Self().Name)
	}
	isToken := func(name string) bool {
		_, err := g.Tokens.Get(tx, &api.Target{Name: name})
		return name == access.AdminName || err == nil && !g.Tokens.IsOpen()
	}
	return g.bridge.Producers.Init(tx, permissions{caller}, request, isToken)
}
