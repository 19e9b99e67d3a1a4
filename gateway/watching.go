package gateway

import (
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/gateway/access"
)

func (g *Gateway) declareWatching() {
	g.declare("activity.list", "GET /v1/activity", access.View, "List logs or queues with their rates, searched and sorted", aside(ignoringContext(g.Monitor.Activity)))
	alsoIf(maySeeHistory,
		g.declare("activity.history", "GET /v1/activity/history", access.View, "Show the last 15 minutes of rates and counts", aside(ignoringContext(g.Monitor.History))))
	onlyIf(anyToken, g.declare("node.get", "GET /v1/node", access.View, "Show the server's version, health, disk and connections",
		inLine(func(*api.Nothing) (*api.Node, error) { return g.Node(), nil })))
}
