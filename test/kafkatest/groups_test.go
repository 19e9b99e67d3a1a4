package kafkatest

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tandem-mq/tandem/client"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/gateway/bridge"
	"github.com/tandem-mq/tandem/server"
)

// groupRig has the log "orders", of two partitions, for the group "billing".
type groupRig struct{ *rig }

func startGroups(t *testing.T, options ...func(*server.Config)) groupRig {
	t.Parallel()
	r := groupRig{start(t, options...)}
	r.createOrders()
	return r
}

func (r groupRig) createOrders() {
	_, err := r.native().Log("orders").Put(r.ctx, client.LogSettings{Partitions: new(2)})
	r.must(err)
}

func (r groupRig) want(got, want any) {
	r.t.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		r.t.Fatalf("got %v, want %v", got, want)
	}
}

func (r groupRig) wantCode(got int16, want error) {
	r.t.Helper()
	r.want(kerr.ErrorForCode(got), want)
}

// produce appends a text to each partition.
func (r groupRig) produce(text string) {
	r.t.Helper()
	producer := r.kafka(kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.DefaultProduceTopic("orders"))
	value := []byte(text)
	r.must(producer.ProduceSync(r.ctx, &kgo.Record{Value: value}, &kgo.Record{Value: value, Partition: 1}).FirstErr())
}

// consume reads a text from each partition and commits.
func (r groupRig) consume(consumer *kgo.Client, text string) {
	r.t.Helper()
	var got []string
	for len(got) < 2 {
		fetches := consumer.PollFetches(r.ctx)
		r.must(fetches.Err())
		fetches.EachRecord(func(record *kgo.Record) { got = append(got, string(record.Value)) })
	}
	r.want(got, []string{text, text})
	r.must(consumer.CommitUncommittedOffsets(r.ctx))
}

func billingJoin(version int16, id string) *kmsg.JoinGroupRequest {
	subscription := kmsg.ConsumerMemberMetadata{Topics: []string{"orders"}}
	return &kmsg.JoinGroupRequest{
		Version: version, Group: "billing", MemberID: id, SessionTimeoutMillis: 60_000, RebalanceTimeoutMillis: 60_000,
		ProtocolType: "consumer",
		Protocols:    []kmsg.JoinGroupRequestProtocol{{Name: "range", Metadata: subscription.AppendTo(nil)}},
	}
}

func billingCommit(version int16, offset int64, metadata string) *kmsg.OffsetCommitRequest {
	partitions := []kmsg.OffsetCommitRequestTopicPartition{{Offset: offset, LeaderEpoch: 7, Metadata: &metadata}}
	return &kmsg.OffsetCommitRequest{
		Version: version, Group: "billing", Generation: -1,
		Topics: []kmsg.OffsetCommitRequestTopic{{Topic: "orders", Partitions: partitions}},
	}
}

func (r groupRig) commitCode(w *wire, request *kmsg.OffsetCommitRequest) int16 {
	return wireAsk[*kmsg.OffsetCommitResponse](w, request).Topics[0].Partitions[0].ErrorCode
}

func TestKafkaAndNativeConsumersTakeTurnsInOneGroup(t *testing.T) {
	for name, protocol := range map[string]kgo.Opt{
		"classic": kgo.Balancers(kgo.CooperativeStickyBalancer()), "consumer": kgo.ServerSideBalancer(),
	} {
		t.Run(name, func(t *testing.T) {
			r := startGroups(t)
			options := []kgo.Opt{
				protocol, kgo.ConsumerGroup("billing"), kgo.ConsumeTopics("orders"), kgo.DisableAutoCommit(),
				kgo.FetchMaxWait(50 * time.Millisecond), kgo.MetadataMinAge(10 * time.Millisecond),
			}
			r.produce("first")
			consumer := r.kafka(options...)
			r.consume(consumer, "first")

			id, _ := consumer.GroupMetadata()
			group := r.native().Log("orders").Group("billing")
			info, err := group.Get(r.ctx)
			r.must(err)
			r.want([]any{info.Members, *info.Partitions[1].Member, info.Lag}, []any{[]string{id}, id, 0})
			_, err = group.Member("native").Poll(r.ctx, client.PollOptions{})
			r.want(errors.Is(err, client.Conflict), true)
			_, err = group.Seek(r.ctx, api.Earliest, nil)
			r.want(errors.Is(err, client.Conflict), true)

			list := &kmsg.ListGroupsRequest{Version: 5, StatesFilter: []string{"STABLE"}, TypesFilter: []string{name}}
			r.want(len(wireAsk[*kmsg.ListGroupsResponse](r.dialWire(), list).Groups), 1)
			describe := &kmsg.ConsumerGroupDescribeRequest{Groups: []string{"billing"}}
			described := wireAsk[*kmsg.ConsumerGroupDescribeResponse](r.dialWire(), describe).Groups[0]
			if name == "classic" {
				r.wantCode(described.ErrorCode, kerr.GroupIDNotFound)
			} else {
				r.want(described.Members[0].Assignment.TopicPartitions[0].Partitions, "[0 1]")
			}
			consumer.Close()

			r.produce("second")
			polled, err := group.Member("native").Poll(r.ctx, client.PollOptions{})
			r.must(err)
			_, err = group.Member("native").Commit(r.ctx, polled.Next)
			r.must(err)
			r.must(group.Member("native").Leave(r.ctx))
			r.produce("third")
			r.consume(r.kafka(options...), "third")
		})
	}
}

func TestEveryVersionOfTheClassicProtocolFormsAGroupThatOutlivesARestart(t *testing.T) {
	r := startGroups(t)
	w := r.dialWire()
	offered := wireAsk[*kmsg.JoinGroupResponse](w, billingJoin(9, ""))
	r.wantCode(offered.ErrorCode, kerr.MemberIDRequired)
	id := offered.MemberID

	// The first connection drops while its join waits, or soon after.
	dropped := r.dialWire()
	dropped.send(billingJoin(9, id))
	r.must(dropped.Close())
	var generation int32
	for version := range int16(10) {
		joined := wireAsk[*kmsg.JoinGroupResponse](w, billingJoin(version, id))
		r.want([]any{joined.ErrorCode, joined.LeaderID, len(joined.Members)}, []any{0, id, 1})
		generation = joined.Generation
		sync := &kmsg.SyncGroupRequest{Version: min(version, 5), Group: "billing", MemberID: id, Generation: generation}
		sync.GroupAssignment = []kmsg.SyncGroupRequestGroupAssignment{{MemberID: id, MemberAssignment: []byte("any")}}
		r.want(string(wireAsk[*kmsg.SyncGroupResponse](w, sync).MemberAssignment), "any")
	}

	r.must(r.Close())
	inspection, err := bridge.Inspect(r.ctx, r.Config.Data, nil)
	r.must(err)
	r.want(inspection.Sound, true)
	r.must(inspection.Close())
	r.Restart()
	w = r.dialWire()
	for version := range int16(5) {
		heartbeat := &kmsg.HeartbeatRequest{Version: version, Group: "billing", MemberID: id, Generation: generation}
		r.wantCode(wireAsk[*kmsg.HeartbeatResponse](w, heartbeat).ErrorCode, nil)
	}
	describe := &kmsg.DescribeGroupsRequest{Version: 5, Groups: []string{"billing", "other"}}
	described := wireAsk[*kmsg.DescribeGroupsResponse](w, describe).Groups
	r.want([]any{described[0].State, described[0].Members[0].ClientID, described[1].State}, "[Stable wire Dead]")

	describe.Groups = slices.Repeat([]string{"other"}, 20_001)
	r.wantCode(wireAsk[*kmsg.DescribeGroupsResponse](w, describe).Groups[20_000].ErrorCode, kerr.InvalidRequest)

	deletion := &kmsg.DeleteGroupsRequest{Groups: []string{"billing"}}
	r.wantCode(wireAsk[*kmsg.DeleteGroupsResponse](w, deletion).Groups[0].ErrorCode, kerr.NonEmptyGroup)
	leave := &kmsg.LeaveGroupRequest{Group: "billing", MemberID: id}
	r.wantCode(wireAsk[*kmsg.LeaveGroupResponse](w, leave).ErrorCode, nil)
	r.wantCode(wireAsk[*kmsg.LeaveGroupResponse](w, leave).ErrorCode, kerr.UnknownMemberID)
	r.wantCode(wireAsk[*kmsg.DeleteGroupsResponse](w, deletion).Groups[0].ErrorCode, nil)
	r.wantCode(wireAsk[*kmsg.DeleteGroupsResponse](w, deletion).Groups[0].ErrorCode, kerr.GroupIDNotFound)
}

func TestEveryVersionCommitsAndFetchesOffsetsWithTheirMetadata(t *testing.T) {
	r := startGroups(t)
	w := r.dialWire()
	for version := int16(2); version <= 9; version++ {
		r.wantCode(r.commitCode(w, billingCommit(version, int64(100-version), fmt.Sprint("v", version))), nil)
		fetch := &kmsg.OffsetFetchRequest{Version: min(version-1, 7), Group: "billing"}
		fetch.Topics = []kmsg.OffsetFetchRequestTopic{{Topic: "orders", Partitions: []int32{0, 1}}}
		got := wireAsk[*kmsg.OffsetFetchResponse](w, fetch).Topics[0].Partitions
		r.want([]any{got[0].Offset, got[1].Offset}, []any{100 - version, -1})
		r.want(*got[0].Metadata, fmt.Sprint("v", version))
	}

	odd := billingCommit(9, 1, "")
	odd.Group = "team a/*"
	r.wantCode(r.commitCode(w, odd), nil)
	r.Restart()
	admin := kadm.NewClient(r.kafka())
	listed, err := admin.ListGroups(r.ctx)
	r.must(err)
	r.want(listed.Groups(), "[billing team a/*]")
	fetched := admin.FetchManyOffsets(r.ctx, "billing", "team a/*", "other")
	r.must(fetched.Error())
	offset, _ := fetched["billing"].Fetched.Lookup("orders", 0)
	r.want([]any{offset.At, offset.LeaderEpoch, offset.Metadata, len(fetched["other"].Fetched)}, "[91 7 v9 0]")

	deleted, err := admin.DeleteOffsets(r.ctx, "billing", kadm.TopicsSet{"orders": {0: {}}})
	r.must(errors.Join(err, deleted.Error()))
	_, err = r.native().Log("orders").Group("billing").Get(r.ctx)
	r.want(errors.Is(err, client.NotFound), true)
}

func TestTheOffsetsTopicIsInternalAndMadeOnlyForWhoeverNamesIt(t *testing.T) {
	r := startGroups(t)
	r.wantCode(r.commitCode(r.dialWire(), billingCommit(9, 1, "")), nil)
	r.want(r.topicAdmin().names(), "[orders]")
	r.want(r.topicAdmin().metadata("__consumer_offsets", false).IsInternal, true)
}
