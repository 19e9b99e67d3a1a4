package gateway

import "github.com/tandem-mq/tandem/core/api"

func (g *Gateway) declareTransactions() {
	const one = " /v1/transactions/{name}"
	b := g.bridge
	resolve := func(state string) handler {
		return inLine(func(target *api.TransactionTarget) (*api.Transaction, error) { return b.Resolve(target, state) })
	}
	g.declare("transactions.run", "POST /v1/transactions", Publish, "Ack, nack, commit and publish, all or nothing; or prepare to",
		handle[api.TransactionRequest, api.Transaction](func(request *api.TransactionRequest) Call {
			done, err := b.Transact(request)
			return Call{ticket: done.Ticket, answer: done.Answer, err: err, then: done.Announce}
		}))
	for _, op := range []*Operation{
		g.declare("transactions.commit", "POST"+one+"/commit", Publish, "Commit a prepared transaction", resolve(api.Committed)),
		g.declare("transactions.rollback", "POST"+one+"/rollback", Publish, "Roll a prepared transaction back, or bar an id", resolve(api.RolledBack)),
		g.declare("transactions.get", "GET"+one, View, "Show a transaction's state", inTurn(g, b.GetTransaction)),
	} {
		op.TakesID = true
	}
	g.declare("transactions.list", "GET /v1/transactions", View, "List the prepared transactions", inTurn(g, b.ListTransactions))
}

func (g *Gateway) declareFeeds() {
	b := g.bridge
	put := inLine(b.PutFeed)
	g.declare("feeds.put", "PUT /v1/feeds/{name}", Manage, "Create a feed or replace its settings", put)
	g.declare("feeds.patch", "PATCH /v1/feeds/{name}", Manage, "Change some of a feed's settings", patching(put))
	g.declare("feeds.get", "GET /v1/feeds/{name}", View, "Show a feed's settings and progress", inTurn(g, b.GetFeed))
	g.declare("feeds.delete", "DELETE /v1/feeds/{name}", Manage, "Stop a feed and forget its progress", inTurn(g, b.DeleteFeed))
	g.declare("feeds.list", "GET /v1/feeds", View, "List the feeds", inTurn(g, b.ListFeeds))
}
