package groups

import (
	"cmp"
	"maps"
	"slices"

	"github.com/tandem-mq/tandem/core/store"
)

// The assignors that a member of the consumer protocol may ask for.
const (
	uniformAssignor = "uniform"
	rangeAssignor   = "range"
)

// balancingRounds bounds the work for members whose subscriptions differ. Equal ones need none of these rounds.
const balancingRounds = 16

// division is the sharing out of one log. Members are known by their index.
type division struct {
	logShape
	subscribers []int
	// owners has the member for each partition, or nobody.
	owners []int
}

const nobody = -1

// assignor is the one that most members ask for.
func (g *group) assignor() string {
	votes := map[string]int{}
	for _, m := range g.members {
		votes[m.assignor]++
	}
	if votes[rangeAssignor] > votes[uniformAssignor] {
		return rangeAssignor
	}
	return uniformAssignor
}

// chooseTargets returns a target for each member. If nothing has changed, those are the targets that they have.
func (g *group) chooseTargets(members []*member) [][]slot {
	divisions := g.divide(members)
	if g.assignor() == rangeAssignor {
		assignRanges(divisions)
	} else {
		keepTargets(divisions, members)
		assignUniformly(divisions, len(members))
	}

	targets := make([][]slot, len(members))
	for _, d := range divisions {
		for partition, owner := range d.owners {
			targets[owner] = append(targets[owner], slot{d.id, int32(partition)})
		}
	}
	return targets
}

// divide returns a division without owners for each subscribed log, in the order of their ids. If the logs have grown
// past the group's limit, the newest are left out.
func (g *group) divide(members []*member) (divisions []*division) {
	byName := make(map[string]*division, len(g.layout))
	room := maxGroupPartitions
	byID := func(a, b string) int { return cmp.Compare(g.layout[a].id, g.layout[b].id) }
	for _, name := range slices.SortedFunc(maps.Keys(g.layout), byID) {
		d := &division{logShape: g.layout[name]}
		if d.partitions > room {
			break
		}
		room -= d.partitions
		d.owners = slices.Repeat([]int{nobody}, d.partitions)
		byName[name] = d
		divisions = append(divisions, d)
	}
	g.addSubscribers(byName, members)
	return divisions
}

func (g *group) addSubscribers(divisions map[string]*division, members []*member) {
	// Members mostly subscribe alike, and one list then does for all logs.
	if !slices.ContainsFunc(members, func(m *member) bool { return len(m.logs) != len(g.logs) }) {
		all := make([]int, len(members))
		for i := range all {
			all[i] = i
		}
		for _, d := range divisions {
			d.subscribers = all
		}
		return
	}
	for i, m := range members {
		for _, name := range m.logs {
			if d := divisions[name]; d != nil {
				d.subscribers = append(d.subscribers, i)
			}
		}
	}
}

// assignRanges gives each subscriber a run of each log's partitions. Logs with the same subscribers and as many
// partitions are split alike, so that a member can join them by key.
func assignRanges(divisions []*division) {
	for _, d := range divisions {
		next := 0
		for i, subscriber := range d.subscribers {
			share := d.partitions / len(d.subscribers)
			if i < d.partitions%len(d.subscribers) {
				share++
			}
			for range share {
				d.owners[next] = subscriber
				next++
			}
		}
	}
}

// keepTargets leaves each partition with the member that has it, if that still subscribes to its log.
func keepTargets(divisions []*division, members []*member) {
	byID := make(map[store.ResourceID]*division, len(divisions))
	for _, d := range divisions {
		byID[d.id] = d
	}
	for i, m := range members {
		for _, s := range m.target {
			d := byID[s.log]
			if d == nil || int(s.partition) >= d.partitions {
				continue
			}
			if _, subscribes := slices.BinarySearch(d.subscribers, i); subscribes {
				d.owners[s.partition] = i
			}
		}
	}
}

// assignUniformly gives out the partitions without an owner, and then moves others until none could go to a member
// that has at least two fewer.
//
// It takes first from those who have more than the larger fair share, and then from those above the smaller one. If
// all subscribe alike that is enough, and no fewer moves would do.
func assignUniformly(divisions []*division, members int) {
	loads := make([]int, members)
	total := 0
	for _, d := range divisions {
		total += d.partitions
		for _, owner := range d.owners {
			if owner != nobody {
				loads[owner]++
			}
		}
	}
	// The logs with the least choice go first, so that the others can make up for them.
	ordered := slices.SortedStableFunc(slices.Values(divisions), func(a, b *division) int {
		return cmp.Compare(len(a.subscribers), len(b.subscribers))
	})
	round := func(keep int) (moved bool) {
		for _, d := range ordered {
			moved = d.balance(loads, keep) || moved
		}
		return moved
	}

	round(total)
	round((total + members - 1) / members)
	round(total / members)
	for range balancingRounds {
		if !round(0) {
			return
		}
	}
}

// balance gives each partition to the subscriber with the lightest load, if it has no owner, or one who has more than
// keep and at least two more than that subscriber. It reports whether it gave any.
func (d *division) balance(loads []int, keep int) (moved bool) {
	// lightest has the subscribers with the lowest load. Nobody's falls that low by giving a partition away.
	var lightest []int
	for partition, owner := range d.owners {
		if owner != nobody && loads[owner] <= keep {
			continue
		}
		if len(lightest) == 0 {
			lightest = d.lightest(loads)
		}
		taker := lightest[0]
		if owner != nobody && loads[owner] <= loads[taker]+1 {
			continue
		}
		if owner != nobody {
			loads[owner]--
		}
		loads[taker]++
		d.owners[partition] = taker
		lightest = lightest[1:]
		moved = true
	}
	return moved
}

func (d *division) lightest(loads []int) (found []int) {
	for _, subscriber := range d.subscribers {
		if len(found) > 0 && loads[subscriber] < loads[found[0]] {
			found = found[:0]
		}
		if len(found) == 0 || loads[subscriber] == loads[found[0]] {
			found = append(found, subscriber)
		}
	}
	return found
}
