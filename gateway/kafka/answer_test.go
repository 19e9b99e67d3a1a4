package kafka

import (
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tandem-mq/tandem/core"
)

func TestTheEstimateOfALargeResponseIsNeitherLowNorFarTooHigh(t *testing.T) {
	failed := kmsg.ProduceResponseTopicPartition{ErrorMessage: new(strings.Repeat("e", 300))}
	nodes := []broker{{id: 1}, {id: 2}, {id: 3}}
	wide := kmsg.MetadataResponseTopic{Topic: new("orders"), Partitions: partitionMetadata(1000, nodes, nodes[0])}
	for name, response := range map[string]kmsg.Response{
		"a long name": &kmsg.ProduceResponse{Version: 9, Topics: []kmsg.ProduceResponseTopic{
			{Topic: strings.Repeat("t", 30_000)},
		}},
		"errors": &kmsg.ProduceResponse{Version: 9, Topics: []kmsg.ProduceResponseTopic{
			{Partitions: slices.Repeat([]kmsg.ProduceResponseTopicPartition{failed}, 1000)},
		}},
		"metadata": &kmsg.MetadataResponse{
			Version: 8,
			Brokers: make([]kmsg.MetadataResponseBroker, len(nodes)),
			Topics:  slices.Repeat([]kmsg.MetadataResponseTopic{wide}, 10),
		},
	} {
		size, estimate := len(response.AppendTo(nil)), responseBytes(response)
		if estimate < size || estimate > 2*size {
			t.Errorf("%s: %d bytes are taken for %d", name, size, estimate)
		}
	}
}

func TestLongStringsCountTowardWhatARequestHolds(t *testing.T) {
	name := strings.Repeat("@", 30_000)
	request := &kmsg.MetadataRequest{Version: 9, Topics: []kmsg.MetadataRequestTopic{{Topic: &name}}}
	_, contents, err := parse(frameOf(request))
	if copies := len(name) + len(core.EscapeName(name)); err != nil || contents.entries*entryBytes < copies*9/10 {
		t.Errorf("%d entries are counted for %d bytes: %v", contents.entries, copies, err)
	}
}
