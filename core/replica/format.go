package replica

import (
	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/internal/reason"
	"github.com/tandem-mq/tandem/internal/remedy"
)

// checkFormat returns nil if every node has said that it can read a data format. A node that has gone down since
// counts by what it said last.
func (v View) checkFormat(version int) error {
	able := 0
	for _, node := range v.Nodes {
		if node.Format >= version {
			able++
		} else if node.Version != "" {
			return reason.NotUpgraded.Errorf(core.Conflict,
				"this needs data format %d, which node %s cannot read; upgrade all nodes first",
				version, core.Quote(node.Name)).Suggest(remedy.ShowCluster{})
		}
	}
	if able < v.Size {
		return reason.NotUpgraded.Errorf(core.Unavailable,
			"this is the first use of data format %d, and only %d of %d nodes have said that they can read it; "+
				"start the others", version, able, v.Size).Suggest(remedy.ShowCluster{})
	}
	return nil
}
