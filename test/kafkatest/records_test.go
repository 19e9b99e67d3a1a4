package kafkatest

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"
	"golang.org/x/sync/errgroup"

	"github.com/tandem-mq/tandem/client"
	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/server"
	"github.com/tandem-mq/tandem/server/servertest"
)

// dataRig sends Produce and Fetch requests as they are.
type dataRig struct {
	*rig
	client *kgo.Client
}

// startData starts a server with the log "t".
func startData(t *testing.T, partitions int, options ...func(*server.Config)) *dataRig {
	t.Parallel()
	r := &dataRig{rig: start(t, options...)}
	r.putLog("t", client.LogSettings{Partitions: &partitions})
	r.connect(11, 12)
	return r
}

// connect makes the client use these versions of Produce and Fetch.
func (r *dataRig) connect(produce, fetch int16, options ...kgo.Opt) {
	versions := kversion.Stable()
	versions.SetMaxKeyVersion(kmsg.Produce.Int16(), produce)
	versions.SetMaxKeyVersion(kmsg.Fetch.Int16(), fetch)
	r.client = r.kafka(append(options, kgo.MaxVersions(versions))...)
}

func (r *dataRig) putLog(name string, settings client.LogSettings) {
	r.t.Helper()
	_, err := r.native().Log(name).Put(r.ctx, settings)
	r.must(err)
}

// dataBatch encodes a batch with these values.
func dataBatch(codec kgo.CompressionCodec, values ...[]byte) []byte {
	batch := kmsg.RecordBatch{
		Magic: 2, ProducerID: -1, ProducerEpoch: -1, FirstSequence: -1,
		NumRecords: int32(len(values)), LastOffsetDelta: int32(len(values) - 1),
	}
	for i, value := range values {
		record := kmsg.Record{OffsetDelta: int32(i), Value: value}
		record.Length = int32(len(record.AppendTo(nil)) - 1)
		batch.Records = record.AppendTo(batch.Records)
	}
	if compressor, _ := kgo.DefaultCompressor(codec); compressor != nil {
		var used kgo.CompressionCodecType
		batch.Records, used = compressor.Compress(new(bytes.Buffer), batch.Records)
		batch.Attributes = int16(used)
	}
	data := batch.AppendTo(nil)
	binary.BigEndian.PutUint32(data[8:], uint32(len(data)-12))
	binary.BigEndian.PutUint32(data[17:], crc32.Checksum(data[21:], crc32.MakeTable(crc32.Castagnoli)))
	return data
}

func dataText(text string) []byte { return dataBatch(kgo.NoCompression(), []byte(text)) }

// dataProduce has a batch for each of a topic's first partitions.
func dataProduce(topic string, batches ...[]byte) *kmsg.ProduceRequest {
	request := &kmsg.ProduceRequest{Acks: -1, Topics: []kmsg.ProduceRequestTopic{{Topic: topic}}}
	for i, batch := range batches {
		partition := kmsg.ProduceRequestTopicPartition{Partition: int32(i), Records: batch}
		request.Topics[0].Partitions = append(request.Topics[0].Partitions, partition)
	}
	return request
}

func (r *dataRig) produce(topic string, batches ...[]byte) []kmsg.ProduceResponseTopicPartition {
	r.t.Helper()
	return ask[*kmsg.ProduceResponse](r.rig, r.client, dataProduce(topic, batches...)).Topics[0].Partitions
}

// dataFetch asks for a topic's first partitions, from these offsets.
func dataFetch(topic string, offsets ...int64) *kmsg.FetchRequest {
	request := kmsg.NewPtrFetchRequest()
	request.MinBytes = 1
	request.Topics = []kmsg.FetchRequestTopic{{Topic: topic}}
	for i, offset := range offsets {
		partition := kmsg.NewFetchRequestTopicPartition()
		partition.Partition, partition.FetchOffset, partition.PartitionMaxBytes = int32(i), offset, 1<<20
		request.Topics[0].Partitions = append(request.Topics[0].Partitions, partition)
	}
	return request
}

func (r *dataRig) fetch(request *kmsg.FetchRequest) []kmsg.FetchResponseTopicPartition {
	r.t.Helper()
	return ask[*kmsg.FetchResponse](r.rig, r.client, request).Topics[0].Partitions
}

// recordsOf returns what a client makes of a partition's answer, and the offset that it would fetch next.
func (r *dataRig) recordsOf(answer kmsg.FetchResponseTopicPartition) ([]*kgo.Record, int64) {
	r.t.Helper()
	fetched, next := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{}, &answer, kgo.DefaultDecompressor(), nil)
	r.must(fetched.Err)
	return fetched.Records, next
}

func (r *dataRig) wantCode(what string, got int16, want *kerr.Error) {
	r.t.Helper()
	if kerr.TypedErrorForCode(got) != want {
		r.t.Errorf("%s: got %v, want %v", what, kerr.ErrorForCode(got), want)
	}
}

func TestRecordsSurviveEveryCodecAndARestart(t *testing.T) {
	r := startData(t, 1)
	codecs := []kgo.CompressionCodec{
		kgo.NoCompression(), kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(),
		kgo.ZstdCompression(),
	}
	sent := kgo.Record{
		Topic: "t", Key: bytes.Repeat([]byte{0xff}, 5000), Value: []byte(` {"a": 1} `),
		Timestamp: time.UnixMilli(12345),
		Headers:   []kgo.RecordHeader{{Key: "a", Value: []byte("1")}, {Key: "a"}, {Value: []byte{0xfe}}},
	}
	for _, codec := range codecs {
		r.must(r.kafka(kgo.ProducerBatchCompression(codec)).ProduceSync(r.ctx, new(sent)).FirstErr())
	}
	r.Restart()

	consumer := r.kafka(kgo.ConsumeTopics("t"))
	for read := 0; read < len(codecs); {
		fetches := consumer.PollFetches(r.ctx)
		r.must(fetches.Err())
		for got := range fetches.RecordsAll() {
			if !bytes.Equal(got.Key, sent.Key) || !bytes.Equal(got.Value, sent.Value) ||
				!got.Timestamp.Equal(sent.Timestamp) || int(got.Attrs.CompressionType()) != read ||
				fmt.Sprintf("%#v", got.Headers) != fmt.Sprintf("%#v", sent.Headers) {
				t.Errorf("record %d has come back as %.200v", read, got)
			}
			read++
		}
	}
	page, err := r.native().Log("t").Read(r.ctx, client.ReadOptions{Filter: "value.a == 1"})
	if err != nil || page.Len() != len(codecs) {
		t.Errorf("a native filter finds %+v, %v", page, err)
	}
}

func TestEveryVersionOfProduceAndFetchIsServed(t *testing.T) {
	r := startData(t, 1)
	metadata := &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{Topic: new("t")}}}
	id := ask[*kmsg.MetadataResponse](r.rig, r.client, metadata).Topics[0].TopicID
	for fetch := int16(4); fetch <= 17; fetch++ {
		r.connect(min(fetch-1, 11), fetch)
		offset := r.produce("t", dataText("v"))[0].BaseOffset
		request := dataFetch("t", offset)
		request.Topics[0].TopicID = id
		answer := r.fetch(request)[0]
		_, next := r.recordsOf(answer)
		if offset != int64(fetch-4) || next != offset+1 || answer.HighWatermark != next {
			t.Errorf("version %d: offset %d is answered with %+v", fetch, offset, answer)
		}
	}
	r.wantCode("an unknown id", r.fetch(dataFetch("t", 0))[0].ErrorCode, kerr.UnknownTopicID)

	r.connect(2, 4)
	r.wantCode("version 2", r.produce("t", dataText("v"))[0].ErrorCode, kerr.UnsupportedVersion)
	r.connect(6, 4)
	zstd := dataBatch(kgo.ZstdCompression(), make([]byte, 100))
	r.wantCode("zstd in version 6", r.produce("t", zstd)[0].ErrorCode, kerr.UnsupportedCompressionType)
}

func TestABadBatchFailsOnlyItsPartition(t *testing.T) {
	r := startData(t, 4)
	corrupt := dataText("v")
	corrupt[len(corrupt)-2] ^= 1
	bomb := dataBatch(kgo.ZstdCompression(), slices.Repeat([][]byte{make([]byte, 1<<20)}, 9)...)
	results := r.produce("t", corrupt, dataText("v"), bomb, nil, dataText("v"))
	wanted := []*kerr.Error{
		kerr.CorruptMessage, nil, kerr.MessageTooLarge, kerr.InvalidRecord, kerr.UnknownTopicOrPartition,
	}
	for i, want := range wanted {
		r.wantCode(fmt.Sprint("partition ", i), results[i].ErrorCode, want)
		if want != nil && (results[i].BaseOffset != -1 || results[i].ErrorMessage == nil) {
			t.Errorf("partition %d has the result %+v", i, results[i])
		}
	}
	info, err := r.native().Log("t").Get(r.ctx)
	if err != nil || info.Stats.Messages != 1 {
		t.Errorf("the log is %+v, %v", info, err)
	}
}

func TestARequestThatUnpacksFarIsStoredInRounds(t *testing.T) {
	const partitions = 40
	r := startData(t, partitions, func(config *server.Config) {
		config.Limits = core.DefaultLimits()
		config.Limits.RequestBytes = 100_000
	})
	batch := dataBatch(kgo.ZstdCompression(), make([]byte, 50_000))
	for i, result := range r.produce("t", slices.Repeat([][]byte{batch}, partitions)...) {
		if i < 32 {
			r.wantCode("within 16 times the limit", result.ErrorCode, nil)
		} else {
			r.wantCode("beyond it", result.ErrorCode, kerr.NotLeaderForPartition)
		}
	}
}

func TestFetchReportsEachPartitionsErrorAtOnce(t *testing.T) {
	r := startData(t, 5)
	r.produce("t", dataBatch(kgo.NoCompression(), []byte("a"), []byte("b"), []byte("c")))
	request := dataFetch("t", 1, 1, 0, 0, 0, 0)
	request.MaxWaitMillis, request.MinBytes = 1<<30, 1<<20
	request.Topics[0].Partitions[2].CurrentLeaderEpoch = 1
	request.Topics[0].Partitions[3].CurrentLeaderEpoch = -2
	request.Topics = append(request.Topics, dataFetch("missing", 0).Topics[0], request.Topics[0])
	response := ask[*kmsg.FetchResponse](r.rig, r.client, request)
	if len(response.Topics) != 2 || len(response.Topics[0].Partitions) != 6 {
		t.Fatalf("the response is %+v", response)
	}
	answers := response.Topics[0].Partitions
	answers = append(answers, response.Topics[1].Partitions...)
	for i, want := range []*kerr.Error{
		nil, kerr.OffsetOutOfRange, kerr.UnknownLeaderEpoch, kerr.FencedLeaderEpoch, nil,
		kerr.UnknownTopicOrPartition, kerr.UnknownTopicOrPartition,
	} {
		r.wantCode(fmt.Sprint("answer ", i), answers[i].ErrorCode, want)
		if answers[i].RecordBatches == nil {
			t.Errorf("answer %d has null for its records", i)
		}
	}
	if records, _ := r.recordsOf(answers[0]); len(records) != 2 || string(records[0].Value) != "b" {
		t.Errorf("a fetch inside a batch got %v", records)
	}

	request.SessionID, request.SessionEpoch = 5, 1
	r.wantCode("a session", ask[*kmsg.FetchResponse](r.rig, r.client, request).ErrorCode, kerr.FetchSessionIDNotFound)
}

func TestFetchesWithLittleRoomTakeThePartitionsInTurn(t *testing.T) {
	r := startData(t, 3)
	batch := dataText("more than fits")
	r.produce("t", batch, batch, batch)
	request := dataFetch("t", 0, 0, 0)
	request.MaxBytes = 1
	for turn := range 6 {
		for i, answer := range r.fetch(request) {
			if served := len(answer.RecordBatches) > 0; served != (i == turn%3) {
				t.Errorf("in fetch %d, partition %d has %d bytes", turn, i, len(answer.RecordBatches))
			}
		}
	}
}

func TestAWaitingFetchGetsANativeMessage(t *testing.T) {
	r := startData(t, 1)
	r.putLog("other", client.LogSettings{})
	consumer := r.kafka(kgo.ConsumeTopics("t", "other"), kgo.FetchMaxWait(time.Hour))
	for _, topic := range []string{"t", "other"} {
		_, err := r.native().Log(topic).Publish(r.ctx, &client.Message{Body: []byte("v"), ReplyTo: "me"})
		r.must(err)
		records := consumer.PollFetches(r.ctx).Records()
		if len(records) != 1 || records[0].Topic != topic || records[0].Headers[0].Key != "reply_to" {
			t.Fatalf("the consumer got %v", records)
		}
	}
}

func TestALogMayUseItsAppendTime(t *testing.T) {
	r := startData(t, 1)
	r.putLog("t", client.LogSettings{UseAppendTime: new(true)})
	appended := r.produce("t", dataText("v"))[0].LogAppendTime
	records, _ := r.recordsOf(r.fetch(dataFetch("t", 0))[0])
	if got := records[0]; appended <= 0 || got.Timestamp.UnixMilli() != appended || got.Attrs.TimestampType() != 1 {
		t.Errorf("the record was appended at %d, and is %+v", appended, got)
	}
}

func TestAReaderPassesAnAbortAtTheEnd(t *testing.T) {
	r := startData(t, 1)
	r.produce("t", dataText("plain"))
	producer := r.kafka(kgo.TransactionalID("aborting"), kgo.DefaultProduceTopic("t"))
	r.must(producer.BeginTransaction())
	r.must(producer.ProduceSync(r.ctx, kgo.StringRecord("a"), kgo.StringRecord("b")).FirstErr())
	answer := r.fetch(dataFetch("t", 0))[0]
	if _, next := r.recordsOf(answer); next != 1 || answer.LastStableOffset != 1 || answer.HighWatermark != 3 {
		t.Errorf("during the transaction the answer is %+v", answer)
	}

	r.must(producer.EndTransaction(r.ctx, kgo.TryAbort))
	request := dataFetch("t", 1)
	request.MaxWaitMillis = 60_000
	if records, next := r.recordsOf(r.fetch(request)[0]); len(records) > 0 || next != 3 {
		t.Errorf("after the abort a reader gets %v, and is at %d", records, next)
	}
}

func TestMessagesThatGrowMuchInKafkasFormAreServed(t *testing.T) {
	r := startData(t, 1)
	var batch client.Batch
	for range 1000 {
		batch.Add(&client.Message{Route: "r", ContentType: "c", ReplyTo: "t", CorrelationID: "o"})
	}
	_, err := r.native().Log("t").PublishBatch(r.ctx, &batch)
	r.must(err)
	if records, _ := r.recordsOf(r.fetch(dataFetch("t", 0))[0]); len(records) != 1000 {
		t.Errorf("the answer has %d records", len(records))
	}
}

func TestAFollowerServesProduceAndFetch(t *testing.T) {
	t.Parallel()
	cluster := servertest.StartCluster(t, withKafka)
	r := &dataRig{rig: newRig(t, cluster.Follower())}
	r.putLog("t", client.LogSettings{Partitions: new(2)})
	r.connect(11, 12)
	request := dataFetch("t", 0, 0)
	request.MaxWaitMillis = 60_000
	var waiting errgroup.Group
	var response kmsg.Response
	waiting.Go(func() (err error) {
		response, err = r.client.SeedBrokers()[0].Request(r.ctx, request)
		return err
	})

	large := dataBatch(kgo.GzipCompression(), make([]byte, 1<<20), nil)
	r.wantCode("producing", r.produce("t", nil, large)[1].ErrorCode, nil)
	r.must(waiting.Wait())
	if records, _ := r.recordsOf(response.(*kmsg.FetchResponse).Topics[0].Partitions[1]); len(records) != 2 {
		t.Errorf("the waiting fetch got %d records", len(records))
	}
	r.wantCode("a missing partition", r.fetch(dataFetch("t", 0, 0, 0))[2].ErrorCode, kerr.UnknownTopicOrPartition)
}
