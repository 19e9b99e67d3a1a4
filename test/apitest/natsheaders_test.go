package apitest

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"fmt"
	"net/url"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/tidwall/gjson"
)

// publishRaw sends a block of headers as it is, which a stock client would refuse to.
func (w *world) publishRaw(subject, inbox, block, body string) {
	w.Helper()
	conn := w.wire(
		w.server.NATSURL(),
		fmt.Sprintf("CONNECT {\"headers\":true,\"verbose\":false}\r\nHPUB %s %s %d %d\r\n%s%s\r\nPING\r\n",
			subject, inbox, len(block), len(block)+len(body), block, body),
	)
	w.must(conn.CloseWrite())
	if said := w.isCutOff(conn); !strings.Contains(said, "PONG") {
		w.Fatalf("the server said %q", said)
	}
}

func (w *world) requestRaw(subject, block, body string) reply {
	w.Helper()
	answers := w.listen(nats.NewInbox())
	w.publishRaw(subject, answers.Subject, block, body)
	return reply{t: w.T, json: string(w.nextMsg(answers).Data)}
}

// publishings maps the subjects that store a message in the queue "q" to a body for each.
func publishings() map[string]string {
	return map[string]string{
		"tandem.queues.publish.q": "1",
		"tandem.queues.batch.q":   `[{"value":1}]`,
		"tandem.transactions.run": `{"ops":[{"op":"publish","queue":"q","messages":[{"value":1}]}]}`,
		"captured":                "1",
	}
}

func (c *caller) queueBehindAnAnsweringCapture() {
	c.Helper()
	c.do("queues.put", "q", "")
	c.do("exchanges.put", "x", `{"subjects":["captured"],"ack":true}`)
	c.bind("x", "q", `{"to":{"queue":"q"}}`)
}

func TestAPublishWithALineBreakInAHeaderIsRefused(t *testing.T) {
	c := onlyProtocol(t, overREST)
	c.queueBehindAnAnsweringCapture()
	for subject, body := range publishings() {
		for _, value := range []string{"a\nb", "a\r\nb", "a\nb: c", "a\rb", "a\r\n\r\nb: c"} {
			c.requestRaw(subject, "NATS/1.0\r\nNote: "+value+"\r\nNats-Msg-Id: m\r\n\r\n", body).
				fails("invalid", "line break")
		}
	}
	c.counts(`{"ready":0}`)
}

func TestAJetStreamHeaderIsHonouredOrRefused(t *testing.T) {
	c := onlyProtocol(t, overREST)
	c.queueBehindAnAnsweringCapture()
	conn := c.nats()
	for subject, body := range publishings() {
		for _, name := range []string{
			"Nats-TTL", "Nats-Rollup", "Nats-Batch-Id", "Nats-Batch-Commit",
			"Nats-Schedule", "Nats-Schedule-Target", "Nats-Incr",
			"Nats-Expected-Stream", "Nats-Expected-Last-Sequence", "Nats-Expected-Last-Msg-Id",
			"Nats-Required-Api-Level",
		} {
			for _, spelled := range []string{name, strings.ToLower(name), strings.ToUpper(name)} {
				c.request(conn, subject, body, nats.Header{spelled: {"1"}}).fails("invalid", spelled)
			}
		}
		for _, spelled := range []string{"Nats-Msg-Id", "nats-msg-id"} {
			c.request(conn, subject, body, nats.Header{spelled: {subject}, "Nats-Time-Stamp": {"only a note"}}).ok()
		}
	}
	c.counts(fmt.Sprintf(`{"ready":%d}`, len(publishings())))
	c.request(conn, "tandem.queues.batch.q", `[{"value":1}]`, nats.Header{"nats-expected-stream": {"q"}}).ok()
	c.request(conn, "tandem.queues.batch.q", `{"id":"a","messages":[{"value":1}]}`, nats.Header{nats.MsgIdHdr: {"b"}}).
		fails("invalid", "one id")
}

func TestCaptureStoresABodyAsTheKindThatFits(t *testing.T) {
	var packed bytes.Buffer
	c, packer := onlyProtocol(t, overREST), gzip.NewWriter(&packed)
	_, err := packer.Write([]byte(`{"a":1}`))
	c.must(err)
	c.must(packer.Close())
	deep := strings.Repeat("[", 200) + strings.Repeat("]", 200)
	c.captureIntoLog(`{"subjects":["in"],"ack":true}`)
	conn := c.nats()
	for i, sample := range []struct{ contentType, body, want string }{
		{"application/json", packed.String(), `{"base64":"` + base64.StdEncoding.EncodeToString(packed.Bytes()) + `"}`},
		{"application/json", "{", `{"text":"{"}`},
		{"application/json", "", `{"text":""}`},
		{"application/json", deep, `{"text":"` + deep + `"}`},
		{"application/json", "[1]", `{"value":[1]}`},
		{"text/plain", "\xe9", `{"base64":"6Q=="}`},
		{"text/plain", "1", `{"text":"1"}`},
	} {
		c.request(conn, "in", sample.body,
			nats.Header{"Content-Type": {sample.contentType}, "Content-Encoding": {"e"}, "Tandem-Key": {"k"}}).
			ok()
		reply{
			t:    t,
			json: c.captured(conn).at(fmt.Sprint("messages.", i)).Raw,
		}.has(sample.want).
			shows("content_type", quoted(sample.contentType)).
			has(`{"key":"k","route":"in","headers":{"Content-Encoding":"e","Content-Type":` + quoted(sample.contentType) + `}}`)
	}
}

func TestCaptureKeepsAMessageWhateverItsHeaders(t *testing.T) {
	c := onlyProtocol(t, overREST)
	c.captureIntoLog(`{"subjects":["in.*"]}`)
	conn, count := c.nats(), 0
	capture := func(subject, inbox, lines string) (message reply, leftover url.Values) {
		t.Helper()
		count++
		c.publishRaw(subject, inbox, "NATS/1.0\r\nTandem-Key: k\r\n"+lines+"\r\n\r\n", "1")
		var stored gjson.Result
		c.eventually("it is stored", func() bool {
			stored = c.captured(conn).at(fmt.Sprint("messages.", count-1))
			return stored.Exists()
		})
		leftover, err := url.ParseQuery(stored.Get("headers.Tandem-Leftover").Str)
		c.must(err)
		return reply{t: t, json: stored.Raw}.has(`{"value":1,"key":"k"}`), leftover
	}
	for name, value := range map[string]string{
		"Nats-TTL": "1s", "Nats-Expected-Stream": "other", "Nats-Msg-Id": "",
		"Tandem-Colour": "red", "Tandem-Priority": "99",
		"Tandem-Expect-Offset": "0", "Tandem-Tombstone": "true", "Tandem-Escaped": "%zz", "tandem-key": "second",
		"Tandem-Id": strings.Repeat("i", 2000), "Note": "a\nb",
	} {
		message, _ := capture("in.a", "", name+": "+value)
		message.shows("headers."+name, quoted(value))
	}
	long, many := strings.Repeat("x", 1500), ""
	for i := range 70 {
		many += fmt.Sprintf("H%02d: %d\r\n", i, i)
	}
	for _, sample := range []struct{ subject, inbox, lines, name, want string }{
		{"in.a", "", "Town: K\xf6ln", "header.Town", "K\xf6ln"},
		{"in.a", "", "Note: a\r\nb", "line", "b"},
		{"in.a", "", many + "Z: z", "header.H69", "69"},
		{"in.a", "", "Big: " + strings.Repeat("y", 20<<10) + "\r\nLarge: " + strings.Repeat("\xff", 20<<10), "...", ""},
		{"in." + long, "", "A: a", "route", "in." + long},
		{"in.\xff", "", "A: a", "route", "in.\xff"},
		{"in.a", long + long + long[:500], "A: a", "reply_to", long + long + long[:500]},
	} {
		_, leftover := capture(sample.subject, sample.inbox, sample.lines)
		if !leftover.Has(sample.name) || leftover.Get(sample.name) != sample.want {
			t.Errorf("the leftovers have no %s of %.40q: %.200q", sample.name, sample.want, leftover)
		}
	}
}
