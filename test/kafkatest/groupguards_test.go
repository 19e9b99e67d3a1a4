package kafkatest

import (
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tandem-mq/tandem/client"
	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/server/servertest"
)

func TestAKafkaCommitWaitsForAPreparedTransactionThatHoldsItsOffset(t *testing.T) {
	r := startGroups(t)
	r.produce("first")
	member := r.native().Log("orders").Group("billing").Member("native")
	polled, err := member.Poll(r.ctx, client.PollOptions{})
	r.must(err)
	prepared := r.native().NewTransaction()
	prepared.CommitCursor(member, polled.Next)
	_, err = prepared.Prepare(r.ctx)
	r.must(err)
	r.must(member.Leave(r.ctx))

	w := r.dialWire()
	r.wantCode(r.commitCode(w, billingCommit(9, 0, "")), kerr.CoordinatorNotAvailable)
	deletion := &kmsg.DeleteGroupsRequest{Groups: []string{"billing"}}
	r.wantCode(wireAsk[*kmsg.DeleteGroupsResponse](w, deletion).Groups[0].ErrorCode, kerr.NonEmptyGroup)
	_, err = prepared.Commit(r.ctx)
	r.must(err)
	r.wantCode(r.commitCode(w, billingCommit(9, 0, "")), nil)
}

func TestATokenUsesOnlyTheGroupsOfItsOwnLogs(t *testing.T) {
	r := startGroups(t, withSASLAdmin)
	logIn := func(name string, allow api.Allow) *wire {
		w := r.dialWire()
		r.wantCode(w.logIn(r.tokenForProducer(name, allow)), nil)
		return w
	}
	owner := logIn("owner", api.Allow{Consume: []string{"orders"}})
	viewer := logIn("viewer", api.Allow{View: []string{"orders"}})
	stranger := logIn("stranger", api.Allow{Consume: []string{"other"}, Manage: []string{"other"}})
	r.wantCode(r.commitCode(stranger, billingCommit(9, 1, "")), kerr.TopicAuthorizationFailed)
	r.wantCode(r.commitCode(owner, billingCommit(9, 1, "")), nil)

	fetch := &kmsg.OffsetFetchRequest{Version: 7, Group: "billing"}
	deletion := &kmsg.DeleteGroupsRequest{Groups: []string{"billing"}}
	for _, w := range []*wire{viewer, stranger} {
		r.wantCode(r.commitCode(w, billingCommit(9, 2, "")), kerr.GroupAuthorizationFailed)
		r.wantCode(wireAsk[*kmsg.JoinGroupResponse](w, billingJoin(9, "")).ErrorCode, kerr.GroupAuthorizationFailed)
		r.want(len(wireAsk[*kmsg.OffsetFetchResponse](w, fetch).Topics) == 1, w == viewer)
		listed := wireAsk[*kmsg.ListGroupsResponse](w, &kmsg.ListGroupsRequest{}).Groups
		r.want(len(listed) == 1, w == viewer)
	}
	r.wantCode(wireAsk[*kmsg.DeleteGroupsResponse](owner, deletion).Groups[0].ErrorCode, kerr.GroupAuthorizationFailed)

	worker := billingJoin(9, "")
	worker.Group = "other"
	worker.ProtocolType = "connect"
	r.wantCode(wireAsk[*kmsg.JoinGroupResponse](owner, worker).ErrorCode, kerr.GroupAuthorizationFailed)
	r.wantCode(wireAsk[*kmsg.JoinGroupResponse](stranger, worker).ErrorCode, kerr.MemberIDRequired)
}

func TestAWaitingJoinCountsAgainstTheLimitOnWaitingCalls(t *testing.T) {
	r := startGroups(t, withWireLimits(func(limits *core.Limits) { limits.WaitingCalls = 1 }))
	first := r.dialWire()
	id := wireAsk[*kmsg.JoinGroupResponse](first, billingJoin(3, "")).MemberID

	// Both wait for the first member to join again, and there is room for only one to do so.
	codes := make(chan int16)
	for range 2 {
		cl := r.kafka()
		go func() {
			request := billingJoin(0, "")
			request.InstanceID = new(fmt.Sprintf("%p", cl))
			response, err := cl.SeedBrokers()[0].Request(r.ctx, request)
			if err != nil {
				codes <- kerr.UnknownServerError.Code
				return
			}
			codes <- response.(*kmsg.JoinGroupResponse).ErrorCode
		}()
	}
	r.wantCode(<-codes, kerr.CoordinatorNotAvailable)
	r.want(len(wireAsk[*kmsg.JoinGroupResponse](first, billingJoin(3, id)).Members), 3)
	r.wantCode(<-codes, nil)
}

func TestMembersGoOnAtANewLeaderWithoutARebalance(t *testing.T) {
	t.Parallel()
	cluster := servertest.StartCluster(t, withKafka)
	r := groupRig{newRig(t, cluster.Follower())}
	r.createOrders()
	w := r.dialWire()
	// A node takes a moment to learn that all of them can read what groups store, and later who leads.
	retry := func(send func() int16) {
		t.Helper()
		code := send()
		for code == kerr.CoordinatorNotAvailable.Code && r.ctx.Err() == nil {
			code = send()
		}
		r.wantCode(code, nil)
	}
	var joined *kmsg.JoinGroupResponse
	retry(func() int16 {
		joined = wireAsk[*kmsg.JoinGroupResponse](w, billingJoin(3, ""))
		return joined.ErrorCode
	})
	sync := &kmsg.SyncGroupRequest{Group: "billing", MemberID: joined.MemberID, Generation: joined.Generation}
	r.wantCode(wireAsk[*kmsg.SyncGroupResponse](w, sync).ErrorCode, nil)
	modern := &kmsg.ConsumerGroupHeartbeatRequest{
		Version: 1, Group: "modern", MemberID: "m", RebalanceTimeoutMillis: 60_000, SubscribedTopicRegex: new("ord.*"),
	}
	assigned := wireAsk[*kmsg.ConsumerGroupHeartbeatResponse](w, modern)
	r.want(assigned.Assignment.Topics[0].Partitions, "[0 1]")

	r.must(cluster.Leader().Close())
	heartbeat := &kmsg.HeartbeatRequest{Group: "billing", MemberID: joined.MemberID, Generation: joined.Generation}
	retry(func() int16 { return wireAsk[*kmsg.HeartbeatResponse](w, heartbeat).ErrorCode })
	modern.MemberEpoch = assigned.MemberEpoch
	r.want(wireAsk[*kmsg.ConsumerGroupHeartbeatResponse](w, modern).MemberEpoch, assigned.MemberEpoch)
}
