// Package gateway owns the table of operations. Each is declared once, and the
// REST, WebSocket and NATS doors only translate to and from it.
package gateway

import (
	"cmp"
	"context"
	"reflect"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/gateway/bridge"
	"github.com/tandem-mq/tandem/gateway/monitor"
)

// Permission is the kind of access that an operation needs.
type Permission string

// The four kinds of access.
const (
	View    Permission = "view"
	Publish Permission = "publish"
	Consume Permission = "consume"
	Manage  Permission = "manage"
)

// Operation is one row of the table.
type Operation struct {
	Name string
	// Method and Path are its REST route. A variable in Path is a field of the request.
	Method, Path string
	Permission   Permission
	Summary      string
	// Request and Answer are struct types of package api.
	Request, Answer reflect.Type
	// TakesPattern is set if the name may be a pattern of names.
	TakesPattern bool
	// TakesID is set if the name is a transaction's id, which may be any text.
	TakesID bool
	// Slow is set if finishing may take longer than a sync.
	Slow bool

	start func(request any) Call
}

// NewRequest returns a pointer to an empty request.
func (o *Operation) NewRequest() any { return reflect.New(o.Request).Interface() }

// IsRawPublish reports whether REST and NATS take the message's own bytes in place of JSON.
func (o *Operation) IsRawPublish() bool { return o.Request == reflect.TypeFor[api.PublishRequest]() }

// Start validates the request and gives it its turn at the writer. Requests
// take effect in the order of their Starts. The call must be finished.
func (o *Operation) Start(request any) Call {
	if targeted, ok := request.(api.Targeted); ok && !o.TakesID {
		if name := targeted.Subject().Name; !o.TakesPattern || !core.HasWildcard(name) {
			if err := core.CheckName(name); err != nil {
				return Failed(err)
			}
		}
	}
	return o.start(request)
}

// Call is an operation that has started.
type Call struct {
	ticket store.Ticket
	answer any
	err    error
	// then, if set, runs once a successful call is on disk.
	then func()
	// finish, if set, makes the answer.
	finish func(context.Context) (any, error)
}

// Failed is a call that ended before it reached the writer.
func Failed(err error) Call { return Call{err: err} }

// Finish returns the answer, once all that it was decided from is on disk.
func (c *Call) Finish(ctx context.Context) (any, error) {
	if c.finish != nil {
		return c.finish(ctx)
	}
	if err := cmp.Or(c.ticket.Wait(), c.err); err != nil {
		return nil, err
	}
	if c.then != nil {
		c.then()
	}
	return c.answer, nil
}

// Gateway is the operations on one bridge.
type Gateway struct {
	bridge  *bridge.Bridge
	monitor *monitor.Monitor
	node    func() *api.Node
	table   []*Operation
	byName  map[string]*Operation
	// recapture is called when the captured subjects may have changed.
	recapture func()
}

// New declares the operations. node describes the server.
func New(b *bridge.Bridge, m *monitor.Monitor, node func() *api.Node) *Gateway {
	g := &Gateway{bridge: b, monitor: m, node: node, byName: map[string]*Operation{}, recapture: func() {}}
	g.declareLogs()
	g.declareQueues()
	g.declareGroups()
	g.declareExchanges()
	g.declareTransactions()
	g.declareFeeds()
	g.declareWatching()
	return g
}

// Limits are the server's.
func (g *Gateway) Limits() *core.Limits { return g.bridge.Limits }

// Operations returns the table.
func (g *Gateway) Operations() []*Operation { return g.table }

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
