package brokermode

import (
	"github.com/tandem-mq/tandem/brokermode/internal/routing"
	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/store"
)

// Exchanges are an engine of their own, in internal/routing, where these types' fields and methods are documented.
type (
	// Router is all the exchanges and bindings of one store.
	Router = routing.Router
	// Exchange passes each message on to the destinations of the bindings that match it.
	Exchange = routing.Exchange
	// Binding is a rule that leads some of an exchange's messages to one target.
	Binding = routing.Binding
	// Target is where a binding leads: a log, a queue, an exchange or a subject.
	Target = routing.Target
	// Route is where the messages of one publish to an exchange go.
	Route = routing.Route
	// Leg is the part of a route that goes to one destination.
	Leg = routing.Leg
	// Tap is a temporary subscription to an exchange.
	Tap = routing.Tap
)

// OpenRouter loads the exchanges and their bindings.
func OpenRouter(tx *store.Tx, limits *core.Limits) (*Router, error) { return routing.Open(tx, limits) }
