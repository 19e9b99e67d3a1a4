package kafka

// STUB(data)
func recordHandlers() []handler { return nil }
