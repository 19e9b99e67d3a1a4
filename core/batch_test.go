package core_test

import (
	"bytes"
	"errors"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/tandem-mq/tandem/core"
)

func TestBuildingParsingAndIndexingABatchAgree(t *testing.T) {
	limits := new(core.DefaultLimits())
	rapid.Check(t, func(t *rapid.T) {
		messages := rapid.SliceOfN(anyMessage(), 1, 8).Draw(t, "messages")
		var built core.Batch
		for _, m := range messages {
			record := core.Record{Kind: m.Kind, Body: m.Body, Fields: m.AppendFields(nil)}
			if err := built.Add(record, limits); err != nil {
				t.Fatal(err)
			}
		}
		parsed, err := core.ParseBatch(built.Data, limits)
		indexed, ok := core.IndexBatch(built.Data, len(messages))
		if err != nil || !ok || !reflect.DeepEqual(parsed, built) || !slices.Equal(indexed.Ends, built.Ends) {
			t.Fatalf("built %v, parsed %v (%v), indexed %v (%v)", built.Ends, parsed.Ends, err, indexed.Ends, ok)
		}
		keyed := slices.ContainsFunc(messages, func(m core.Message) bool { return m.Key != nil })
		if parsed.Uses.Has(core.FieldKey) != keyed {
			t.Fatalf("Uses is %b", parsed.Uses)
		}
		for i, m := range messages {
			want := m.AppendRecord(nil)
			sameEncoding := bytes.Equal(parsed.Slice(i, i+1), want) && parsed.Size(i) == len(want)
			if !sameEncoding || !bytes.Equal(parsed.Record(i).Body, m.Body) {
				t.Fatalf("record %d is %q", i, parsed.Slice(i, i+1))
			}
		}
		for _, wrong := range []int{len(messages) - 1, len(messages) + 1} {
			if _, ok := core.IndexBatch(built.Data, wrong); ok {
				t.Fatalf("it was indexed as %d records", wrong)
			}
		}
	})
}

func TestParseBatchNamesTheFaultAndItsMessage(t *testing.T) {
	limits := &core.Limits{Messages: 2, MessageBytes: 4, KeyBytes: 4, Headers: 2, HeaderBytes: 8, JSONDepth: 1}
	of := func(m core.Message) string { return string(m.AppendRecord(nil)) }
	withFields := func(fields string) string {
		return string(core.AppendRecord(nil, core.Record{Fields: core.Fields(fields)}))
	}
	for _, bad := range []struct {
		record string
		kind   core.Kind
		word   string
	}{
		{of(core.Message{Body: []byte("12345")}), core.TooLarge, "--max-message"},
		{of(core.Message{Route: "12345"}), core.TooLarge, "--max-key"},
		{of(core.Message{Headers: map[string]string{"a": "", "b": "", "c": ""}}), core.TooLarge, "--max-headers"},
		{of(core.Message{Headers: map[string]string{"a": "123", "b": "1234"}}), core.TooLarge, "--max-header-bytes"},
		{of(core.Message{Headers: map[string]string{"": "1"}}), core.Invalid, "no name"},
		{of(core.Message{Headers: map[string]string{"a": "\xff"}}), core.Invalid, "UTF-8"},
		{of(core.Message{Route: "\xff"}), core.Invalid, "UTF-8"},
		{of(core.Message{Kind: core.Text, Body: []byte{0xff}}), core.Invalid, "UTF-8"},
		{of(core.Message{Kind: core.JSON, Body: []byte("1,2")}), core.Invalid, "JSON"},
		{of(core.Message{Kind: core.JSON, Body: []byte("[[]]")}), core.Invalid, "--max-json-depth"},
		{of(core.Message{Kind: core.Tombstone, Body: []byte("1")}), core.Invalid, "tombstone"},
		{of(core.Message{Priority: 10}), core.Invalid, "0 to 9"},
		{of(core.Message{Partition: new(-1)}), core.Invalid, "negative"},
		{of(core.Message{Delay: core.MaxDuration + 1}), core.Invalid, "100 years"},
		{of(core.Message{Delay: 1, DeliverAt: time.Unix(1, 0)}), core.Invalid, "both"},
		{withFields("\x01\x00\x01\x00"), core.Invalid, "twice"},
		{withFields("\x07\x02\x01a\x07\x02\x01a"), core.Invalid, "twice"},
		{withFields("\x02\x00"), core.Invalid, "empty"},
		{withFields("\x00\x00"), core.Invalid, "unknown"},
		{withFields("\x01\x05a"), core.Invalid, "cut short"},
		{withFields("\x09\x02\x02\x00"), core.Invalid, "varint"},
		{"\xff\xff\xff\xff\xff\xff\xff\xff\x7f", core.Invalid, "cut short"},
	} {
		_, err := core.ParseBatch([]byte(of(core.Message{})+bad.record), limits)
		if !errors.Is(err, bad.kind) || !strings.Contains(err.Error(), bad.word) ||
			!strings.HasPrefix(err.Error(), "messages[1]") {
			t.Errorf("%q: got %v, want %s with %q", bad.record, err, bad.kind, bad.word)
		}
	}
	if _, err := core.ParseBatch(make([]byte, 3), limits); !errors.Is(err, core.TooLarge) {
		t.Errorf("three messages gave %v", err)
	}
}

// Whatever is accepted must make a message that is accepted again, unchanged.
func FuzzParseBatch(f *testing.F) {
	for seed := range 8 {
		m := anyMessage().Example(seed)
		f.Add(m.AppendRecord([]byte("\x11hi")))
	}
	wide := core.Message{
		Key: []byte{0xff}, Timestamp: new(int64(-1)), TypedHeaders: []core.Header{header(f, "a", []any{1.5, "b"})},
		Properties: &core.Properties{Protocol: "amqp", Values: []core.Header{header(f, "p", true)}},
	}
	f.Add(wide.AppendRecord(nil))
	limits := new(core.DefaultLimits())
	f.Fuzz(func(t *testing.T, data []byte) {
		batch, err := core.ParseBatch(data, limits)
		if err != nil {
			return
		}
		if !bytes.Equal(batch.Slice(0, batch.Len()), data) {
			t.Fatalf("the records cover %v of %d bytes", batch.Ends, len(data))
		}
		for i := range batch.Len() {
			var first, second core.Message
			batch.Record(i).Decode(&first)
			again, err := core.ParseBatch(first.AppendRecord(nil), limits)
			if err != nil {
				t.Fatal(err)
			}
			again.Record(0).Decode(&second)
			if second.TypedHeaders == nil {
				first.TypedHeaders = nil // an encoder may give plain text a typed field
			}
			if !reflect.DeepEqual(first, second) {
				t.Fatalf("%+v became %+v", first, second)
			}
		}
	})
}
