package apitest

import (
	"encoding/binary"
	"fmt"
	"strings"
	"testing"
)

// The bytes in this file are written by hand, as the author of a client in another language would.
const (
	sendBinary   = "Content-Type: application/vnd.tandem.batch"
	acceptBinary = "Accept: application/vnd.tandem.batch"

	fourRecords = "\x10\x00\xff" + // two bytes
		"\x11hi" + // text
		"\x0e" + "\x08" + "\x01\x01k" + "\x07\x03\x01hv" + "7" + // JSON, with a key and a header
		"\x03" // a tombstone
	fourMessages = `[{"base64":"AP8="},{"text":"hi"},{"key":"k","headers":{"h":"v"},"value":7},{"tombstone":true}]`
)

func sameBytes(t *testing.T, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("\nwant %q\n got %q", want, got)
	}
}

func TestABinaryBatchReadsBackAsJSON(t *testing.T) {
	c := onlyProtocol(t, overREST)
	for kind, results := range map[string]string{"logs": "TDR1\x01\x08\x00\x04", "queues": "TDR1\x02\x08\x00\x05"} {
		route := "POST /v1/" + kind + "/a/batch"
		c.do(kind+".put", "a", "")
		c.curl(route, "TDB1"+fourRecords, sendBinary).shows("results.#", "4")
		c.contents(kind, "a").has(`{"messages":` + fourMessages + `}`)
		sameBytes(t, c.curl(route+"?id=b", "TDB1"+fourRecords, sendBinary, acceptBinary).json, results)
		sameBytes(t, c.curl(route+"?id=b", "TDB1"+fourRecords, sendBinary, acceptBinary).json,
			strings.Replace(results, "\x08", "\x09", 1))
	}
}

func TestAJSONBatchReadsBackAsBinary(t *testing.T) {
	c := onlyProtocol(t, overREST)
	stamp := string(binary.AppendUvarint(nil, uint64(c.clock.Wall().UnixNano())))
	for kind, want := range map[string]struct{ route, field, run string }{
		"logs":   {"GET /v1/logs/a/messages", "next", "\x01a\x01\x00\x00\x04" + stamp + "\x00"},
		"queues": {"POST /v1/queues/a/receive?max=4", "stale", "\x01a\x02\x00\x01\x04" + stamp + "\x01"},
	} {
		c.do(kind+".put", "a", "")
		c.do(kind+".batch", "a", fourMessages)
		got := c.curl(want.route, "", acceptBinary)
		sameBytes(t, "Accept: "+got.header.Get("Content-Type"), acceptBinary)
		sameBytes(t, got.json[:4], "TDM1")
		rest, run := reply{t: t, json: got.json[5 : 5+got.json[4]]}, got.json[5+got.json[4]:]
		if !rest.ok().at(want.field).Exists() || !strings.HasPrefix(run, want.run) ||
			!strings.HasSuffix(run, fmt.Sprintf("%c%s", len(fourRecords), fourRecords)) {
			t.Errorf("%s answered %q", want.route, got.json)
		}
	}
}

func TestABadBinaryBatchStoresNothingAndIsAnsweredInJSON(t *testing.T) {
	c := onlyProtocol(t, overREST)
	c.do("logs.put", "a", "")
	c.curl("POST /v1/logs/a/batch", `[{"value":1}]`, sendBinary).fails("invalid", "TDB1")
	for record, word := range map[string]string{
		"\x11h": "cut short", "\x09\xff": "UTF-8", "\x0a{": "JSON", "\x0bx": "tombstone", "\x04\x02\x7f\x00": "tag 127",
	} {
		c.curl("POST /v1/logs/a/batch", "TDB1"+fourRecords+record, sendBinary, acceptBinary).
			fails("invalid", "messages[4]", word)
	}
	c.curl("GET /v1/logs/a", "", acceptBinary).shows("stats.messages", "0")
}
