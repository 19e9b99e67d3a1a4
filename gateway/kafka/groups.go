package kafka

// STUB(groups)
func groupHandlers() []handler { return nil }
