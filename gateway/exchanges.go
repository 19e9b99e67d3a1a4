package gateway

import (
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/gateway/access"
)

func (g *Gateway) declareExchanges() {
	router := g.bridge.Router
	g.declarePublishing("exchanges", api.ExchangeMode)
	g.declare("exchanges.try", "POST /v1/exchanges/{name}/try", access.View,
		"Show where a message would go, and why, without publishing it",
		redacting(async(g.bridge.TryContext), redactTrial))

	putHandler := g.refreshingCaptures(locked(g, router.Put))
	put := g.declare("exchanges.put", "PUT /v1/exchanges/{name}", access.Manage,
		"Create an exchange or replace its settings", putHandler)
	patch := g.declare("exchanges.patch", "PATCH /v1/exchanges/{name}", access.Manage,
		"Change some of an exchange's settings", patching(putHandler))
	alsoIf(mayCapture, put, patch)

	g.declare("exchanges.get", "GET /v1/exchanges/{name}", access.View, "Show an exchange's settings and counts",
		locked(g, func(_ *store.Tx, request *api.Target) (*api.Exchange, error) {
			x, err := router.Find(request.Name)
			if err != nil {
				return nil, err
			}
			return new(x.Describe()), nil
		}))
	g.declare("exchanges.delete", "DELETE /v1/exchanges/{name}", access.Manage, "Delete an exchange and its bindings",
		g.refreshingCaptures(locked(g, g.bridge.DeleteExchange)))
	g.declare("exchanges.list", "GET /v1/exchanges", access.View, "List the exchanges",
		locked(g, func(_ *store.Tx, request *api.ListRequest) (*api.List[api.Exchange], error) {
			return router.List(request), nil
		}))
}

func (g *Gateway) declareBindings() {
	router := g.bridge.Router
	const binding = " /v1/exchanges/{name}/bindings/{binding}"
	bind := lockedFor(g, func(tx *store.Tx, caller *access.Caller, edit *api.BindingEdit) (*api.Binding, error) {
		if err := g.mayBind(tx, caller, edit); err != nil {
			return nil, err
		}
		return g.bridge.Bind(tx, edit)
	})
	g.declare("bindings.put", "PUT"+binding, access.Manage, "Create a binding or replace its settings", bind)
	g.declare("bindings.patch", "PATCH"+binding, access.Manage, "Change some of a binding's settings", patching(bind))
	g.declare("bindings.get", "GET"+binding, access.View, "Show a binding's settings and counts",
		redacting(locked(g, router.GetBinding), redactBinding))
	g.declare("bindings.delete", "DELETE"+binding, access.Manage, "Delete a binding", locked(g, router.DeleteBinding))
	g.declare("bindings.list", "GET /v1/exchanges/{name}/bindings", access.View, "List an exchange's bindings",
		redacting(locked(g, router.ListBindings), inEach(redactBinding)))
}
