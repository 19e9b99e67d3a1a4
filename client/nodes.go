package client

import (
	"context"
	"errors"
	"strings"
	"sync"
	"time"
)

// nodes chooses among the addresses of a client that has several. All calls go to the current node. Discovery
// (discovery.go) picks it: before the first call, after a failure, and now and then in the background to follow the
// leader. While a call is slow, probes (liveness.go) check that its node is still alive.
type nodes struct {
	client    *Client
	all       []*node
	discovery singleflight[*node]

	// mu also guards the times of each node.
	mu sync.Mutex
	// current is nil at first and after a failure, until discovery has found a node.
	current *node
	// discoveredAt is when discovery last found a node.
	discoveredAt time.Time
}

type node struct {
	server string
	// probe reports whether the node is alive.
	probe singleflight[bool]
	// lastHeard is when the node last answered anything, and lastFailed when it was last marked as failed.
	lastHeard, lastFailed time.Time
}

func newNodes(c *Client) *nodes {
	n := &nodes{client: c}
	for _, server := range c.servers {
		n.all = append(n.all, &node{server: server})
	}
	return n
}

// try makes one attempt on the current node. If the node fails, the next attempt will look for another.
func (n *nodes) try(ctx context.Context, attempt func(ctx context.Context, server string) error) error {
	at, err := n.pick(ctx)
	if err != nil {
		return err
	}
	watched, stop := n.watch(ctx, at)
	defer stop()
	err = attempt(watched, at.server)
	switch {
	case !isNodeFailure(err):
		n.markAlive(at)
	case ctx.Err() == nil:
		n.markFailed(at)
	default:
		// The caller gave up first, which proves nothing about the node. Probe it in the background, or a caller with
		// short deadlines would stay with a frozen node for ever.
		n.probe(at)
	}
	return err
}

// pick returns the current node, and waits for discovery if there is none.
func (n *nodes) pick(ctx context.Context) (*node, error) {
	n.mu.Lock()
	at := n.current
	due := time.Since(n.discoveredAt) > discoverEvery
	n.mu.Unlock()
	if at != nil {
		if due {
			n.discovery.start(n.discover)
		}
		return at, nil
	}

	at, err := n.discovery.start(n.discover).wait(ctx)
	if err == nil || errors.Is(err, Invalid) {
		return at, err
	}
	if lost, ok := errors.AsType[*ConnectionError](err); ok {
		err = lost.Err
	}
	return nil, &ConnectionError{Server: strings.Join(n.client.servers, ","), Err: unsentError{err}}
}

func (n *nodes) markAlive(at *node) {
	n.mu.Lock()
	defer n.mu.Unlock()
	at.lastHeard = time.Now()
}

func (n *nodes) heardWithin(at *node, span time.Duration) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return time.Since(at.lastHeard) < span
}

func (n *nodes) markFailed(at *node) {
	n.mu.Lock()
	defer n.mu.Unlock()
	at.lastFailed = time.Now()
	if n.current == at {
		n.current = nil
	}
}

// inUse is the current node's URL, or else the first one's.
func (n *nodes) inUse() string {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.current == nil {
		return n.all[0].server
	}
	return n.current.server
}

func (n *nodes) everReached() bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return !n.discoveredAt.IsZero()
}
