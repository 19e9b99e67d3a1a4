package server

import (
	"cmp"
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

// clusterNode is the backend of a cluster's node. Its gateway passes every call to the relay, which takes it to the
// leader. The node has engines of its own only while it leads.
type clusterNode struct {
	server  *Server
	node    *replica.Node
	tunnels *transport.Tunnels
	relay   *relay.Relay
	natsAPI *natsapi.Door
	// leading holds the engines while this node leads, and nil otherwise.
	leading atomic.Pointer[bridge.Bridge]
}

func (s *Server) openClusterNode() error {
	config := s.config
	cluster := config.Cluster
	routeTLS, err := s.routeTLS()
	if err != nil {
		return err
	}
	home, err := store.EnterHome(config.Data, cluster.Node)
	if err != nil {
		return err
	}
	s.onClose(home.Close)

	// One is the NATS protocol's, into the admin's account. The others carry the tunnels and the journal.
	const ownConnections = 3
	err = s.startEmbeddedNATS(&transport.Cluster{
		Node: cluster.Node, Address: cluster.Address, Advertise: cluster.Advertise, Peers: cluster.Peers,
		Secret: cluster.Secret, Dir: home.Dir(), TLS: routeTLS,
	}, ownConnections)
	if err != nil {
		return err
	}

	n := &clusterNode{server: s, relay: relay.New(config.Token, config.Limits, config.Logger)}
	n.relay.CountIn(s.memory)
	s.nats.SetTokenCheck(n.isWrongToken)
	n.tunnels, err = s.nats.OpenTunnels()
	if err != nil {
		return err
	}
	s.onCloseDo(n.tunnels.Close)

	n.node, err = replica.Open(replica.Options{
		Name: cluster.Node, Size: cluster.size(), Settings: cluster.digest(config), Home: home, Store: s.storeOptions(),
		Server: s.nats, Tunnels: n.tunnels, Logger: config.Logger, Lead: n.lead, Kafka: s.announcedKafka(),
	})
	if err != nil {
		return err
	}
	s.onClose(n.node.Close)
	s.onCloseDo(n.relay.Close)

	parts := s.gatewayParts(n)
	parts.Tokens = n.relay.Tokens()
	s.backend = n
	s.gateway = gateway.NewFront(config.Limits, parts, n.relay)
	return nil
}

// routeTLS returns the TLS configuration for the connections between nodes, or nil for a node without TLS.
func (s *Server) routeTLS() (*tls.Config, error) {
	if s.tls == nil {
		return nil, nil
	}
	trusted, err := s.config.Cluster.loadTrust(s.config)
	if err != nil {
		return nil, err
	}
	s.onCloseDo(trusted.watch(trustInterval))
	return trusted.routeConfig(s.tls), nil
}

func (n *clusterNode) connect(nats *natsapi.Door) {
	n.natsAPI = nats
	n.relay.Run(n.node, n.tunnels, nats)
	n.node.Start()
}

// lead opens the engines when this node becomes the leader. The replica calls end when it stops leading.
func (n *clusterNode) lead(storage *store.Store) (end func(), err error) {
	opened, err := n.server.openEngines(storage, n)
	if err != nil {
		return nil, err
	}

	opened.bridge.SendThrough(n.natsAPI.SendToSubject)
	term, err := n.relay.Lead(opened.gateway, storage)
	if err != nil {
		opened.bridge.Close()
		return nil, err
	}

	n.leading.Store(opened.bridge)
	return func() {
		n.leading.Store(nil)
		term.End()
		opened.bridge.Close()
	}, nil
}

func (n *clusterNode) ready() error {
	if err := n.relay.Ready(); err != nil || n.node.HasCaughtUp() {
		return err
	}
	return core.Errorf(core.Unavailable,
		"this node passes requests on, but its own copy has yet to catch up; stop no other node until it has")
}

func (n *clusterNode) hasLeader() bool { return n.relay.Ready() == nil }

// isWrongToken reports whether a secret is known to be wrong. A node without a leader cannot know, since it may not
// have heard of a new token yet.
func (n *clusterNode) isWrongToken(secret string) bool {
	if secret != "" && !n.hasLeader() {
		return false
	}
	_, err := n.relay.Tokens().Authenticate(secret)
	return errors.Is(err, core.Unauthorized)
}

func (n *clusterNode) space() (space store.Space) {
	// Use fails only during the moment that the store is closed. All figures are 0 then.
	_ = n.node.Use(func(_ context.Context, s *store.Store) error {
		space = s.Space()
		return nil
	})
	return space
}

func (n *clusterNode) tidy() error {
	return n.node.Use(func(_ context.Context, s *store.Store) error {
		if b := n.leading.Load(); b != nil && b.Store == s {
			return b.Tidy()
		}
		return s.Reclaim()
	})
}

func (n *clusterNode) backup(ctx context.Context, out io.Writer) (int64, error) {
	return n.node.Backup(ctx, out)
}

func (n *clusterNode) handOver()               { n.node.Retire() }
func (n *clusterNode) failed() <-chan struct{} { return n.node.Failed() }

// Describe implements gateway.Members.
func (n *clusterNode) Describe() *api.Cluster { return describeCluster(n.node.View()) }

// identify is Describe together with the id of the cluster's journal, which is 0 until some node has one.
func (n *clusterNode) identify() (id uint64, cluster *api.Cluster) {
	view := n.node.View()
	return cmp.Or(view.Self.Applied.Cluster, view.Leader().Applied.Cluster), describeCluster(view)
}

func describeCluster(view replica.View) *api.Cluster {
	leader := view.Leader()
	epoch := max(leader.Applied.Epoch, view.Self.Applied.Epoch)
	cluster := &api.Cluster{Node: view.Self.Name, Leader: leader.Name, Size: view.Size, Epoch: int64(epoch)}
	for _, s := range view.Nodes {
		cluster.Nodes = append(cluster.Nodes, api.ClusterNode{
			Name: s.Name, Role: string(s.Role), Lag: int64(view.Lag(s)), Version: s.Version, DiskFull: s.DiskFull,
			Kafka: s.Kafka,
		})
	}
	return cluster
}

// Remove implements gateway.Members.
func (n *clusterNode) Remove(_ context.Context, name string) error { return n.node.Remove(name) }

// report adds the cluster's metrics, and then the leader's. It does not fail without a leader, since that is when the
// cluster's metrics matter most.
func (n *clusterNode) report(scrape *monitor.Scrape) error {
	cluster := n.Describe()
	up := 0
	for _, node := range cluster.Nodes {
		if node.Role != api.RoleDown {
			up++
		}
		scrape.Gauge("cluster_lag", "Messages of the replicated journal that the node has yet to apply.",
			float64(node.Lag), "node", node.Name)
	}

	scrape.Gauge("cluster_size", "How many nodes there should be.", float64(cluster.Size))
	scrape.Gauge("cluster_nodes_up", "The nodes that this one hears, itself included.", float64(up))
	scrape.Gauge("cluster_has_leader", "1 while this node reaches a leader.", oneIf(n.hasLeader()))
	scrape.Gauge("cluster_leading", "1 while this node is the leader.", oneIf(cluster.Leader == cluster.Node))
	scrape.Gauge("cluster_epoch", "Grows with each change of leader.", float64(cluster.Epoch))
	scrape.Gauge("cluster_journal_bytes", "The size of this node's copy of the replicated journal.",
		float64(n.node.View().Self.StreamBytes))

	if n.hasLeader() {
		_ = n.server.gateway.Scrape(context.Background(), scrape, n.server.config.MetricsNames)
	}
	return nil
}
