package apitest

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"
	"github.com/nats-io/nats.go"

	"github.com/tandem-mq/tandem/core"
)

func (r reply) saysToWait(words ...string) {
	r.t.Helper()
	r.fails("busy", words...)
	if r.header != nil && r.header.Get("Retry-After") == "" {
		r.t.Errorf("no Retry-After beside %s", r.json)
	}
}

func TestConnectionsHaveALimit(t *testing.T) {
	c := onlyProtocol(t, overNATS, withLimits(func(l *core.Limits) { l.Connections = 2 }))
	kept := c.wire(c.server.HTTPURL(), "GET /v1/logs HTTP/1.1\r\nHost: localhost\r\n\r\n")
	c.answerOn(kept).ok()
	c.socket().ask(`{"ref":1,"op":"logs.list"}`).ok()
	c.nats()
	c.do("node.get", "", "").has(`{"connections":{"http":1,"websocket":1,"nats":2}}`)
	c.curl("GET /v1/logs", "").saysToWait("--max-connections")
	c.curl("GET /healthz", "").ok()
	_, err := nats.Connect(c.server.NATSURL(), nats.Timeout(maxWait))
	if err == nil || !c.log.contains("maximum connections") {
		t.Errorf("a third NATS connection: %v", err)
	}
	c.must(kept.Close())
	c.eventually("there is room again", func() bool { return !c.curl("GET /v1/logs", "").failed() })
}

func TestSubscriptionsHaveALimit(t *testing.T) {
	c := onlyProtocol(t, overREST, withLimits(func(l *core.Limits) { l.Subscriptions = 2 }))
	c.do("logs.put", "a", "")
	first, s := c.subscribe(`{"log":"a"}`), c.socket()
	s.ask(`{"ref":1,"op":"subscribe","log":"missing"}`).fails("not_found")
	s.ask(`{"ref":1,"op":"subscribe","log":"a"}`).ok()
	s.ask(`{"ref":2,"op":"subscribe","log":"a"}`).saysToWait("--max-subscriptions")
	c.must(first.conn.CloseNow())
	c.eventually("there is room again", func() bool { return !s.ask(`{"ref":2,"op":"subscribe","log":"a"}`).failed() })
}

func TestWaitingCallsHaveALimit(t *testing.T) {
	eachProtocol(t, func(c *caller) {
		c.queue("", 0)
		c.do("logs.put", "a", "")
		const wait = `{"wait":"47s"}`
		receive, read := c.begin("queues.receive", "q", wait), c.dial(overREST).begin("logs.read", "a", wait)
		c.awaitPolls(2)
		c.try("groups.poll", "a", `{"group":"g","member":"m","wait":"1s"}`).saysToWait("--max-waiting")
		c.do("queues.receive", "q", "").values(`[]`)
		c.fill("queues", "q", 0, 2)
		c.fill("logs", "a", 0, 1)
		receive().values(`[0]`)
		read().values(`[0]`)
		c.do("queues.receive", "q", wait).values(`[1]`)
	}, withLimits(func(l *core.Limits) { l.WaitingCalls = 2 }))
}

// metric returns the value of one series, or "" if there is none.
func (w *world) metric(series string) string {
	w.Helper()
	_, rest, _ := strings.Cut(w.curl("GET /metrics", "", bearer(w.server.Config.Token)...).hasStatus(200).json,
		"\n"+series+" ")
	value, _, _ := strings.Cut(rest, "\n")
	return value
}

func TestBytesInFlightHaveALimitThatSparesSmallRequests(t *testing.T) {
	const limit = 1 << 20
	eachProtocol(t, func(c *caller) {
		c.queue("", 1)
		// This upload claims its bytes and holds them while the server waits for the rest.
		upload := c.wire(
			c.server.HTTPURL(),
			fmt.Sprintf("POST /v1/queues/q/messages HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n",
				limit*3/4),
		)
		c.eventually("it has claimed them", func() bool { return c.metric("tandem_request_bytes") != "0" })
		c.try("queues.publish", "q", textOf(limit/4)).saysToWait("--max-in-flight")
		var packed bytes.Buffer
		zipper := gzip.NewWriter(&packed)
		_, _ = zipper.Write(make([]byte, limit/4))
		c.must(zipper.Close())
		c.curl("POST /v1/queues/q/messages", packed.String(), "Content-Encoding: gzip").saysToWait()
		c.do("queues.ack", "q", c.do("queues.receive", "q", "").receipts())
		_, err := upload.Write(make([]byte, limit*3/4))
		c.must(err)
		c.answerOn(upload).ok()
		c.eventually("all is given back", func() bool { return c.metric("tandem_request_bytes") == "0" })
		c.do("queues.publish", "q", textOf(2*limit)).has(`{"seq":3}`)
	}, withLimits(func(l *core.Limits) { l.InFlightBytes = limit }))
}

func TestAClientThatStopsReadingMakesRoomForOthers(t *testing.T) {
	// An answer of this size is more than socket buffers take, and fills the room for answers.
	const size = 12 << 20
	for _, over := range []protocol{overREST, overSocket} {
		t.Run(string(over), func(t *testing.T) {
			c := onlyProtocol(t, overREST,
				withLimits(func(l *core.Limits) { l.MemoryBytes, l.MessageBytes, l.RequestBytes = 4*size, size, size }))
			c.do("logs.put", "a", "")
			c.curl("POST /v1/logs/a/messages", strings.Repeat("x", size), "Content-Type: application/octet-stream").ok()
			if over == overREST {
				c.wire(c.server.HTTPURL(), "GET /v1/logs/a/messages HTTP/1.1\r\nHost: localhost\r\n\r\n")
			} else {
				stalled, err := c.connect(nil)
				c.must(err)
				c.must(
					stalled.Write(t.Context(), websocket.MessageText, []byte(`{"ref":1,"op":"subscribe","log":"a"}`)))
			}
			c.eventually("its answer is being written", func() bool { return c.metric("tandem_answer_bytes") != "0" })
			c.curl("GET /v1/logs/a/messages", "").hasStatus(200).shows("messages.0.offset", "0")
			c.eventually("all is given back", func() bool { return c.metric("tandem_answer_bytes") == "0" })
		})
	}
}

const upgrade = "GET /v1/ws HTTP/1.1\r\nHost: localhost\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n" +
	"Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n"

// isCutOff reads until the server ends the connection.
func (w *world) isCutOff(conn net.Conn) string {
	w.Helper()
	w.must(conn.SetReadDeadline(time.Now().Add(maxWait)))
	said, err := io.ReadAll(conn)
	if failure, ok := err.(net.Error); ok && failure.Timeout() { //nolint:errorlint // ReadAll wraps nothing
		w.Fatalf("the connection is still open after %.200q", said)
	}
	return string(said)
}

func TestSlowAndIdleConnectionsTimeOut(t *testing.T) {
	c := onlyProtocol(t, overNATS, withLimits(func(l *core.Limits) { l.ClientTimeout = 2 * time.Second }))
	c.do("logs.put", "a", "")
	conns := map[net.Conn]string{}
	for sent, wanted := range map[string]string{
		"": "", "GET /v1/lo": "", "GET /v1/logs HTTP/1.1\r\nHost: localhost\r\n\r\n": "200 OK",
		upgrade: "ping went unanswered",
		rawPublish + "Content-Length: 10\r\n\r\n123":            "too slowly",
		rawPublish + "Content-Length: 1000000\r\n\r\n123":       "too slowly",
		rawPublish + "Transfer-Encoding: chunked\r\n\r\n5\r\n1": "too slowly",
	} {
		conns[c.wire(c.server.HTTPURL(), sent)] = wanted
	}
	// Neither a long poll nor a quiet socket that answers pings is idle.
	poll, quiet := c.wire(
		c.server.HTTPURL(),
		"GET /v1/logs/a/messages?wait=47s HTTP/1.1\r\nHost: localhost\r\n\r\n",
	), c.subscribe(
		`{"log":"a"}`,
	)
	for conn, wanted := range conns {
		if said := c.isCutOff(conn); !strings.Contains(said, wanted) {
			t.Errorf("want %q before the end, got %q", wanted, said)
		}
	}
	c.fill("logs", "a", 7, 1)
	c.answerOn(poll).values(`[7]`)
	quiet.take(1).values(`[7]`)
}
