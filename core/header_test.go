package core_test

import (
	"encoding/json"
	"fmt"
	"math"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/tandem-mq/tandem/core"
)

func header(t testing.TB, name string, value any) core.Header {
	t.Helper()
	made, err := core.NewHeader(name, value)
	if err != nil {
		t.Fatal(err)
	}
	return made
}

func TestAHeaderKeepsItsTypeAndSaysItsValueAsText(t *testing.T) {
	const none = "no text"
	for _, c := range []struct {
		value any
		text  string
	}{
		{nil, none}, {"é", "é"}, {"\xff", none}, {[]byte("a"), "a"}, {[]byte{0xff}, none}, {true, "true"},
		{int8(-128), "-128"}, {int16(-2), "-2"}, {int32(1 << 30), "1073741824"},
		{int64(math.MinInt64), "-9223372036854775808"}, {uint8(255), "255"}, {uint16(256), "256"}, {uint32(7), "7"},
		{uint64(math.MaxUint64), "18446744073709551615"}, {float32(0.1), "0.1"}, {1e21, "1e+21"},
		{json.Number("12.50"), "12.50"}, {time.UnixMilli(-5).UTC(), "-5"},
		{[]any{"a", []any{int8(1)}}, none}, {[]core.Header{header(t, "a", "b")}, none},
	} {
		made := header(t, "h", c.value)
		if got := made.Decode(); !reflect.DeepEqual(got, c.value) {
			t.Errorf("%#v came back as %#v", c.value, got)
		}
		text, ok := made.Text()
		if ok != (c.text != none) || ok && string(text) != c.text {
			t.Errorf("%#v says %q, %v", c.value, text, ok)
		}
		if parsed, err := core.ParseHeader("h", made.Type, c.text); ok && !reflect.DeepEqual(parsed, made) {
			t.Errorf("%s %q is parsed as %v, %v", made.Type, c.text, parsed, err)
		}
	}
}

func TestTheMapOfHeadersHasEachNamesLastText(t *testing.T) {
	sent := core.Message{
		TypedHeaders: []core.Header{
			header(t, "a", "first"), header(t, "n", 3), header(t, "a", "last"), header(t, "a", []byte{0xff}),
			header(t, "", "nameless"), header(t, "\xff", "v"), header(t, "null", nil),
		},
		Headers: map[string]string{"a": "last", "n": "4", "more": "m"},
	}
	batch, err := core.ParseBatch(sent.AppendRecord(nil), new(core.DefaultLimits()))
	if err != nil {
		t.Fatal(err)
	}
	var got core.Message
	batch.Record(0).Decode(&got)
	if !reflect.DeepEqual(got.Headers, sent.Headers) || len(got.TypedHeaders) != len(sent.TypedHeaders)+2 {
		t.Errorf("got %q and %q", got.Headers, got.TypedHeaders)
	}
	if again := got.AppendRecord(nil); string(again) != string(batch.Data) {
		t.Errorf("%q is published again as %q", batch.Data, again)
	}
}

func TestOnlyWhatTheFirstFormatLacksIsWide(t *testing.T) {
	for _, c := range []struct {
		message core.Message
		isWide  bool
	}{
		{core.Message{Key: []byte("é"), TypedHeaders: []core.Header{header(t, "a", "b")}}, false},
		{core.Message{Key: []byte{0xff}}, true},
		{core.Message{Timestamp: new(int64(math.MinInt64))}, true},
		{core.Message{TypedHeaders: []core.Header{header(t, "a", 1)}}, true},
		{core.Message{Properties: &core.Properties{Protocol: "amqp"}}, true},
	} {
		batch, err := core.ParseBatch(c.message.AppendRecord(nil), new(core.DefaultLimits()))
		if err != nil || batch.Uses.IsWide() != c.isWide {
			t.Errorf("%+v: wide is %v, %v", c.message, batch.Uses.IsWide(), err)
		}
	}
}

func TestAMalformedTypedHeaderIsRefused(t *testing.T) {
	deep := core.Header{Type: core.HeaderArray}
	for range core.MaxHeaderDepth {
		deep.Value = deep.AppendItem(nil)
	}
	named := core.Header{Name: "n", Type: core.HeaderNull}.AppendItem(nil)
	for words, bad := range map[string]core.Header{
		"type 200 is unknown": {Type: 200},
		"of type int32":       {Type: core.HeaderInt32, Value: []byte{1}},
		"of type bool":        {Type: core.HeaderBool, Value: []byte{2}},
		"of type null":        {Type: core.HeaderNull, Value: []byte{0}},
		"of type text":        {Type: core.HeaderText, Value: []byte{0xff}},
		"of type decimal":     {Type: core.HeaderDecimal, Value: []byte("1 ")},
		"cut short":           {Type: core.HeaderTable, Value: []byte{9}},
		"has the name":        {Type: core.HeaderArray, Value: named},
		"nested more than":    deep,
		"--max-header-bytes":  {Type: core.HeaderBytes, Value: make([]byte, 33<<10)},
	} {
		for _, message := range []core.Message{
			{TypedHeaders: []core.Header{bad}},
			{Properties: &core.Properties{Protocol: "amqp", Values: []core.Header{bad}}},
		} {
			_, err := core.ParseBatch(message.AppendRecord(nil), new(core.DefaultLimits()))
			if err == nil || !strings.Contains(err.Error(), words) {
				t.Errorf("got %v, want %q", err, words)
			}
		}
	}
}

// With quadratic work this would take minutes.
func TestARecordWithVeryManyHeadersIsCheckedAndRead(t *testing.T) {
	const count = 100_000
	var fields core.Fields
	for i := range count {
		fields = core.AppendHeader(fields, fmt.Sprint(i), "first")
		fields = core.AppendTypedHeader(fields, fmt.Sprint(i), core.HeaderText, "last")
	}
	limits := core.Limits{Messages: 1, Headers: math.MaxInt, HeaderBytes: math.MaxInt}
	if err := new(core.Batch).Add(core.Record{Fields: fields}, &limits); err != nil {
		t.Fatal(err)
	}
	var message core.Message
	core.Record{Fields: fields}.Decode(&message)
	if len(message.Headers) != count || message.Headers["7"] != "last" {
		t.Errorf("got %d headers, with %q", len(message.Headers), message.Headers["7"])
	}
	if string(message.AppendFields(nil)) != string(fields) {
		t.Error("they are published again as other fields")
	}
	for _, name := range []string{"7", "99999"} {
		repeated := core.Record{Fields: core.AppendHeader(fields, name, "")}
		if err := new(core.Batch).Add(repeated, &limits); err == nil {
			t.Errorf("the text header %s is taken twice", name)
		}
	}
}
