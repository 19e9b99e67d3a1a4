package kafka

// STUB(producers)
func transactionHandlers() []handler { return nil }
