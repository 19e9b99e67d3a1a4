package gateway

// STUB(topics)
func (g *Gateway) declareTopics() {}
