package gateway

import (
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/gateway/access"
	"github.com/tandem-mq/tandem/internal/memory"
)

func (g *Gateway) declareTransactions() {
	const one = " /v1/transactions/{name}"
	b := g.bridge

	run := g.declare("transactions.run", "POST /v1/transactions", access.Publish,
		"Ack, nack, commit and publish, all or nothing; or prepare to",
		routing[api.TransactionRequest, api.Transaction](g, g.transact))
	onlyIf(mayTransact, run)

	commit := g.declare("transactions.commit", "POST"+one+"/commit", access.Publish,
		"Commit a prepared transaction", g.resolving(api.Committed))
	rollback := g.declare("transactions.rollback", "POST"+one+"/rollback", access.Publish,
		"Roll a prepared transaction back, or bar an id", g.resolving(api.RolledBack))
	onlyIf(mayResolve, commit, rollback)

	get := g.declare("transactions.get", "GET"+one, access.View,
		"Show a transaction's state", locked(g, b.GetTransaction))
	onlyIf(mayGetTransaction, get)
	for _, op := range []*Operation{commit, rollback, get} {
		op.TakesID = true
	}

	list := g.declare("transactions.list", "GET /v1/transactions", access.View,
		"List the prepared transactions", locked(g, b.ListTransactions))
	onlyIf(mayListTransactions, list)
}

func (g *Gateway) transact(request *api.TransactionRequest, reserved *memory.Reservation) Call {
	done, err := g.bridge.TransactWithin(request, reserved)
	return Call{ticket: done.Ticket, answer: done.Answer, err: err, onDurable: done.Announce}
}

// resolving returns the handler that ends a prepared transaction in the given state.
func (g *Gateway) resolving(state string) handler {
	resolve := func(target *api.TransactionTarget, reserved *memory.Reservation) Call {
		answer, err := g.bridge.ResolveWithin(target, state, reserved)
		return Call{answer: answer, err: err}
	}
	return routing[api.TransactionTarget, api.Transaction](g, resolve)
}
