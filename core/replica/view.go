package replica

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/tandem-mq/tandem/core"
)

// View is the cluster as one node knows it at one moment. The rules on it do nothing but decide.
type View struct {
	Self Status
	Size int
	// Nodes are in the order of their names, and include Self.
	Nodes []Status
}

func (v View) where(holds func(Status) bool) []Status {
	return slices.DeleteFunc(slices.Clone(v.Nodes), func(s Status) bool { return !holds(s) })
}

func isUp(s Status) bool { return s.Role != Down }

func isDown(s Status) bool { return s.Role == Down }

func namesOf(nodes []Status) (names []string) {
	for _, s := range nodes {
		names = append(names, s.Name)
	}
	return names
}

// Leader has no name if none is heard.
func (v View) Leader() (leader Status) {
	for _, s := range v.Nodes {
		if s.Role == Leader && s.Applied.Epoch >= leader.Applied.Epoch {
			leader = s
		}
	}
	return leader
}

// furthest returns the first of those whose store has got furthest.
func furthest(nodes []Status) (best Status) {
	for _, s := range nodes {
		if best.Name == "" || s.Applied.Seq > best.Applied.Seq {
			best = s
		}
	}
	return best
}

// Lag is how many messages a node is behind the furthest one.
func (v View) Lag(s Status) uint64 {
	if s.Role == Leader {
		return 0 // it has got further since it was last heard
	}
	return furthest(v.Nodes).Applied.Seq - s.Applied.Seq
}

// members are the nodes that are up and whose stores belong to a cluster.
func (v View) members(cluster uint64) []Status {
	return v.where(func(s Status) bool { return isUp(s) && s.Applied.Cluster == cluster })
}

func (v View) hearsMajority() bool { return len(v.where(isUp)) > v.Size/2 }

func (v View) hearsAll() bool { return len(v.where(isUp)) >= v.Size }

// hearsHolders is hearsAll for a node that has a copy of the stream, and so lists the stream's nodes even
// while they are down. A node of another name that has not yet taken the place of one cannot speak for it.
func (v View) hearsHolders() bool { return v.hearsAll() && !slices.ContainsFunc(v.Nodes, isDown) }

// donor is the node to take a snapshot from, if any: the leader, or else the furthest one.
func (v View) donor(cluster uint64) Status {
	sound := slices.DeleteFunc(v.members(cluster), func(s Status) bool { return s.Name == v.Self.Name || s.Damaged || s.Role == Restoring })
	if leader := v.Leader(); slices.Contains(sound, leader) {
		return leader
	}
	return furthest(sound)
}

// mender is the donor for a store that is damaged but not behind. It has no name unless a stream
// that begins at first leads on from its store, or the swap would drop entries that this store may be the last to have.
func (v View) mender(first uint64) Status {
	if donor := v.donor(v.Self.Applied.Cluster); donor.Applied.Seq+1 >= first {
		return donor
	}
	return Status{}
}

// isServedWithoutSelf reports a leader, and a majority of other nodes that follow it with sound stores.
func (v View) isServedWithoutSelf() bool {
	sound := v.where(func(s Status) bool {
		return s.Name != v.Self.Name && !s.Damaged && (s.Role == Leader || s.Role == Follower)
	})
	return v.Leader().Name != "" && len(sound) > v.Size/2
}

// hasRoomElsewhere reports that this node's disk is low, and that a majority with room follows.
func (v View) hasRoomElsewhere() bool {
	return v.Self.DiskFull && len(v.where(func(s Status) bool { return s.Role == Follower && !s.DiskFull })) > v.Size/2
}

// founder is the node whose store a new stream goes on from. It has no name until all nodes are
// heard and none has a stream or a term, since only then is every confirmed entry sure to be in one of their stores.
func (v View) founder() (Status, error) {
	up := v.where(isUp)
	if !v.hearsAll() || slices.ContainsFunc(up, func(s Status) bool { return s.HasStream || s.Claimed }) {
		return Status{}, nil
	}
	holders := v.where(func(s Status) bool { return isUp(s) && (s.HasData || s.Applied.Cluster != 0) })
	if len(holders) == 0 {
		return up[0], nil
	}
	if id := holders[0].Applied.Cluster; len(holders) == 1 || id != 0 && len(v.members(id)) == len(holders) {
		return furthest(holders), nil
	}
	names := namesOf(holders)
	return Status{}, fmt.Errorf("nodes %s each have data of their own, and a cluster starts from one folder; give all but one of them an empty --data", strings.Join(names, " and "))
}

// mayBeginAnew reports that all nodes are up and none leads, and that this one's store has all that any of them has or can read.
func (v View) mayBeginAnew() bool {
	self := v.Self
	hasMore := func(s Status) bool { return isUp(s) && (s.Role == Leader || s.Claimed || s.Unread > self.Applied.Seq) }
	return self.Applied.Cluster != 0 && v.hearsHolders() && !slices.ContainsFunc(v.Nodes, hasMore) && furthest(v.members(self.Applied.Cluster)).Name == self.Name
}

// trimPoint is the last message that a stream of that size, which begins at first, need not keep.
// Past the limit it is no longer kept for nodes that are down or slow; those will need a snapshot.
func (v View) trimPoint(first, bytes, limit uint64) uint64 {
	cluster := v.Self.Applied.Cluster
	synced := v.where(func(s Status) bool { return s.Applied.Cluster == cluster })
	if len(synced) <= v.Size/2 {
		return 0
	}
	slices.SortFunc(synced, func(a, b Status) int { return cmp.Compare(b.Applied.Seq, a.Applied.Seq) })
	through := synced[v.Size/2].Applied.Seq
	for _, s := range v.Nodes {
		has := max(s.Applied.Seq, s.Awaited)
		switch {
		case s.Role == Restoring && s.Awaited != 0 && bytes <= core.RestoringBytes:
			through = min(through, has)
		case bytes > limit:
		case s.Version == "":
			return 0 // it has not been heard since this node started
		case has+1 >= first:
			through = min(through, has)
		}
	}
	return through
}
