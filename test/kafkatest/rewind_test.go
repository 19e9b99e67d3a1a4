package kafkatest

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tandem-mq/tandem/client"
	"github.com/tandem-mq/tandem/core/api"
)

// KafkaJS resets a group by committing -2 for the earliest or -1 for the latest, and later resolves what it reads back.
func TestAResetToTheEarliestIsNotMistakenForOneToTheLatest(t *testing.T) {
	t.Parallel()
	r := start(t)
	cl := r.kafka(kgo.AllowAutoTopicCreation())
	r.must(cl.ProduceSync(r.ctx, &kgo.Record{Topic: "orders", Value: []byte("first")}).FirstErr())
	for _, offset := range []int64{-2, -1, 1, -2} {
		commit := kmsg.NewPtrOffsetCommitRequest()
		commit.Group = "billing"
		commit.Topics = []kmsg.OffsetCommitRequestTopic{
			{Topic: "orders", Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Offset: offset}}},
		}
		ask[*kmsg.OffsetCommitResponse](r, cl, commit)

		group := kmsg.NewOffsetFetchRequestGroup()
		group.Group = "billing"
		group.Topics = []kmsg.OffsetFetchRequestGroupTopic{{Topic: "orders", Partitions: []int32{0}}}
		fetch := &kmsg.OffsetFetchRequest{Groups: []kmsg.OffsetFetchRequestGroup{group}}
		got := ask[*kmsg.OffsetFetchResponse](r, cl, fetch).Groups[0].Topics[0].Partitions[0].Offset
		if got != offset {
			t.Fatalf("committed %d, and read back %d", offset, got)
		}
	}

	member := r.native().Log("orders").Group("billing").Member("native")
	polled, err := member.Poll(r.ctx, client.PollOptions{From: api.Latest})
	r.must(err)
	if polled.Len() != 1 {
		t.Errorf("a native member that takes over got %d messages, want the one that there is", polled.Len())
	}
}
