package server

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"sync/atomic"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/replica"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/core/transport"
	"github.com/tandem-mq/tandem/gateway"
	"github.com/tandem-mq/tandem/gateway/bridge"
	"github.com/tandem-mq/tandem/gateway/monitor"
	"github.com/tandem-mq/tandem/gateway/natsapi"
	"github.com/tandem-mq/tandem/gateway/relay"
)

// member is the backing of a cluster's node. It has engines only while it leads.
type member struct {
	server  *Server
	node    *replica.Node
	tunnels *transport.Tunnels
	relay   *relay.Relay
	door    *natsapi.Door
	leading atomic.Pointer[bridge.Bridge]
}

func (s *Server) openMember(secure *tls.Config) (*transport.Server, error) {
	config, cluster := s.config, s.config.Cluster
	routes, err := s.secureRoutes(secure)
	if err != nil {
		return nil, err
	}
	home, err := store.EnterHome(config.Data, cluster.Node)
	if err != nil {
		return nil, err
	}
	s.onClose(home.Close)
	const ownConnections = 3 // the admin's line, the tunnels' and the journal's
	nats, err := s.startNATS(secure, &transport.Cluster{
		Node: cluster.Node, Address: cluster.Address, Advertise: cluster.Advertise, Peers: cluster.Peers, Secret: cluster.Secret, Dir: home.Dir(), TLS: routes,
	}, ownConnections)
	if err != nil {
		return nil, err
	}
	m := &member{server: s, relay: relay.New(config.Token, config.Limits, config.Logger)}
	m.relay.CountIn(s.memory)
	nats.RefuseOnly(m.isWrongToken)
	m.tunnels, err = nats.OpenTunnels()
	if err != nil {
		return nil, err
	}
	s.onCloseDo(m.tunnels.Close)
	m.node, err = replica.Open(replica.Options{
		Name: cluster.Node, Size: cluster.size(), Settings: cluster.digest(config), Home: home, Store: s.storeOptions(),
		Server: nats, Tunnels: m.tunnels, Logger: config.Logger, Lead: m.lead,
	})
	if err != nil {
		return nil, err
	}
	s.onClose(m.node.Close)
	s.onCloseDo(m.relay.Close)
	parts := s.parts(m)
	parts.Tokens = m.relay.Tokens()
	s.backing, s.gateway = m, gateway.NewFront(config.Limits, parts, m.relay)
	return nats, nil
}

// secureRoutes returns nil for a node without TLS.
func (s *Server) secureRoutes(secure *tls.Config) (*tls.Config, error) {
	if secure == nil {
		return nil, nil
	}
	trusted, err := s.config.Cluster.loadTrust(s.config)
	if err != nil {
		return nil, err
	}
	s.onCloseDo(trusted.watch(trustInterval))
	return trusted.routeConfig(secure), nil
}

func (m *member) connect(door *natsapi.Door) {
	m.door = door
	m.relay.Run(m.node, m.tunnels, door)
	m.node.Start()
}

func (m *member) lead(storage *store.Store) (end func(), err error) {
	opened, err := m.server.openEngines(storage, m)
	if err != nil {
		return nil, err
	}
	opened.bridge.SendThrough(m.door.SendToSubject)
	term, err := m.relay.Lead(opened.gateway, storage)
	if err != nil {
		opened.bridge.Close()
		return nil, err
	}
	m.leading.Store(opened.bridge)
	return func() {
		m.leading.Store(nil)
		term.End()
		opened.bridge.Close()
	}, nil
}

func (m *member) ready() error {
	if err := m.relay.Ready(); err != nil || m.node.HasCaughtUp() {
		return err
	}
	return core.Errorf(core.Unavailable, "this node passes requests on, but its own copy has yet to catch up; stop no other node until it has")
}

func (m *member) hasLeader() bool { return m.relay.Ready() == nil }

// isWrongToken is false where the node cannot know: without a leader, it may not have heard of a token yet.
func (m *member) isWrongToken(secret string) bool {
	if secret != "" && !m.hasLeader() {
		return false
	}
	_, err := m.relay.Tokens().Authenticate(secret)
	return errors.Is(err, core.Unauthorized)
}

func (m *member) space() (space store.Space) {
	_ = m.node.Use(func(_ context.Context, s *store.Store) error { // all is zero for the moment that the store is closed
		space = s.Space()
		return nil
	})
	return space
}

func (m *member) tidy() error {
	return m.node.Use(func(_ context.Context, s *store.Store) error {
		if b := m.leading.Load(); b != nil && b.Store == s {
			return b.Tidy()
		}
		return s.Reclaim()
	})
}

func (m *member) backup(ctx context.Context, out io.Writer) (int64, error) {
	return m.node.Backup(ctx, out)
}
func (m *member) retire()                 { m.node.Retire() }
func (m *member) failed() <-chan struct{} { return m.node.Failed() }

// Describe implements gateway.Members.
func (m *member) Describe() *api.Cluster {
	view := m.node.View()
	leader := view.Leader()
	cluster := &api.Cluster{Node: view.Self.Name, Leader: leader.Name, Size: view.Size, Epoch: int64(max(leader.Applied.Epoch, view.Self.Applied.Epoch))}
	for _, s := range view.Nodes {
		cluster.Nodes = append(cluster.Nodes, api.ClusterNode{Name: s.Name, Role: string(s.Role), Lag: int64(view.Lag(s)), Version: s.Version, DiskFull: s.DiskFull})
	}
	return cluster
}

// Remove implements gateway.Members.
func (m *member) Remove(_ context.Context, name string) error { return m.node.Remove(name) }

// report does without the leader's part if there is none, since the rest then matters most.
func (m *member) report(scrape *monitor.Scrape) error {
	cluster, up := m.Describe(), 0
	flag := func(holds bool) float64 {
		if holds {
			return 1
		}
		return 0
	}
	for _, node := range cluster.Nodes {
		if node.Role != api.RoleDown {
			up++
		}
		scrape.Gauge("cluster_lag", "Messages of the replicated journal that the node has yet to apply.", float64(node.Lag), "node", node.Name)
	}
	scrape.Gauge("cluster_size", "How many nodes there should be.", float64(cluster.Size))
	scrape.Gauge("cluster_nodes_up", "The nodes that this one hears, itself included.", float64(up))
	scrape.Gauge("cluster_has_leader", "1 while this node reaches a leader.", flag(m.hasLeader()))
	scrape.Gauge("cluster_leading", "1 while this node is the leader.", flag(cluster.Leader == cluster.Node))
	scrape.Gauge("cluster_epoch", "Grows with each change of leader.", float64(cluster.Epoch))
	scrape.Gauge("cluster_journal_bytes", "The size of this node's copy of the replicated journal.", float64(m.node.View().Self.StreamBytes))
	if m.hasLeader() {
		_ = m.server.gateway.Scrape(context.Background(), scrape, m.server.config.MetricsNames)
	}
	return nil
}
