package client

import (
	"context"
	"errors"
	"strings"
	"sync"
	"time"
)

// nodes is the addresses of a client that has several, and which of them it uses.
type nodes struct {
	client *Client
	all    []*node
	search errand[*node]

	// mu also guards the times of each node.
	mu sync.Mutex
	// current is nil at first and after a failure, until a search has ended.
	current *node
	// searched is when a search last found a node.
	searched time.Time
}

type node struct {
	server        string
	probe         errand[bool]
	heard, failed time.Time
}

func newNodes(c *Client) *nodes {
	n := &nodes{client: c}
	for _, server := range c.servers {
		n.all = append(n.all, &node{server: server})
	}
	return n
}

// try makes one attempt on the current node, and leaves that node if it fails.
func (n *nodes) try(ctx context.Context, attempt func(ctx context.Context, server string) error) error {
	at, err := n.pick(ctx)
	if err != nil {
		return err
	}
	watched, stop := n.watch(ctx, at)
	defer stop()
	err = attempt(watched, at.server)
	switch {
	case !isAway(err):
		n.hear(at)
	case ctx.Err() == nil:
		n.leave(at)
	default:
		// A caller whose deadlines are short would otherwise stay with a frozen node.
		n.check(at)
	}
	return err
}

func (n *nodes) pick(ctx context.Context) (*node, error) {
	n.mu.Lock()
	at, due := n.current, time.Since(n.searched) > searchEvery
	n.mu.Unlock()
	if at != nil {
		if due {
			n.search.start(n.choose)
		}
		return at, nil
	}
	at, err := n.search.start(n.choose).wait(ctx)
	if err == nil || errors.Is(err, Invalid) {
		return at, err
	}
	if lost, ok := errors.AsType[*ConnectionError](err); ok {
		err = lost.Err
	}
	return nil, &ConnectionError{Server: strings.Join(n.client.servers, ","), Err: unsentError{err}}
}

func (n *nodes) hear(at *node) {
	n.mu.Lock()
	defer n.mu.Unlock()
	at.heard = time.Now()
}

func (n *nodes) heardWithin(at *node, span time.Duration) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return time.Since(at.heard) < span
}

func (n *nodes) leave(at *node) {
	n.mu.Lock()
	defer n.mu.Unlock()
	at.failed = time.Now()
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
	return !n.searched.IsZero()
}
