package gateway

import (
	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/gateway/access"
	"github.com/tandem-mq/tandem/gateway/bridge"
)

// Forwarder runs calls at the cluster's leader, in the order in which they were started.
type Forwarder interface {
	Start(op *Operation, caller *access.Caller, request any) Call
	Subscribe(caller *access.Caller, request *api.SubscribeRequest) Call
	// Captures is empty unless this node leads.
	Captures() ([]Capture, error)
	// Attend returns once the leader listens for the caller's plain NATS messages, or there is none.
	Attend(caller *access.Caller)
}

// NewFront returns the gateway that the protocols of a cluster's node use, whichever node leads. It has the usual
// table but no engines: it runs the operations that are about the node itself, and forwards all others.
func NewFront(limits core.Limits, parts Parts, forwarder Forwarder) *Gateway {
	g := New(&bridge.Bridge{Limits: &limits}, parts)
	g.forwarder = forwarder
	return g
}

// forward sends a call to the leader, which checks it. This node only applies its own limits on reads.
func (o *Operation) forward(caller *access.Caller, request any) Call {
	start := func(caller *access.Caller, request any) Call { return o.gateway.forwarder.Start(o, caller, request) }
	if read, ok := request.(api.Sized); ok {
		return o.startRead(caller, read, start)
	}
	return start(caller, request)
}

// Forwarded looks up an operation that a node has forwarded to this leader. Unlike Lookup, it also finds the scrape,
// and those without a route.
func (g *Gateway) Forwarded(name string) (*Operation, error) {
	if name == g.scrape.Name {
		return g.scrape, nil
	}
	if op := g.routeless[name]; op != nil {
		return op, nil
	}
	return g.Lookup(name)
}

// Attend waits until the leader listens for the caller's plain NATS messages. The NATS protocol calls it before it
// accepts a named token's first client.
func (g *Gateway) Attend(caller *access.Caller) {
	if g.forwarder != nil && !caller.IsAdmin() {
		g.forwarder.Attend(caller)
	}
}
