package kafkatest

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tandem-mq/tandem/client"
	"github.com/tandem-mq/tandem/core/clocktest"
	"github.com/tandem-mq/tandem/server"
)

func (a topicAdmin) offsetAt(topic string, millis int64, isolation int8) kmsg.ListOffsetsResponseTopicPartition {
	partition := kmsg.ListOffsetsRequestTopicPartition{Timestamp: millis}
	request := &kmsg.ListOffsetsRequest{ReplicaID: -1, IsolationLevel: isolation}
	request.Topics = []kmsg.ListOffsetsRequestTopic{
		{Topic: topic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{partition}},
	}
	return ask[*kmsg.ListOffsetsResponse](a.rig, a.cl, request).Topics[0].Partitions[0]
}

func (a topicAdmin) wantOffset(at, offset, millis int64) {
	a.t.Helper()
	if got := a.offsetAt("t", at, 1); got.ErrorCode != 0 || got.Offset != offset || got.Timestamp != millis {
		a.t.Errorf("at %d there is %+v, want offset %d with the time %d", at, got, offset, millis)
	}
}

func (a topicAdmin) deleteRecords(
	topic string, partition int32, before int64,
) kmsg.DeleteRecordsResponseTopicPartition {
	cut := kmsg.DeleteRecordsRequestTopicPartition{Partition: partition, Offset: before}
	request := &kmsg.DeleteRecordsRequest{
		Topics: []kmsg.DeleteRecordsRequestTopic{
			{Topic: topic, Partitions: []kmsg.DeleteRecordsRequestTopicPartition{cut}},
		},
	}
	return ask[*kmsg.DeleteRecordsResponse](a.rig, a.cl, request).Topics[0].Partitions[0]
}

func TestOffsetsAreFoundByProducersTimes(t *testing.T) {
	t.Parallel()
	clock := clocktest.New()
	now := clock.Wall().UnixMilli()
	r := start(t, func(config *server.Config) { config.Clock = clock })
	a := r.topicAdmin()
	a.mustCreate("t", 1)
	a.wantOffset(-3, -1, -1)
	records := make([]*kgo.Record, 3000)
	for i := range records {
		records[i] = &kgo.Record{Topic: "t", Timestamp: time.UnixMilli(int64(1000 + i))}
	}
	records[1500].Timestamp = time.UnixMilli(9000)
	r.must(a.cl.ProduceSync(r.ctx, records...).FirstErr())
	a.wantOffset(-3, 1500, 9000)
	_, err := r.native().Log("t").Publish(r.ctx, &client.Message{})
	r.must(err)

	r.Restart()
	a = r.topicAdmin()
	a.wantOffset(-2, 0, -1)
	a.wantOffset(-1, 3001, -1)
	a.wantOffset(2200, 1200, 2200)
	a.wantOffset(3500, 1500, 9000)
	a.wantOffset(9001, 3000, now)
	a.wantOffset(now+1, -1, -1)

	if cut := a.deleteRecords("t", 0, 1501); cut.ErrorCode != 0 || cut.LowWatermark != 1501 {
		t.Errorf("the truncation gave %+v", cut)
	}
	a.wantOffset(-2, 1501, -1)
	a.wantOffset(3500, 2500, 3500)
	a.alter("t", kmsg.IncrementalAlterConfigOpSet, "message.timestamp.type=LogAppendTime")
	a.wantOffset(3500, 1501, now)

	a.wantCode("beyond the end", a.deleteRecords("t", 0, 3002).ErrorCode, kerr.OffsetOutOfRange)
	a.wantCode("no partition", a.deleteRecords("t", 1, 0).ErrorCode, kerr.UnknownTopicOrPartition)
	a.wantCode("no topic", a.offsetAt("u", -1, 0).ErrorCode, kerr.UnknownTopicOrPartition)
	a.mustCreate("table", 1, "cleanup.policy=compact")
	a.wantCode("a compacted topic", a.deleteRecords("table", 0, -1).ErrorCode, kerr.PolicyViolation)
}

func TestTheLatestOffsetDependsOnTheIsolationLevel(t *testing.T) {
	t.Parallel()
	r := start(t)
	a := r.topicAdmin()
	a.mustCreate("t", 1)
	producer := r.kafka(kgo.TransactionalID("writer"))
	r.must(producer.BeginTransaction())
	r.must(producer.ProduceSync(r.ctx, &kgo.Record{Topic: "t", Timestamp: time.UnixMilli(5)}).FirstErr())
	a.wantOffset(-1, 0, -1)
	a.wantOffset(5, -1, -1)

	request := &kmsg.OffsetForLeaderEpochRequest{ReplicaID: -1, Topics: []kmsg.OffsetForLeaderEpochRequestTopic{
		{Topic: "t", Partitions: []kmsg.OffsetForLeaderEpochRequestTopicPartition{{}}},
	}}
	epoch := ask[*kmsg.OffsetForLeaderEpochResponse](r, a.cl, request).Topics[0].Partitions[0]
	if end := a.offsetAt("t", -1, 0).Offset; end != 1 || epoch.EndOffset != 1 {
		t.Errorf("the true end is %d, and the epoch's %d", end, epoch.EndOffset)
	}
	r.must(producer.EndTransaction(r.ctx, kgo.TryCommit))
	a.wantOffset(-1, 1, -1)
	a.wantOffset(5, 0, 5)
}

func TestOffsetsAreFoundByProducersTimesInALogThatAFeedFills(t *testing.T) {
	t.Parallel()
	r := start(t)
	a := r.topicAdmin()
	a.mustCreate("source", 1)
	a.mustCreate("t", 1)
	future := time.Now().Add(time.Hour).UnixMilli()
	r.must(a.cl.ProduceSync(r.ctx, &kgo.Record{Topic: "source", Timestamp: time.UnixMilli(future)}).FirstErr())
	settings := client.FeedSettings{Log: "source", To: client.Destination{Log: "t"}}
	_, err := r.native().Feed("copy").Put(r.ctx, settings)
	r.must(err)
	r.must(r.kafka(kgo.ConsumeTopics("t")).PollFetches(r.ctx).Err())
	a.wantOffset(future, 0, future)
	a.wantOffset(-3, 0, future)
}
