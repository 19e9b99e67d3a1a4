package e2e

import (
	"context"
	"fmt"
	"math"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/tandem-mq/tandem/client"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/internal/porttest"
)

// node is a server of a cluster. Its addresses outlast its restarts.
type node struct {
	*server
	name, url, route string
	kafka            string
	tandem           *client.Client
	// run tells this process from the node's earlier ones. It is 0 from just before a stop until the next start.
	run atomic.Int64
}

// cluster is three processes, each of which dials each other through a link of its own.
type cluster struct {
	t         *testing.T
	nodes     []*node
	links     map[[2]*node]*link
	mergedLog mergedLog
}

func startCluster(t *testing.T) *cluster {
	c := &cluster{t: t, links: map[[2]*node]*link{}}
	t.Cleanup(func() {
		if t.Failed() || os.Getenv("E2E_LOGS") != "" {
			t.Logf("the nodes' logs:\n%s", strings.Join(c.mergedLog.lines, ""))
		}
	})
	for _, name := range []string{"n1", "n2", "n3"} {
		n := &node{name: name, url: "http://" + porttest.Reserve(t), route: porttest.Reserve(t), server: newServer(t)}
		tandem, err := client.New(n.url)
		check(t, err)
		t.Cleanup(tandem.Close)
		n.tandem, n.mergedLog = tandem, logWriter{&c.mergedLog, name}
		n.kafka = n.serveKafka()
		c.nodes = append(c.nodes, n)
	}
	for _, n := range c.nodes {
		var peers []string
		for _, peer := range c.but(n) {
			l := newLink(t, peer.route)
			c.links[[2]*node{n, peer}], peers = l, append(peers, l.address)
		}
		n.argv = append(
			n.argv,
			"--http",
			strings.TrimPrefix(n.url, "http://"),
			"--node",
			n.name,
			"--cluster",
			n.route,
			"--peers",
			strings.Join(peers, ","),
			"--cluster-secret",
			"the-secret-of-this-test",
			// Nodes also dial the addresses that they hear of, which would lead round the links. This one refuses.
			"--cluster-advertise",
			porttest.Reserve(t),
		)
	}
	c.start(c.nodes...)
	return c
}

// but returns all other nodes.
func (c *cluster) but(left *node) []*node {
	return slices.DeleteFunc(slices.Clone(c.nodes), func(n *node) bool { return n == left })
}

// note puts what the test does among the nodes' logs.
func (c *cluster) note(format string, args ...any) {
	c.mergedLog.add("--", "time="+time.Now().Format("2006-01-02T15:04:05.000Z07:00 ")+fmt.Sprintf(format, args...)+"\n")
}

func (c *cluster) start(nodes ...*node) {
	for _, n := range nodes {
		c.note("start %s", n.name)
		n.start()
		n.run.Store(time.Now().UnixNano())
	}
}

func (c *cluster) signal(signal syscall.Signal, nodes ...*node) {
	for _, n := range nodes {
		c.note("signal %s: %v", n.name, signal)
		check(c.t, n.cmd.Process.Signal(signal))
	}
}

// kill signals all before it waits for any.
func (c *cluster) kill(nodes ...*node) {
	for _, n := range nodes {
		n.run.Store(0)
	}
	c.signal(syscall.SIGKILL, nodes...)
	for _, n := range nodes {
		n.kill()
	}
}

func (c *cluster) terminate(n *node) {
	c.note("terminate %s", n.name)
	n.run.Store(0)
	n.terminate()
}

// sever cuts a node off from some others, both ways.
func (c *cluster) sever(n *node, from ...*node) (heal func()) {
	var cut []*link
	for _, peer := range from {
		c.note("cut %s from %s", n.name, peer.name)
		cut = append(cut, c.links[[2]*node{n, peer}], c.links[[2]*node{peer, n}])
	}
	for _, l := range cut {
		l.cut()
	}
	return func() {
		c.note("mend the links of %s", n.name)
		for _, l := range cut {
			l.heal()
		}
	}
}

// settle waits until every node is ready and sees the same leader with two followers, and returns that leader.
func (c *cluster) settle() *node { return c.settleWithin(math.MaxInt64) }

// settleWithin also waits until no node lags by more than that.
func (c *cluster) settleWithin(lag int64) (leader *node) {
	c.t.Helper()
	eventually(c.t, "the cluster has settled", func() error {
		ctx, cancel := context.WithTimeout(c.t.Context(), longestCall)
		defer cancel()
		leader = nil
		for _, n := range c.nodes {
			if err := n.tandem.Ready(ctx); err != nil {
				return fmt.Errorf("%s: %w", n.name, err)
			}
			view, err := n.tandem.Cluster(ctx)
			if err != nil {
				return err
			}
			following := 0
			for _, seen := range view.Nodes {
				if seen.Role == api.RoleFollower && seen.Lag <= lag {
					following++
				}
			}
			at := slices.IndexFunc(c.nodes, func(n *node) bool { return n.name == view.Leader })
			if at < 0 || following != len(c.nodes)-1 || leader != nil && leader != c.nodes[at] {
				return fmt.Errorf("a node sees %+v", view)
			}
			leader = c.nodes[at]
		}
		return nil
	})
	c.note("settled under %s", leader.name)
	return leader
}

// mergedLog keeps the newest lines of several logs, in the order of their arrival.
type mergedLog struct {
	mu    sync.Mutex
	lines []string
}

func (d *mergedLog) add(name, text string) {
	const mostLines = 1000
	d.mu.Lock()
	defer d.mu.Unlock()
	for line := range strings.Lines(text) {
		d.lines = append(d.lines, name+" "+line)
	}
	d.lines = d.lines[max(0, len(d.lines)-mostLines):]
}

type logWriter struct {
	mergedLog *mergedLog
	name      string
}

func (a logWriter) Write(text []byte) (int, error) {
	a.mergedLog.add(a.name, string(text))
	return len(text), nil
}
