package groups

// LogsOf lists the logs that a group has offsets in or subscribes to. STUB(share)
func (c *Coordinator) LogsOf(string) []string { return nil }
