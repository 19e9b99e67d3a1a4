package gateway

import (
	"errors"
	"time"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/gateway/access"
)

func (g *Gateway) declareExchanges() {
	router := g.bridge.Router
	g.declarePublishing("exchanges", api.ExchangeMode)
	g.declare("exchanges.try", "POST /v1/exchanges/{name}/try", access.View, "Show where a message would go, and why, without publishing it",
		concealing(aside(g.bridge.TryContext), concealInTrial))
	put := g.recapturing(inTurn(g, router.Put))
	alsoIf(mayCapture,
		g.declare("exchanges.put", "PUT /v1/exchanges/{name}", access.Manage, "Create an exchange or replace its settings", put),
		g.declare("exchanges.patch", "PATCH /v1/exchanges/{name}", access.Manage, "Change some of an exchange's settings", patching(put)))
	g.declare("exchanges.get", "GET /v1/exchanges/{name}", access.View, "Show an exchange's settings and counts",
		inTurn(g, func(_ *store.Tx, request *api.Target) (*api.Exchange, error) {
			x, err := router.Find(request.Name)
			if err != nil {
				return nil, err
			}
			return new(x.Describe()), nil
		}))
	g.declare("exchanges.delete", "DELETE /v1/exchanges/{name}", access.Manage, "Delete an exchange and its bindings", g.recapturing(inTurn(g, g.bridge.DeleteExchange)))
	g.declare("exchanges.list", "GET /v1/exchanges", access.View, "List the exchanges",
		inTurn(g, func(_ *store.Tx, request *api.ListRequest) (*api.List[api.Exchange], error) {
			return router.List(request), nil
		}))

	const binding = " /v1/exchanges/{name}/bindings/{binding}"
	bind := inTurnFor(g, func(tx *store.Tx, caller *access.Caller, edit *api.BindingEdit) (*api.Binding, error) {
		if err := g.mayBind(tx, caller, edit); err != nil {
			return nil, err
		}
		return g.bridge.Bind(tx, edit)
	})
	g.declare("bindings.put", "PUT"+binding, access.Manage, "Create a binding or replace its settings", bind)
	g.declare("bindings.patch", "PATCH"+binding, access.Manage, "Change some of a binding's settings", patching(bind))
	g.declare("bindings.get", "GET"+binding, access.View, "Show a binding's settings and counts", concealing(inTurn(g, router.GetBinding), concealInBinding))
	g.declare("bindings.delete", "DELETE"+binding, access.Manage, "Delete a binding", inTurn(g, router.DeleteBinding))
	g.declare("bindings.list", "GET /v1/exchanges/{name}/bindings", access.View, "List an exchange's bindings",
		concealing(inTurn(g, router.ListBindings), inEach(concealInBinding)))
}

// recapturing answers only once NATS delivers the subjects that the exchanges now name.
func (g *Gateway) recapturing(h handler) handler {
	start := h.start
	h.start = func(caller *access.Caller, request any) Call {
		call := start(caller, request)
		call.then = g.recapture
		return call
	}
	return h
}

// Capture is the plain NATS subjects that one exchange takes.
type Capture struct {
	Exchange string
	Subjects []string
	Ack      bool
}

// Captures lists the exchanges that capture subjects.
func (g *Gateway) Captures() (captures []Capture, err error) {
	if g.forwarder != nil {
		return g.forwarder.Captures()
	}
	_, err = g.bridge.Store.Inspect(func(*store.Tx) error {
		for name, x := range g.bridge.Router.All {
			if len(x.Settings.Subjects) > 0 {
				captures = append(captures, Capture{Exchange: name, Subjects: x.Settings.Subjects, Ack: *x.Settings.Ack})
			}
		}
		return nil
	})
	return captures, err
}

// CaptureCursor is how far its one reader has followed the changes of captures. The zero value is at the start.
type CaptureCursor struct{ source *Gateway }

// CaptureChanges lists the exchanges whose captures may have changed since the last call; one that has stopped capturing has no
// subjects. If whole is set, as at first and after a change of leader, the list has every capture and replaces what was known.
func (g *Gateway) CaptureChanges(cursor *CaptureCursor) (changes []Capture, whole bool, err error) {
	source := g
	if g.forwarder != nil {
		forwarder, ok := g.forwarder.(interface{ Leading() *Gateway })
		if !ok {
			changes, err = g.forwarder.Captures()
			return changes, true, err
		}
		source = forwarder.Leading()
	}
	switch {
	case source == nil:
	case source != cursor.source:
		changes, err = source.Captures()
	default:
		if changes, err = source.takeChangedCaptures(); err == nil {
			return changes, false, nil
		}
	}
	cursor.source = source
	if err != nil {
		cursor.source = nil
	}
	// A leader whose store has stopped captures nothing.
	if g.forwarder != nil && errors.Is(err, core.Unavailable) {
		return nil, true, nil
	}
	return changes, true, err
}

func (g *Gateway) takeChangedCaptures() (changes []Capture, err error) {
	_, err = g.bridge.Store.Inspect(func(*store.Tx) error {
		for name, settings := range g.bridge.Router.TakeChangedCaptures() {
			changes = append(changes, Capture{Exchange: name, Subjects: settings.Subjects, Ack: settings.Ack != nil && *settings.Ack})
		}
		return nil
	})
	return changes, err
}

// ConnectNATS is how the NATS door hears of changed captures. Call it before any door serves.
func (g *Gateway) ConnectNATS(recapture func()) {
	g.recapture = recapture
	g.bridge.Store.Every(time.Hour, g.bridge.CapturesChanged, func() error { recapture(); return nil })
}
