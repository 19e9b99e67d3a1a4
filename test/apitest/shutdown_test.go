package apitest

import (
	"fmt"
	"io"
	"net/http"
	"testing"

	"github.com/coder/websocket"
)

// beginClose returns a function that waits for the server to have stopped.
func (w *world) beginClose() (await func()) {
	closed := make(chan error, 1)
	running := w.server.Server
	go func() { closed <- running.Close() }()
	return func() { w.Helper(); w.must(<-closed) }
}

func TestCloseEndsTheCallsThatWait(t *testing.T) {
	eachProtocol(t, func(c *caller) {
		c.queue("", 0)
		c.do("logs.put", "a", "")
		calls := []func() reply{
			c.begin("logs.read", "a", `{"wait":"47s"}`),
			c.begin("queues.receive", "q", `{"wait":"47s"}`),
			c.begin("queues.receive", "#", `{"wait":"47s"}`),
		}
		c.awaitPolls(len(calls))
		closed := c.beginClose()
		for _, call := range calls {
			call().fails("unavailable", "shutting down")
		}
		closed()
	})
}

func TestCloseAnswersAPublishThatWaitsForItsSync(t *testing.T) {
	eachProtocolOnDisk(t, func(c *caller, d *disk) {
		c.do("logs.put", "idle", "")
		c.queue("", 0)
		watcher := c.dial(overREST).begin("logs.read", "idle", `{"wait":"47s"}`)
		c.awaitPolls(1)
		resume := d.stall(c.world)
		publish := c.begin("queues.publish", "q", `{"value":1}`)
		d.awaitSync(c.world)
		closed := c.beginClose()
		watcher().fails("unavailable")
		resume()
		publish().shows("seq", "1")
		closed()
		c.restart()
		c.contents("queues", "q").values(`[1]`)
	})
}

func TestCloseStoresJustThePipelinedPublishesThatItConfirms(t *testing.T) {
	const count, closeAt = 3000, 1500
	c := onlyProtocol(t, overREST)
	c.do("logs.put", "a", "")
	s := c.socket()
	publish := func(i int) string {
		return fmt.Sprintf(`{"ref":%d,"op":"logs.publish","name":"a","message":{"value":%d}}`, i, i)
	}
	s.ask(publish(0)).ok()
	var closed func()
	for i := 1; i < count && s.conn.Write(t.Context(), websocket.MessageText, []byte(publish(i))) == nil; i++ {
		if i == closeAt {
			closed = c.beginClose()
		}
	}
	confirmed := 1
	for answer, open := s.nextOrEnd(); open; answer, open = s.nextOrEnd() {
		answer.shows("result.offset", fmt.Sprint(confirmed))
		confirmed++
	}
	if websocket.CloseStatus(s.ended) != websocket.StatusGoingAway {
		t.Errorf("the socket ended with %v", s.ended)
	}
	closed()
	c.restart()
	c.contents("logs", "a").values(counting(0, confirmed))
}

func TestCloseStoresThePlainNATSPublishesThatHaveArrived(t *testing.T) {
	const count = 10_000
	c := onlyProtocol(t, overREST)
	c.do("logs.put", "a", "")
	conn := c.nats()
	for i := range count {
		c.must(conn.Publish("tandem.logs.publish.a", fmt.Append(nil, i)))
	}
	c.must(conn.FlushTimeout(maxWait))
	c.restart()
	c.contents("logs", "a").values(counting(0, count))
}

func TestCloseTellsSubscribersAndKeepsTheirMessages(t *testing.T) {
	c := onlyProtocol(t, overREST)
	c.queue("", 2)
	c.do("logs.put", "a", "")
	worker, reader := c.subscribe(`{"queue":"q","prefetch":2}`), c.subscribe(`{"log":"a"}`)
	got := worker.take(2)
	c.must(c.server.Close())
	for _, s := range []*socket{worker, reader} {
		s.next().fails("unavailable").shows("sub", "1")
	}
	c.restart()
	c.do("queues.ack", "q", got.receipts(0)).shows("done", "1")
	c.contents("queues", "q").has(`{"messages":[{"seq":2,"attempt":2}]}`)
}

// Browsers and HTTP libraries open spare connections, and may never use them.
func TestCloseDoesNotWaitForAConnectionThatHasAskedNothing(t *testing.T) {
	t.Parallel()
	w := start(t)
	w.curl("PUT /v1/logs/a", "").ok()
	spare := w.wire(w.server.HTTPURL(), "")
	upload := w.wire(w.server.HTTPURL(), rawPublish+"Content-Length: 1\r\nExpect: 100-continue\r\n\r\n")
	w.answerOn(upload).hasStatus(http.StatusContinue)
	closed := w.beginClose()
	// Had the spare one used up the server's shutdown deadline, the upload would be cut off with it.
	_, _ = io.Copy(io.Discard, spare)
	_, err := io.WriteString(upload, "1")
	w.must(err)
	w.answerOn(upload).shows("offset", "0")
	closed()
}
