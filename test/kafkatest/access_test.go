package kafkatest

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tandem-mq/tandem/server/servertest"
)

// Who may send a request. See everyCaller.
const (
	viewers    = "view publish consume manage owner admin"
	publishers = "publish owner admin"
	consumers  = "consume owner admin"
	managers   = "manage owner admin"
)

// accessRow is a request, and what each caller gets for it.
type accessRow struct {
	request kmsg.Request
	allowed string
	// refusal is the error for all other callers. It is nil if their response only leaves things out.
	refusal *kerr.Error
	// except has the callers that get another error, whether they are allowed or not.
	except map[string]*kerr.Error
	// shows is in the response of each caller that is allowed.
	shows string
	// changes is set if the request, when it is allowed, changes the scene's state.
	changes bool
}

func reads(request kmsg.Request, allowed string, refusal *kerr.Error, shows string) accessRow {
	return accessRow{request: request, allowed: allowed, refusal: refusal, shows: shows}
}

func writes(request kmsg.Request, allowed string, refusal *kerr.Error) accessRow {
	return accessRow{request: request, allowed: allowed, refusal: refusal, changes: true}
}

func (row accessRow) but(callers string, get *kerr.Error) accessRow {
	row.except = map[string]*kerr.Error{}
	for caller := range strings.FieldsSeq(callers) {
		row.except[caller] = get
	}
	return row
}

// accessTable is the contract, kept apart from the server's code.
func (s *scene) accessTable() []accessRow {
	return slices.Concat(s.clusterRows(), s.topicRows(), s.groupRows(), s.transactionRows(), s.shareRows())
}

func (s *scene) clusterRows() []accessRow {
	const broker = kmsg.ConfigResourceTypeBroker
	return []accessRow{
		reads(&kmsg.ApiVersionsRequest{}, everyCaller, nil, ""),
		reads(&kmsg.SASLHandshakeRequest{Version: 1, Mechanism: "PLAIN"}, everyCaller, nil, ""),
		reads(&kmsg.SASLAuthenticateRequest{Version: 2}, "", kerr.IllegalSaslState, ""),
		reads(&kmsg.FindCoordinatorRequest{Version: 4, CoordinatorKeys: []string{s.live}}, everyCaller, nil, ""),
		reads(&kmsg.DescribeClusterRequest{}, everyCaller, nil, ""),
		reads(&kmsg.DescribeACLsRequest{Version: 3}, everyCaller, nil, ""),
		reads(&kmsg.ListPartitionReassignmentsRequest{}, everyCaller, nil, ""),
		reads(describeConfigsOf(broker, ""), everyCaller, nil, ""),
		reads(setConfigOf(broker, ""), "", kerr.InvalidRequest, ""),
	}
}

func (s *scene) topicRows() []accessRow {
	const topic = kmsg.ConfigResourceTypeTopic
	denied := kerr.TopicAuthorizationFailed
	byID := &kmsg.MetadataRequest{Version: 12, Topics: []kmsg.MetadataRequestTopic{{TopicID: s.id}}}
	sizes := []kmsg.DescribeLogDirsRequestTopic{{Topic: s.topic, Partitions: []int32{0}}}
	return []accessRow{
		reads(metadataOf(s.topic, false), viewers, denied, string(s.id[:])),
		reads(byID, viewers, denied, s.topic),
		reads(&kmsg.MetadataRequest{Version: 12}, viewers, nil, s.topic),
		writes(metadataOf(s.newTopic, true), managers, kerr.UnknownTopicOrPartition).but("stranger", denied),
		writes(wireProduce(s.topic, []byte("more")), publishers, denied),
		reads(s.fetch(12), consumers, denied, sceneMessage),
		reads(s.fetch(17), consumers, denied, sceneMessage),
		reads(s.listOffsets(-1), viewers, denied, ""),
		reads(s.epochEnd(), viewers, denied, ""),
		reads(&kmsg.DescribeLogDirsRequest{Version: 4}, viewers, nil, s.topic),
		reads(&kmsg.DescribeLogDirsRequest{Version: 4, Topics: sizes}, viewers, nil, s.topic),
		reads(describeConfigsOf(topic, s.topic), viewers, denied, sceneRetention),
		writes(replaceConfigsOf(topic, s.topic), managers, denied),
		writes(setConfigOf(topic, s.topic), managers, denied),
		writes(wireCreate(s.newTopic), managers, denied),
		writes(s.grow(), managers, denied),
		writes(s.deleteRecords(), managers, denied),
		writes(deletionOf(kmsg.DeleteTopicsRequestTopic{Topic: &s.topic}), managers, denied),
		writes(deletionOf(kmsg.DeleteTopicsRequestTopic{TopicID: s.id}), managers, denied),
	}
}

func (s *scene) groupRows() []accessRow {
	denied := kerr.GroupAuthorizationFailed
	heartbeat := &kmsg.HeartbeatRequest{
		Version: 4, Group: classicGroup, MemberID: s.classic.MemberID, Generation: s.classic.Generation,
	}
	departure := &kmsg.ConsumerGroupHeartbeatRequest{Version: 1, Group: s.live, MemberID: s.member, MemberEpoch: -1}
	byRegex := consumerJoinOf(s.live, "newcomer")
	byRegex.SubscribedTopicRegex = &s.topic
	return []accessRow{
		reads(classicJoin(9), consumers, denied, "").but(consumers, kerr.MemberIDRequired),
		reads(s.classicSync(), consumers, denied, ""),
		reads(heartbeat, consumers, denied, ""),
		writes(&kmsg.LeaveGroupRequest{Version: 2, Group: s.live, MemberID: s.member}, consumers, denied),
		writes(consumerJoinOf(s.live, "newcomer", s.topic), consumers, denied).
			but("stranger", kerr.TopicAuthorizationFailed),
		writes(byRegex, consumers, denied),
		writes(departure, consumers, denied),
		writes(commitOf(s.idle, s.topic, 1), consumers, denied),
		reads(s.fetchOffset(), viewers, kerr.TopicAuthorizationFailed, sceneMetadata),
		reads(&kmsg.OffsetFetchRequest{Version: 7, Group: s.idle}, viewers, nil, s.topic),
		writes(s.deleteOffset(), managers, kerr.TopicAuthorizationFailed).but("stranger", denied),
		reads(&kmsg.DescribeGroupsRequest{Groups: []string{classicGroup}}, viewers, denied, s.classic.MemberID),
		reads(&kmsg.ConsumerGroupDescribeRequest{Groups: []string{s.live}}, viewers, denied, s.member),
		reads(&kmsg.ListGroupsRequest{Version: 5}, viewers, nil, s.live),
		writes(&kmsg.DeleteGroupsRequest{Groups: []string{s.idle}}, managers, denied),
	}
}

func (s *scene) transactionRows() []accessRow {
	const writers = "publish consume stranger owner admin"
	denied := kerr.TransactionalIDAuthorizationFailed
	end := &kmsg.EndTxnRequest{Version: 3, TransactionalID: s.transaction, ProducerID: s.producer.ProducerID}
	return []accessRow{
		reads(initOf(nil), writers, kerr.ClusterAuthorizationFailed, ""),
		writes(initOf(&s.newTopic), writers, denied),
		writes(initOf(&s.transaction), "owner", denied),
		writes(s.addPartition(classicTopic), "owner", denied),
		reads(s.addPartition("other.topic"), "", denied, "").but("owner", kerr.TopicAuthorizationFailed),
		reads(s.addGroup(s.idle), "owner", denied, ""),
		writes(s.stageOffset(s.topic), "owner", denied),
		reads(s.stageOffset("other.topic"), "", denied, "").but("owner", kerr.TopicAuthorizationFailed),
		writes(s.produceInTransaction(), "owner", kerr.TopicAuthorizationFailed).but("publish admin", denied),
		writes(end, "owner", denied),
		reads(&kmsg.ListTransactionsRequest{}, managers, nil, s.transaction),
		reads(&kmsg.DescribeTransactionsRequest{TransactionalIDs: []string{s.transaction}}, managers, denied, s.topic),
		reads(s.describeProducers(), viewers, kerr.TopicAuthorizationFailed, ""),
	}
}

func (s *scene) shareRows() []accessRow {
	const group = kmsg.ConfigResourceTypeGroupConfig
	denied := kerr.GroupAuthorizationFailed
	departure := &kmsg.ShareGroupHeartbeatRequest{Version: 1, GroupID: s.busy, MemberID: s.sharer, MemberEpoch: -1}
	return []accessRow{
		writes(shareJoinOf(s.busy, "newcomer", s.topic), consumers, denied),
		writes(departure, "owner", denied),
		reads(s.shareFetch(s.resting, "newcomer", 0), consumers, denied, sceneMessage),
		reads(s.shareFetch(s.busy, s.sharer, 1), "owner", denied, sceneMessage),
		writes(s.shareAccept(s.busy, s.sharer), "owner", denied),
		reads(&kmsg.ShareGroupDescribeRequest{Version: 1, GroupIDs: []string{s.busy}}, viewers, denied, s.sharer),
		reads(&kmsg.ListGroupsRequest{Version: 5}, viewers, nil, s.resting),
		reads(shareOffsetsOf(s.busy), viewers, nil, s.topic),
		reads(shareOffsetsOf(s.busy, s.topic), viewers, kerr.TopicAuthorizationFailed, string(s.id[:])),
		writes(shareSeekOf(s.resting, s.topic, 1), managers, denied),
		writes(s.deleteShareOffsets(), managers, denied),
		writes(&kmsg.DeleteGroupsRequest{Groups: []string{s.resting}}, managers, denied),
		reads(describeConfigsOf(group, s.busy), viewers, denied, someConfig(group)),
		writes(replaceConfigsOf(group, s.busy), managers, denied),
		writes(setConfigOf(group, s.busy), managers, denied),
	}
}

func TestEveryRequestNeedsItsPermissionAndRevealsNothingWithoutIt(t *testing.T) {
	t.Parallel()
	a := newAccessRig(start(t, withSASLAdmin))
	a.formClassicGroup()
	s := a.newScene()
	rows := s.accessTable()
	for _, listed := range wireAsk[*kmsg.ApiVersionsResponse](a.admin, &kmsg.ApiVersionsRequest{}).ApiKeys {
		if !slices.ContainsFunc(rows, func(row accessRow) bool { return row.request.Key() == listed.ApiKey }) {
			t.Errorf("%s has no row", kmsg.NameForKey(listed.ApiKey))
		}
	}
	for index := range rows {
		s = s.checkRow(index)
	}
}

func TestAFollowerChecksRequestsAsTheLeaderDoes(t *testing.T) {
	t.Parallel()
	a := newAccessRig(newRig(t, servertest.StartCluster(t, withKafka, withSASLAdmin).Follower()))
	a.formClassicGroup()
	s := a.newScene()
	sample := []kmsg.Key{kmsg.Produce, kmsg.Fetch, kmsg.Heartbeat, kmsg.ListGroups, kmsg.EndTxn, kmsg.ShareAcknowledge}
	for index, row := range s.accessTable() {
		if slices.Contains(sample, kmsg.Key(row.request.Key())) {
			s = s.checkRow(index)
		}
	}
}

// checkRow sends a row's request as nobody and as every caller. It returns a scene that is still as it was made.
func (s *scene) checkRow(index int) *scene {
	row := s.accessTable()[index]
	name := kmsg.NameForKey(row.request.Key())
	if !isAmong(name, "ApiVersions SASLHandshake SASLAuthenticate") {
		nobody := s.dialWire()
		nobody.send(row.request)
		nobody.expectClosed()
	}
	for caller := range strings.FieldsSeq(everyCaller) {
		if !isAmong(caller, row.allowed) {
			s.checkCall(index, caller)
		}
	}
	if s.hasChanged() {
		s.t.Fatalf("row %d, %s: a refused request has changed something", index, name)
	}

	// The state does not show who holds a message.
	spoils := row.changes || name == "ShareFetch"
	for caller := range strings.FieldsSeq(row.allowed) {
		s.checkCall(index, caller)
		if row.changes && !s.hasChanged() {
			s.t.Errorf("row %d, %s as %s: it has changed nothing", index, name, caller)
		}
		if spoils {
			s = s.newScene()
		}
	}
	return s
}

func (s *scene) checkCall(index int, caller string) {
	row := s.accessTable()[index]
	what := fmt.Sprintf("row %d, %s as %s", index, kmsg.NameForKey(row.request.Key()), caller)
	w := s.dialAs(caller)
	defer w.Close()
	response := wireAsk[kmsg.Response](w, row.request)

	isAllowed := isAmong(caller, row.allowed)
	want, isException := row.except[caller]
	if !isException && !isAllowed {
		want = row.refusal
	}
	if got := firstError(response); got != want {
		s.t.Errorf("%s: got %v, want %v", what, got, want)
	}
	if isAllowed && !bytes.Contains(response.AppendTo(nil), []byte(row.shows)) {
		s.t.Errorf("%s: the response lacks %q", what, row.shows)
	}
	s.checkNothingRevealed(what, caller, row.request, response)
}
