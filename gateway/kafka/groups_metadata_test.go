package kafka

import (
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/internal/protoapi"
)

// FuzzConsumerMetadata checks that whatever kmsg takes for a subscription or an assignment is read alike here.
func FuzzConsumerMetadata(f *testing.F) {
	f.Add((&kmsg.ConsumerMemberMetadata{Version: 3, Topics: []string{"a", "b c", "a"}}).AppendTo(nil))
	topics := []kmsg.ConsumerMemberAssignmentTopic{{Topic: "a", Partitions: []int32{2, 0}}, {Topic: "b"}}
	f.Add((&kmsg.ConsumerMemberAssignment{Topics: topics}).AppendTo(nil))
	f.Add([]byte{0, 0, 0x7f, 0xff, 0xff, 0xff})
	f.Fuzz(func(t *testing.T, data []byte) {
		data = data[:min(len(data), protoapi.SubscribedLogs)]
		protocols := []kmsg.JoinGroupRequestProtocol{{Metadata: data}}
		logs, known := subscribedLogs(&kmsg.JoinGroupRequest{ProtocolType: consumerProtocolType, Protocols: protocols})
		var subscription kmsg.ConsumerMemberMetadata
		if subscription.ReadFrom(data) == nil {
			for _, topic := range subscription.Topics {
				if !known || !slices.Contains(logs, core.EscapeName(topic)) {
					t.Fatalf("%q is missing from %q", topic, logs)
				}
			}
		}

		var got, want []int32
		for _, each := range assignedLogs(data) {
			got = append(got, each.Partitions...)
		}
		var assignment kmsg.ConsumerMemberAssignment
		if assignment.ReadFrom(data) != nil {
			return
		}
		for _, topic := range assignment.Topics {
			want = append(want, topic.Partitions...)
		}
		if !slices.Equal(got, want) {
			t.Fatalf("got the partitions %v, want %v", got, want)
		}
	})
}
