package recordbatch

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"testing"

	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/zstd"
	"github.com/twmb/franz-go/pkg/kmsg"
	"pgregory.net/rapid"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/internal/reason"
)

func TestRecordsComeBackAsTheyWereSent(t *testing.T) {
	content := rapid.OneOf(
		rapid.SampledFrom([][]byte{nil, {}, []byte("a"), []byte(` {"a": 1.0} `), {0xff}, make([]byte, 300)}),
		rapid.SliceOf(rapid.Byte()),
	)
	header := rapid.Custom(func(t *rapid.T) kmsg.Header {
		return kmsg.Header{Key: string(content.Draw(t, "name")), Value: content.Draw(t, "value")}
	})
	record := rapid.Custom(func(t *rapid.T) kmsg.Record {
		return kmsg.Record{
			TimestampDelta64: rapid.OneOf(rapid.Just(int64(-firstTime-1)), rapid.Int64()).Draw(t, "time"),
			Key:              content.Draw(t, "key"),
			Value:            content.Draw(t, "value"),
			Headers:          rapid.SliceOf(header).Draw(t, "headers"),
		}
	})
	rapid.Check(t, func(t *rapid.T) {
		records := rapid.SliceOfN(record, 1, 20).Draw(t, "records")
		sent := sealed(compressed(plainBatch(records...), codec(rapid.IntRange(0, 4).Draw(t, "codec"))))
		d, claim := newDecoder()
		frame := slices.Clone(sent)
		batch, err := d.Decode(frame)
		if err != nil {
			t.Fatal(err)
		}
		clear(frame)
		checkDecoded(t, d, claim, batch.Records)
		checkRoundTrip(t, sent, batch.Records)
	})
}

// checkDecoded checks that the claim covers a batch, and that Tandem's own parser agrees with it.
func checkDecoded(t failer, d *Decoder, claim *testClaim, batch core.Batch) {
	t.Helper()
	if used := cap(batch.Data) + 4*cap(batch.Ends); claim.bytes != used || d.Held != used {
		t.Fatalf("the batch takes %d bytes, the claim has %d and the decoder says %d", used, claim.bytes, d.Held)
	}
	limits := core.WidestLimits()
	parsed, err := core.ParseBatch(batch.Data, &limits)
	if errors.Is(err, core.TooLarge) {
		return
	}
	if err != nil || parsed.Uses != batch.Uses || !slices.Equal(parsed.Ends, batch.Ends) {
		t.Fatalf("the batch uses %b, and is parsed as using %b: %v", batch.Uses, parsed.Uses, err)
	}
}

func TestABodyIsTheFirstKindThatFits(t *testing.T) {
	d, _ := newDecoder()
	for want, value := range map[core.BodyKind][]byte{
		core.Tombstone: nil, core.Text: {}, core.JSON: []byte(" [1.0] "), core.Bytes: []byte("\"\xff\""),
	} {
		batch, err := d.Decode(sealed(plainBatch(kmsg.Record{Value: value})))
		if err != nil || batch.Records.Record(0).Kind != want {
			t.Errorf("%q is not of kind %d: %v", value, want, err)
		}
	}
}

func TestOnlyTheFirstTextHeaderOfANameIsPlain(t *testing.T) {
	const names = 50_000
	headers := []kmsg.Header{{Key: "", Value: []byte("v")}, {Key: "null"}, {Key: "null", Value: []byte("v")}}
	for i := range 2 * names {
		headers = append(headers, kmsg.Header{Key: strconv.Itoa(i % names), Value: []byte("v")})
	}
	d, _ := newDecoder()
	batch, err := d.Decode(sealed(plainBatch(kmsg.Record{Headers: headers}, kmsg.Record{Headers: headers[3:5]})))
	if err != nil {
		t.Fatal(err)
	}
	for i, want := range []int{names, 2} {
		plain := 0
		for field := range batch.Records.Record(i).Fields.All {
			if field == core.FieldHeader {
				plain++
			}
		}
		if plain != want {
			t.Errorf("record %d has %d plain headers, want %d", i, plain, want)
		}
	}
}

func TestSnappyMayComeInXerialsFrame(t *testing.T) {
	batch := plainBatch(kmsg.Record{Value: bytes.Repeat([]byte("text "), 20_000)})
	sent := sealed(batch)
	framed := []byte("\x82SNAPPY\x00\x00\x00\x00\x01\x00\x00\x00\x01")
	for chunk := range slices.Chunk(batch.Records, 32<<10) {
		block := s2.EncodeSnappy(nil, chunk)
		framed = append(binary.BigEndian.AppendUint32(framed, uint32(len(block))), block...)
	}
	batch.Records, batch.Attributes = framed, int16(codecSnappy)
	d, _ := newDecoder()
	decoded, err := d.Decode(sealed(batch))
	if err != nil {
		t.Fatal(err)
	}
	checkRoundTrip(t, sent, decoded.Records)
}

// streamedZstd compresses as Java does, without saying how large the result is.
func streamedZstd(batch kmsg.RecordBatch) kmsg.RecordBatch {
	var packed bytes.Buffer
	w, _ := zstd.NewWriter(&packed, zstd.WithEncoderConcurrency(1))
	_, _ = w.Write(batch.Records)
	_ = w.Flush()
	_ = w.Close()
	batch.Records, batch.Attributes = packed.Bytes(), int16(codecZstd)
	return batch
}

func TestABatchUnpacksToNoMoreThanTheLimit(t *testing.T) {
	plain := plainBatch(slices.Repeat([]kmsg.Record{{Value: make([]byte, 1000)}}, 1000)...)
	batches := []kmsg.RecordBatch{streamedZstd(plain)}
	for c := codecGzip; c < codecs; c++ {
		batches = append(batches, compressed(plain, c))
	}
	for i, batch := range batches {
		d, claim := newDecoder()
		d.Limits.RequestBytes = len(plain.Records) - 1
		_, err := d.Decode(sealed(batch))
		if !errors.Is(err, core.TooLarge) || claim.bytes != 0 || claim.peak > d.Limits.RequestBytes {
			t.Errorf("batch %d is too large, and got %v with the claim %+v", i, err, claim)
		}
		d.Limits.RequestBytes++
		if _, err := d.Decode(sealed(batch)); err != nil {
			t.Errorf("batch %d just fits, and got %v", i, err)
		}
		*claim = testClaim{limit: len(plain.Records) / 2}
		if _, err := d.Decode(sealed(batch)); !errors.Is(err, core.Busy) || claim.bytes != 0 {
			t.Errorf("batch %d finds no memory, and got %v with the claim %+v", i, err, claim)
		}
	}
}

func TestBadBatchesAreRefused(t *testing.T) {
	record := kmsg.Record{Value: []byte("value"), Headers: []kmsg.Header{{Key: "k", Value: []byte("v")}}}
	good := func() []byte { return sealed(plainBatch(record, record)) }
	changed := func(change func(*kmsg.RecordBatch)) []byte {
		batch := plainBatch(record, record)
		change(&batch)
		return sealed(batch)
	}
	counted := func(count int32) []byte {
		return changed(func(b *kmsg.RecordBatch) { b.NumRecords, b.LastOffsetDelta = count, count-1 })
	}
	flagged := func(attributes int16) []byte {
		return changed(func(b *kmsg.RecordBatch) { b.Attributes = attributes })
	}
	flipped := good()
	flipped[len(flipped)-1] ^= 1
	refused := map[reason.Reason]map[string][]byte{
		reason.CorruptBatch: {
			"a flipped bit":  flipped,
			"a short header": resealed(good()[:40]),
			"a future magic": changed(func(b *kmsg.RecordBatch) { b.Magic = 3 }),
		},
		reason.UnknownCompression: {"codec 5": flagged(5)},
		reason.InvalidTimestamp:   {"the append time": flagged(isAppendTime)},
		reason.InvalidBatch: {
			"nothing":            nil,
			"cut short":          good()[:70],
			"a trailing byte":    append(good(), 0),
			"two batches":        append(good(), good()...),
			"an old magic":       changed(func(b *kmsg.RecordBatch) { b.Magic = 1 }),
			"no records":         sealed(plainBatch()),
			"too low a count":    counted(1),
			"too high a count":   counted(1 << 30),
			"a wrong last delta": changed(func(b *kmsg.RecordBatch) { b.LastOffsetDelta = 5 }),
			"a first offset":     changed(func(b *kmsg.RecordBatch) { b.FirstOffset = 1 }),
			"a skipped offset":   sealed(plainBatch(record, kmsg.Record{OffsetDelta: 1})),
			"a control batch":    flagged(isControl),
			"no producer":        flagged(isTransactional),
			"no sequence":        changed(func(b *kmsg.RecordBatch) { b.ProducerID, b.ProducerEpoch = 1, 0 }),
			"a missing header":   resealed(bytes.Replace(good(), []byte("value\x02"), []byte("value\x04"), 1)),
			"an extra header":    resealed(bytes.Replace(good(), []byte("value\x02"), []byte("value\x00"), 1)),
		},
	}
	for c := codecGzip; c < codecs; c++ {
		cut := compressed(plainBatch(record, record), c)
		cut.Records = cut.Records[:len(cut.Records)-6]
		refused[reason.InvalidBatch][fmt.Sprint("cut in codec ", c)] = sealed(cut)
		refused[reason.InvalidBatch][fmt.Sprint("not in codec ", c)] = flagged(int16(c))
	}
	for want, batches := range refused {
		for name, data := range batches {
			d, claim := newDecoder()
			_, err := d.Decode(data)
			if err == nil || reason.Of(core.AsError(err)) != want || claim.bytes != 0 {
				t.Errorf("%s: got %v with %d bytes claimed, want %s", name, err, claim.bytes, want)
			}
		}
	}
}

func TestARecordAsAWholeMustFitTheLimit(t *testing.T) {
	d, _ := newDecoder()
	d.Limits.MessageBytes = 500
	d.Limits.RequestBytes = 1000
	part := make([]byte, 400)
	record := kmsg.Record{Key: part, Value: part, Headers: []kmsg.Header{{Key: "k", Value: part}}}
	if _, err := d.Decode(sealed(plainBatch(record))); !errors.Is(err, core.TooLarge) {
		t.Errorf("got %v", err)
	}
}

func sampleBatch(count int) kmsg.RecordBatch {
	records := make([]kmsg.Record, count)
	for i := range records {
		records[i] = kmsg.Record{
			Key:     fmt.Append(nil, "customer-", i%97),
			Value:   fmt.Appendf(nil, `{"order":%d,"item":"a thing with a name","price":%d.50,"note":"%040x"}`, i, i, i*i),
			Headers: []kmsg.Header{{Key: "trace", Value: []byte("abc")}, {Key: "kind", Value: []byte{0xff}}},
		}
	}
	return plainBatch(records...)
}

func TestNothingIsAllocatedForEachRecord(t *testing.T) {
	sent := sealed(sampleBatch(1000))
	d, _ := newDecoder()
	buffer := make([]byte, 0, 2*len(sent))
	allocations := testing.AllocsPerRun(3, func() {
		batch, _ := d.Decode(sent)
		Encoder{}.Append(buffer, runsOf(batch.Records))
	})
	if allocations > 20 {
		t.Errorf("a batch takes %v allocations", allocations)
	}
}

// FuzzDecode seals what it is given, since few mutations would pass the checksum.
func FuzzDecode(f *testing.F) {
	for c := range codecs {
		f.Add(sealed(compressed(sampleBatch(3), c)))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		d, claim := newDecoder()
		d.Limits.RequestBytes = 1 << 16
		_, _ = d.Decode(data)
		if len(data) < headerBytes {
			return
		}
		*claim = testClaim{}
		d.Held = 0
		sent := resealed(slices.Clone(data))
		batch, err := d.Decode(sent)
		if err != nil {
			if claim.bytes != 0 {
				t.Fatalf("%d bytes are claimed after: %v", claim.bytes, err)
			}
			return
		}
		checkDecoded(t, d, claim, batch.Records)
		checkRoundTrip(t, sent, batch.Records)
	})
}

func BenchmarkDecode(b *testing.B) {
	for c := range codecs {
		b.Run(fmt.Sprint("codec", c), func(b *testing.B) {
			plain := sampleBatch(1000)
			sent := sealed(compressed(plain, c))
			d, _ := newDecoder()
			b.SetBytes(int64(len(plain.Records)))
			b.ReportAllocs()
			for b.Loop() {
				if _, err := d.Decode(sent); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
