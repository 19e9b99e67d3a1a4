package gateway

import "github.com/tandem-mq/tandem/core/api"

func (g *Gateway) declareWatching() {
	g.declare("activity.list", "GET /v1/activity", View, "List logs or queues with their rates, searched and sorted", aside(ignoringContext(g.monitor.Activity)))
	g.declare("activity.history", "GET /v1/activity/history", View, "Show the last 15 minutes of rates and counts", aside(ignoringContext(g.monitor.History)))
	g.declare("node.get", "GET /v1/node", View, "Show the server's version, health, disk and connections",
		inLine(func(*api.Nothing) (*api.Node, error) { return g.node(), nil }))
	g.declare("tokens.self", "GET /v1/token", View, "Show what the caller may do",
		inLine(func(*api.Nothing) (*api.Self, error) {
			return &api.Self{Name: "admin", Admin: true, Open: true, Allow: api.AllowAll()}, nil
		}))
}
