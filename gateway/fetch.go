package gateway

// STUB(data)
func (g *Gateway) declareFetch() {}
