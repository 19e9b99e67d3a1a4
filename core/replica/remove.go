package replica

import (
	"errors"
	"time"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/internal/remedy"
)

// Remove forgets a dead node, so that one of another name can take its place.
func (n *Node) Remove(name string) error {
	reached := furthest(n.View().Nodes).Applied.Seq
	// Followers are always a moment behind, so give them time to get there.
	deadline := time.Now().Add(requestTimeout)
	err := n.View().checkRemoval(name, reached)
	for errors.Is(err, core.Unavailable) && time.Now().Before(deadline) {
		running := n.sleep(followInterval, nil)
		if !running {
			break
		}
		err = n.View().checkRemoval(name, reached)
	}
	if err != nil {
		return err
	}
	if err := n.opts.Server.RemoveNode(name); err != nil {
		return core.Errorf(core.Unavailable, "node %s could not be removed (%v); try again shortly", name, err)
	}
	return nil
}

// checkRemoval allows the removal of a node that is down, if there is a leader and a majority has applied everything up
// to reached. JetStream lets the remaining nodes elect one of themselves, and without this check that could be a node
// that lacks entries which the removed ones had confirmed.
func (v View) checkRemoval(name string, reached uint64) error {
	caughtUp := v.where(func(s Status) bool {
		return (s.Role == Leader || s.Role == Follower) && s.HasStream && s.Applied.Seq >= reached
	})
	switch named := v.where(func(s Status) bool { return s.Name == name }); {
	case len(named) == 0:
		return core.Errorf(core.NotFound, "there is no node %s; check the name", core.Quote(name)).
			Suggest(remedy.ShowCluster{})
	case isUp(named[0]):
		return core.Errorf(core.Conflict, "node %s is up; stop it for good first", name)
	case v.Leader().Name == "":
		return core.Errorf(core.Unavailable, "the cluster has no leader; bring a majority of its nodes up first")
	case len(caughtUp) <= v.Size/2:
		return core.Errorf(core.Unavailable, "too few nodes have caught up to do without node %s; "+
			"wait until a majority has no lag", name).Suggest(remedy.ShowCluster{})
	}
	return nil
}
