package apitest

import (
	"net/http"
	"strings"
	"testing"

	"github.com/tandem-mq/tandem/server"
)

func allowing(origins ...string) option {
	return func(config *server.Config) { config.AllowOrigins = origins }
}

func TestPagesFromOtherOriginsAreRefused(t *testing.T) {
	c := onlyProtocol(t, overREST, allowing("https://app.example"))
	c.queue("", 0)
	foreign := []string{
		"https://other.example", "http://app.example", "https://app.example:8443",
		"https://app.example.other.example", "null", "http://127.0.0.1:1",
	}
	for _, origin := range foreign {
		for _, route := range []string{"POST /v1/queues/q/messages", "OPTIONS /v1/queues/q"} {
			if got := c.curl(route, "1", "Origin: "+origin).
				fails("forbidden", "--allow-origin"); got.header.Get(
				"Access-Control-Allow-Origin",
			) != "" {
				t.Errorf("%s may read the answer", origin)
			}
		}
		if _, err := c.connect(http.Header{"Origin": {origin}}); err == nil || !strings.Contains(err.Error(), "403") {
			t.Errorf("a WebSocket from %s: %v", origin, err)
		}
	}
	c.counts(`{"ready":0}`)
	c.curl("POST /v1/queues/q/messages", "1", "Origin: "+c.server.HTTPURL()).ok()
	_, err := c.connect(http.Header{"Origin": {c.server.HTTPURL()}})
	c.must(err)
}

func TestAnAllowedOriginGetsWhatABrowserNeeds(t *testing.T) {
	t.Parallel()
	const origin = "https://app.example"
	for _, allowed := range []string{origin, origin + "/", "*"} {
		w := start(t, allowing(allowed))
		preflight := w.curl("OPTIONS /v1/logs/a", "", "Origin: "+origin,
			"Access-Control-Request-Method: PUT", "Access-Control-Request-Headers: tandem-key").
			hasStatus(http.StatusNoContent)
		if !strings.Contains(preflight.header.Get("Access-Control-Allow-Methods"), "PUT") ||
			preflight.header.Get("Access-Control-Allow-Headers") != "tandem-key" {
			t.Errorf("the preflight's headers are %v", preflight.header)
		}
		answers := []reply{
			preflight,
			w.curl("GET /v1/logs/a", "", "Origin: "+origin).fails("not_found"),
			w.curl("PUT /v1/logs/a", "", "Origin: "+origin).ok(),
		}
		for _, got := range answers {
			if got.header.Get("Access-Control-Allow-Origin") != origin {
				t.Errorf("with %s allowed, the headers are %v", allowed, got.header)
			}
		}
		_, err := w.connect(http.Header{"Origin": {origin}})
		w.must(err)
	}
}
