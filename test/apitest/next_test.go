package apitest

import (
	"net/url"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
)

// nextOf sends a request to tandem.SUBJECT and returns the first count answers.
func (w *world) nextOf(conn *nats.Conn, subject, body string, count int) []*nats.Msg {
	w.Helper()
	sub := w.inbox(conn, &nats.Msg{Subject: "tandem." + subject, Data: []byte(body)})
	messages := make([]*nats.Msg, count)
	for i := range messages {
		messages[i] = w.nextMsg(sub)
	}
	return messages
}

// isMsg takes headers as pairs of a name and a value.
func (w *world) isMsg(message *nats.Msg, body string, headers ...string) {
	w.Helper()
	same := string(message.Data) == body
	for i := 0; i < len(headers); i += 2 {
		values := message.Header.Values(headers[i])
		same = same && len(values) == 1 && values[0] == headers[i+1]
	}
	if !same {
		w.Fatalf("got %q with %q, want %q with %q", message.Data, message.Header, body, headers)
	}
}

func TestNextSendsALogsMessagesPlain(t *testing.T) {
	c := onlyProtocol(t, overREST)
	c.do("logs.put", "a", "")
	c.do(
		"logs.batch",
		"a",
		`[{"text":"one","key":"k","id":"m","reply_to":"r","headers":{"region":"eu"}},{"value":{"a": 1}},{"key":"","tombstone":true}]`,
	)
	conn := c.nats()
	got := c.nextOf(conn, "logs.next.a", `{"max":2}`, 2)
	c.isMsg(got[0], "one", "Tandem-Log", "a", "Tandem-Partition", "0", "Tandem-Offset", "0", "Tandem-Time",
		c.clock.now(), "Tandem-Key", "k", "Tandem-Id", "m", "Tandem-Reply-To", "r", "region", "eu")
	c.isMsg(got[1], `{"a": 1}`, "Tandem-Offset", "1")
	rest := c.nextOf(conn, "logs.next.a", with("", "from", quoted(got[1].Header.Get("Tandem-Next"))), 2)
	c.isMsg(rest[0], "", "Tandem-Offset", "2", "Tandem-Key", "", "Tandem-Tombstone", "true")
	c.isMsg(rest[1], "", "Tandem-End", "true", "Tandem-Next", c.contents("logs", "a").at("next").Str)
}

func TestNextEndsWithAMarkOnlyWhenItFallsShort(t *testing.T) {
	c := onlyProtocol(t, overREST)
	c.queue("", 3)
	conn := c.nats()
	full := c.nextOf(conn, "queues.next.q", `{"max":2,"lease":"1h"}`, 2)
	short := c.nextOf(conn, "queues.next", `{"name":"*","max":2,"lease":"1h"}`, 2)
	c.isMsg(short[0], "3", "Tandem-Queue", "q", "Tandem-Seq", "3", "Tandem-Attempt", "1")
	c.isMsg(short[1], "", "Tandem-End", "true")

	waiting := c.inbox(conn, &nats.Msg{Subject: "tandem.queues.next.q", Data: []byte(`{"wait":"47s"}`)})
	c.awaitPolls(1)
	c.clock.Advance(longWait)
	c.isMsg(c.nextMsg(waiting), "", "Tandem-End", "true")
	if extra, _, _ := full[0].Sub.Pending(); extra > 0 {
		t.Errorf("%d messages followed a full answer", extra)
	}

	failure := c.nextOf(conn, "queues.next.absent", "", 1)[0]
	reply{t: t, json: string(failure.Data)}.fails("not_found")
	c.isMsg(failure, string(failure.Data), "Tandem-End", "true", "Tandem-Error", "not_found")

	c.fill("queues", "q", 4, 1)
	c.must(conn.Publish("tandem.queues.next.q", nil))
	c.request(conn, "tandem.queues.get.q", "", nil).shows("stats.ready", "1")
}

func TestAReceiveWhoseInboxHasGoneKeepsNothing(t *testing.T) {
	c := onlyProtocol(t, overREST)
	c.queue("", 0)
	conn := c.nats()
	for _, subject := range []string{"tandem.queues.next.q", "tandem.queues.receive.q"} {
		gone := c.inbox(conn, &nats.Msg{Subject: subject, Data: []byte(`{"wait":"47s"}`)})
		c.awaitPolls(1)
		c.must(gone.Unsubscribe())
		c.must(conn.Flush())
		successor := c.begin("queues.receive", "q", `{"wait":"47s"}`)
		c.awaitPolls(2)
		c.fill("queues", "q", 1, 1)
		successor().shows("messages.#.attempt", `[1]`)
	}
}

func TestStockAcksWork(t *testing.T) {
	c := onlyProtocol(t, overREST)
	c.queue(`{"lease":"1m","backoff":{"min":"10s","max":"10s"}}`, 7)
	conn := c.nats()
	// A request on the same connection comes after the acks, which are not answered.
	counts := func(stats string) {
		t.Helper()
		c.request(conn, "tandem.queues.get.q", "", nil).has(with("", "stats", stats))
	}
	got := c.nextOf(conn, "queues.next.q", `{"max":7}`, 7)
	c.clock.Advance(40 * time.Second)
	c.must(got[0].AckSync(nats.AckWait(maxWait)))
	c.counts(`{"leased":6}`)
	c.must(got[1].Ack())
	c.must(got[2].Nak())
	c.must(got[3].NakWithDelay(time.Hour))
	c.must(got[4].Term())
	c.must(got[5].InProgress())
	c.request(conn, got[6].Reply, "+MAYBE", nil).fails("invalid", "+ACK")
	counts(`{"ready":0,"leased":2,"delayed":2,"dead":1}`)

	c.clock.Advance(20 * time.Second)
	again := c.nextOf(conn, "queues.next.q", `{"max":3}`, 3)
	c.isMsg(again[0], "3", "Tandem-Attempt", "2")
	c.isMsg(again[1], "7", "Tandem-Attempt", "2")
	c.isMsg(again[2], "", "Tandem-End", "true")

	c.must(got[6].Ack()) // stale by now
	counts(`{"leased":3}`)
	c.do("queues.ack", "q", `{"receipts":["`+again[1].Header.Get("Tandem-Receipt")+`"]}`).shows("done", "1")
	c.clock.Advance(time.Hour - 21*time.Second)
	counts(`{"delayed":1}`)
	c.clock.Advance(time.Second)
	counts(`{"delayed":0}`)
}

func TestWhatANATSHeaderWouldAlterIsEscapedBothWays(t *testing.T) {
	const fields = `{"key":" k\n","route":"a.b","text":"body","headers":{
		"plain":"crème","empty":"","note":"a\r\nTandem-Seq: 9","padded":" x ","nul":"\u0000",
		"café":"1","a b":"2","a:b":"3","a/b":"4",
		"Tandem-Key":"forged","Tandem-End":"true","Tandem-Escaped":"key=x","Nats-Msg-Id":"5","Status":"503"}}`
	c := onlyProtocol(t, overREST)
	for _, kind := range bothKinds() {
		c.do(kind+".put", "a", "")
		c.do(kind+".put", "copy", "")
		c.do(kind+".batch", "a", "["+fields+"]")
		conn := c.nats()
		got := c.nextOf(conn, kind+".next.a", `{"max":1}`, 1)[0]
		c.isMsg(got, "body", "plain", "crème", "empty", "", "Tandem-Route", "a.b")
		escaped, err := url.ParseQuery(got.Header.Get("Tandem-Escaped"))
		c.must(err)
		if escaped.Get("key") != " k\n" || escaped.Get("header.café") != "1" ||
			got.Header.Get("Tandem-End")+got.Header.Get("Tandem-Key") != "" {
			t.Errorf("the headers are %q", got.Header)
		}
		c.request(conn, "tandem."+kind+".publish.copy", string(got.Data), got.Header).ok()
		c.contents(kind, "copy").
			has(`{"messages":[`+fields+`]}`).
			shows("messages.0.headers|@keys|#", "14").
			lacks("messages.0.id")
	}
	c.request(c.nats(), "tandem.logs.publish.a", "", nats.Header{"Tandem-Escaped": {"key=%zz"}}).
		fails("invalid", "Tandem-Escaped")
}
