package client

import (
	"context"
	"net/http"

	"github.com/tandem-mq/tandem/core/api"
)

const clusterPath = "/v1/cluster"

// Cluster returns the cluster's nodes, as one of them sees them. It works even while there is no leader. A single
// server reports a cluster of one.
func (c *Client) Cluster(ctx context.Context) (*Cluster, error) {
	return getPath[Cluster](ctx, c, clusterPath)
}

// RemoveNode removes a node that is down from the cluster, so that a node with another name can take its place. It
// needs the admin's token.
func (c *Client) RemoveNode(ctx context.Context, name string) error {
	at := endpoint{client: c, collection: "cluster/nodes", name: name}
	_, err := invoke[api.Deleted](ctx, at, call{method: http.MethodDelete})
	return err
}

// Ready returns nil if the server is ready to serve requests, and otherwise the reason why not. It needs no token.
func (c *Client) Ready(ctx context.Context) error {
	_, err := c.do(ctx, call{method: http.MethodGet, path: "/readyz", answer: &struct{}{}})
	return err
}

// Node describes the server: its version, health, disk and connections.
func (c *Client) Node(ctx context.Context) (*Node, error) { return getPath[Node](ctx, c, "/v1/node") }
