package kafka

// STUB(topics)
func topicHandlers() []handler { return nil }
