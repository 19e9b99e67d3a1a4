package kafka

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/internal/memory"
	"github.com/tandem-mq/tandem/internal/protoapi"
)

// shareHandlers serves share groups. Version 0 of the first four was an early trial, which Kafka has withdrawn.
func shareHandlers() []handler {
	return []handler{
		inOrder(1, 1, (*session).shareGroupHeartbeat),
		inOrder(1, 1, (*session).shareGroupDescribe),
		inOrder(1, 2, (*session).shareFetch),
		inOrder(1, 2, (*session).shareAcknowledge),
		inOrder(0, 1, (*session).describeShareGroupOffsets),
		inOrder(0, 0, (*session).alterShareGroupOffsets),
		inOrder(0, 0, (*session).deleteShareGroupOffsets),
	}
}

// aboutShare is for a request about a share group and its topics. A refusal that concerns the group has a reason of
// its own, so any other concerns a topic.
var aboutShare = errorScope{aboutTopic.forbidden, aboutGroup.retry}

func shareMillis(d api.Duration) int32 { return int32(time.Duration(d).Milliseconds()) }

func (s *session) shareGroupHeartbeat(
	ctx context.Context, request *kmsg.ShareGroupHeartbeatRequest,
) (kmsg.Response, error) {
	heartbeat := &protoapi.ShareHeartbeatRequest{
		Group: core.EscapeName(request.GroupID), Member: request.MemberID, Epoch: request.MemberEpoch,
		Subscribes: request.SubscribedTopicNames != nil,
		Rack:       request.RackID, ClientID: s.clientID, ClientHost: s.clientHost(),
	}
	for _, topic := range request.SubscribedTopicNames {
		heartbeat.Logs = append(heartbeat.Logs, core.EscapeName(topic))
	}

	response := request.ResponseKind().(*kmsg.ShareGroupHeartbeatResponse)
	answer, err := call[protoapi.ShareHeartbeatAnswer](ctx, s, "shares.heartbeat", heartbeat)
	if err != nil {
		response.ErrorCode, response.ErrorMessage = aboutShare.code(err), messageOf(err)
		return response, nil
	}
	response.MemberID = &request.MemberID
	response.MemberEpoch = answer.Epoch
	response.HeartbeatIntervalMillis = shareMillis(answer.Interval)
	if !answer.Assigns {
		return response, nil
	}

	var numbers partitionNumbers
	response.Assignment = &kmsg.ShareGroupHeartbeatResponseAssignment{}
	for _, log := range answer.Assignment {
		response.Assignment.TopicPartitions = append(response.Assignment.TopicPartitions,
			kmsg.ShareGroupHeartbeatResponseAssignmentTopicPartition{
				TopicID: topicID(log.ID), Partitions: numbers.below(log.Partitions),
			})
	}
	return response, nil
}

// partitionNumbers is 0, 1, 2 and so on, which all the assignments of a response share.
type partitionNumbers []int32

func (n *partitionNumbers) below(count int) []int32 {
	for len(*n) < count {
		*n = append(*n, int32(len(*n)))
	}
	return (*n)[:count]
}

// shareReport is the memory of a response about many groups, which grows by one group at a time.
type shareReport struct {
	ctx   context.Context
	bytes int
}

// askAboutShare runs an operation about one group, and reserves what size says that its part of the response takes.
func askAboutShare[A any](
	r *shareReport, s *session, operation string, request any, size func(*A) int,
) (*A, *core.Error) {
	reserved := memory.HoldOf(r.ctx).Messages()
	ctx, hold := s.gateway.Load.Memory.NewHold(r.ctx)
	defer hold.Release()
	answer, err := call[A](ctx, s, operation, request)
	if err != nil {
		return nil, err
	}
	bytes := r.bytes + memory.SizeOf(answer) + size(answer)
	if r.bytes > s.gateway.Limits().AnswerBytes || !reserved.Cover(bytes) {
		return nil, core.Errorf(core.Busy, "the response has no room for this group; ask again, about fewer groups")
	}
	r.bytes = bytes
	return answer, nil
}

// sharesPerRequest bounds the groups that one request asks about, since each costs an operation.
const sharesPerRequest = 10_000

func checkShareCount(groups int) error {
	if groups > sharesPerRequest {
		return core.Errorf(core.TooLarge, "a request is about at most %d share groups; split it", sharesPerRequest)
	}
	return nil
}

func (s *session) shareGroupDescribe(
	ctx context.Context, request *kmsg.ShareGroupDescribeRequest,
) (kmsg.Response, error) {
	if err := checkShareCount(len(request.GroupIDs)); err != nil {
		return nil, err
	}
	response := request.ResponseKind().(*kmsg.ShareGroupDescribeResponse)
	report := &shareReport{ctx: ctx}
	var numbers partitionNumbers
	for _, id := range request.GroupIDs {
		described := kmsg.NewShareGroupDescribeResponseGroup()
		described.GroupID = id
		which := &protoapi.GroupRequest{Group: core.EscapeName(id)}
		group, err := askAboutShare(report, s, "shares.describe", which, assignmentsBytes)
		described.ErrorCode, described.ErrorMessage = aboutShare.code(err), messageOf(err)
		if err == nil {
			described.GroupState = group.State
			described.GroupEpoch, described.AssignmentEpoch = group.Epoch, group.Epoch
			described.Assignor = "simple"
			for _, member := range group.Members {
				described.Members = append(described.Members, describeShareMember(member, &numbers))
			}
		}
		if err == nil && request.IncludeAuthorizedOperations {
			described.AuthorizedOperations = shareOperations(group)
		}
		response.Groups = append(response.Groups, described)
	}
	return response, nil
}

func shareOperations(group *protoapi.ShareGroup) int32 {
	operations := []kmsg.ACLOperation{kmsg.ACLOperationDescribe, kmsg.ACLOperationDescribeConfigs}
	if group.MayConsume {
		operations = append(operations, kmsg.ACLOperationRead)
	}
	if group.MayManage {
		operations = append(operations, kmsg.ACLOperationDelete, kmsg.ACLOperationAlterConfigs)
	}
	return operationBits(operations...)
}

// assignmentsBytes is what the members' partitions take when they are encoded.
func assignmentsBytes(group *protoapi.ShareGroup) (bytes int) {
	for _, member := range group.Members {
		for _, log := range member.Assignment {
			bytes += 4 * log.Partitions
		}
	}
	return bytes
}

func describeShareMember(
	member protoapi.ShareMember, numbers *partitionNumbers,
) kmsg.ShareGroupDescribeResponseGroupMember {
	described := kmsg.ShareGroupDescribeResponseGroupMember{
		MemberID: member.ID, MemberEpoch: member.Epoch, RackID: member.Rack,
		ClientID: member.ClientID, ClientHost: "/" + member.ClientHost,
	}
	for _, log := range member.Logs {
		described.SubscribedTopicNames = append(described.SubscribedTopicNames, core.UnescapeName(log))
	}
	for _, log := range member.Assignment {
		described.Assignment.TopicPartitions = append(described.Assignment.TopicPartitions,
			kmsg.ShareGroupDescribeResponseGroupMemberAssignmentTopicPartition{
				TopicID: topicID(log.ID), Topic: core.UnescapeName(log.Name), Partitions: numbers.below(log.Partitions),
			})
	}
	return described
}
