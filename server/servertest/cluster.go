package servertest

import (
	"fmt"
	"testing"
	"time"

	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/internal/porttest"
	"github.com/tandem-mq/tandem/server"
)

// settleTimeout only ends a test that hangs.
const settleTimeout = 2 * time.Minute

// Cluster is real nodes in one process, that stop with their test.
type Cluster struct {
	Nodes []*Server
	t     testing.TB
}

// StartCluster starts three nodes, named n1 to n3, and returns once they have settled. Options may change each one's configuration first.
func StartCluster(t testing.TB, options ...func(*server.Config)) *Cluster {
	t.Helper()
	c := StartNodes(t, 3, options...)
	c.Leader()
	return c
}

// StartNodes starts that many, and does not wait for them to settle.
func StartNodes(t testing.TB, count int, options ...func(*server.Config)) *Cluster {
	t.Helper()
	c, peers := &Cluster{t: t}, make([]string, count)
	// Package testing keeps its cleanups, and with them hundreds of stopped nodes.
	t.Cleanup(func() {
		for _, node := range c.Nodes {
			node.Server = nil
		}
	})
	for i := range peers {
		peers[i] = porttest.Reserve(t)
	}
	for i, address := range peers {
		c.Nodes = append(c.Nodes, Start(t, append([]func(*server.Config){func(config *server.Config) {
			config.Cluster = &server.Cluster{Node: fmt.Sprint("n", i+1), Address: address, Peers: peers, Secret: "secret of " + peers[0]}
		}}, options...)...))
	}
	// The followers stop first, which spares the leader its handover.
	t.Cleanup(func() {
		for _, node := range c.Nodes {
			if seen := node.Cluster(); seen.Leader != seen.Node {
				node.stop()
			}
		}
	})
	return c
}

// Leader waits until all nodes that run are ready and agree on one.
func (c *Cluster) Leader() *Server {
	c.t.Helper()
	for deadline := time.Now().Add(settleTimeout); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		if leader := c.settled(); leader != nil {
			return leader
		}
	}
	for _, node := range c.Nodes {
		c.t.Logf("%+v; ready: %v", node.Cluster(), node.Ready())
	}
	c.t.Fatal("the cluster does not settle")
	return nil
}

func (c *Cluster) settled() (leader *Server) {
	leaders := map[string]bool{}
	for _, node := range c.Nodes {
		seen := node.Cluster()
		if roleOf(seen) == api.RoleDown {
			continue
		}
		leaders[seen.Leader] = true
		if node.Ready() != nil {
			return nil
		}
		if seen.Leader == seen.Node {
			leader = node
		}
	}
	if len(leaders) != 1 {
		return nil
	}
	return leader
}

func roleOf(seen *api.Cluster) string {
	for _, node := range seen.Nodes {
		if node.Name == seen.Node {
			return node.Role
		}
	}
	return ""
}

// Follower waits as Leader does, and returns another node that runs.
func (c *Cluster) Follower() *Server {
	c.t.Helper()
	leader := c.Leader()
	for _, node := range c.Nodes {
		if node != leader && roleOf(node.Cluster()) != api.RoleDown {
			return node
		}
	}
	c.t.Fatal("no follower runs")
	return nil
}
