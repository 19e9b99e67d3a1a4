package apitest

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"
	"github.com/nats-io/nats.go"

	"github.com/tandem-mq/tandem/core"
)

// count is a metric as a number, or 0 if there is no such series.
func (w *world) count(series string) int {
	w.Helper()
	value, err := strconv.ParseFloat(cmp.Or(w.metric(series), "0"), 64)
	w.must(err)
	return int(value)
}

func TestASocketThatStallsInItsFarewellIsStillClosed(t *testing.T) {
	w := onlyProtocol(t, overREST, withToken, withLimits(func(l *core.Limits) { l.ClientTimeout = time.Second }))
	conn := w.wire(w.server.HTTPURL(), upgrade)
	w.must(conn.SetReadDeadline(time.Now().Add(maxWait)))
	for said := ""; !strings.Contains(said, "no token was shown"); {
		piece := make([]byte, 1024)
		n, err := conn.Read(piece)
		w.must(err)
		said += string(piece[:n])
	}
	// A whole frame ends the server's own reading, and the link then breaks within the next.
	_, err := conn.Write([]byte("\x81\x82\x00\x00\x00\x00{}" + "\x81\x85\x00\x00\x00\x00{"))
	w.must(err)
	defer conn.Close()
	w.isCutOff(conn)
}

func TestRefusedFramesHoldNoBytesInFlight(t *testing.T) {
	w := onlyProtocol(t, overREST, withToken)
	stranger, err := w.connect(nil)
	w.must(err)
	frame := fmt.Appendf(nil, `{"ref":"%s","op":"logs.list"}%s`, strings.Repeat("r", 190), strings.Repeat(" ", 1000))
	flood, stop := context.WithCancel(t.Context())
	defer stop()
	go func() {
		for err := error(nil); err == nil; {
			err = stranger.Write(flood, websocket.MessageText, frame)
		}
	}()
	refused := 0
	w.eventually("the server has stopped answering", func() bool {
		time.Sleep(100 * time.Millisecond)
		before := refused
		refused = w.count(`tandem_errors_total{door="websocket",kind="unauthorized"}`)
		return refused > 0 && refused == before
	})
	if held := w.count("tandem_request_bytes"); held > 4*core.GreetingBytes {
		t.Errorf("a socket without a token holds %d bytes that others need", held)
	}
}

func TestOnlyACallThatWaitsForMessagesLeavesTheBytesInFlight(t *testing.T) {
	d := &disk{}
	c := onlyProtocol(t, overREST, d.install)
	c.do("exchanges.put", "x", "")
	c.do("logs.put", "a", "")
	c.dial(overSocket).begin("logs.read", "a", `{"wait":"47s"}`)
	c.awaitPolls(1)
	if held := c.count("tandem_request_bytes"); held != 0 {
		t.Errorf("a long poll holds %d bytes", held)
	}
	// A try answers only once all before it is on disk, and keeps its message until then.
	resume := d.stall(c.world)
	publish := c.dial(overNATS).begin("logs.publish", "a", `{"value":1}`)
	d.awaitSync(c.world)
	try := c.begin("exchanges.try", "x", with("", "message", textOf(1<<20)))
	c.eventually("the try has started",
		func() bool { return c.count(`tandem_requests_total{operation="exchanges.try"}`) == 1 })
	if held := c.count("tandem_request_bytes"); held < 1<<20 {
		t.Errorf("a try of 1 MiB counts for %d bytes", held)
	}
	resume()
	publish().ok()
	try().ok()
}

func TestALongReplySubjectDoesNotEndTheNATSProtocol(t *testing.T) {
	c := onlyProtocol(t, overNATS)
	c.queue("", 1)
	conn := c.nats()
	// The request's line just fits NATS's 4096 bytes, and that of a delivery, with its ack subject, would not.
	c.must(conn.PublishMsg(&nats.Msg{Subject: "tandem.queues.next.q", Reply: strings.Repeat("i", 4070)}))
	c.eventually("it is dropped",
		func() bool { return c.log.contains("reply subject") || c.log.contains("within the server has a fault") })
	if c.log.contains("within the server has a fault") {
		t.Fatal("the NATS protocol has lost its connection")
	}
	c.request(conn, "tandem.queues.get.q", "", nil).has(`{"stats":{"ready":1}}`)
}
