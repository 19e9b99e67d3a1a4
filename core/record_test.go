package core_test

import (
	"bytes"
	"reflect"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/tandem-mq/tandem/core"
)

// anyMessage has only the fields that a consumer sees.
func anyMessage() *rapid.Generator[core.Message] {
	text := rapid.StringN(0, 40, -1)
	return rapid.Custom(func(t *rapid.T) core.Message {
		m := core.Message{Kind: core.BodyKind(rapid.IntRange(0, 3).Draw(t, "kind")), Body: []byte{}}
		switch m.Kind {
		case core.Bytes:
			m.Body = bytes.Repeat([]byte{0xff}, rapid.SampledFrom([]int{0, 15, 16, 2047, 2048}).Draw(t, "size"))
		case core.Text:
			m.Body = []byte(text.Draw(t, "text"))
		case core.JSON:
			m.Body = core.AppendJSONString(nil, []byte(text.Draw(t, "value")))
		}
		if rapid.Bool().Draw(t, "keyed") {
			m.Key = []byte(text.Draw(t, "key"))
		}
		if rapid.Bool().Draw(t, "rich") {
			for _, field := range []*string{&m.ID, &m.Route, &m.ContentType, &m.ReplyTo, &m.CorrelationID} {
				*field = text.Draw(t, "field")
			}
			m.Headers = rapid.MapOfN(rapid.StringN(1, 200, -1), text, 1, 4).Draw(t, "headers")
			m.Priority = rapid.IntRange(0, 9).Draw(t, "priority")
		}
		return m
	})
}

func TestAMessageSurvivesItsRecord(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := anyMessage().Draw(t, "message")
		encoded := want.AppendRecord(nil)
		record, rest, ok := core.NextRecord(append(encoded, "rest"...))
		got := core.Message{ID: "left over", Key: []byte("left over")}
		record.Decode(&got)
		if !ok || string(rest) != "rest" || !reflect.DeepEqual(got, want) {
			t.Fatalf("got %+v and %q, %v", got, rest, ok)
		}
		for size := range encoded {
			if _, _, ok := core.NextRecord(encoded[:size]); ok {
				t.Fatalf("%d of %d bytes passed for a record", size, len(encoded))
			}
		}
	})
}

// Data folders and other people's clients hold these bytes.
func TestTheRecordFormatIsFixed(t *testing.T) {
	m := core.Message{
		Kind:          core.JSON,
		Body:          []byte("{}"),
		Key:           []byte{},
		ID:            "i",
		Route:         "r",
		ContentType:   "c",
		ReplyTo:       "t",
		CorrelationID: "o",
		Headers: map[string]string{
			"b": "2",
			"a": "",
		},
		Partition:       new(1),
		ExpectOffset:    new(int64(64)),
		ExpectKeyOffset: new(int64(-1)),
		Priority:        9,
		Delay:           2,
		DeliverAt:       time.Unix(0, 3),
		TTL:             4,
	}
	const want = "\x16\x30" + "\x01\x00\x02\x01i\x03\x01r\x04\x01c\x05\x01t\x06\x01o" + "\x07\x02\x01a\x07\x03\x01b2" +
		"\x08\x01\x02\x0d\x02\x80\x01\x0e\x01\x01" + "\x09\x01\x12\x0a\x01\x04\x0b\x01\x06\x0c\x01\x08" + "{}"
	if got := m.AppendRecord(nil); string(got) != want {
		t.Errorf("\n got %q\nwant %q", got, want)
	}
}

func TestDecodeLeavesOutWhatOnlySteeredThePublish(t *testing.T) {
	m := core.Message{Partition: new(0), Delay: time.Second, TTL: time.Hour, ExpectOffset: new(int64(5))}
	record, _, _ := core.NextRecord(m.AppendRecord(nil))
	if partition, given := record.Fields.Number(core.FieldPartition); partition != 0 || !given {
		t.Errorf("the record's partition is %d, %v", partition, given)
	}
	record.Decode(&m)
	if !reflect.DeepEqual(m, core.Message{Body: []byte{}}) {
		t.Errorf("got %+v", m)
	}
}

func TestADecoderFailsOnAnyShortOrLongInput(t *testing.T) {
	whole := core.AppendSized(core.AppendUvarints(nil, 300, 1<<63-1), "text")
	for size := range len(whole) + 2 {
		d := core.Decode(append(whole, 0)[:size])
		small, large, text := d.Uint(), d.Int(), d.Sized()
		want := size == len(whole)
		if d.OK() != want || want && (small != 300 || large != 1<<63-1 || string(text) != "text") {
			t.Errorf("%d bytes gave %d, %d, %q, %v", size, small, large, text, d.OK())
		}
	}
	if d := core.Decode(core.AppendUvarints(nil, 1<<63)); d.Int() != 0 || d.OK() {
		t.Error("a number past int64 was read")
	}
}
