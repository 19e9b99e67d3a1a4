package groups

import "github.com/tandem-mq/tandem/core/store"

// Fork removes all members from a store that has just been restored. One that still runs may have read further than
// the restored logs go, and its next commit would skip the messages that get those offsets now. Once it has had to
// join again, it goes on from the committed offsets.
func (c *Coordinator) Fork(tx *store.Tx) {
	c.groups.Ascend("", func(_ string, g *group) bool {
		if !g.isEmpty() {
			g.expel(tx, g.sortedMembers()...)
		}
		return true
	})
}
