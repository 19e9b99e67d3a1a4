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

// Cluster is a cluster of real nodes in one process, which stop with their test.
type Cluster struct {
	// Nodes are in the order of their names, and include those that a test has stopped.
	Nodes []*Server
	t     testing.TB
}

// StartCluster starts three nodes, named n1 to n3, and returns once they agree on a leader. Options may change each
// node's configuration first.
func StartCluster(t testing.TB, options ...func(*server.Config)) *Cluster {
	t.Helper()
	c := StartNodes(t, 3, options...)
	c.Leader()
	return c
}

// StartNodes starts count nodes, and does not wait for them to elect a leader.
func StartNodes(t testing.TB, count int, options ...func(*server.Config)) *Cluster {
	t.Helper()
	c := &Cluster{t: t}
	// Package testing keeps its cleanups to the end of the run, which would keep hundreds of stopped nodes in memory.
	t.Cleanup(func() {
		for _, node := range c.Nodes {
			node.Server = nil
		}
	})

	peers := make([]string, count)
	for i := range peers {
		peers[i] = porttest.Reserve(t)
	}
	for i, address := range peers {
		join := func(config *server.Config) {
			config.Cluster = &server.Cluster{
				Node: fmt.Sprint("n", i+1), Address: address, Peers: peers, Secret: "secret of " + peers[0],
			}
		}
		nodeOptions := append([]func(*server.Config){join}, options...)
		c.Nodes = append(c.Nodes, Start(t, nodeOptions...))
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

// Leader waits until all running nodes are ready and agree on a leader, and returns it.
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

// settled returns the leader if all running nodes are ready and agree on it, and otherwise nil.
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
