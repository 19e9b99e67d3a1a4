package gateway

// STUB(share)
func (g *Gateway) declareShareGroups() {}
