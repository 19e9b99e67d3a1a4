package server

import (
	"context"
	"io"

	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/gateway"
	"github.com/tandem-mq/tandem/gateway/monitor"
	"github.com/tandem-mq/tandem/gateway/natsapi"
)

// standalone is the backend of a server that is not part of a cluster.
type standalone struct {
	engines
	metricsNames int
}

func (s *Server) openStandalone() error {
	storage, err := store.Open(s.storeOptions())
	if err != nil {
		return err
	}
	s.onClose(storage.Close)

	opened, err := s.openEngines(storage, gateway.Alone{Node: s.describe})
	if err != nil {
		return err
	}
	s.onCloseDo(opened.bridge.Close)
	s.backend = standalone{opened, s.config.MetricsNames}
	s.gateway = opened.gateway

	const ownConnections = 1 // the NATS protocol's, into the admin's account
	return s.startEmbeddedNATS(nil, ownConnections)
}

func (b standalone) connect(nats *natsapi.Door) {
	b.bridge.SendThrough(nats.SendToSubject)
	b.gateway.ConnectNATS(nats.Recapture)
}

func (standalone) handOver()       {}
func (standalone) hasLeader() bool { return true }

func (b standalone) ready() error {
	_, err := b.bridge.Store.Inspect(func(*store.Tx) error { return nil })
	return err
}

func (b standalone) backup(ctx context.Context, out io.Writer) (int64, error) {
	info, err := b.bridge.Store.Backup(ctx, out)
	return info.Bytes, err
}

func (b standalone) report(scrape *monitor.Scrape) error {
	return b.gateway.Scrape(context.Background(), scrape, b.metricsNames)
}

func (b standalone) space() store.Space      { return b.bridge.Store.Space() }
func (b standalone) tidy() error             { return b.bridge.Tidy() }
func (b standalone) failed() <-chan struct{} { return b.bridge.Store.Failed() }
