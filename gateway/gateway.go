package gateway

import (
	"log/slog"
	"strings"
	"sync/atomic"
	"time"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/gateway/access"
	"github.com/tandem-mq/tandem/gateway/bridge"
	"github.com/tandem-mq/tandem/gateway/load"
	"github.com/tandem-mq/tandem/gateway/monitor"
)

// Parts are the components, beside the bridge, that the operations use and the protocols share.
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

// Gateway serves the table of operations on one bridge.
type Gateway struct {
	Parts
	bridge *bridge.Bridge
	table  []*Operation
	byName map[string]*Operation
	// routeless has the operations that only other brokers' protocols call, by name.
	routeless map[string]*Operation
	// activeReads counts the requests for messages that are under way, including those that wait.
	activeReads atomic.Int64
	// refreshCaptures is called when the captured subjects may have changed.
	refreshCaptures func()
	// forwarder is set on a front, which has no engines.
	forwarder Forwarder
	// scrape reads the metrics. It is not in the table, since only the server itself calls it.
	scrape *Operation
}

// New declares the operations.
func New(b *bridge.Bridge, parts Parts) *Gateway {
	g := &Gateway{Parts: parts, bridge: b, byName: map[string]*Operation{}, refreshCaptures: func() {}}
	g.routeless = map[string]*Operation{}
	g.declareLogs()
	g.declareQueues()
	g.declareGroups()
	g.declareExchanges()
	g.declareBindings()
	g.declareTransactions()
	g.declareFeeds()
	g.declareMonitoring()
	g.declareTokens()
	g.declareCluster()
	g.declareTopics()
	g.declareProducers()
	g.declareFetch()
	g.declareCoordinatedGroups()
	g.declareShareGroups()
	scrape := async(ignoringContext(g.Monitor.Scrape))
	g.scrape = g.newOperation("metrics.scrape", "GET", access.Administer, "", scrape)
	return g
}

// Limits returns the server's limits.
func (g *Gateway) Limits() *core.Limits { return g.bridge.Limits }

// Operations returns the table.
func (g *Gateway) Operations() []*Operation { return g.table }

// Begin decodes a request and starts it. bytes is its encoded size. A large request first queues for admission (see
// [load.Turns]), where the time that it has already waited counts toward its deadline.
func (g *Gateway) Begin(
	caller *access.Caller, op *Operation, bytes int, waited time.Duration, decode func() (any, error),
) Call {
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

// Lookup finds an operation by name. also lists the protocol's own operations, which the error may suggest too.
func (g *Gateway) Lookup(name string, also ...string) (*Operation, error) {
	if op := g.byName[name]; op != nil {
		return op, nil
	}

	for _, op := range g.table {
		also = append(also, op.Name)
	}
	return nil, core.Unknown("operation", name, also)
}

// declare adds an operation to the table. route is a method and a path, as in "GET /v1/logs".
func (g *Gateway) declare(name, route string, action access.Action, summary string, h handler) *Operation {
	op := g.newOperation(name, route, action, summary, h)
	g.table = append(g.table, op)
	g.byName[name] = op
	return op
}

func (g *Gateway) newOperation(name, route string, action access.Action, summary string, h handler) *Operation {
	method, path, _ := strings.Cut(route, " ")
	op := &Operation{
		Name: name, Method: method, Path: path, Action: action, Summary: summary,
		Request: h.request, Answer: h.answer, Slow: h.slow, gateway: g, start: h.start,
	}
	if !h.reserves {
		op.resultBytes = resultBytes(h.request, h.answer)
	}
	op.permit = defaultRule(op)
	return op
}
