package apitest

import (
	"encoding/binary"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/nats-io/nats.go"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
)

func inUTF16(text string, order binary.ByteOrder) string {
	encoded, _ := binary.Append(nil, order, utf16.Encode([]rune(text)))
	return string(encoded)
}

func TestEveryCodingOfARequestIsUndone(t *testing.T) {
	const limit, publish = 1 << 16, "POST /v1/logs/a/messages"
	c := onlyProtocol(t, overREST, withLimits(func(limits *core.Limits) { limits.RequestBytes = limit }))
	c.do("logs.put", "a", "")
	twice := c.pack("zstd", c.pack("gzip", "7"))
	c.curl(publish, twice, "Content-Encoding: gzip", "Content-Encoding: zstd").ok()
	c.curl(publish, twice, "Content-Encoding: GZIP, identity,, zstd").ok()
	c.curl(publish, c.pack("gzip", c.pack("gzip", "7")), "Content-Encoding: gzip", "Content-Encoding: gzip").ok()
	c.curl(publish, c.pack("gzip", "7"), "Content-Encoding: identity", "Content-Encoding: gzip").ok()
	c.curl(publish, twice, "Content-Encoding: zstd, gzip").fails("invalid", "gzip")
	c.curl(publish, c.pack("gzip", "7"), "Content-Encoding: gzip", "Content-Encoding: br").fails("invalid", "br")
	c.curl(publish, c.pack("gzip", twice), "Content-Encoding: gzip, zstd, gzip").fails("invalid", "more than 2")
	c.curl(publish, c.pack("gzip", strings.Repeat("x", 2*limit)), "Content-Encoding: gzip, gzip").fails("too_large")
	c.contents("logs", "a").values("[7,7,7,7]")
}

func TestAnAnswersFormFollowsTheWeightsOfTheRequest(t *testing.T) {
	const json, binary = "application/json", api.BinaryType
	c := onlyProtocol(t, overREST)
	c.do("logs.put", "a", "")
	c.fill("logs", "a", 0, 1000)
	// A bar separates the lines of a header.
	check := func(asked, answered string, cases map[string]string) {
		for lines, want := range cases {
			got := c.curl(
				"GET /v1/logs/a/messages?max=1000",
				"",
				strings.Split(asked+":"+strings.ReplaceAll(lines, "|", "|"+asked+":"), "|")...)
			if got.header.Get(answered) != want || !slices.Contains(got.header["Vary"], asked) {
				t.Errorf("%s: %s gave %v; want %s %q, and Vary", asked, lines, got.header, answered, want)
			}
		}
	}
	check("Accept", "Content-Type", map[string]string{
		"":                             json,
		"*/*":                          json,
		"text/html":                    json,
		binary:                         binary,
		strings.ToUpper(binary):        binary,
		binary + "2":                   json,
		binary + ";q=0":                json,
		binary + "; v=1; Q=0.000, */*": json,
		binary + ";q=0.5, " + json:     json,
		json + ", " + binary:           binary,
		json + ";q=0.1|" + binary:      binary,
		json + ";q=0, */*":             binary,
		binary + ";q=0.5, */*;q=0.1":   binary,
	})
	check("Accept-Encoding", "Content-Encoding", map[string]string{
		"":                            "",
		"br|gzip":                     "gzip",
		"x-gzip":                      "gzip",
		"gzip, zstd;q=0.5":            "gzip",
		"gzip;q=0.5, identity":        "",
		"gzip;q=0.0, zstd ; Q=0":      "",
		"*":                           "",
		"*;q=0":                       "",
		"*;q=0, zstd":                 "zstd",
		"*, identity;q=0":             "gzip",
		"*, gzip;q=0, identity;q=0.5": "zstd",
	})
	small := c.curl("GET /healthz", "", "Accept-Encoding: gzip, identity;q=0")
	if small.header.Get("Content-Encoding") != "gzip" || !strings.Contains(c.unpack("gzip", small.json), "ok") {
		t.Errorf("a small answer to a client that refuses identity: %v", small.header)
	}
}

func TestABodyIsReadInItsCharset(t *testing.T) {
	c := onlyProtocol(t, overREST)
	conn := c.nats()
	c.do("logs.put", "a", "")
	for _, raw := range []struct{ contentType, body, want string }{
		{"text/plain; charset=UTF-16LE", inUTF16("hi", binary.LittleEndian), `{"text":"hi","content_type":"text/plain; charset=utf-8"}`},
		{`text/plain; Charset="utf-16"`, inUTF16("\ufeffZoë", binary.BigEndian), `{"text":"Zoë"}`},
		{"text/csv; header=present; charset=ISO-8859-1", "Zo\xeb", `{"text":"Zoë","content_type":"text/csv; charset=utf-8; header=present"}`},
		{"text/plain; charset=ISO-8859-1", "plain", `{"text":"plain","content_type":"text/plain; charset=ISO-8859-1"}`},
		{"text/plain; charset=us-ascii", "Zoë", `{"text":"Zoë"}`},
		{"text/plain; charset=utf8mb4", "Zoë", `{"text":"Zoë"}`},
		{"application/json; charset=UTF-16LE", inUTF16(`{"a":"ë"}`, binary.LittleEndian), `{"value":{"a":"ë"}}`},
		{"application/json; charset=latin1", "\"Zo\xeb\"", `{"value":"Zoë"}`},
		{"application/json; charset=latin1", `"Zoë"`, `{"value":"Zoë"}`},
		{"application/xml; charset=UTF-16LE", "<\x00", `{"base64":"PAA=","content_type":"application/xml; charset=UTF-16LE"}`},
		{"application/octet-stream; charset=UTF-16LE", "<\x00", `{"base64":"PAA="}`},
	} {
		for _, stored := range []reply{
			c.curl("POST /v1/logs/a/messages", raw.body, "Content-Type: "+raw.contentType),
			c.request(conn, "tandem.logs.publish.a", raw.body, nats.Header{"Content-Type": {raw.contentType}}),
		} {
			c.do("logs.read", "a", `{"max":1,"from":`+stored.ok().at("offset").Raw+`}`).
				has(`{"messages":[` + raw.want + `]}`)
		}
	}
	c.curl("POST /v1/logs/a/messages", "h\x00i", "Content-Type: text/plain; charset=UTF-16LE").
		fails("invalid", "UTF-16LE")
	c.curl("POST /v1/logs/a/messages", "Zo\xeb", "Content-Type: text/plain; charset=runes").fails("invalid", "runes")
	c.do("logs.put", "b", "")
	c.curl("POST /v1/logs/b/batch", "{\"value\":\"Zo\xeb\"}", "Content-Type: application/json; charset=windows-1252").
		ok()
	// A batch is JSON whatever its type, and JSON in UTF-8 needs no converting.
	c.curl("POST /v1/logs/b/batch", `{"value":"Zoë"}`, "Content-Type: text/plain; charset=ISO-8859-1").ok()
	c.curl("POST /v1/logs/b/batch", "{\"value\":\"Zo\xeb\"}", "Content-Type: text/plain; charset=ISO-8859-1").ok()
	c.contents("logs", "b").values(`["Zoë","Zoë","Zoë"]`)
}

func TestJSONBehindAByteOrderMarkIsRoutedByItsValue(t *testing.T) {
	const order = core.ByteOrderMark + `{"total":150}`
	c := onlyProtocol(t, overREST)
	conn, socket := c.nats(), c.socket()
	c.do("logs.put", "large", "")
	c.curl("PUT /v1/exchanges/x", core.ByteOrderMark+"{}").ok()
	c.request(conn, "tandem.bindings.put.x", core.ByteOrderMark+`{"binding":"b","to":{"log":"large"},"filter":"value.total > 100"}`, nil).
		ok()
	for _, body := range []string{order, inUTF16(order, binary.LittleEndian)} {
		for _, contentType := range []string{"", "application/json"} {
			c.curl("POST /v1/exchanges/x/messages", body, "Content-Type: "+contentType).shows("routed.#", "1")
			c.request(conn, "tandem.exchanges.publish.x", body, nats.Header{"Content-Type": {contentType}}).
				shows("routed.#", "1")
		}
	}
	socket.ask(core.ByteOrderMark+`{"ref":1,"op":"exchanges.publish","name":"x","message":{"value":`+order+`}}`).
		shows("result.routed.#", "1")
	c.contents("logs", "large").values(listOf(9, func(int) string { return `{"total":150}` }))

	c.do("logs.put", "other", "")
	c.curl("POST /v1/logs/other/messages", core.ByteOrderMark+"id,name").ok()
	c.curl("POST /v1/logs/other/messages", "\xff\xfe1\x00").ok()
	c.curl("POST /v1/logs/other/messages", core.ByteOrderMark+"1", "Content-Type: application/octet-stream").ok()
	c.contents("logs", "other").
		has(`{"messages":[{"text":"\ufeffid,name"},{"base64":"//4xAA=="},{"base64":"77u/MQ=="}]}`)
}

func TestAnAllowedOriginCanReadWhenToTryAgain(t *testing.T) {
	const origin = "https://app.example"
	c := onlyProtocol(t, overREST, allowing(origin))
	c.queue(`{"max_messages":1}`, 1)
	full := c.curl("POST /v1/queues/q/messages", "1", "Origin: "+origin).fails("queue_full")
	if !strings.Contains(full.header.Get("Access-Control-Expose-Headers"), "Retry-After") {
		t.Errorf("the headers are %v", full.header)
	}
	answers := []reply{
		full, c.curl("GET /v1/queues/q", ""), c.curl("GET /v1/queues/q", "", "Origin: https://other.example"),
	}
	for _, got := range answers {
		if !slices.Contains(got.header["Vary"], "Origin") {
			t.Errorf("a cache could give this answer to any origin: %v", got.header)
		}
	}
}

func TestOnlyTheDashboardsFilesAreServedToAnyOrigin(t *testing.T) {
	const origin = "Origin: https://proxy.example"
	c := onlyProtocol(t, overREST)
	if got := c.curl("GET /ui/main.js", "", origin).
		hasStatus(http.StatusOK); got.header.Get(
		"Access-Control-Allow-Origin",
	) != "" {
		t.Errorf("the headers are %v", got.header)
	}
	c.curl("PUT /ui/../v1/logs/a", "", origin).hasStatus(http.StatusMethodNotAllowed)
	c.curl("PUT /v1/logs/a", "", origin).fails("forbidden", "--allow-origin", "Host")
}

func TestKeysAndTransactionIDsCanTravelInTheQuery(t *testing.T) {
	c := onlyProtocol(t, overREST)
	c.do("logs.put", "l", `{"index_keys":true}`)
	for _, text := range []string{"x/../a", "..", "a b+c&d=%2F#"} {
		escaped := url.QueryEscape(text)
		c.do(
			"transactions.run",
			"",
			`{"id":`+quoted(
				text,
			)+`,"prepare":true,"ops":[{"op":"publish","log":"l","messages":[{"key":`+quoted(
				text,
			)+`,"value":1}]}]}`,
		)
		c.curl("GET /v1/transaction?id="+escaped, "").shows("state", `"prepared"`)
		c.curl("POST /v1/transaction/commit?id="+escaped, "").shows("state", `"committed"`)
		c.curl("POST /v1/transaction/rollback?id="+escaped, "").fails("conflict")
		if got := c.curl("GET /v1/logs/l/keys?key="+escaped, "").ok().at("key").Str; got != text {
			t.Errorf("a lookup of %q found %q", text, got)
		}
	}
	c.curl("GET /v1/logs/l/keys", "").fails("invalid", "key")
	c.curl("POST /v1/transaction/rollback", "").fails("invalid", "id")
	c.curl("GET /v1/openapi.json", "").shows("paths./v1/transaction/commit.post.parameters.#.name", `["id"]`)
}
