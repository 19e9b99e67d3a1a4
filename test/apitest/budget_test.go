package apitest

import (
	"fmt"
	"strings"
	"testing"

	"github.com/coder/websocket"

	"github.com/tandem-mq/tandem/core"
)

func withMemory(bytes int) option {
	return withLimits(func(l *core.Limits) { l.MemoryBytes = bytes })
}

func (w *world) reserved(pool string) int {
	w.Helper()
	return w.count(fmt.Sprintf(`tandem_memory_pool_bytes{pool=%q}`, pool))
}

func (w *world) givesAllBack() {
	w.Helper()
	w.eventually("all memory is given back", func() bool { return w.count("tandem_memory_reserved_bytes") == 0 })
}

// stalledSocket sends frames and reads nothing.
func (w *world) stalledSocket(frames ...string) *websocket.Conn {
	w.Helper()
	conn, err := w.connect(nil)
	w.must(err)
	for _, frame := range frames {
		w.must(conn.Write(w.Context(), websocket.MessageText, []byte(frame)))
	}
	return conn
}

func numbered(count int, format string) (frames []string) {
	for i := range count {
		frames = append(frames, fmt.Sprintf(format, i))
	}
	return frames
}

func TestMessagesAreLoadedForASocketOnlyAsItReads(t *testing.T) {
	const size, asked = 3 << 20, 12
	for name, frame := range map[string]string{
		"read":      `{"ref":%d,"op":"logs.read","name":"a"}`,
		"lookup":    `{"ref":%d,"op":"logs.lookup","name":"a","key":"k"}`,
		"poll":      `{"ref":%[1]d,"op":"groups.poll","name":"a","group":"g%[1]d","member":"m","from":"earliest"}`,
		"subscribe": `{"ref":%d,"op":"subscribe","log":"a"}`,
		"peek":      `{"ref":%d,"op":"queues.peek","name":"q","max":1}`,
		"receive":   `{"ref":%d,"op":"queues.receive","name":"q"}`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			needsOwnDisk(t)
			c := start(t).dial(overREST)
			c.do("logs.put", "a", `{"index_keys":true}`)
			c.do("queues.put", "q", "")
			body := strings.Repeat("x", size)
			c.curl("POST /v1/logs/a/messages?key=k", body, "Content-Type: text/plain").ok()
			for i := 0; i == 0 || name == "receive" && i < asked; i++ {
				c.curl("POST /v1/queues/q/messages", body, "Content-Type: text/plain").ok()
			}
			conn := c.stalledSocket(numbered(asked, frame)...)
			c.eventually("its share is loaded", func() bool { return c.reserved("messages") > core.UnreadBytes })
			for answers := 0; answers < asked; {
				if held := c.reserved("messages"); held > core.UnreadBytes+2*size {
					t.Fatalf("%d bytes are loaded for one socket", held)
				}
				_, got, err := conn.Read(t.Context())
				c.must(err)
				if len(got) > size {
					answers++
				} else {
					reply{t: t, json: string(got)}.ok()
				}
			}
			c.must(conn.CloseNow())
			c.givesAllBack()
		})
	}
}

func TestSubscriptionsToAnExchangeShareOneCopyAndTheFurthestBehindAreEnded(t *testing.T) {
	needsOwnDisk(t)
	const size, subscriptions, backlogs = 256 << 10, 50, 12 << 20
	c := onlyProtocol(t, overREST, withMemory(56<<20))
	c.do("exchanges.put", "x", "")
	stalled := c.stalledSocket(numbered(subscriptions, `{"ref":%d,"op":"subscribe","exchange":"x"}`)...)
	for range subscriptions {
		_, _, err := stalled.Read(t.Context())
		c.must(err)
	}
	keen := c.subscribe(`{"exchange":"x"}`)
	body := strings.Repeat("x", size)
	for range backlogs/size + 8 {
		c.curl("POST /v1/exchanges/x/messages", body, "Content-Type: text/plain").ok()
		keen.next().shows("messages.#", "1")
		if held := c.reserved("backlogs"); held > backlogs {
			t.Fatalf("the backlogs take %d bytes", held)
		}
	}
	for ended := 0; ended < subscriptions; {
		_, frame, err := stalled.Read(t.Context())
		c.must(err)
		if len(frame) < size {
			reply{t: t, json: string(frame)}.fails("busy", "too far behind")
			ended++
		}
	}
	c.must(keen.conn.CloseNow())
	c.givesAllBack()
}

func TestAFeedThatWaitsHoldsNoMessages(t *testing.T) {
	needsOwnDisk(t)
	const messages = 300
	c := onlyProtocol(t, overREST)
	c.do("logs.put", "a", "")
	c.do("queues.put", "q", `{"max_messages":7}`)
	c.fill("logs", "a", 0, messages)
	c.do("feeds.put", "f", `{"log":"a","to":{"queue":"q"},"from":"earliest","filter":"value % 3 == 0"}`)
	for next := 0; next < messages; next += 3 {
		if next == 0 || next == messages/2 {
			c.eventually("the feed waits",
				func() bool { return c.do("feeds.get", "f", "").at("stats.waiting").Str != "" })
			c.givesAllBack()
		}
		received := c.do("queues.receive", "q", `{"wait":"47s"}`).values(fmt.Sprintf("[%d]", next))
		c.do("queues.ack", "q", received.receipts())
	}
	c.eventually("it has passed them all",
		func() bool { return c.do("feeds.get", "f", "").at("stats.passed").Int() == messages })
}

func TestWideFanOutsWaitForEachOtherAndAreAllStored(t *testing.T) {
	const queues, messages, batches = 100, 200, 6
	eachProtocol(t, func(c *caller) {
		c.do("exchanges.put", "x", "")
		for i := range queues {
			c.do("queues.put", fmt.Sprint("q", i), "")
			c.do("bindings.put", "x", fmt.Sprintf(`{"binding":"b%d","to":{"queue":"q%[1]d"}}`, i))
		}
		batch := batchOf(messages, func(i int) string { return fmt.Sprintf(`{"value":%d}`, i) })
		var answers []func() reply
		for range batches {
			answers = append(answers, c.begin("exchanges.batch", "x", batch))
		}
		for _, answer := range answers {
			answer().ok().shows("results.199.routed.#", fmt.Sprint(queues))
		}
		c.do("queues.get", "q99", "").shows("stats.ready", fmt.Sprint(messages*batches))
		c.do("bindings.get", "x", `{"binding":"b7"}`).shows("stats.matched", fmt.Sprint(messages*batches))
		c.givesAllBack()
	}, withMemory(16<<20))
}

func TestAPageOfLargeItemsEndsEarlyAndTheListStaysWhole(t *testing.T) {
	const exchanges = 100
	c := onlyProtocol(t, overREST)
	c.do("logs.put", "a", "")
	c.do("exchanges.put", "x", "")
	expression := quoted(`text == "` + strings.Repeat("\x01", 4000) + `"`)
	expression = strings.ReplaceAll(expression, `\x01`, `\u0001`)
	for i := range exchanges {
		c.do("bindings.put", "x",
			fmt.Sprintf(`{"binding":"b%03d","to":{"log":"a"},"filter":%s,"transform":%[2]s}`, i, expression))
	}
	listed, pages := 0, 0
	for after := `""`; after != "null"; pages++ {
		page := c.do("bindings.list", "x", `{"max":1000,"after":`+after+`}`)
		page.shows("items.0.name", fmt.Sprintf(`"b%03d"`, listed))
		listed += int(page.at("items.#").Int())
		after = page.at("next").Raw
	}
	if listed != exchanges || pages != 2 {
		t.Errorf("%d bindings came in %d pages", listed, pages)
	}
	c.givesAllBack()
}

func TestFiltersThatWaitCountByTheirCompiledSize(t *testing.T) {
	c := onlyProtocol(t, overREST, withMemory(16<<20))
	c.do("logs.put", "a", "")
	filter := quoted(strings.Repeat(`text matches "^.{900}$" || `, 20) + "false")
	s := c.socket()
	for ref := 0; ; ref++ {
		answer := s.ask(fmt.Sprintf(`{"ref":%d,"op":"subscribe","log":"a","filter":%s}`, ref, filter))
		if answer.failed() {
			answer.saysToWait("--max-memory")
			break
		}
		if ref > 16 {
			t.Fatal("a short filter with large patterns is not counted")
		}
	}
	c.try("logs.read", "a", with("", "filter", filter)).saysToWait("--max-memory")
	s.ask(`{"ref":"plain","op":"subscribe","log":"a"}`).ok()
	c.must(s.conn.CloseNow())
	c.givesAllBack()
}

func TestLargeHeadersCountWhileTheyArrive(t *testing.T) {
	c := onlyProtocol(t, overREST)
	conn := c.wire(c.server.HTTPURL(),
		"GET /v1/logs HTTP/1.1\r\nHost: localhost\r\nX-Large: "+strings.Repeat("x", 100<<10))
	c.eventually("they are counted", func() bool { return c.reserved("waiting") > 100<<10 })
	_, err := conn.Write([]byte("\r\n\r\n"))
	c.must(err)
	c.answerOn(conn).ok()
	c.givesAllBack()
}
