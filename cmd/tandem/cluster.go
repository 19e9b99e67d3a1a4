package main

import (
	"cmp"
	"context"
	"fmt"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/tandem-mq/tandem/client"
	"github.com/tandem-mq/tandem/core/api"
)

func newClusterCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "cluster",
		Short:   "Show the nodes, their roles and their lag",
		Example: "  tandem cluster\n  tandem cluster --server n1:4280,n2:4280,n3:4280",
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 {
				return unknownSubcommand(cmd, args[0])
			}
			return nil
		},
	}
	remove := &cobra.Command{
		Use:     "remove NAME",
		Short:   "Forget a dead node, so that one of another name can join",
		Example: "  tandem cluster remove n3",
		Args:    argCount(1, 1),
	}
	cmd.AddCommand(remoteCall(remove, removeNode))
	return remoteCall(cmd, showCluster)
}

func showCluster(ctx context.Context, s session, _ []string) error {
	cluster, err := s.client.Cluster(ctx)
	if err != nil {
		return err
	}
	if cluster.Leader == "" {
		s.notef("node %s has no leader within reach, and answers other requests with unavailable; "+
			"if that lasts, see that at least %d of the %d nodes run and reach each other",
			cluster.Node, cluster.Size/2+1, cluster.Size)
	}
	return s.out.report(cluster, describeCluster(cluster))
}

func describeCluster(cluster *client.Cluster) string {
	rows := [][]string{{"NAME", "ROLE", "LAG", "DISK", "VERSION"}}
	up := 0
	for _, node := range cluster.Nodes {
		lag, disk := "-", "-"
		if node.Role != client.RoleDown {
			lag = strconv.FormatInt(node.Lag, 10)
			disk = "ok"
			up++
		}
		if node.DiskFull {
			disk = "full"
		}
		rows = append(rows, []string{node.Name, node.Role, lag, disk, cmp.Or(node.Version, "-")})
	}
	if cluster.Size == 1 {
		return table(rows)
	}
	return table(rows) + fmt.Sprintf("%d of %d nodes up, as %s sees them\n", up, cluster.Size, cluster.Node)
}

func removeNode(ctx context.Context, s session, args []string) error {
	if err := s.client.RemoveNode(ctx, args[0]); err != nil {
		return err
	}
	return s.out.report(api.Deleted{Deleted: args[0]}, fmt.Sprintf("removed node %s\n", args[0]))
}

// removableNodes returns the names of the nodes that are down, or nil if the request fails.
func removableNodes(ctx context.Context, c *client.Client) (names []string) {
	if cluster, err := c.Cluster(ctx); err == nil {
		for _, node := range cluster.Nodes {
			if node.Role == client.RoleDown {
				names = append(names, node.Name)
			}
		}
	}
	return names
}
