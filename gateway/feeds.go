package gateway

import "github.com/tandem-mq/tandem/gateway/access"

func (g *Gateway) declareFeeds() {
	b := g.bridge
	putHandler := serial(b.PutFeed)
	put := g.declare("feeds.put", "PUT /v1/feeds/{name}", access.Manage,
		"Create a feed or replace its settings", putHandler)
	patch := g.declare("feeds.patch", "PATCH /v1/feeds/{name}", access.Manage,
		"Change some of a feed's settings", patching(putHandler))
	alsoIf(g.mayFeed, put, patch)

	g.declare("feeds.get", "GET /v1/feeds/{name}", access.View,
		"Show a feed's settings and progress", redacting(locked(g, b.GetFeed), redactFeed))
	g.declare("feeds.delete", "DELETE /v1/feeds/{name}", access.Manage,
		"Stop a feed and forget its progress", locked(g, b.DeleteFeed))
	g.declare("feeds.list", "GET /v1/feeds", access.View,
		"List the feeds", redacting(locked(g, b.ListFeeds), inEach(redactFeed)))
}
