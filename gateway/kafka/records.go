package kafka

func recordHandlers() []handler {
	return []handler{
		// The versions before firstProduceVersion are refused. Old librdkafka compresses only if they are listed.
		pipelined(0, 11, (*session).produce),
		inOrder(4, 17, (*session).fetch),
	}
}
