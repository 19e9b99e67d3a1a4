package kafkatest

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/server"
)

// wire is a connection that sends exactly what a test says, where a client would be too well behaved.
type wire struct {
	*net.TCPConn
	r *rig
	// sent has the requests that are not answered yet, and answered counts those that are.
	sent     []kmsg.Request
	answered int32
}

func (r *rig) dialWire() *wire {
	r.t.Helper()
	conn, err := net.Dial("tcp", r.KafkaAddress())
	r.must(err)
	r.t.Cleanup(func() { _ = conn.Close() })
	deadline, _ := r.ctx.Deadline()
	r.must(conn.SetDeadline(deadline))
	return &wire{TCPConn: conn.(*net.TCPConn), r: r}
}

func wireFrame(request kmsg.Request, correlationID int32) []byte {
	return kmsg.NewRequestFormatter(kmsg.FormatterClientID("wire")).AppendRequest(nil, request, correlationID)
}

// send sends requests in one write.
func (w *wire) send(requests ...kmsg.Request) {
	w.r.t.Helper()
	var frames []byte
	for _, request := range requests {
		frames = append(frames, wireFrame(request, w.answered+int32(len(w.sent)))...)
		if produce, ok := request.(*kmsg.ProduceRequest); !ok || produce.Acks != 0 {
			w.sent = append(w.sent, request)
		}
	}
	w.sendBytes(frames)
}

func (w *wire) sendBytes(data []byte) {
	w.r.t.Helper()
	_, err := w.Write(data)
	w.r.must(err)
}

func (w *wire) readFrame() []byte {
	w.r.t.Helper()
	var size uint32
	w.r.must(binary.Read(w, binary.BigEndian, &size))
	frame := make([]byte, size)
	_, err := io.ReadFull(w, frame)
	w.r.must(err)
	return frame
}

// wireResponse reads the response to the oldest unanswered request.
func wireResponse[A kmsg.Response](w *wire) A {
	w.r.t.Helper()
	response := w.sent[0].ResponseKind()
	frame := w.readFrame()
	if id := int32(binary.BigEndian.Uint32(frame)); id != w.answered {
		w.r.t.Fatalf("got the response to request %d, want that to %d", id, w.answered)
	}
	w.sent = w.sent[1:]
	w.answered++
	body := frame[4:]
	if response.IsFlexible() && response.Key() != kmsg.ApiVersions.Int16() {
		body = body[1:]
	}
	w.r.must(response.ReadFrom(body))
	return response.(A)
}

func wireAsk[A kmsg.Response](w *wire, request kmsg.Request) A {
	w.r.t.Helper()
	w.send(request)
	return wireResponse[A](w)
}

// expectClosed fails unless the server closes the connection without sending anything more.
func (w *wire) expectClosed() {
	w.r.t.Helper()
	n, err := io.Copy(io.Discard, w)
	if n > 0 || errors.Is(err, os.ErrDeadlineExceeded) {
		w.r.t.Fatalf("got %d bytes and %v, want the connection closed", n, err)
	}
}

func wireCreate(topic string) *kmsg.CreateTopicsRequest {
	return &kmsg.CreateTopicsRequest{Version: 4, TimeoutMillis: 60_000, Topics: []kmsg.CreateTopicsRequestTopic{
		{Topic: topic, NumPartitions: 1, ReplicationFactor: 1},
	}}
}

// wireProduce appends one record to a topic's first partition.
func wireProduce(topic string, value []byte) *kmsg.ProduceRequest {
	record := kmsg.Record{Value: value}
	record.Length = int32(len(record.AppendTo(nil)) - 1)
	batch := kmsg.RecordBatch{
		Magic: 2, ProducerID: -1, ProducerEpoch: -1, FirstSequence: -1, NumRecords: 1, Records: record.AppendTo(nil),
	}
	encoded := batch.AppendTo(nil)
	binary.BigEndian.PutUint32(encoded[8:], uint32(len(encoded)-12))
	binary.BigEndian.PutUint32(encoded[17:], crc32.Checksum(encoded[21:], crc32.MakeTable(crc32.Castagnoli)))
	return &kmsg.ProduceRequest{Version: 9, Acks: -1, TimeoutMillis: 60_000, Topics: []kmsg.ProduceRequestTopic{
		{Topic: topic, Partitions: []kmsg.ProduceRequestTopicPartition{{Records: encoded}}},
	}}
}

// wireFetch waits for a minute for a record of a topic's first partition.
func wireFetch(topic string, offset int64) *kmsg.FetchRequest {
	partition := kmsg.NewFetchRequestTopicPartition()
	partition.FetchOffset = offset
	partition.PartitionMaxBytes = 8 << 20
	request := kmsg.NewPtrFetchRequest()
	request.Version = 12
	request.MinBytes = 1
	request.MaxWaitMillis = 60_000
	request.Topics = []kmsg.FetchRequestTopic{{Topic: topic, Partitions: []kmsg.FetchRequestTopicPartition{partition}}}
	return request
}

// gauge returns a sample of the server's metrics, such as `connections{door="kafka"}`, or -1 if there is none.
func (r *rig) gauge(sample string) float64 {
	r.t.Helper()
	request, err := http.NewRequestWithContext(r.ctx, http.MethodGet, r.HTTPURL()+"/metrics", nil)
	r.must(err)
	if r.Config.Token != "" {
		request.Header.Set("Authorization", "Bearer "+r.Config.Token)
	}
	response, err := http.DefaultClient.Do(request)
	r.must(err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	r.must(err)
	found := regexp.MustCompile(`(?m)^tandem_` + regexp.QuoteMeta(sample) + ` (\S+)$`).FindSubmatch(text)
	if found == nil {
		return -1
	}
	value, err := strconv.ParseFloat(string(found[1]), 64)
	r.must(err)
	return value
}

func (r *rig) awaitGauge(sample string, want float64) {
	r.t.Helper()
	for got := r.gauge(sample); got != want; got = r.gauge(sample) {
		select {
		case <-time.After(5 * time.Millisecond):
		case <-r.ctx.Done():
			r.t.Fatalf("%s is %v, want %v", sample, got, want)
		}
	}
}

// awaitNothingHeld waits until no Kafka connection is left, and nothing that one may have reserved.
func (r *rig) awaitNothingHeld() {
	r.t.Helper()
	for _, sample := range []string{
		`connections{door="kafka"}`, "waiting_calls", "request_bytes", "answer_bytes",
		`memory_pool_bytes{pool="requests"}`, `memory_pool_bytes{pool="messages"}`, `memory_pool_bytes{pool="output"}`,
	} {
		r.awaitGauge(sample, 0)
	}
}

func withWireLimits(change func(*core.Limits)) func(*server.Config) {
	return func(config *server.Config) {
		config.Limits = core.DefaultLimits()
		change(&config.Limits)
	}
}

// serverLog keeps what a server logs.
type serverLog struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (l *serverLog) attach(config *server.Config) {
	config.Logger = slog.New(slog.NewTextHandler(l, nil))
}

func (l *serverLog) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(line)
}

func (l *serverLog) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

func (l *serverLog) expect(r *rig, text string) {
	r.t.Helper()
	if !strings.Contains(l.String(), text) {
		r.t.Errorf("the log lacks %q:\n%s", text, l)
	}
}
