package gateway

import (
	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/gateway/access"
	"github.com/tandem-mq/tandem/internal/memory"
)

// declarePublishing declares the two ways to publish. kind is "logs", "queues" or "exchanges".
func (g *Gateway) declarePublishing(kind string, mode api.Mode) {
	publishOne := func(request *api.PublishRequest, reserved *memory.Reservation) Call {
		if err := request.Message.CheckGiven(); err != nil {
			return Failed(err)
		}
		batch := &api.BatchRequest{Target: request.Target, Messages: request.Message.Batch}
		done, err := g.bridge.PublishWithin(mode, batch, reserved)
		answer := &api.OneResult{Results: done.Results}
		return Call{ticket: done.Ticket, answer: answer, err: err, onDurable: done.Announce}
	}
	g.declare(kind+".publish", "POST /v1/"+kind+"/{name}/messages", access.Publish, "Store one message",
		routing[api.PublishRequest, api.OneResult](g, publishOne))

	publishBatch := func(request *api.BatchRequest, reserved *memory.Reservation) Call {
		if request.Messages.Data == nil {
			return Failed(core.Errorf(core.Invalid,
				`"messages" is missing; send a list such as "messages":[{"value":1}]`))
		}
		done, err := g.bridge.PublishWithin(mode, request, reserved)
		// The results are copied: a pointer into done would keep the whole route alive until the answer is written.
		return Call{ticket: done.Ticket, answer: new(done.Results), err: err, onDurable: done.Announce}
	}
	g.declare(kind+".batch", "POST /v1/"+kind+"/{name}/batch", access.Publish, "Store many messages, all or none",
		routing[api.BatchRequest, api.Results](g, publishBatch))
}
