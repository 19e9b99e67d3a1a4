package kafkatest

import (
	"bytes"
	"encoding/binary"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tandem-mq/tandem/core"
)

// withFrameLength returns a frame that claims another length.
func withFrameLength(frame []byte, length int) []byte {
	return append(binary.BigEndian.AppendUint32(nil, uint32(length)), frame[4:]...)
}

func TestABadFrameClosesItsConnectionAtOnceAndTheLogSaysWhy(t *testing.T) {
	t.Parallel()
	produce := wireFrame(wireProduce("orders", []byte("never stored")), 0)
	metadata := wireFrame(&kmsg.MetadataRequest{Version: 1}, 0)
	manyTopics := &kmsg.MetadataRequest{Version: 9, Topics: make([]kmsg.MetadataRequestTopic, 200_000)}
	var log serverLog
	r := start(t, log.attach)
	wireAsk[*kmsg.CreateTopicsResponse](r.dialWire(), wireCreate("orders"))

	for _, test := range []struct {
		sent   []byte
		logged string
	}{
		{withFrameLength(produce, 1<<31-1), "a request has 2147483647 bytes"},
		{withFrameLength(produce, -5), "a length of -5"},
		{withFrameLength(produce, 3), "a length of 3"},
		{withFrameLength(metadata, 9<<20), "raise --max-request"},
		{withFrameLength(produce, len(produce)-10), "Produce version 9 is cut short"},
		{[]byte("\x00\x01\x00\x00\x21\x12\x00\x00\x00\x00\x00\x00"), "the request with key 8466"},
		{wireFrame(manyTopics, 0), "has 200000 topics"},
		{[]byte("\x16\x03\x01\x02\x00\x01"), "the client uses TLS"},
		// This is the most that a web page could send.
		{append([]byte("POST / HTTP/1.1\r\nHost: localhost\r\n\r\n"), produce...), "HTTP or other text"},
	} {
		w := r.dialWire()
		w.sendBytes(test.sent)
		w.expectClosed()
		log.expect(r, test.logged)
	}
	cut := r.dialWire()
	cut.sendBytes(produce[:len(produce)-1])
	r.must(cut.CloseWrite())
	cut.expectClosed()

	first := wireAsk[*kmsg.ProduceResponse](r.dialWire(), wireProduce("orders", nil)).Topics[0].Partitions[0]
	if first.BaseOffset != 0 {
		t.Errorf("something was stored: %+v", first)
	}
	r.awaitGauge("request_bytes", 0)
}

func TestASenderThatStallsIsCutOffButAnIdleClientIsNot(t *testing.T) {
	t.Parallel()
	var log serverLog
	r := start(t, log.attach, withWireLimits(func(limits *core.Limits) { limits.ClientTimeout = time.Second }))
	idle := r.dialWire()
	wireAsk[*kmsg.ApiVersionsResponse](idle, &kmsg.ApiVersionsRequest{})

	frame := wireFrame(wireProduce("orders", make([]byte, 1<<20)), 0)
	var stalled []*wire
	for _, sent := range []int{2, 6, 100, 200 << 10} {
		w := r.dialWire()
		w.sendBytes(frame[:sent])
		stalled = append(stalled, w)
	}
	for _, w := range stalled {
		w.expectClosed()
	}
	log.expect(r, "stalled in the middle of a request")

	wireAsk[*kmsg.ApiVersionsResponse](idle, &kmsg.ApiVersionsRequest{})
	r.must(idle.Close())
	r.awaitNothingHeld()
}

func TestAClientThatNeverReadsIsCutOff(t *testing.T) {
	t.Parallel()
	var log serverLog
	r := start(t, log.attach, withWireLimits(func(limits *core.Limits) { limits.ClientTimeout = time.Second }))
	w := r.dialWire()
	wireAsk[*kmsg.CreateTopicsResponse](w, wireCreate("orders"))
	wireAsk[*kmsg.ProduceResponse](w, wireProduce("orders", bytes.Repeat([]byte("x"), 1<<20)))
	w.send(slices.Repeat([]kmsg.Request{wireFetch("orders", 0)}, 100)...)
	r.awaitNothingHeld()
	log.expect(r, "does not read its responses")
}
