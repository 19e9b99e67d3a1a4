package api_test

import (
	"encoding/json"
	"errors"
	"net/url"
	"testing"

	"github.com/tandem-mq/tandem/core/api"
)

func TestFieldOfHeader(t *testing.T) {
	for header, want := range map[string]string{
		"Tandem-Key":             "key",
		"tandem-reply-to":        "reply_to",
		"TANDEM-CORRELATION-ID":  "correlation_id",
		"Tandem-Header-Trace-Id": "header.trace-id",
		"Tandem":                 "", "X-Tandem-Key": "", "": "",
	} {
		if got, ok := api.FieldOfHeader(header); got != want || ok != (want != "") {
			t.Errorf("%q is %q, %v", header, got, ok)
		}
	}
}

// A raw message that is accepted keeps its body, passes the binary form's checks, and reads back as JSON.
func FuzzRawMessage(f *testing.F) {
	f.Add(" {\"a\":1}\n", "application/json", "key=&id=1&header.a=%0A")
	f.Add("\xff", "", "priority=3&delay=2030-01-01T00:00:00Z")
	f.Add("1", "", `key_base64=/w&timestamp=5&typed_headers=[{"name":"a","value":1}]&properties={"protocol":"amqp"}`)
	f.Add("", "text/plain", "tombstone=true")
	f.Add("1", "application/x-www-form-urlencoded", "content_type=text/csv")
	f.Fuzz(func(t *testing.T, body, contentType, queryText string) {
		var raw api.RawMessage
		query, _ := url.ParseQuery(queryText)
		queryErr := raw.SetQuery(query)
		message, err := raw.Finish([]byte(body), contentType, limits())
		if errors.Join(queryErr, err) != nil {
			return
		}
		parsed, err := api.ParseBinaryBatch(append([]byte(api.BatchMagic), message.Data...), limits())
		if err != nil || parsed.Len() != 1 || string(parsed.Record(0).Body) != body || !json.Valid(readBack(parsed)) {
			t.Fatalf("it reads back as %s, %v", readBack(parsed), err)
		}
	})
}
