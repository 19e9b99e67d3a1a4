package gateway

import (
	"context"

	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/gateway/access"
	"github.com/tandem-mq/tandem/gateway/monitor"
)

func (g *Gateway) declareMonitoring() {
	g.declare("activity.list", "GET /v1/activity", access.View,
		"List logs or queues with their rates, searched and sorted", async(ignoringContext(g.Monitor.Activity)))
	history := g.declare("activity.history", "GET /v1/activity/history", access.View,
		"Show the last 15 minutes of rates and counts", async(ignoringContext(g.Monitor.History)))
	alsoIf(maySeeHistory, history)

	node := g.declare("node.get", "GET /v1/node", access.View,
		"Show the server's version, health, disk and connections",
		serial(func(*api.Nothing) (*api.Node, error) { return g.Node(), nil }))
	onlyIf(anyToken, node)
	node.local = true
}

// Scrape appends the metrics of all stored resources. At most names resources of each kind get series of their own.
func (g *Gateway) Scrape(ctx context.Context, into *monitor.Scrape, names int) error {
	call := g.scrape.Start(g.Tokens.Admin(), &monitor.ScrapeRequest{Names: names})
	answer, err := call.Finish(ctx)
	if err == nil {
		into.Samples = append(into.Samples, answer.(*monitor.Scrape).Samples...)
	}
	return err
}
