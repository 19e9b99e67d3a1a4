package api_test

import (
	"encoding/binary"
	"encoding/json"
	"reflect"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"pgregory.net/rapid"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
)

// jsonMessage is a message as encoding/json writes and reads it.
type jsonMessage struct {
	Value     json.RawMessage   `json:"value,omitempty"`
	Text      *string           `json:"text,omitempty"`
	Base64    *[]byte           `json:"base64,omitempty"`
	Tombstone bool              `json:"tombstone,omitempty"`
	Key       *string           `json:"key,omitempty"`
	ID        string            `json:"id,omitempty"`
	ReplyTo   string            `json:"reply_to,omitempty"`
	Headers   map[string]string `json:"headers,omitempty"`
	Priority  int               `json:"priority,omitempty"`
}

func drawMessage(t *rapid.T) jsonMessage {
	text := rapid.StringN(0, 20, -1)
	m := jsonMessage{
		Key:      rapid.Ptr(text, true).Draw(t, "key"),
		ID:       text.Draw(t, "id"),
		ReplyTo:  text.Draw(t, "reply_to"),
		Priority: rapid.IntRange(0, 9).Draw(t, "priority"),
	}
	if rapid.Bool().Draw(t, "has headers") {
		m.Headers = rapid.MapOfN(rapid.StringN(1, 9, -1), text, 1, 3).Draw(t, "headers")
	}
	switch rapid.IntRange(0, 3).Draw(t, "kind") {
	case 0:
		values := []string{`null`, `1.10`, `"\u00e9"`, `{"messages":[9007199254740993]}`, `[[]]`}
		m.Value = json.RawMessage(rapid.SampledFrom(values).Draw(t, "value"))
	case 1:
		m.Text = new(text.Draw(t, "text"))
	case 2:
		m.Base64 = new(append([]byte{}, rapid.SliceOfN(rapid.Byte(), 0, 9).Draw(t, "bytes")...))
	default:
		m.Tombstone = true
	}
	return m
}

// readBack writes a batch as a read would answer it.
func readBack(batch core.Batch) []byte {
	run := api.Run{Mode: api.LogMode, Source: "a", Count: batch.Len(), Records: batch.Data}
	text, _ := api.AppendJSON(nil, &api.ReadAnswer{Messages: api.Messages{Runs: []api.Run{run}}})
	return text
}

func TestMessagesSurviveJSONInAndOutInEveryForm(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := rapid.SliceOfN(rapid.Custom(drawMessage), 1, 4).Draw(t, "messages")
		var lines []string
		for _, m := range want {
			line, _ := json.Marshal(m)
			lines = append(lines, string(line))
		}
		array := "[" + strings.Join(lines, ",") + "]"
		for _, body := range []string{array, `{"id":"b","messages":` + array + `}`, strings.Join(lines, "\n")} {
			var request api.BatchRequest
			var got struct{ Messages []jsonMessage }
			if err := api.Bind([]byte(body), &request, limits()); err != nil {
				t.Fatalf("%s: %v", body, err)
			}
			err := json.Unmarshal(readBack(request.Messages), &got)
			if err != nil || !reflect.DeepEqual(got.Messages, want) {
				t.Fatalf("%s came back as %s, %v", body, readBack(request.Messages), err)
			}
		}
	})
}

func TestTheScannerMakesTheSameRecordAsAMessage(t *testing.T) {
	for body, want := range map[string]core.Message{
		`{"base64":"YQ"}`: {Body: []byte("a")},
		`{"value":1,"text":null,"base64":null,"tombstone":false,"key":null,"headers":null}`: {
			Kind: core.JSON,
			Body: []byte("1"),
		},
		`{"text":"","partition":0,"delay":"1s","ttl":"1h"}`: {
			Kind:      core.Text,
			Partition: new(0),
			Delay:     time.Second,
			TTL:       time.Hour,
		},
		`{"tombstone":true,"expect_key_offset":-1,"delay":"1970-01-01T00:00:05Z"}`: {
			Kind:            core.Tombstone,
			ExpectKeyOffset: new(int64(-1)),
			DeliverAt:       time.Unix(5, 0),
		},
	} {
		var request api.BatchRequest
		err := api.Bind([]byte(body), &request, limits())
		if err != nil || string(request.Messages.Data) != string(want.AppendRecord(nil)) {
			t.Errorf("%s: got %q, %v", body, request.Messages.Data, err)
		}
	}
}

// A batch that came as JSON must pass the binary form's checks, and read back as JSON.
func FuzzJSONBatch(f *testing.F) {
	for _, seed := range []string{
		`{"id":"b","messages":[{"value":{"a":[1]},"key":"k","headers":{"a":"\n"}}]}`,
		`[{"base64":"AP8=","priority":3,"delay":"1d"}]`,
		`{"value":1,"key_base64":"/w","timestamp":-1,"typed_headers":[{"name":"a","value":1}],"headers":{"a":"1"}}`,
		`{"value":1,"properties":{"protocol":"amqp","values":[{"name":"a","type":"array","value":[{"value":true}]}]}}`,
		"{\"text\":\"\\ud83d\\ude00\"}\n{\"tombstone\":true,\"partition\":1}",
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		var request api.BatchRequest
		if api.Bind(body, &request, limits()) != nil {
			return
		}
		parsed, err := api.ParseBinaryBatch(append([]byte(api.BatchMagic), request.Messages.Data...), limits())
		same := parsed.Len() == request.Messages.Len() && parsed.Uses == request.Messages.Uses
		if err != nil || !same || !json.Valid(readBack(parsed)) {
			t.Fatalf("%q reads back as %s, %v", body, readBack(parsed), err)
		}
	})
}

func TestABatchIsTheSameHoweverItWasSaved(t *testing.T) {
	const first, second = `{"key":"é😀","value":1}`, `{"text":"b"}`
	var want api.BatchRequest
	if err := api.Bind([]byte(first+second), &want, limits()); err != nil {
		t.Fatal(err)
	}
	for _, text := range []string{
		first + "\r\n\r\n" + second + "\r\n", first + "\r\ufeff" + second, "\n[\n  " + first + ",\n  " + second + "\n]",
	} {
		for _, mark := range []string{"", "\ufeff"} {
			saved := [][]byte{[]byte(mark + text)}
			for _, order := range []binary.ByteOrder{binary.LittleEndian, binary.BigEndian} {
				in16, _ := binary.Append(nil, order, utf16.Encode([]rune(mark+text)))
				in32, _ := binary.Append(nil, order, []rune(mark+text))
				saved = append(saved, in16, in32)
			}
			for _, body := range saved {
				var got api.BatchRequest
				err := api.Bind(body, &got, limits())
				if err != nil || !reflect.DeepEqual(got.Messages.Data, want.Messages.Data) {
					t.Errorf("%q: got %q, %v", body, got.Messages.Data, err)
				}
			}
		}
	}
}

func TestABadBatchNamesItsLineAndCause(t *testing.T) {
	for body, words := range map[string]string{
		"{\"value\":1}\r\r{\"valu\":1}":        "starts on line 3",
		"{\"value\":1}\r\n{\"text\":\"\xe9\"}": "line 2, column 10: expected UTF-8",
		"\xff\xfe[\x00\n\x00\x00\xd8]\x00":     "line 2, column 1",
		"id;name\n1;Al\n":                      "a batch is JSON with nothing above it",
	} {
		err := api.Bind([]byte(body), new(api.BatchRequest), limits())
		if err == nil || !strings.Contains(err.Error(), words) {
			t.Errorf("%q: got %v, want %q", body, err, words)
		}
	}
}
