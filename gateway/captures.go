package gateway

import (
	"errors"
	"time"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/gateway/access"
)

// refreshingCaptures wraps a change to an exchange, so that it is answered only once NATS is subscribed to the
// subjects that the exchanges capture after it.
func (g *Gateway) refreshingCaptures(h handler) handler {
	start := h.start
	h.start = func(caller *access.Caller, request any) Call {
		call := start(caller, request)
		call.onDurable = g.refreshCaptures
		return call
	}
	return h
}

// Capture lists the plain NATS subjects whose messages are published to one exchange.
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
				capture := Capture{Exchange: name, Subjects: x.Settings.Subjects, Ack: *x.Settings.Ack}
				captures = append(captures, capture)
			}
		}
		return nil
	})
	return captures, err
}

// CaptureCursor is the position of the one reader of [Gateway.CaptureChanges]. The zero value is at the start.
type CaptureCursor struct{ source *Gateway }

// CaptureChanges lists the exchanges whose captures may have changed since the last call. One that has stopped
// capturing has no subjects. If whole is set, as on the first call and after a change of leader, the list has every
// capture and replaces what the reader knew.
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
	case source == nil: // this node does not lead, so it captures nothing
	case source != cursor.source:
		changes, err = source.Captures()
	default:
		changes, err = source.takeChangedCaptures()
		if err == nil {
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
			ack := settings.Ack != nil && *settings.Ack
			changes = append(changes, Capture{Exchange: name, Subjects: settings.Subjects, Ack: ack})
		}
		return nil
	})
	return changes, err
}

// ConnectNATS registers the function that tells NATS when the captured subjects may have changed.
// Call it before any protocol serves.
func (g *Gateway) ConnectNATS(refresh func()) {
	g.refreshCaptures = refresh
	g.bridge.Store.Every(time.Hour, g.bridge.CapturesChanged, func() error {
		refresh()
		return nil
	})
}
