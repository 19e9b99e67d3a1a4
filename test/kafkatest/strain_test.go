package kafkatest

import (
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tandem-mq/tandem/client"
	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/internal/longtest"
	"github.com/tandem-mq/tandem/server/servertest"
)

func TestFramesThatAreAnnouncedAndNeverSentHoldUpNobody(t *testing.T) {
	t.Parallel()
	r := start(t)
	w := r.dialWire()
	wireAsk[*kmsg.CreateTopicsResponse](w, wireCreate("orders"))
	announced := withFrameLength(wireFrame(wireProduce("orders", nil), 0), 40<<20)
	const stalled = 30
	for range stalled {
		r.dialWire().sendBytes(announced)
	}
	r.awaitGauge(`connections{door="kafka"}`, stalled+1)

	value := make([]byte, 1<<20)
	_, err := r.native().Log("orders").Publish(r.ctx, &client.Message{Kind: client.Bytes, Body: value})
	r.must(err)
	got := wireAsk[*kmsg.ProduceResponse](w, wireProduce("orders", value)).Topics[0].Partitions[0]
	if got.ErrorCode != 0 {
		t.Errorf("got %+v", got)
	}
}

func TestFramesArriveWholeWhileMemoryIsShort(t *testing.T) {
	t.Parallel()
	r := start(t, withWireLimits(func(limits *core.Limits) { limits.InFlightBytes = 1 << 20 }))
	w := r.dialWire()
	wireAsk[*kmsg.CreateTopicsResponse](w, wireCreate("orders"))
	// The last is more than may be read ahead. A checksum covers each.
	for _, size := range []int{5000, 100_000, 2 << 20} {
		request := wireProduce("orders", slices.Repeat([]byte("0123456789"), size/10))
		if got := wireAsk[*kmsg.ProduceResponse](w, request).Topics[0].Partitions[0]; got.ErrorCode != 0 {
			t.Errorf("%d bytes: got %+v", size, got)
		}
	}
	r.must(w.Close())
	r.awaitNothingHeld()
	r.awaitGauge(`memory_pool_bytes{pool="waiting"}`, 0)
}

func TestARequestThatHasWaitedForItsTurnIsNotTakenForAStall(t *testing.T) {
	t.Parallel()
	r := start(t, withWireLimits(func(limits *core.Limits) { limits.ClientTimeout = time.Second }))
	w := r.dialWire()
	wireAsk[*kmsg.CreateTopicsResponse](w, wireCreate("orders"))
	fetch := wireFetch("orders", 0)
	fetch.MaxWaitMillis = 1200
	// The reader stops at the first Produce, whose end is past that of its buffer.
	w.send(fetch, &kmsg.ApiVersionsRequest{}, wireProduce("orders", make([]byte, 3950)))
	wireResponse[*kmsg.FetchResponse](w)
	wireResponse[*kmsg.ApiVersionsResponse](w)
	wireResponse[*kmsg.ProduceResponse](w)
}

func TestAFetchDoesNotWaitLongWhileMemoryForRequestsIsShort(t *testing.T) {
	t.Parallel()
	r := start(t, withWireLimits(func(limits *core.Limits) { limits.InFlightBytes = 1 << 20 }))
	w := r.dialWire()
	wireAsk[*kmsg.CreateTopicsResponse](w, wireCreate("orders"))
	fetch := wireFetch("orders", 0)
	fetch.Topics[0].Partitions = slices.Repeat(fetch.Topics[0].Partitions, 4000)
	r.must(w.SetReadDeadline(time.Now().Add(30 * time.Second)))
	wireAsk[*kmsg.FetchResponse](w, fetch)
}

func TestRequestsWithManyEntriesLeaveRoomForPublishes(t *testing.T) {
	t.Parallel()
	r := start(t, withWireLimits(func(limits *core.Limits) { limits.InFlightBytes = 4 << 20 }))
	wireAsk[*kmsg.CreateTopicsResponse](r.dialWire(), wireCreate("orders"))
	wireAsk[*kmsg.CreateTopicsResponse](r.dialWire(), wireCreate("quiet"))
	fetch := wireFetch("quiet", 0)
	fetch.Topics[0].Partitions = slices.Repeat(fetch.Topics[0].Partitions, 5000)
	// The others have arrived by the time that the first has waited and is answered.
	first := r.dialWire()
	first.send(fetch)
	for range 20 {
		r.dialWire().send(fetch)
	}
	wireResponse[*kmsg.FetchResponse](first)

	_, err := r.native().Log("orders").Publish(r.ctx, &client.Message{Kind: client.Bytes, Body: make([]byte, 100_000)})
	r.must(err)
}

// Each of these requests takes many calls, whose answers together are more than the pool that each call waits in.
func TestARequestOfManyCallsDoesNotWaitForItsOwnMemory(t *testing.T) {
	t.Parallel()
	small := withWireLimits(func(limits *core.Limits) { limits.MemoryBytes = 64 << 20 })
	nodes := map[string]*servertest.Server{"alone": start(t, small).Server}
	if longtest.Wanted() {
		nodes["follower"] = servertest.StartCluster(t, withKafka, small).Follower()
	}
	metadata := &kmsg.MetadataRequest{Version: 4}
	offsets := &kmsg.ListOffsetsRequest{Version: 2, Topics: []kmsg.ListOffsetsRequestTopic{{Topic: "missing"}}}
	for i := range int32(40_000) {
		metadata.Topics = append(metadata.Topics, kmsg.MetadataRequestTopic{Topic: new(strconv.Itoa(int(i)))})
		partition := kmsg.ListOffsetsRequestTopicPartition{Partition: i, Timestamp: -1}
		offsets.Topics[0].Partitions = append(offsets.Topics[0].Partitions, partition)
	}
	for name, node := range nodes {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, node)
			w := r.dialWire()
			topics := wireAsk[*kmsg.MetadataResponse](w, metadata).Topics
			r.shareCode(topics[len(topics)-1].ErrorCode, kerr.UnknownTopicOrPartition)
			partitions := wireAsk[*kmsg.ListOffsetsResponse](w, offsets).Topics[0].Partitions
			r.shareCode(partitions[len(partitions)-1].ErrorCode, kerr.UnknownTopicOrPartition)
			r.awaitGauge(`memory_pool_bytes{pool="waiting"}`, 0)
		})
	}
}

func TestConfigsAreDescribedOnceForEachResource(t *testing.T) {
	t.Parallel()
	r := start(t)
	w := r.dialWire()
	wireAsk[*kmsg.CreateTopicsResponse](w, wireCreate("orders"))
	request := &kmsg.DescribeConfigsRequest{Version: 1, Resources: slices.Repeat([]kmsg.DescribeConfigsRequestResource{
		{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: "orders", ConfigNames: []string{"retention.ms"}},
		{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: "orders", ConfigNames: []string{"segment.ms"}},
		{ResourceType: kmsg.ConfigResourceTypeBroker, ResourceName: "1", ConfigNames: []string{"node.id"}},
		{ResourceType: kmsg.ConfigResourceTypeBroker, ResourceName: "1"},
	}, 100)}
	got := wireAsk[*kmsg.DescribeConfigsResponse](w, request).Resources
	if len(got) != 2 || len(got[0].Configs) != 2 || len(got[1].Configs) < 10 {
		t.Errorf("got %d resources, the first with %d configs", len(got), len(got[0].Configs))
	}
}
