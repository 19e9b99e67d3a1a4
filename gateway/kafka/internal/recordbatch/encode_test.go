package recordbatch

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
)

func runsOf(batch core.Batch) []api.Run { return []api.Run{runOf(batch, 0)} }

func nativeRun(first int64, appended time.Time, messages ...core.Message) api.Run {
	run := api.Run{First: first, Count: len(messages), Time: appended.UnixNano()}
	for _, message := range messages {
		run.Records = message.AppendRecord(run.Records)
	}
	return run
}

func decoded(t failer, batch kmsg.RecordBatch) core.Batch {
	t.Helper()
	d, _ := newDecoder()
	produced, err := d.Decode(sealed(batch))
	if err != nil {
		t.Fatalf("%v", err)
	}
	return produced.Records
}

func TestANativeMessageHasItsAppendTimeAndItsFieldsAsHeaders(t *testing.T) {
	appended := time.UnixMilli(firstTime)
	message := core.Message{
		ID: "i", Route: "r", ContentType: "c", ReplyTo: "t", CorrelationID: "o", Headers: map[string]string{"h": ""},
	}
	records := recordsIn(t, encode(t, Encoder{}, nativeRun(7, appended, message, core.Message{Kind: core.Tombstone})))
	var headers []string
	for _, header := range records[0].Headers {
		headers = append(headers, header.Key+"="+string(header.Value))
	}
	slices.Sort(headers)
	if fmt.Sprint(headers) != "[content_type=c correlation_id=o h= id=i reply_to=t route=r]" {
		t.Errorf("the headers are %q", headers)
	}
	if r := records[0]; r.Offset != 7 || !r.Timestamp.Equal(appended) || r.Key != nil || r.Value == nil {
		t.Errorf("the record is %+v", r)
	}
	if records[1].Value != nil {
		t.Errorf("the tombstone is %+v", records[1])
	}
}

func TestTypedHeadersBecomeTextWhereTheyCan(t *testing.T) {
	var fields core.Fields
	for _, value := range []any{int32(-5), true, 1.5, []any{}} {
		header, err := core.NewHeader("h", value)
		if err != nil {
			t.Fatal(err)
		}
		fields = core.AppendTypedHeader(fields, []byte(header.Name), header.Type, header.Value)
	}
	run := api.Run{Count: 1, Records: core.AppendRecord(nil, core.Record{Fields: fields})}
	want := []kgo.RecordHeader{
		{Key: "h", Value: []byte("-5")}, {Key: "h", Value: []byte("true")}, {Key: "h", Value: []byte("1.5")},
		{Key: "h", Value: []byte{}},
	}
	if got := recordsIn(t, encode(t, Encoder{}, run))[0].Headers; !slices.EqualFunc(got, want, sameHeader) {
		t.Errorf("the headers are %q", got)
	}
}

func TestAppendTimesReplaceTheProducers(t *testing.T) {
	var runs []api.Run
	for i := range int64(3) {
		run := runOf(decoded(t, sampleBatch(2)), 2*i)
		run.Time = time.UnixMilli(1000 + i).UnixNano()
		runs = append(runs, run)
	}
	for _, r := range recordsIn(t, encode(t, Encoder{UseAppendTime: true}, runs...)) {
		if r.Timestamp.UnixMilli() != 1000+r.Offset/2 || r.Attrs.TimestampType() != 1 {
			t.Errorf("offset %d has the time %v of type %d", r.Offset, r.Timestamp, r.Attrs.TimestampType())
		}
	}
}

func TestGapsOfAnySizeKeepTheOffsets(t *testing.T) {
	want := []int64{3, 5, 1 << 31, 1<<31 + 5, 1 << 50}
	var runs []api.Run
	for _, offset := range want {
		runs = append(runs, nativeRun(offset, time.UnixMilli(1), core.Message{}))
	}
	var got []int64
	for _, record := range recordsIn(t, encode(t, Encoder{}, runs...)) {
		got = append(got, record.Offset)
	}
	if !slices.Equal(got, want) {
		t.Errorf("the offsets are %v", got)
	}
}

func TestBatchesAreModerateAndKeepTheirProducersCodec(t *testing.T) {
	large := sampleBatch(3000)
	var runs []api.Run
	for c := range codecs {
		runs = append(runs, runOf(decoded(t, compressed(large, c)), 3000*int64(c)))
	}
	for encoder, want := range map[Encoder][]int16{{}: {0, 0, 1, 2, 3, 4}, {NoZstd: true}: {0, 0, 1, 2, 3, 0}} {
		encoded := encode(t, encoder, runs...)
		var got []int16
		for _, batch := range batchesIn(t, encoded) {
			got = append(got, batch.Attributes)
		}
		if !slices.Equal(got, want) || len(recordsIn(t, encoded)) != 15_000 {
			t.Errorf("%+v makes batches with the attributes %v, want %v", encoder, got, want)
		}
	}
}

func TestAnAbortMarkerMovesAReaderOn(t *testing.T) {
	marker := AppendAbort(nil, 41)
	for _, level := range []kgo.IsolationLevel{kgo.ReadUncommitted(), kgo.ReadCommitted()} {
		records, next := consume(t, marker, kgo.ProcessFetchPartitionOpts{Offset: 30, IsolationLevel: level})
		if len(records) != 0 || next != 42 || len(marker) != AbortBytes {
			t.Errorf("the reader got %v and is at %d", records, next)
		}
	}
	records, _ := consume(t, marker, kgo.ProcessFetchPartitionOpts{KeepControlRecords: true})
	var key kmsg.ControlRecordKey
	if err := key.ReadFrom(records[0].Key); err != nil || key.Type != kmsg.ControlRecordKeyTypeAbort {
		t.Errorf("the marker's key is %+v: %v", key, err)
	}
}

func BenchmarkEncode(b *testing.B) {
	for c := range codecs {
		b.Run(fmt.Sprint("codec", c), func(b *testing.B) {
			runs := runsOf(decoded(b, compressed(sampleBatch(1000), c)))
			buffer := make([]byte, 0, Encoder{}.Size(runs))
			b.SetBytes(int64(cap(buffer)))
			b.ReportAllocs()
			for b.Loop() {
				Encoder{}.Append(buffer, runs)
			}
		})
	}
}
