package api_test

import (
	"encoding/json"
	"math"
	"reflect"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
)

func drawHeader(t *rapid.T, depth int) core.Header {
	anyBytes := rapid.SliceOfN(rapid.SampledFrom([]byte("ab\x00\"\xff")), 0, 2)
	header := core.Header{
		Name: string(anyBytes.Draw(t, "name")),
		Type: core.HeaderType(rapid.IntRange(0, int(core.HeaderArray)).Draw(t, "type")),
	}
	switch header.Type {
	case core.HeaderText:
		header.Value = []byte(strings.ToValidUTF8(string(anyBytes.Draw(t, "text")), "é"))
	case core.HeaderBytes, core.HeaderRawText:
		header.Value = anyBytes.Draw(t, "bytes")
	case core.HeaderNull:
	case core.HeaderBool:
		header.Value = []byte{rapid.ByteMax(1).Draw(t, "flag")}
	case core.HeaderDecimal:
		header.Value = []byte(rapid.SampledFrom([]string{"0", "-12.50", "1E+130"}).Draw(t, "decimal"))
	case core.HeaderTable, core.HeaderArray:
		for range rapid.IntRange(0, depth).Draw(t, "items") {
			item := drawHeader(t, depth-1)
			if header.Type == core.HeaderArray {
				item.Name = ""
			}
			header.Value = item.AppendItem(header.Value)
		}
	default:
		// These bytes make the extremes of integers, and NaNs, infinities and negative zeros.
		zero, _ := core.ParseHeader("", header.Type, "0")
		bits := rapid.SampledFrom([]byte{0, 1, 0x7f, 0x80, 0xf0, 0xff})
		header.Value = rapid.SliceOfN(bits, len(zero.Value), len(zero.Value)).Draw(t, "bits")
	}
	return header
}

// sameAfterJSON writes a record as JSON and reads it again.
func sameAfterJSON(t interface{ Fatalf(string, ...any) }, batch core.Batch) (text []byte) {
	text, err := api.OneMessage{Batch: batch}.MarshalJSON()
	var again api.OneMessage
	if err != nil || !json.Valid(text) || again.UnmarshalJSON(text) != nil {
		t.Fatalf("%q is written as %s, %v", batch.Data, text, err)
	}
	var before, after core.Message
	batch.Record(0).Decode(&before)
	again.Record(0).Decode(&after)
	// An empty body is nil or not, as it happened to be parsed.
	before.Body, after.Body = nil, nil
	if !reflect.DeepEqual(before, after) {
		t.Fatalf("%s:\nwas %+v\n is %+v", text, before, after)
	}
	return text
}

func TestAWideMessageSurvivesJSONExactly(t *testing.T) {
	headers := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) core.Header { return drawHeader(t, 2) }), 0, 8)
	rapid.Check(t, func(t *rapid.T) {
		message := core.Message{
			Key:          rapid.SliceOfN(rapid.SampledFrom([]byte("a\xc3\xa9")), 0, 3).Draw(t, "key"),
			Timestamp:    new(rapid.SampledFrom([]int64{math.MinInt64, -1, 0, math.MaxInt64}).Draw(t, "timestamp")),
			TypedHeaders: headers.Draw(t, "headers"),
			Properties:   &core.Properties{Protocol: "amqp", Values: headers.Draw(t, "properties")},
		}
		batch, err := core.ParseBatch(message.AppendRecord(nil), limits())
		if err != nil {
			t.Fatal(err)
		}
		if text := sameAfterJSON(t, batch); strings.ContainsRune(string(text), '\ufffd') {
			t.Fatalf("%s has a replacement character", text)
		}
	})
}

func FuzzTypedHeaders(f *testing.F) {
	f.Add(`[{"name":"a","value":1},{"value":1.5,"name":"a"},{"name_base64":"/w","base64":""},{"name":"","value":null}]`)
	f.Add(`[{"name":"t","type":"table","value":[{"name":"a","type":"array","value":[{"type":"uint8","value":"7"}]}]}]`)
	f.Add(`[{"name":"f","type":"float32","value":"NaN"},{"name":"d","type":"decimal","value":12.50}]`)
	f.Fuzz(func(t *testing.T, text string) {
		var raw api.RawMessage
		if raw.Set("typed_headers", text) != nil || raw.Set("header.a", "1") != nil {
			t.Fatal("the text is read too early")
		}
		message, err := raw.Finish(nil, "", limits())
		if err == nil {
			sameAfterJSON(t, message.Batch)
		} else if core.AsError(err).Kind.Code() >= 500 {
			t.Fatal(err)
		}
	})
}
