package core

// Cycle returns the path that a new edge would close, starting and ending at
// from, or nil. sources lists the nodes that have an edge to a node.
func Cycle(from, to string, sources func(node string) []string) []string {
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
				leadsTo[source], pending = pending[0], append(pending, source)
			}
		}
	}
	return nil
}
