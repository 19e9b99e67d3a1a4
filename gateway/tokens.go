package gateway

import (
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/gateway/access"
)

func (g *Gateway) declareTokens() {
	self := g.declare("tokens.self", "GET /v1/token", access.View, "Show what the caller may do",
		handleFor[api.Nothing, api.Self](func(caller *access.Caller, _ *api.Nothing) Call {
			return Call{answer: new(caller.Self())}
		}))
	onlyIf(anyToken, self)
	self.local = true

	put := locked(g, g.Tokens.Put)
	g.declare("tokens.put", "PUT /v1/tokens/{name}", access.Administer,
		"Create a token or replace what it allows", put)
	g.declare("tokens.patch", "PATCH /v1/tokens/{name}", access.Administer,
		"Change some of what a token allows", patching(put))
	g.declare("tokens.get", "GET /v1/tokens/{name}", access.Administer,
		"Show what a token allows", locked(g, g.Tokens.Get))
	g.declare("tokens.delete", "DELETE /v1/tokens/{name}", access.Administer,
		"Revoke a token and end its connections", locked(g, g.Tokens.Delete))
	g.declare("tokens.list", "GET /v1/tokens", access.Administer,
		"List the tokens", locked(g, g.Tokens.List))
}
