package topology

import (
	"maps"
	"slices"
	"strings"

	"github.com/tandem-mq/tandem/core"
)

// links is the graph in which a cycle could form: bindings between exchanges, and feeds between logs. Planning updates
// it change by change.
type links struct {
	byID map[ID]*resource
	// into has the links that lead to each exchange or log.
	into map[ID]map[ID]bool
}

func linksOf(live *Topology) links {
	l := links{map[ID]*resource{}, map[ID]map[ID]bool{}}
	for _, r := range live.byID {
		l.set(r)
	}
	return l
}

func (l links) set(r *resource) {
	l.drop(r.ID)
	if from, to, ok := r.link(); ok && from.Kind == to.Kind {
		if l.into[to] == nil {
			l.into[to] = map[ID]bool{}
		}
		l.byID[r.ID] = r
		l.into[to][r.ID] = true
	}
}

func (l links) drop(id ID) {
	if r := l.byID[id]; r != nil {
		_, to, _ := r.link()
		delete(l.into[to], id)
		delete(l.byID, id)
	}
}

// cycle returns the names along the cycle that adding r would create, or nil.
func (l links) cycle(r *resource) []string {
	from, to, ok := r.link()
	if !ok || from.Kind != to.Kind {
		return nil
	}
	return core.Cycle(from.Name, to.Name, func(node string) (sources []string) {
		for id := range l.into[ID{from.Kind, node}] {
			source, _, _ := l.byID[id].link()
			sources = append(sources, source.Name)
		}
		slices.Sort(sources)
		return sources
	})
}

// along returns one of the given links that lies on a path, or nil.
func (l links) along(kind Kind, path []string, among map[ID]bool) *resource {
	node := map[Kind]Kind{Binding: Exchange, Feed: Log}[kind]
	byName := func(a, b ID) int { return strings.Compare(a.Name, b.Name) }
	for i := 1; i < len(path); i++ {
		for _, id := range slices.SortedFunc(maps.Keys(l.into[ID{node, path[i]}]), byName) {
			if from, _, _ := l.byID[id].link(); among[id] && from.Name == path[i-1] {
				return l.byID[id]
			}
		}
	}
	return nil
}
