package groups

import (
	"maps"
	"slices"
)

// LogsOf lists the logs that a group has offsets in or subscribes to. One may be listed twice.
func (c *Coordinator) LogsOf(id string) (logs []string) {
	if g, exists := c.groups.Get(id); exists {
		logs = slices.Collect(maps.Keys(g.logs))
	}
	for _, l := range c.lentLogs(id) {
		logs = append(logs, l.Name)
	}
	return logs
}
