package gateway

import (
	"slices"
	"testing"

	"github.com/tandem-mq/tandem/core"
)

// REST makes its routes from Operations, and WebSocket and NATS find a client's operation with Lookup.
func TestNoNativeProtocolFindsAnOperationWithoutARoute(t *testing.T) {
	g := NewFront(core.DefaultLimits(), Parts{}, nil)
	for name, op := range g.routeless {
		if found, err := g.Lookup(name); found != nil || err == nil || slices.Contains(g.Operations(), op) {
			t.Errorf("%s is served natively", name)
		}
	}
}
