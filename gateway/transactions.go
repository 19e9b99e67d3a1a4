package gateway

import (
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/gateway/access"
	"github.com/tandem-mq/tandem/internal/memory"
)

func (g *Gateway) declareTransactions() {
	const one = " /v1/transactions/{name}"
	b := g.bridge
	resolve := func(state string) handler {
		return routing[api.TransactionTarget, api.Transaction](g, func(target *api.TransactionTarget, reserved *memory.Reservation) Call {
			answer, err := b.ResolveWithin(target, state, reserved)
			return Call{answer: answer, err: err}
		})
	}
	onlyIf(mayTransact, g.declare("transactions.run", "POST /v1/transactions", access.Publish, "Ack, nack, commit and publish, all or nothing; or prepare to",
		routing[api.TransactionRequest, api.Transaction](g, func(request *api.TransactionRequest, reserved *memory.Reservation) Call {
			done, err := b.TransactWithin(request, reserved)
			return Call{ticket: done.Ticket, answer: done.Answer, err: err, then: done.Announce}
		})))
	commit := g.declare("transactions.commit", "POST"+one+"/commit", access.Publish, "Commit a prepared transaction", resolve(api.Committed))
	rollback := g.declare("transactions.rollback", "POST"+one+"/rollback", access.Publish, "Roll a prepared transaction back, or bar an id", resolve(api.RolledBack))
	get := g.declare("transactions.get", "GET"+one, access.View, "Show a transaction's state", inTurn(g, b.GetTransaction))
	commit.TakesID, rollback.TakesID, get.TakesID = true, true, true
	onlyIf(mayResolve, commit, rollback)
	onlyIf(func(caller *access.Caller, target *api.TransactionTarget) error {
		target.By = claimantOf(caller, access.View)
		return nil
	}, get)
	onlyIf(func(caller *access.Caller, request *api.TransactionListRequest) error {
		request.By = claimantOf(caller, access.View)
		return nil
	}, g.declare("transactions.list", "GET /v1/transactions", access.View, "List the prepared transactions", inTurn(g, b.ListTransactions)))
}

func (g *Gateway) declareFeeds() {
	b := g.bridge
	put := inLine(b.PutFeed)
	alsoIf(g.mayFeed,
		g.declare("feeds.put", "PUT /v1/feeds/{name}", access.Manage, "Create a feed or replace its settings", put),
		g.declare("feeds.patch", "PATCH /v1/feeds/{name}", access.Manage, "Change some of a feed's settings", patching(put)))
	g.declare("feeds.get", "GET /v1/feeds/{name}", access.View, "Show a feed's settings and progress", concealing(inTurn(g, b.GetFeed), concealInFeed))
	g.declare("feeds.delete", "DELETE /v1/feeds/{name}", access.Manage, "Stop a feed and forget its progress", inTurn(g, b.DeleteFeed))
	g.declare("feeds.list", "GET /v1/feeds", access.View, "List the feeds", concealing(inTurn(g, b.ListFeeds), inEach(concealInFeed)))
}
