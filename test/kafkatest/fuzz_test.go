package kafkatest

import (
	"encoding/binary"
	"io"
	"reflect"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tandem-mq/tandem/server/servertest"
)

// fillSeed gives every list of a request one entry, every name the topic that exists, and every number that value.
func fillSeed(v reflect.Value, number int64) {
	switch {
	case v.Type() == reflect.TypeFor[kmsg.Tags]():
	case v.Kind() == reflect.Struct:
		for _, field := range v.Fields() {
			fillSeed(field, number)
		}
	case v.Kind() == reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		fillSeed(v.Index(0), number)
	case v.Kind() == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fillSeed(v.Elem(), number)
	case v.Kind() == reflect.String:
		v.SetString("orders")
	case v.CanInt():
		v.SetInt(number)
	}
}

// seedFrames returns frames, without their lengths, of a request's oldest and newest versions.
func seedFrames(listed kmsg.ApiVersionsResponseApiKey) (frames [][]byte) {
	for _, version := range []int16{listed.MinVersion, listed.MaxVersion} {
		for _, number := range []int64{0, -1} {
			request := kmsg.RequestForKey(listed.ApiKey)
			fillSeed(reflect.ValueOf(request).Elem(), number)
			request.SetVersion(version)
			frames = append(frames, wireFrame(request, 0)[4:])
		}
	}
	return frames
}

// FuzzRequest sends a real server anything in a frame, and hangs up. It must meet no bug, and go on serving.
func FuzzRequest(f *testing.F) {
	var log serverLog
	running := servertest.Start(f, withKafka, log.attach)
	for _, listed := range listedRequests(f, running) {
		for _, frame := range seedFrames(listed) {
			f.Add(frame)
		}
	}
	f.Add(wireFrame(wireProduce("orders", []byte("seed")), 0)[4:])
	f.Add(wireFrame(wireFetch("orders", 0), 0)[4:])

	f.Fuzz(func(t *testing.T, frame []byte) {
		r := newRig(t, running)
		w := r.dialWire()
		wireAsk[*kmsg.CreateTopicsResponse](w, wireCreate("orders"))
		// These fail if the server has refused the frame by its first bytes.
		_, _ = w.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(frame))), frame...))
		_ = w.CloseWrite()
		_, _ = io.Copy(io.Discard, w)
		if text := log.String(); r.ctx.Err() != nil || r.Ready() != nil || strings.Contains(text, "level=ERROR") {
			t.Fatalf("the server hangs, has stopped, or has met a bug:\n%s", text)
		}
	})
}

func listedRequests(f *testing.F, running *servertest.Server) []kmsg.ApiVersionsResponseApiKey {
	cl, err := kgo.NewClient(kgo.SeedBrokers(running.KafkaAddress()))
	if err != nil {
		f.Fatal(err)
	}
	defer cl.Close()
	response, err := kmsg.NewPtrApiVersionsRequest().RequestWith(f.Context(), cl)
	if err != nil {
		f.Fatal(err)
	}
	return response.ApiKeys
}
