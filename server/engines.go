package server

import (
	"fmt"

	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/gateway"
	"github.com/tandem-mq/tandem/gateway/access"
	"github.com/tandem-mq/tandem/gateway/bridge"
	"github.com/tandem-mq/tandem/gateway/monitor"
)

// engines are all that runs on one open store. Close the bridge before the store.
type engines struct {
	bridge  *bridge.Bridge
	gateway *gateway.Gateway
}

func (s *Server) openEngines(storage *store.Store, members gateway.Members) (engines, error) {
	parts := s.parts(members)
	b, err := bridge.OpenWithin(storage, s.config.Limits, s.memory)
	if err == nil {
		parts.Tokens, err = access.Open(storage, s.config.Token)
		if err == nil {
			parts.Monitor, err = monitor.Start(b)
		}
		if err != nil {
			b.Close()
		}
	}
	if err != nil {
		return engines{}, fmt.Errorf("cannot load the data folder %s: %w", s.config.Data, err)
	}
	return engines{b, gateway.New(b, parts)}, nil
}
