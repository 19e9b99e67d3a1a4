package gateway

// STUB(groups)
func (g *Gateway) declareCoordinatedGroups() {}
