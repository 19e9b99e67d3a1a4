package gateway

// STUB(producers)
func (g *Gateway) declareProducers() {}
