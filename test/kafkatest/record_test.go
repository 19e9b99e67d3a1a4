package kafkatest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tandem-mq/tandem/client"
)

// hugeRecord has a key and headers far past the limits of a native publish.
func hugeRecord(topic string, headers int) *kgo.Record {
	record := &kgo.Record{
		Topic: topic, Key: bytes.Repeat([]byte{0xff}, 100_000), Value: []byte("7"), Timestamp: time.UnixMilli(1234),
	}
	for i := range headers {
		name := fmt.Sprint("h", i/2)
		record.Headers = append(record.Headers, kgo.RecordHeader{Key: name, Value: fmt.Append(nil, i)})
	}
	return record
}

func TestARecordPastTheNativeLimitsIsReadFilteredAndFed(t *testing.T) {
	t.Parallel()
	const headers = 10_000
	r := start(t)
	native := r.native()
	log, queue := native.Log(client.EscapeName("a..b")), native.Queue("q")
	_, err := log.Put(r.ctx, client.LogSettings{Compact: new(true)})
	r.must(err)
	_, err = queue.Put(r.ctx, client.QueueSettings{Ordered: new(true)})
	r.must(err)
	_, err = native.Feed("f").Put(r.ctx, client.FeedSettings{
		Log: "a.~.b", To: client.Destination{Queue: "q"},
		Filter: new(`headers.h1 == "3" && timestamp == 1234`), Transform: new(`len(typed_headers) + value`),
	})
	r.must(err)
	sent := hugeRecord("a..b", headers)
	r.must(r.kafka().ProduceSync(r.ctx, sent).FirstErr())

	received, err := queue.Receive(r.ctx, client.ReceiveOptions{Wait: time.Minute})
	r.must(err)
	if received.Len() != 1 {
		t.Fatal("the feed moved nothing")
	}
	for d := range received.All {
		if string(d.Body) != "5007" || !bytes.Equal(d.Key, sent.Key) || len(d.TypedHeaders) != headers {
			t.Errorf("got %s with a key of %d bytes and %d headers", d.Body, len(d.Key), len(d.TypedHeaders))
		}
	}

	r.Restart()
	request, err := http.NewRequestWithContext(r.ctx, http.MethodGet, r.HTTPURL()+"/v1/logs/a.~.b/messages", nil)
	r.must(err)
	response, err := http.DefaultClient.Do(request)
	r.must(err)
	defer func() { _ = response.Body.Close() }()
	text, err := io.ReadAll(response.Body)
	r.must(err)
	var page struct {
		Messages []struct {
			Key     []byte            `json:"key_base64"`
			Headers map[string]string `json:"headers"`
			Typed   []any             `json:"typed_headers"`
		} `json:"messages"`
	}
	r.must(json.Unmarshal(text, &page))
	got := page.Messages[0]
	if !bytes.Equal(got.Key, sent.Key) || len(got.Headers) != headers/2 || len(got.Typed) != headers {
		t.Errorf("JSON has a key of %d bytes, %d and %d headers", len(got.Key), len(got.Headers), len(got.Typed))
	}
}

func TestHeadersThatFitNoNATSMessageAreLeftOutAndTheBodyArrives(t *testing.T) {
	t.Parallel()
	r := start(t)
	_, err := r.native().Log("l").Put(r.ctx, client.LogSettings{})
	r.must(err)
	// A control character takes 6 bytes in the typed headers, and 3 more among the escaped ones.
	large := kgo.RecordHeader{Key: "a", Value: make([]byte, 3<<20)}
	record := &kgo.Record{Topic: "l", Value: []byte("7"), Headers: []kgo.RecordHeader{large, {Key: "null"}}}
	r.must(r.kafka(kgo.ProducerBatchMaxBytes(4<<20)).ProduceSync(r.ctx, record).FirstErr())

	conn, err := nats.Connect(r.NATSURL())
	r.must(err)
	defer conn.Close()
	message, err := conn.RequestWithContext(r.ctx, "tandem.logs.next.l", []byte(`{"max":1}`))
	r.must(err)
	if string(message.Data) != "7" || message.Header.Get("Tandem-Omitted") == "" {
		t.Errorf("got %.100q with %d headers", message.Data, len(message.Header))
	}
}
