// Package gateway owns the table of operations. Each is declared once, with
// who may call it, and the REST, WebSocket and NATS doors only translate to and from it.
package gateway

import (
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/gateway/access"
	"github.com/tandem-mq/tandem/gateway/bridge"
	"github.com/tandem-mq/tandem/gateway/load"
	"github.com/tandem-mq/tandem/gateway/monitor"
)

// Parts are what the operations act on, and the doors share.
type Parts struct {
	Tokens   *access.Tokens
	Load     *load.Load
	Monitor  *monitor.Monitor
	Counters *monitor.Counters
	// Node describes the server.
	Node    func() *api.Node
	Members Members
	Logger  *slog.Logger
}

// Gateway is the operations on one bridge.
type Gateway struct {
	Parts
	bridge *bridge.Bridge
	table  []*Operation
	byName map[string]*Operation
	// reading counts the requests for messages that are under way.
	reading atomic.Int64
	// recapture is called when the captured subjects may have changed.
	recapture func()
	// forwarder is set on a front, which has no engines.
	forwarder Forwarder
	// scrape is in no table, since only the server asks for it.
	scrape *Operation
}

// New declares the operations.
func New(b *bridge.Bridge, parts Parts) *Gateway {
	g := &Gateway{Parts: parts, bridge: b, byName: map[string]*Operation{}, recapture: func() {}}
	g.declareLogs()
	g.declareQueues()
	g.declareGroups()
	g.declareExchanges()
	g.declareTransactions()
	g.declareFeeds()
	g.declareWatching()
	g.declareTokens()
	g.declareCluster()
	g.scrape = g.newOperation("metrics.scrape", "GET", access.Administer, "", aside(ignoringContext(g.Monitor.Scrape)))
	return g
}

// Limits are the server's.
func (g *Gateway) Limits() *core.Limits { return g.bridge.Limits }

// Operations returns the table.
func (g *Gateway) Operations() []*Operation { return g.table }

// Begin decodes and starts a request of that many bytes, which has waited that long already, as the server's load allows.
func (g *Gateway) Begin(caller *access.Caller, op *Operation, bytes int, waited time.Duration, decode func() (any, error)) Call {
	if bytes > load.SmallRequest {
		if err := g.Load.Turns.AwaitFor(g.Token(caller), waited); err != nil {
			return Failed(err)
		}
		defer g.Load.Turns.End()
	}
	request, err := decode()
	if err != nil {
		return Failed(err)
	}
	return op.Start(caller, request)
}

// Lookup finds an operation. also names the door's own, for the error's suggestion.
func (g *Gateway) Lookup(name string, also ...string) (*Operation, error) {
	if op := g.byName[name]; op != nil {
		return op, nil
	}
	for _, op := range g.table {
		also = append(also, op.Name)
	}
	return nil, core.Unknown("operation", name, also)
}
