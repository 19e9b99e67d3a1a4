package kafkatest

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tandem-mq/tandem/client"
)

// shareMember speaks for one member of the share group "g", a request at a time, on the topic "jobs".
type shareMember struct {
	*rig
	cl           *kgo.Client
	id           string
	topic        [16]byte
	epoch        int32
	sessionEpoch int32
}

const (
	shareQueue = "jobs~~share.g"

	shareAccept  = int8(kgo.AckAccept)
	shareRelease = int8(kgo.AckRelease)
	shareReject  = int8(kgo.AckReject)
	shareRenew   = int8(kgo.AckRenew)
)

func (r *rig) shareLog(name string, partitions int) {
	r.t.Helper()
	_, err := r.native().Log(name).Put(r.ctx, client.LogSettings{Partitions: &partitions})
	r.must(err)
}

func shareText(body string) *client.Message {
	return &client.Message{Kind: client.Text, Body: []byte(body)}
}

// sharePublish appends messages to "jobs", which must have one partition. Each has its number as its body.
func (r *rig) sharePublish(numbers ...int) {
	r.t.Helper()
	for _, number := range numbers {
		_, err := r.native().Log("jobs").Publish(r.ctx, shareText(strconv.Itoa(number)))
		r.must(err)
	}
}

// shareConfigure sets pairs of names and values for a group, and returns the error's code.
func (r *rig) shareConfigure(cl *kgo.Client, group string, pairs ...string) int16 {
	r.t.Helper()
	resource := kmsg.IncrementalAlterConfigsRequestResource{ResourceType: kmsg.ConfigResourceTypeGroupConfig}
	resource.ResourceName = group
	for i := 0; i < len(pairs); i += 2 {
		config := kmsg.IncrementalAlterConfigsRequestResourceConfig{Name: pairs[i], Value: &pairs[i+1]}
		resource.Configs = append(resource.Configs, config)
	}
	request := &kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{resource}}
	return ask[*kmsg.IncrementalAlterConfigsResponse](r, cl, request).Resources[0].ErrorCode
}

// shareCode checks a response's error code. want is nil for none.
func (r *rig) shareCode(got int16, want *kerr.Error) {
	r.t.Helper()
	if want == nil && got != 0 || want != nil && got != want.Code {
		r.t.Fatalf("got %v, want %v", kerr.ErrorForCode(got), want)
	}
}

func (r *rig) shareEqual(got, want any) {
	r.t.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		r.t.Fatalf("got %v, want %v", got, want)
	}
}

func (r *rig) joinShare(id string, options ...kgo.Opt) *shareMember {
	r.t.Helper()
	m := &shareMember{rig: r, cl: r.kafka(options...), id: id}
	response := m.heartbeat("jobs")
	r.shareCode(response.ErrorCode, nil)
	m.topic = response.Assignment.TopicPartitions[0].TopicID
	return m
}

func (m *shareMember) heartbeat(topics ...string) *kmsg.ShareGroupHeartbeatResponse {
	m.t.Helper()
	request := &kmsg.ShareGroupHeartbeatRequest{GroupID: "g", MemberID: m.id, MemberEpoch: m.epoch}
	request.SubscribedTopicNames = topics
	response := ask[*kmsg.ShareGroupHeartbeatResponse](m.rig, m.cl, request)
	if response.ErrorCode == 0 {
		m.epoch = response.MemberEpoch
	}
	return response
}

func (m *shareMember) leave() {
	m.t.Helper()
	m.epoch = -1
	m.shareCode(m.heartbeat().ErrorCode, nil)
}

// fetchRequest returns the session's next fetch, from partition 0.
func (m *shareMember) fetchRequest(most int32) *kmsg.ShareFetchRequest {
	m.sessionEpoch++
	return &kmsg.ShareFetchRequest{
		GroupID: new("g"), MemberID: &m.id, ShareSessionEpoch: m.sessionEpoch - 1, MaxRecords: most, MaxBytes: 1 << 20,
		Topics: []kmsg.ShareFetchRequestTopic{
			{TopicID: m.topic, Partitions: []kmsg.ShareFetchRequestTopicPartition{{}}},
		},
	}
}

func (m *shareMember) send(request *kmsg.ShareFetchRequest) *kmsg.ShareFetchResponse {
	m.t.Helper()
	return ask[*kmsg.ShareFetchResponse](m.rig, m.cl, request)
}

// acquired returns the ranges of a response as "0-2x1 5-5x2", each with its delivery count.
func (m *shareMember) acquired(response *kmsg.ShareFetchResponse) string {
	m.t.Helper()
	m.shareCode(response.ErrorCode, nil)
	partition := response.Topics[0].Partitions[0]
	m.shareCode(partition.ErrorCode, nil)
	var ranges []string
	for _, each := range partition.AcquiredRecords {
		ranges = append(ranges, fmt.Sprintf("%d-%dx%d", each.FirstOffset, each.LastOffset, each.DeliveryCount))
	}
	return strings.Join(ranges, " ")
}

func (m *shareMember) expect(most int32, want string) {
	m.t.Helper()
	m.shareEqual(m.acquired(m.send(m.fetchRequest(most))), want)
}

// expectSoon is expect with a fetch that waits.
func (m *shareMember) expectSoon(most int32, want string) {
	m.t.Helper()
	request := m.fetchRequest(most)
	request.MaxWaitMillis = 30_000
	m.shareEqual(m.acquired(m.send(request)), want)
}

// ack gives a type of acknowledgement for each offset from first on, and returns the error's code.
func (m *shareMember) ack(first int64, types ...int8) int16 {
	m.t.Helper()
	partition := kmsg.ShareAcknowledgeRequestTopicPartition{
		AcknowledgementBatches: []kmsg.ShareAcknowledgeRequestTopicPartitionAcknowledgementBatch{
			{FirstOffset: first, LastOffset: first + int64(len(types)) - 1, AcknowledgeTypes: types},
		},
	}
	response := ask[*kmsg.ShareAcknowledgeResponse](m.rig, m.cl, &kmsg.ShareAcknowledgeRequest{
		GroupID: new("g"), MemberID: &m.id, ShareSessionEpoch: m.sessionEpoch, IsRenewAck: types[0] == shareRenew,
		Topics: []kmsg.ShareAcknowledgeRequestTopic{
			{TopicID: m.topic, Partitions: []kmsg.ShareAcknowledgeRequestTopicPartition{partition}},
		},
	})
	if response.ErrorCode != 0 {
		return response.ErrorCode
	}
	m.sessionEpoch++
	return response.Topics[0].Partitions[0].ErrorCode
}

// shareOffsets returns the start offset and the lag of each partition that the group "g" has.
func (r *rig) shareOffsets(cl *kgo.Client) (offsets [][2]int64) {
	r.t.Helper()
	request := &kmsg.DescribeShareGroupOffsetsRequest{}
	request.Groups = []kmsg.DescribeShareGroupOffsetsRequestGroup{{GroupID: "g"}}
	group := ask[*kmsg.DescribeShareGroupOffsetsResponse](r, cl, request).Groups[0]
	r.shareCode(group.ErrorCode, nil)
	for _, topic := range group.Topics {
		for _, partition := range topic.Partitions {
			offsets = append(offsets, [2]int64{partition.StartOffset, partition.Lag})
		}
	}
	return offsets
}

// shareSeek moves the group "g" in partition 0 of "jobs", and returns the error's code.
func (r *rig) shareSeek(cl *kgo.Client, offset int64) int16 {
	r.t.Helper()
	response := ask[*kmsg.AlterShareGroupOffsetsResponse](r, cl, &kmsg.AlterShareGroupOffsetsRequest{
		GroupID: "g",
		Topics: []kmsg.AlterShareGroupOffsetsRequestTopic{
			{Topic: "jobs", Partitions: []kmsg.AlterShareGroupOffsetsRequestTopicPartition{{StartOffset: offset}}},
		},
	})
	if response.ErrorCode != 0 {
		return response.ErrorCode
	}
	return response.Topics[0].Partitions[0].ErrorCode
}

func (r *rig) shareDescribe(cl *kgo.Client) kmsg.ShareGroupDescribeResponseGroup {
	r.t.Helper()
	request := &kmsg.ShareGroupDescribeRequest{GroupIDs: []string{"g"}}
	return ask[*kmsg.ShareGroupDescribeResponse](r, cl, request).Groups[0]
}

func (r *rig) shareDelete(cl *kgo.Client) int16 {
	r.t.Helper()
	return ask[*kmsg.DeleteGroupsResponse](r, cl, &kmsg.DeleteGroupsRequest{Groups: []string{"g"}}).Groups[0].ErrorCode
}

// shareList returns each group that ListGroups shows, with its type and state.
func (r *rig) shareList(cl *kgo.Client, types ...string) (listed []string) {
	r.t.Helper()
	for _, group := range ask[*kmsg.ListGroupsResponse](r, cl, &kmsg.ListGroupsRequest{TypesFilter: types}).Groups {
		listed = append(listed, group.Group+" "+group.GroupType+" "+group.GroupState)
	}
	return listed
}
