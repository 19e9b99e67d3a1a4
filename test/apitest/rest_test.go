package apitest

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
)

func TestARawBodysKindFollowsItsContentType(t *testing.T) {
	const curls = "application/x-www-form-urlencoded"
	c := onlyProtocol(t, overREST)
	c.do("logs.put", "a", "")
	for _, raw := range []struct{ contentType, body, want string }{
		{"application/json", `{"a":1}`, `{"value":{"a":1},"content_type":"application/json"}`},
		{"Application/Problem+JSON; charset=utf-8", `"a"`, `{"value":"a"}`},
		{"text/csv", `1`, `{"text":"1","content_type":"text/csv"}`},
		{"application/octet-stream", `123`, `{"base64":"MTIz"}`},
		{curls, `{"a":1}`, `{"value":{"a":1}}`},
		{curls, `a=1&b=%20`, `{"text":"a=1&b=%20"}`},
		{"", `{"a":`, `{"text":"{\"a\":"}`},
		{"", "", `{"text":""}`},
		{"", "\"\xff\"", `{"base64":"Iv8i"}`},
		{"image/png", "\x89PNG", `{"base64":"iVBORw==","content_type":"image/png"}`},
	} {
		offset := c.curl("POST /v1/logs/a/messages", raw.body, "Content-Type: "+raw.contentType).ok().at("offset").Raw
		got := c.do("logs.read", "a", with("", "from", offset)).has(`{"messages":[` + raw.want + `]}`)
		if raw.contentType == curls {
			got.lacks("messages.0.content_type")
		}
	}
	c.curl("POST /v1/logs/a/messages", `{"a":`, "Content-Type: application/json").fails("invalid", "JSON")
	c.curl("POST /v1/logs/a/messages", "", "Content-Type: application/json").fails("invalid", "JSON")
	c.curl("POST /v1/logs/a/messages", "\xff", "Content-Type: text/plain").fails("invalid", "UTF-8")
	c.curl("POST /v1/logs/a/messages?tombstone=true", "body").fails("invalid", "tombstone")
}

func TestARawPublishTakesFieldsFromTheQueryAndHeaders(t *testing.T) {
	c := onlyProtocol(t, overREST)
	c.queue("", 0)
	c.curl("POST /v1/queues/q/messages?header.Note=a%0Ab&route=x.y", "1", "Tandem-Key: é", "Tandem-Id: m",
		"Tandem-Reply-To: r", "tandem-correlation-id: c", "Tandem-Priority: 3",
		"X-Other: no").shows("@ugly", `{"seq":1}`)
	c.curl("POST /v1/queues/q/messages", "1", "Tandem-Kye: a").fails("invalid", `"key"`)
	c.curl("POST /v1/queues/q/messages?key=a", "1", "Tandem-Key: b").fails("invalid", "twice")
	c.curl("POST /v1/queues/q/messages?key=%zz", "1").fails("invalid", "URL-encoded")
	c.curl("POST /v1/queues/q/messages?key=%ff", "1").fails("invalid", "UTF-8")
	c.contents("queues", "q").shows("messages.0.headers", `{"Note":"a\nb"}`).
		has(`{"messages":[{"key":"é","id":"m","reply_to":"r","correlation_id":"c","route":"x.y","priority":3}]}`)
}

func TestABatchTakesItsIDButNoMessageFieldFromAHeader(t *testing.T) {
	t.Parallel()
	w := start(t)
	for name, send := range map[string]func(header, value string) reply{
		"rest": func(header, value string) reply {
			return w.curl("POST /v1/logs/rest/batch", `[{"value":1}]`, header+": "+value)
		},
		"nats": func(header, value string) reply {
			return w.request(w.nats(), "tandem.logs.batch.nats", `[{"value":1}]`, map[string][]string{header: {value}})
		},
	} {
		w.curl("PUT /v1/logs/"+name, "").ok()
		send("Tandem-Id", "b").has(`{"results":[{"offset":0}]}`)
		send("Tandem-Id", "b").has(`{"results":[{"offset":0,"duplicate":true}]}`)
		send("Tandem-Key", "k").fails("invalid", "Tandem-Key", "each message")
	}
}

func TestJSONIsReadWhateverItsContentType(t *testing.T) {
	c := onlyProtocol(t, overREST)
	contentTypes := []string{"", "application/x-www-form-urlencoded", "text/plain", "application/octet-stream"}
	for _, contentType := range contentTypes {
		c.curl("PUT /v1/queues/q", `{"lease":"5s"}`, "Content-Type: "+contentType).has(`{"lease":"5s"}`)
		c.curl("POST /v1/queues/q/batch", `[{"value":1}]`, "Content-Type: "+contentType).shows("results.#", "1")
	}
	got := c.curl("POST /v1/queues/%23/receive?max=3", "").values(`[1,1,1]`)
	if contentType := got.header.Get("Content-Type"); contentType != "application/json" {
		t.Errorf("the answer's type is %q", contentType)
	}
}

func TestABatchThatIsATableLeadsToTheCommandThatReadsTables(t *testing.T) {
	c := onlyProtocol(t, overREST)
	c.do("logs.put", "a", "")
	c.curl("POST /v1/logs/a/batch", "id;name\n1;Al\n").
		fails("invalid", `for CSV or plain lines use "tandem publish --file"`)
}

func TestAWrongRouteGetsAnErrorAndNoRedirect(t *testing.T) {
	c := onlyProtocol(t, overREST)
	c.curl("GET /healthz", "").ok()
	c.curl("GET /readyz", "").ok()
	c.curl("HEAD /v1/logs", "").hasStatus(http.StatusOK)
	c.curl("GET /v1/topics", "").fails("not_found", "GET /v1/logs")
	c.curl("POST /v1/queues/q/recieve", "").fails("not_found", "/receive")
	c.curl("GET /v1/ws", "").fails("invalid", "WebSocket")
	allowed := c.curl("POST /v1/logs/a", "").fails("method_not_allowed", "PUT").header.Get("Allow")
	if allowed != "DELETE, GET, PATCH, PUT" {
		t.Errorf("Allow is %q", allowed)
	}
	for _, name := range []string{"a/b", "a/", "/a", "a/../b", "a%2Fb", "%2E%2E"} {
		c.curl("PUT /v1/logs/"+name, "").fails("invalid", "A-Z a-z 0-9 _ -")
	}
	for _, path := range []string{"/v1/logs%2Fa", "/v1/%6Cogs/a", "//v1/logs/a"} {
		c.curl("PUT "+path, "").fails("not_found")
	}
	c.do("logs.list", "", "").has(`{"items":[]}`)
}

// wire opens a plain connection to one of the server's ports and writes text to it.
func (w *world) wire(address, text string) *net.TCPConn {
	w.Helper()
	_, hostAndPort, _ := strings.Cut(address, "://")
	conn, err := net.Dial("tcp", hostAndPort)
	w.must(err)
	w.hangUps = append(w.hangUps, func() { _ = conn.Close() })
	_, err = io.WriteString(conn, text)
	w.must(err)
	return conn.(*net.TCPConn)
}

func (w *world) answerOn(conn net.Conn) reply {
	w.Helper()
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	w.must(err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	w.must(err)
	return reply{t: w.T, json: string(body), status: response.StatusCode}
}

const rawPublish = "POST /v1/logs/a/messages HTTP/1.1\r\nHost: localhost\r\n"

func TestABodyThatBreaksOffIsNotStored(t *testing.T) {
	c := onlyProtocol(t, overREST)
	c.do("logs.put", "a", "")
	unfinished := []string{"Content-Length: 10\r\n\r\n12345", "Transfer-Encoding: chunked\r\n\r\n5\r\n12345\r\n"}
	for _, rest := range unfinished {
		conn := c.wire(c.server.HTTPURL(), rawPublish+rest)
		c.must(conn.CloseWrite())
		c.answerOn(conn).fails("invalid", "broke off")
	}
	const chunked = "Transfer-Encoding: chunked\r\n\r\n1\r\n4\r\n1\r\n2\r\n0\r\n\r\n"
	c.answerOn(c.wire(c.server.HTTPURL(), rawPublish+chunked)).
		ok()
	c.contents("logs", "a").values(`[42]`)
}

// Many HTTP libraries write the whole request before they read, and would see only a broken pipe.
func TestAClientThatSendsTooMuchHearsWhy(t *testing.T) {
	const size = 24 << 20
	c := onlyProtocol(t, overREST)
	body := strings.Repeat("x", size)
	for _, rest := range []string{
		fmt.Sprintf("Content-Length: %d\r\n\r\n%s", size, body),
		fmt.Sprintf("Transfer-Encoding: chunked\r\n\r\n%x\r\n%s\r\n0\r\n\r\n", size, body),
		fmt.Sprintf("Content-Length: %d\r\nExpect: 100-continue\r\n\r\n", size),
		"Content-Length: 1000000000000\r\n\r\n",
	} {
		c.answerOn(c.wire(c.server.HTTPURL(), rawPublish+rest)).fails("too_large", "--max-request")
	}
}

func TestAReceiveWhoseCallerHasGoneTakesNothing(t *testing.T) {
	c := onlyProtocol(t, overREST)
	c.queue("", 0)
	ctx, leave := context.WithCancel(t.Context())
	defer leave()
	c.beginHTTP(c.httpClient(), c.newRequest(ctx, http.MethodPost, "/v1/queues/q/receive", `{"wait":"47s"}`))
	c.awaitPolls(1)
	leave()
	c.awaitPolls(0)
	c.fill("queues", "q", 1, 1)
	c.contents("queues", "q").has(`{"messages":[{"seq":1,"attempt":1}]}`)
}
