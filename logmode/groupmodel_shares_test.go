package logmode

import (
	"maps"
	"slices"

	"github.com/tandem-mq/tandem/core/api"
)

func (x *groupModel) members() []string { return slices.Sorted(maps.Keys(x.deadlines)) }

func (x *groupModel) ownedBy(name string) (owned []int) {
	for p, l := range x.partitions {
		if l.owner == name {
			owned = append(owned, p)
		}
	}
	return owned
}

// countMoves finds the fewest moves that give even shares, after members or partitions have changed.
func (x *groupModel) countMoves() {
	above := 0
	x.moves = 0
	for name := range x.deadlines {
		if excess := len(x.ownedBy(name)) - len(x.partitions)/len(x.deadlines); excess > 0 {
			x.moves += excess
			above++
		}
	}
	if above > 0 {
		x.moves -= min(above, len(x.partitions)%len(x.deadlines))
	}
}

// observe checks the group after each step. Only the member that has just polled may have lost partitions.
func (x *groupModel) observe(polled string) *api.Group {
	x.Helper()
	group, err := underLock(x.rig, x.engine.GetGroup, new(asMember("").GroupTarget))
	x.must(err)
	if !slices.Equal(group.Members, x.members()) || len(group.Partitions) != len(x.partitions) {
		x.Fatalf("the group is %+v; want the members %v and %d partitions", group, x.members(), len(x.partitions))
	}
	lag := int64(0)
	for p, got := range group.Partitions {
		l := x.partitions[p]
		owner := ""
		if got.Member != nil {
			owner = *got.Member
		}
		if len(group.Members) > 0 != slices.Contains(group.Members, owner) || got.Committed != l.committed {
			x.Fatalf("%q owns partition %d at offset %d; want one of %v at %d",
				owner, p, got.Committed, group.Members, l.committed)
		}
		if slices.ContainsFunc(l.events[:l.committed], func(e *event) bool { return !e.accounted }) {
			x.Fatalf("partition %d is committed past a message that nobody has heard of", p)
		}
		if owner != l.owner {
			x.moved(p, owner, polled)
		}
		lag += int64(len(l.events)) - max(l.committed, l.earliest)
	}
	if group.Lag != lag {
		x.Fatalf("the lag is %d, want %d", group.Lag, lag)
	}
	return group
}

func (x *groupModel) moved(p int, to, polled string) {
	l := x.partitions[p]
	if _, isMember := x.deadlines[l.owner]; isMember {
		x.moves--
		if l.owner != polled {
			x.Fatalf("%s has partition %d, while %s takes it for its own", to, p, l.owner)
		} else if x.moves < 0 {
			x.Fatalf("partition %d went from %s to %s, which even shares do not need", p, l.owner, to)
		}
	}
	l.leftAt[l.owner] = l.committed
	l.owner = to
}

// settle has every member commit and poll, after which the shares must be even.
func (x *groupModel) settle() {
	for _, name := range x.members() {
		// A stale commit refuses the first poll.
		x.poll(name, pollOptions{max: 5, commit: true})
		if x.lastCursor[name] == nil {
			x.poll(name, pollOptions{max: 5})
		}
	}
	for _, name := range x.members() {
		if extra := len(x.ownedBy(name)) - len(x.partitions)/len(x.deadlines); extra != 0 && extra != 1 {
			x.Fatalf("%s owns %v of %d partitions among %v", name, x.ownedBy(name), len(x.partitions), x.members())
		}
	}
}
