package apitest

import (
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
)

func TestAWideMessageSentOverNATSCanBePublishedAndCapturedAgain(t *testing.T) {
	c := onlyProtocol(t, overREST)
	c.captureIntoLog(`{"subjects":["in"]}`)
	c.do("logs.publish", "l", wideMessage)
	conn := c.nats()
	sent := c.nextOf(conn, "logs.next.l", `{"max":1}`, 1)[0]
	c.isMsg(sent, "1", "a", "2", "n", "-7", "Tandem-Key-Base64", "AP8=", "Tandem-Timestamp", "-9007199254740993",
		"Tandem-Typed-Headers", wideHeaders, "Tandem-Properties", wideProperties)

	c.request(conn, "tandem.logs.publish.l", "2", sent.Header).ok()
	c.must(conn.PublishMsg(&nats.Msg{Subject: "in", Data: []byte("3"), Header: sent.Header}))
	c.captured(conn).values(`[1,2,3]`).isWide("messages.1").isWide("messages.2")
}

func TestNoTypedHeaderCanForgeANATSHeader(t *testing.T) {
	const headers = `[{"name":"a\r\nStatus","type":"int8","value":1},{"name":"Status","type":"int16","value":503},` +
		`{"name":"Tandem-Offset","type":"int8","value":9},{"name":"b","type":"raw_text","value":"\r\n\r\n` + "\x7f" + `"}]`
	c := onlyProtocol(t, overREST)
	c.makeAll("logs", "l")
	c.do("logs.publish", "l", `{"value":1,"typed_headers":`+headers+`}`)
	conn := c.nats()
	sent := c.nextOf(conn, "logs.next.l", `{"max":1}`, 1)[0]
	c.isMsg(sent, "1", "Tandem-Offset", "0")
	for name := range sent.Header {
		if !strings.HasPrefix(name, "Tandem-") {
			t.Errorf("the message has the header %q", name)
		}
	}
	c.request(conn, "tandem.logs.publish.l", "2", sent.Header).ok()
	c.contents("logs", "l").shows("messages.1.typed_headers", headers)
}

func TestCaptureRefusesNoMessageForItsTypeOrItsTypedHeaders(t *testing.T) {
	c := onlyProtocol(t, overREST)
	c.captureIntoLog(`{"subjects":["in"]}`)
	conn := c.nats()
	send := func(body string, header nats.Header) {
		c.must(conn.PublishMsg(&nats.Msg{Subject: "in", Data: []byte(body), Header: header}))
	}
	send("{", nats.Header{"Content-Type": {"application/json"}})
	send("\xff", nats.Header{"Content-Type": {"application/json"}})
	send("\xff", nats.Header{"Content-Type": {"text/plain; charset=unheard-of"}})
	send("1", nats.Header{"Content-Type": {"application/x-protobuf"}})
	send("2", nats.Header{"Tandem-Typed-Headers": {"["}})
	send("3", nats.Header{
		"Tandem-Typed-Headers": {listOf(64, func(int) string { return `{"name":"a","value":1}` })}, "More": {"m"},
	})
	c.captured(conn).has(`{"messages":[{"text":"{"},{"base64":"/w=="},{"base64":"/w=="},{"value":1},
		{"value":2,"headers":{"Tandem-Typed-Headers":"["}},{"value":3,"headers":{"More":"m"}}]}`)
}
