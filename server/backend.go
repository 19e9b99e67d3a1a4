package server

import (
	"context"
	"fmt"
	"io"

	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/gateway"
	"github.com/tandem-mq/tandem/gateway/access"
	"github.com/tandem-mq/tandem/gateway/bridge"
	"github.com/tandem-mq/tandem/gateway/load"
	"github.com/tandem-mq/tandem/gateway/monitor"
	"github.com/tandem-mq/tandem/gateway/natsapi"
)

// backend is what stands behind the gateway: a standalone server's own engines, or a node of a cluster.
type backend interface {
	// connect gives the backend the NATS protocol, through which exchanges capture subjects and send to them.
	// It is called before any client is let in.
	connect(*natsapi.Door)
	// handOver passes a cluster's leadership on. It is the first step of a shutdown.
	handOver()
	// ready returns why requests should not be sent here, or nil.
	ready() error
	hasLeader() bool
	space() store.Space
	backup(context.Context, io.Writer) (bytes int64, err error)
	// report adds the backend's metrics to a scrape.
	report(*monitor.Scrape) error
	tidy() error
	// failed is closed when the backend has stopped for good.
	failed() <-chan struct{}
}

// engines are all that runs on one open store. Close the bridge before the store.
type engines struct {
	bridge  *bridge.Bridge
	gateway *gateway.Gateway
}

// openEngines loads the logs, queues and tokens from a store.
func (s *Server) openEngines(storage *store.Store, members gateway.Members) (engines, error) {
	loadError := func(cause error) error {
		return fmt.Errorf("cannot load the data folder %s: %w", s.config.Data, cause)
	}
	parts := s.gatewayParts(members)
	b, err := bridge.OpenWithin(storage, s.config.Limits, s.memory)
	if err != nil {
		return engines{}, loadError(err)
	}

	parts.Tokens, err = access.Open(storage, s.config.Token)
	if err == nil {
		parts.Monitor, err = monitor.Start(b)
	}
	if err != nil {
		b.Close()
		return engines{}, loadError(err)
	}
	return engines{b, gateway.New(b, parts)}, nil
}

// gatewayParts returns those parts of a gateway that need no store.
func (s *Server) gatewayParts(members gateway.Members) gateway.Parts {
	return gateway.Parts{
		Load:     load.NewWithin(&s.config.Limits, s.memory),
		Counters: monitor.NewCounters(),
		Node:     s.describe,
		Members:  members,
		Logger:   s.config.Logger,
	}
}

func (s *Server) storeOptions() store.Options {
	config := s.config
	return store.Options{
		Dir: config.Data, Clock: config.Clock, Logger: config.Logger, FS: config.FS, OnSync: s.syncs.Observe,
		MinFreeBytes: int64(config.MinFreeBytes), SegmentBytes: config.SegmentBytes,
	}
}

// backup writes a backup to out. It logs the outcome, since a client that is cut off midway cannot be told why.
func (s *Server) backup(ctx context.Context, out io.Writer) error {
	bytes, err := s.backend.backup(ctx, out)
	if err != nil {
		s.config.Logger.Warn("a backup failed", "bytes", bytes, "error", gateway.Advise(err))
	} else {
		s.config.Logger.Info("a backup was sent", "bytes", bytes)
	}
	return err
}
