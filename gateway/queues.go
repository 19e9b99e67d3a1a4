package gateway

import (
	"context"

	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/gateway/access"
)

func (g *Gateway) declareQueues() {
	queues := g.bridge.Queues
	g.declarePublishing("queues", api.QueueMode)

	receive := g.declare("queues.receive", "POST /v1/queues/{name}/receive", access.Consume,
		"Lease messages", slow(g.receive))
	resendIf(receive, func(request *api.ReceiveRequest) bool { return len(request.Ack) == 0 })
	ack := g.declare("queues.ack", "POST /v1/queues/{name}/ack", access.Consume,
		"Remove messages for good", locked(g, queues.Ack))
	nack := g.declare("queues.nack", "POST /v1/queues/{name}/nack", access.Consume,
		"Give messages back, or give up on them", locked(g, queues.Nack))
	extend := g.declare("queues.extend", "POST /v1/queues/{name}/extend", access.Consume,
		"Start leases afresh", locked(g, queues.Extend))
	for _, op := range []*Operation{receive, ack, nack, extend} {
		op.TakesPattern = true
	}

	g.declare("queues.peek", "GET /v1/queues/{name}/messages", access.Consume,
		"Look at messages without leasing them", async(queues.PeekContext))
	purge := g.declare("queues.purge", "POST /v1/queues/{name}/purge", access.Manage,
		"Remove messages by state, filter or seq", async(queues.Purge))
	alsoIf(maySelectForPurge, purge)
	redrive := g.declare("queues.redrive", "POST /v1/queues/{name}/redrive", access.Manage,
		"Make dead messages ready again", async(queues.Redrive))
	alsoIf(maySelect, redrive)

	put := locked(g, queues.Put)
	g.declare("queues.put", "PUT /v1/queues/{name}", access.Manage, "Create a queue or replace its settings", put)
	g.declare("queues.patch", "PATCH /v1/queues/{name}", access.Manage, "Change some of a queue's settings",
		patching(put))
	g.declare("queues.get", "GET /v1/queues/{name}", access.View, "Show a queue's settings and counts",
		locked(g, func(tx *store.Tx, request *api.Target) (*api.Queue, error) {
			q, err := queues.Find(request.Name)
			if err != nil {
				return nil, err
			}
			return new(q.Describe(tx)), nil
		}))
	g.declare("queues.delete", "DELETE /v1/queues/{name}", access.Manage, "Delete a queue and its messages",
		locked(g, g.bridge.DeleteQueue))
	g.declare("queues.list", "GET /v1/queues", access.View, "List the queues",
		locked(g, func(tx *store.Tx, request *api.ListRequest) (*api.List[api.Queue], error) {
			return queues.List(tx, request), nil
		}))
}

func (g *Gateway) receive(request *api.ReceiveRequest) (func(context.Context) (*api.ReceiveAnswer, error), error) {
	return g.bridge.Queues.Receive(request).Finish, nil
}
