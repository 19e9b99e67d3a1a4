package groups

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/tandem-mq/tandem/core/store"
)

// groupToAssign returns a group that has only what the assignors read, with a log of each size.
func groupToAssign(sizes ...int) (g *group, names []string) {
	g = &group{members: map[string]*member{}, layout: map[string]logShape{}, logs: map[string]int{}}
	for i, size := range sizes {
		names = append(names, fmt.Sprintf("%04d", i))
		g.layout[names[i]] = logShape{store.ResourceID(i + 1), size}
		g.logs[names[i]] = 1
	}
	return g, names
}

// reassign gives the members new targets, and counts the partitions that it has taken from them.
func reassign(g *group) (taken int) {
	members := g.sortedMembers()
	for i, target := range g.chooseTargets(members) {
		taken += len(minus(members[i].target, target))
		members[i].target = target
	}
	return taken
}

func TestUniformSharesAreEvenAndAsFewPartitionsMoveAsCan(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		sizes := []int{1 + random.IntN(20), 1 + random.IntN(5), 1 + random.IntN(9)}
		total := sizes[0] + sizes[1] + sizes[2]
		g, names := groupToAssign(sizes...)
		for step := range 10 {
			for _, m := range g.sortedMembers() {
				if random.IntN(5) == 0 {
					delete(g.members, m.id)
				}
			}
			for i := range 1 + random.IntN(3) {
				g.add(fmt.Sprint(step, i), "").logs = names
			}

			var loads []int
			for _, m := range g.members {
				loads = append(loads, len(m.target))
			}
			slices.Sort(loads)
			slices.Reverse(loads)
			fewest := 0
			for i, load := range loads {
				share := (total + len(loads) - 1 - i) / len(loads)
				fewest += max(0, load-share)
			}
			if taken := reassign(g); taken != fewest {
				t.Fatalf("from the loads %v, %d partitions have moved where %d would do", loads, taken, fewest)
			}
			for _, m := range g.members {
				if load := len(m.target); load < total/len(loads) || load > total/len(loads)+1 {
					t.Fatalf("one of %d members has %d of %d partitions", len(loads), load, total)
				}
			}
		}
	}
}

func TestWithUnlikeSubscriptionsNoPartitionCouldGoToALighterMember(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for range 200 {
		g, names := groupToAssign(0, 0, 0, 0)
		for i := range 8 {
			g.add(fmt.Sprint(i), "").logs = slices.DeleteFunc(slices.Clone(names), func(string) bool {
				return random.IntN(2) == 0
			})
			g.layout = subscribedOf(g, names)
			reassign(g)
			if again := reassign(g); again > 0 {
				t.Fatalf("%d partitions have moved though nothing has changed", again)
			}
			for _, m := range g.members {
				for _, s := range m.target {
					for _, other := range g.members {
						if slices.Contains(other.logs, names[s.log-1]) && len(other.target)+1 < len(m.target) {
							t.Fatalf("%v is with one of %d, not of %d", s, len(m.target), len(other.target))
						}
					}
				}
			}
		}
	}
}

// subscribedOf returns a layout with the logs that some member subscribes to.
func subscribedOf(g *group, names []string) map[string]logShape {
	layout := map[string]logShape{}
	for _, m := range g.members {
		for _, name := range m.logs {
			index := slices.Index(names, name)
			layout[name] = logShape{store.ResourceID(index + 1), []int{30, 3, 7, 53}[index]}
		}
	}
	return layout
}

func TestRangesOfLogsOfOneSizeLineUp(t *testing.T) {
	g, names := groupToAssign(3, 3)
	for _, id := range []string{"first", "second"} {
		m := g.add(id, "")
		m.logs = names
		m.assignor = rangeAssignor
	}
	const want = "[[{1 0} {1 1} {2 0} {2 1}] [{1 2} {2 2}]]"
	if got := fmt.Sprint(g.chooseTargets(g.sortedMembers())); got != want {
		t.Fatalf("got %s, want %s", got, want)
	}
}

// BenchmarkAssigning measures the work under the write lock when a 200th member joins on 1,000 partitions.
func BenchmarkAssigning(b *testing.B) {
	for _, logs := range []int{1, 1000} {
		b.Run(fmt.Sprint("logs=", logs), func(b *testing.B) {
			g, names := groupToAssign(slices.Repeat([]int{1000 / logs}, logs)...)
			for i := range 199 {
				g.add(fmt.Sprint(i), "").logs = names
			}
			reassign(g)
			g.add("last", "").logs = names
			for b.Loop() {
				g.chooseTargets(g.sortedMembers())
			}
		})
	}
}
