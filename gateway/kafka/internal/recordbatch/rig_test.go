package recordbatch

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/seedtest"
)

// franz-go is the oracle: kmsg writes the batches that are decoded here, and kgo reads those that are encoded.

func TestMain(m *testing.M) { seedtest.Main(m, 200, 30) }

type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

// testClaim refuses to grow past limit, unless that is 0.
type testClaim struct{ limit, bytes, peak int }

func (c *testClaim) Grow(bytes int) error {
	if c.limit > 0 && c.bytes+bytes > c.limit {
		return core.Errorf(core.Busy, "no room")
	}
	c.bytes += bytes
	c.peak = max(c.peak, c.bytes)
	return nil
}

func (c *testClaim) Shrink(bytes int) { c.bytes -= bytes }

func newDecoder() (*Decoder, *testClaim) {
	claim := &testClaim{}
	return &Decoder{Limits: new(core.DefaultLimits()), Claim: claim}, claim
}

const firstTime = 1_900_000_000_000

// plainBatch numbers the records, and returns them as a batch that is neither compressed nor sealed.
func plainBatch(records ...kmsg.Record) kmsg.RecordBatch {
	batch := kmsg.RecordBatch{
		Magic: 2, FirstTimestamp: firstTime, ProducerID: -1, ProducerEpoch: -1, FirstSequence: -1,
		NumRecords: int32(len(records)), LastOffsetDelta: int32(len(records) - 1),
	}
	for i, record := range records {
		record.OffsetDelta += int32(i)
		record.Length = int32(len(record.AppendTo(nil)) - 1)
		batch.Records = record.AppendTo(batch.Records)
	}
	return batch
}

func compressed(batch kmsg.RecordBatch, c codec) kmsg.RecordBatch {
	if c == codecNone {
		return batch
	}
	compressor, _ := kgo.DefaultCompressor([]kgo.CompressionCodec{
		codecGzip: kgo.GzipCompression(), codecSnappy: kgo.SnappyCompression(),
		codecLZ4: kgo.Lz4Compression(), codecZstd: kgo.ZstdCompression(),
	}[c])
	batch.Records, _ = compressor.Compress(new(bytes.Buffer), batch.Records)
	batch.Attributes |= int16(c)
	return batch
}

func sealed(batch kmsg.RecordBatch) []byte { return resealed(batch.AppendTo(nil)) }

// resealed corrects a batch's length and checksum.
func resealed(data []byte) []byte {
	binary.BigEndian.PutUint32(data[8:], uint32(len(data)-12))
	binary.BigEndian.PutUint32(data[17:], crc32.Checksum(data[21:], crc32.MakeTable(crc32.Castagnoli)))
	return data
}

func runOf(batch core.Batch, first int64) api.Run {
	return api.Run{First: first, Count: batch.Len(), Records: batch.Data}
}

// consume returns what franz-go makes of some batches, and the offset that it would fetch next.
func consume(t failer, batches []byte, options kgo.ProcessFetchPartitionOpts) ([]*kgo.Record, int64) {
	t.Helper()
	answer := &kmsg.FetchResponseTopicPartition{RecordBatches: batches}
	fetched, next := kgo.ProcessFetchPartition(options, answer, kgo.DefaultDecompressor(), nil)
	if fetched.Err != nil {
		t.Fatalf("franz-go cannot read the batches: %v", fetched.Err)
	}
	return fetched.Records, next
}

func recordsIn(t failer, batches []byte) []*kgo.Record {
	t.Helper()
	records, _ := consume(t, batches, kgo.ProcessFetchPartitionOpts{})
	return records
}

// encode also checks what Size promises.
func encode(t failer, encoder Encoder, runs ...api.Run) []byte {
	t.Helper()
	encoded := encoder.Append(nil, runs)
	isPlain := !slices.ContainsFunc(batchesIn(t, encoded), func(b kmsg.RecordBatch) bool { return b.Attributes&7 != 0 })
	if size := encoder.Size(runs); size < len(encoded) || isPlain && size != len(encoded) {
		t.Fatalf("Size is %d, and the batches have %d bytes", size, len(encoded))
	}
	if _, fits := encoder.AppendWithin(nil, runs, encoder.Size(runs)); !fits {
		t.Fatalf("the batches do not fit in their Size")
	}
	if _, fits := encoder.AppendWithin(nil, runs, len(encoded)-1); fits {
		t.Fatalf("the batches fit in less than their length")
	}
	return encoded
}

func batchesIn(t failer, data []byte) (batches []kmsg.RecordBatch) {
	t.Helper()
	for len(data) > 0 {
		var batch kmsg.RecordBatch
		if err := batch.ReadFrom(data); err != nil || batch.NumRecords == 0 {
			t.Fatalf("a batch has %d records: %v", batch.NumRecords, err)
		}
		batches = append(batches, batch)
		data = data[12+batch.Length:]
	}
	return batches
}

func sameBytes(a, b []byte) bool { return bytes.Equal(a, b) && (a == nil) == (b == nil) }

func sameHeader(a, b kgo.RecordHeader) bool { return a.Key == b.Key && sameBytes(a.Value, b.Value) }

// checkRoundTrip checks that a consumer gets from the decoded batch what it would get from the one that was sent.
func checkRoundTrip(t failer, sent []byte, decoded core.Batch) {
	t.Helper()
	want := recordsIn(t, sent)
	got := recordsIn(t, encode(t, Encoder{}, runOf(decoded, 0)))
	if len(got) != len(want) {
		t.Fatalf("got %d records, want %d", len(got), len(want))
	}
	for i, a := range got {
		b := want[i]
		if a.Offset != b.Offset || !a.Timestamp.Equal(b.Timestamp) || !sameBytes(a.Key, b.Key) ||
			!sameBytes(a.Value, b.Value) || !slices.EqualFunc(a.Headers, b.Headers, sameHeader) {
			t.Fatalf("record %d is %+v, want %+v", i, a, b)
		}
	}
}
