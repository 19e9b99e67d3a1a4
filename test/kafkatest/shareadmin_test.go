package kafkatest

import (
	"errors"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/tandem-mq/tandem/client"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/server"
)

func TestShareMembersFollowTheirTopics(t *testing.T) {
	t.Parallel()
	r, clock := startShare(t)
	a := r.joinShare("a")
	assigned := func(response *kmsg.ShareGroupHeartbeatResponse) (partitions [][]int32) {
		for _, topic := range response.Assignment.TopicPartitions {
			partitions = append(partitions, topic.Partitions)
		}
		return partitions
	}
	r.shareEqual(assigned(a.heartbeat("jobs", "later")), "[[0]]")
	r.shareEqual(a.heartbeat().Assignment == nil, true)

	r.shareLog("jobs", 2)
	r.shareLog("later", 3)
	missed := a.epoch
	r.shareEqual(assigned(a.heartbeat()), "[[0 1] [0 1 2]]")
	a.epoch = missed
	r.shareEqual(assigned(a.heartbeat()), "[[0 1] [0 1 2]]")
	a.epoch += 5
	r.shareCode(a.heartbeat().ErrorCode, kerr.FencedMemberEpoch)

	described := r.shareDescribe(a.cl)
	r.shareEqual(described.GroupState, "Stable")
	r.shareEqual(described.Members[0].SubscribedTopicNames, "[jobs later]")
	clock.Advance(45 * time.Second)
	for r.shareDescribe(a.cl).GroupState != "Empty" {
		time.Sleep(time.Millisecond) // until the timer has run
	}
	r.shareCode(a.heartbeat().ErrorCode, kerr.UnknownMemberID)
}

func TestShareOffsetsAreAlteredAndDeletedOnlyWithoutMembers(t *testing.T) {
	t.Parallel()
	r, _ := startShare(t)
	r.sharePublish(0, 1, 2)
	a := r.joinShare("a")
	r.shareEqual(r.shareList(a.cl, "share"), "[g share Stable]")
	r.shareEqual(r.shareList(a.cl, "classic"), "[]")
	r.shareCode(r.shareSeek(a.cl, 1), kerr.NonEmptyGroup)
	r.shareCode(r.shareDelete(a.cl), kerr.NonEmptyGroup)
	a.leave()
	r.shareCode(r.shareSeek(a.cl, 4), kerr.OffsetOutOfRange)
	r.shareCode(r.shareSeek(a.cl, 1), nil)
	r.shareEqual(r.shareOffsets(a.cl), [][2]int64{{1, 2}})
	a.expect(10, "1-2x1")

	request := &kmsg.DeleteShareGroupOffsetsRequest{GroupID: "g"}
	request.Topics = []kmsg.DeleteShareGroupOffsetsRequestTopic{{Topic: "jobs"}, {Topic: "missing"}}
	topics := ask[*kmsg.DeleteShareGroupOffsetsResponse](r, a.cl, request).Topics
	r.shareCode(topics[0].ErrorCode, nil)
	r.shareCode(topics[1].ErrorCode, kerr.UnknownTopicOrPartition)
	r.shareEqual(r.shareOffsets(a.cl), "[]")

	r.shareCode(r.shareSeek(a.cl, 0), nil)
	r.shareCode(r.shareDelete(a.cl), nil)
	r.shareCode(r.shareDescribe(a.cl).ErrorCode, kerr.GroupIDNotFound)
	r.shareEqual(r.shareList(a.cl), "[]")
}

func TestShareGroupsAndConsumerGroupsHaveDifferentIDs(t *testing.T) {
	t.Parallel()
	r, _ := startShare(t)
	a := r.joinShare("a")
	join := &kmsg.ConsumerGroupHeartbeatRequest{
		Group: "g", MemberID: "c", RebalanceTimeoutMillis: 1000, SubscribedTopicNames: []string{"jobs"},
		Topics: []kmsg.ConsumerGroupHeartbeatRequestTopic{},
	}
	r.shareCode(ask[*kmsg.ConsumerGroupHeartbeatResponse](r, a.cl, join).ErrorCode, kerr.GroupIDNotFound)
	a.leave()
	r.shareCode(r.shareDelete(a.cl), nil)

	r.shareCode(r.shareConfigure(a.cl, "g", "consumer.heartbeat.interval.ms", "1234"), nil)
	r.shareEqual(ask[*kmsg.ConsumerGroupHeartbeatResponse](r, a.cl, join).HeartbeatIntervalMillis, 1234)
	a.epoch = 0
	r.shareCode(a.heartbeat("jobs").ErrorCode, kerr.GroupIDNotFound)
}

func TestShareConfigsAreCheckedAndSayWhereToStart(t *testing.T) {
	t.Parallel()
	r, clock := startShare(t)
	cl := r.kafka()
	for _, pair := range [][]string{
		{"share.auto.offset.reset", "by_duration:P"},
		{"share.auto.offset.reset", "by_duration:P99999999D"},
		{"share.delivery.count.limit", "0"},
		{"share.heartbeat.interval.ms", "45000"},
		{"share.isolation.level", ""},
		{"retention.ms", "1"},
	} {
		r.shareCode(r.shareConfigure(cl, "g", pair...), kerr.InvalidConfig)
	}
	r.shareCode(r.shareConfigure(cl, "g", "share.auto.offset.reset", "by_duration:PT1.5S"), nil)
	request := &kmsg.DescribeConfigsRequest{Resources: []kmsg.DescribeConfigsRequestResource{{
		ResourceType: kmsg.ConfigResourceTypeGroupConfig, ResourceName: "g",
		ConfigNames: []string{"share.auto.offset.reset", "share.delivery.count.limit"},
	}}}
	configs := ask[*kmsg.DescribeConfigsResponse](r, cl, request).Resources[0].Configs
	r.shareEqual([]any{*configs[0].Value, configs[0].Source}, []any{"by_duration:PT1.5S", kmsg.ConfigSourceGroupConfig})
	r.shareEqual([]any{*configs[1].Value, configs[1].Source}, []any{"5", kmsg.ConfigSourceDefaultConfig})

	for number := range 3 {
		clock.Advance(time.Second)
		r.sharePublish(number)
	}
	a := r.joinShare("a")
	r.shareEqual(r.shareOffsets(cl), [][2]int64{{-1, -1}})
	a.expect(10, "1-2x1")
}

func TestShareGroupsNeedOnlyTheirTopicsPermissions(t *testing.T) {
	t.Parallel()
	r, _ := startShare(t, func(config *server.Config) { config.Token = "the-admins-secret" })
	r.shareLog("other", 1)
	login := func(name string, allow api.Allow) (kgo.Opt, *client.Queue) {
		token, err := r.native().Token(name).Put(r.ctx, client.TokenSettings{Allow: allow})
		r.must(err)
		native, err := client.New(r.HTTPURL(), client.WithToken(token.Secret))
		r.must(err)
		return kgo.SASL(plain.Auth{User: name, Pass: token.Secret}.AsMechanism()), native.Queue(shareQueue)
	}
	asWorker, workersQueue := login("worker", api.Allow{Consume: []string{"jobs"}})
	asPeer, _ := login("peer", api.Allow{Consume: []string{"jobs"}})
	asManager, _ := login("manager", api.Allow{Manage: []string{"jobs", "g"}})
	// Its second pattern matches the queue's name, but not the topic's.
	strangers := []string{"other", "*.g"}
	asStranger, strangersQueue := login("stranger", api.Allow{Consume: strangers, Manage: strangers})
	manager := r.kafka(asManager)
	stranger := &shareMember{rig: r, cl: r.kafka(asStranger), id: "s"}

	const limit = "share.delivery.count.limit"
	r.shareCode(r.shareConfigure(stranger.cl, "g", limit, "1"), kerr.GroupAuthorizationFailed)
	r.shareCode(r.shareConfigure(stranger.cl, "other", limit, "1"), nil)
	r.shareCode(stranger.heartbeat("jobs").ErrorCode, kerr.TopicAuthorizationFailed)
	a := r.joinShare("a", asWorker)
	r.sharePublish(0)
	a.expect(1, "0-0x1")

	stranger.topic = a.topic
	r.shareCode(stranger.heartbeat("other").ErrorCode, kerr.GroupAuthorizationFailed)
	r.shareCode(stranger.send(stranger.fetchRequest(1)).ErrorCode, kerr.GroupAuthorizationFailed)
	r.shareCode(r.shareDescribe(stranger.cl).ErrorCode, kerr.GroupAuthorizationFailed)
	r.shareEqual(r.shareOffsets(stranger.cl), "[]")
	r.shareEqual(r.shareList(stranger.cl), "[]")
	if _, err := strangersQueue.Peek(r.ctx, client.PeekOptions{}); !errors.Is(err, client.Forbidden) {
		t.Errorf("got %v", err)
	}
	_, err := workersQueue.Peek(r.ctx, client.PeekOptions{})
	r.must(err)

	impostor := *a
	impostor.cl = r.kafka(asPeer)
	r.shareCode(impostor.ack(0, shareReject), kerr.GroupAuthorizationFailed)
	r.shareCode(impostor.heartbeat().ErrorCode, kerr.GroupAuthorizationFailed)

	a.leave()
	r.shareCode(r.shareConfigure(a.cl, "g", limit, "1"), kerr.GroupAuthorizationFailed)
	r.shareCode(r.shareSeek(a.cl, 0), kerr.GroupAuthorizationFailed)
	r.shareCode(r.shareDelete(a.cl), kerr.GroupAuthorizationFailed)
	r.shareCode(r.shareConfigure(manager, "g", limit, "1"), nil)
	r.shareCode(r.shareSeek(manager, 0), nil)
	r.shareCode(r.shareDelete(manager), nil)
}
