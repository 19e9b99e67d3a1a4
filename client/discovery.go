package client

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"time"
)

// clusterView is what one node reports about its cluster. Cluster is empty if the node answered with an error.
type clusterView struct {
	Cluster
	node *node
	// recentFailure is when the node last failed, or zero if that is more than discoverEvery ago.
	recentFailure time.Time
	// err is set if the node gave no answer.
	err error
}

func (v *clusterView) leads() bool { return v.Leader != "" && v.Leader == v.Node }

// discover asks all nodes about the cluster, and makes the best one that answers the current node. Asking before a
// call is sent keeps a write from going to a frozen node, where its outcome would be unknown.
func (n *nodes) discover() (*node, error) {
	views, err := n.askAll()
	n.mu.Lock()
	defer n.mu.Unlock()
	if len(views) == 0 {
		return nil, err
	}
	for _, v := range views {
		if time.Since(v.node.lastFailed) < discoverEvery {
			v.recentFailure = v.node.lastFailed
		}
	}

	// The client leaves a node that works only to move to the leader.
	if best := slices.MinFunc(views, n.compareViews); n.current == nil || best.leads() {
		n.current = best.node
	}
	n.discoveredAt = time.Now()
	return n.current, nil
}

// compareViews sorts the better node first. The epoch counts for more than a claim to lead, because a leader that is
// cut off may not know yet that it has been replaced.
func (n *nodes) compareViews(a, b *clusterView) int {
	return cmp.Or(
		trueFirst(a.Leader != "", b.Leader != ""),
		a.recentFailure.Compare(b.recentFailure),
		cmp.Compare(b.Epoch, a.Epoch),
		trueFirst(a.leads(), b.leads()),
		trueFirst(a.node == n.current, b.node == n.current),
		cmp.Compare(slices.Index(n.all, a.node), slices.Index(n.all, b.node)),
	)
}

func trueFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
}

// askAll asks all nodes at once. It returns the views of those that answered, and the error of one that did not.
func (n *nodes) askAll() (views []*clusterView, failure error) {
	ctx, cancel := context.WithTimeoutCause(context.Background(), silenceTimeout, errSilent)
	defer cancel()
	answers := make(chan *clusterView, len(n.all))
	for _, at := range n.all {
		go func() { answers <- n.ask(ctx, at) }()
	}
	var enough <-chan time.Time
	for range n.all {
		select {
		case v := <-answers:
			if v.err == nil {
				views = append(views, v)
			} else if failure == nil || errors.Is(v.err, Invalid) {
				failure = v.err
			}
			// Only an answer from a real node starts the grace period. A proxy may answer at once for one that is down.
			if v.Node != "" && enough == nil {
				enough = time.After(discoveryGrace)
			}
		case <-enough:
			return views, failure
		}
	}
	return views, failure
}

func (n *nodes) ask(ctx context.Context, at *node) *clusterView {
	v := &clusterView{node: at}
	_, err := n.client.roundTrip(ctx, at.server, call{method: http.MethodGet, path: clusterPath, answer: &v.Cluster})
	// Any other error, such as a bad token, shows that the node is there. The call itself will run into it.
	if _, lost := errors.AsType[*ConnectionError](err); lost || errors.Is(err, Invalid) {
		v.err = err
	}
	return v
}
