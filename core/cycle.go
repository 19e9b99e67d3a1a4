package core

// Cycle returns the cycle that a new edge between from and to would close, as a path that starts and ends at from,
// or nil if there is none. sources lists the nodes that have an edge to a node.
func Cycle(from, to string, sources func(node string) []string) []string {
	// Search backwards, breadth first. leadsTo gives each node's next step on the way to from.
	leadsTo := map[string]string{from: ""}
	for pending := []string{from}; len(pending) > 0; pending = pending[1:] {
		if pending[0] == to {
			path := []string{from}
			for at := to; at != ""; at = leadsTo[at] {
				path = append(path, at)
			}
			return path
		}
		for _, source := range sources(pending[0]) {
			if _, seen := leadsTo[source]; !seen {
				leadsTo[source] = pending[0]
				pending = append(pending, source)
			}
		}
	}
	return nil
}
