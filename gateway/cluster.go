package gateway

import (
	"context"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/gateway/access"
)

// Members manages the nodes of a cluster, which are the members of its Raft group.
type Members interface {
	// Describe lists the nodes with their roles and their lag.
	Describe() *api.Cluster
	// Remove forgets a dead node, so that one of another name can take its place.
	Remove(ctx context.Context, name string) error
}

// Alone implements Members for a server that is not part of a cluster.
type Alone struct{ Node func() *api.Node }

// Describe implements Members.
func (a Alone) Describe() *api.Cluster {
	const name = "single"
	node := a.Node()
	return &api.Cluster{Node: name, Leader: name, Size: 1, Nodes: []api.ClusterNode{
		{Name: name, Role: api.RoleLeader, Version: node.Version, DiskFull: node.State == api.NodeDiskFull},
	}}
}

// Remove implements Members.
func (Alone) Remove(_ context.Context, name string) error {
	return core.Errorf(core.NotFound,
		"there is no node %s to remove, since this server is not part of a cluster; check its address",
		core.Quote(name))
}

func (g *Gateway) declareCluster() {
	get := g.declare("cluster.get", "GET /v1/cluster", access.View, "Show the nodes, their roles and their lag",
		serial(func(*api.Nothing) (*api.Cluster, error) { return g.Members.Describe(), nil }))
	onlyIf(anyToken, get)
	get.local = true

	remove := g.declare("cluster.remove", "DELETE /v1/cluster/nodes/{name}", access.Administer,
		"Forget a dead node, so that one of another name can join",
		async(func(ctx context.Context, node *api.Target) (*api.Deleted, error) {
			return &api.Deleted{Deleted: node.Name}, g.Members.Remove(ctx, node.Name)
		}))
	remove.local = true
}
