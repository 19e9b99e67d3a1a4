package kafka

// STUB(share)
func shareHandlers() []handler { return nil }
