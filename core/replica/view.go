package replica

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/tandem-mq/tandem/core"
)

// View is the cluster as one node knows it at one moment. Its methods only decide, and have no side effects.
type View struct {
	Self Status
	Size int
	// Nodes are in the order of their names, and include Self.
	Nodes []Status
}

func (v View) where(matches func(Status) bool) []Status {
	return slices.DeleteFunc(slices.Clone(v.Nodes), func(s Status) bool { return !matches(s) })
}

func isUp(s Status) bool { return s.Role != Down }

func isDown(s Status) bool { return s.Role == Down }

func namesOf(nodes []Status) (names []string) {
	for _, s := range nodes {
		names = append(names, s.Name)
	}
	return names
}

// Leader returns the status of the leader with the newest epoch. It has no name if no leader is heard.
func (v View) Leader() (leader Status) {
	for _, s := range v.Nodes {
		if s.Role == Leader && s.Applied.Epoch >= leader.Applied.Epoch {
			leader = s
		}
	}
	return leader
}

// furthest returns the node whose store has applied the most, and the first of them if there is a tie.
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

// nodesOf returns the nodes that are up and whose stores belong to a cluster.
func (v View) nodesOf(cluster uint64) []Status {
	return v.where(func(s Status) bool { return isUp(s) && s.Applied.Cluster == cluster })
}

func (v View) hearsMajority() bool { return len(v.where(isUp)) > v.Size/2 }

func (v View) hearsAll() bool { return len(v.where(isUp)) >= v.Size }

// hearsAllReplicas is hearsAll for a node that has a copy of the stream, and so lists the stream's nodes even while
// they are down. Counting is not enough: a new node that has yet to replace a dead one cannot speak for it.
func (v View) hearsAllReplicas() bool { return v.hearsAll() && !slices.ContainsFunc(v.Nodes, isDown) }

// snapshotSource is the node to take a snapshot from: the leader if its store is sound, or else the furthest sound
// peer. It has no name if there is none.
func (v View) snapshotSource(cluster uint64) Status {
	sound := slices.DeleteFunc(v.nodesOf(cluster), func(s Status) bool {
		return s.Name == v.Self.Name || s.Damaged || s.Role == Restoring
	})
	if leader := v.Leader(); slices.Contains(sound, leader) {
		return leader
	}
	return furthest(sound)
}

// repairSource is the snapshot source for a store that is damaged but not behind. first is the stream's first sequence.
// The result has no name unless the stream can take the source's snapshot up to date, since the swap would otherwise
// drop entries that this store may be the last to have.
func (v View) repairSource(first uint64) Status {
	if source := v.snapshotSource(v.Self.Applied.Cluster); source.Applied.Seq+1 >= first {
		return source
	}
	return Status{}
}

// isServedWithoutSelf reports whether there is a leader, and the other nodes with sound stores are a majority.
func (v View) isServedWithoutSelf() bool {
	sound := v.where(func(s Status) bool {
		return s.Name != v.Self.Name && !s.Damaged && (s.Role == Leader || s.Role == Follower)
	})
	return v.Leader().Name != "" && len(sound) > v.Size/2
}

// hasRoomElsewhere reports whether this node's disk is nearly full while a majority of followers has room.
func (v View) hasRoomElsewhere() bool {
	hasRoom := func(s Status) bool { return s.Role == Follower && !s.DiskFull }
	return v.Self.DiskFull && len(v.where(hasRoom)) > v.Size/2
}

// bootstrapNode is the node whose store a new stream continues from. It has no name until all nodes are heard and none
// has a stream or a term, since only then is every confirmed entry sure to be in one of their stores.
func (v View) bootstrapNode() (Status, error) {
	up := v.where(isUp)
	if !v.hearsAll() || slices.ContainsFunc(up, func(s Status) bool { return s.HasStream || s.Claimed }) {
		return Status{}, nil
	}
	holders := v.where(func(s Status) bool { return isUp(s) && (s.HasData || s.Applied.Cluster != 0) })
	if len(holders) == 0 {
		return up[0], nil
	}
	if id := holders[0].Applied.Cluster; len(holders) == 1 || id != 0 && len(v.nodesOf(id)) == len(holders) {
		return furthest(holders), nil
	}
	names := namesOf(holders)
	return Status{}, fmt.Errorf("nodes %s each have data of their own, and a cluster starts from one folder; "+
		"give all but one of them an empty --data", strings.Join(names, " and "))
}

// mayRecreateStream reports whether all nodes are up, none leads, and this node's store has everything that any of them
// has applied or could still read. Only then does deleting the stream lose nothing.
func (v View) mayRecreateStream() bool {
	self := v.Self
	mayHaveMore := func(s Status) bool {
		return isUp(s) && (s.Role == Leader || s.Claimed || s.Unread > self.Applied.Seq)
	}
	if self.Applied.Cluster == 0 || !v.hearsAllReplicas() || slices.ContainsFunc(v.Nodes, mayHaveMore) {
		return false
	}
	return furthest(v.nodesOf(self.Applied.Cluster)).Name == self.Name
}

// trimPoint returns the last message that the stream need not keep, given its first sequence and its size. Messages are
// kept for nodes that are down or slow only while the size is within limit. After that, those nodes need a snapshot.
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
