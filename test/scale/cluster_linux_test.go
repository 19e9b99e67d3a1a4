package scale

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tandem-mq/tandem/internal/porttest"
)

// cluster is three processes whose addresses outlast their restarts. Each is named for its index.
type cluster []*process

func startCluster(b *testing.B) (c cluster) {
	b.Helper()
	binary, routes := buildServer(b), []string{porttest.Reserve(b), porttest.Reserve(b), porttest.Reserve(b)}
	for i, route := range routes {
		node := &process{b: b, binary: binary, data: filepath.Join(b.TempDir(), "data"), flags: []string{
			"--http",
			porttest.Reserve(b),
			"--log-level",
			"error",
			"--node",
			fmt.Sprint("n", i),
			"--cluster",
			route,
			"--peers",
			strings.Join(routes, ","),
			"--cluster-secret",
			"the-secret-of-this-benchmark",
		}}
		node.start()
		c = append(c, node)
	}
	return c
}

// settle waits until all nodes are ready and agree on a leader, and returns it.
func (c cluster) settle() (leader *process) {
	b := c[0].b
	b.Helper()
	await(b, "the cluster has settled", func() bool {
		var leaders []string
		for _, node := range c {
			view, err := node.Cluster(b.Context())
			must(b, err)
			leaders = append(leaders, view.Leader)
			if view.Node == view.Leader {
				leader = node
			}
			if node.Ready(b.Context()) != nil {
				return false
			}
		}
		return len(slices.Compact(leaders)) == 1 && leaders[0] != ""
	})
	return leader
}

func (c cluster) but(left *process) cluster {
	return slices.DeleteFunc(slices.Clone(c), func(node *process) bool { return node == left })
}
