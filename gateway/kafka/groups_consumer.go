package kafka

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/internal/protoapi"
	"github.com/tandem-mq/tandem/internal/reason"
)

func (s *session) consumerGroupHeartbeat(
	ctx context.Context, request *kmsg.ConsumerGroupHeartbeatRequest,
) (kmsg.Response, error) {
	response := request.ResponseKind().(*kmsg.ConsumerGroupHeartbeatResponse)
	heartbeat := s.consumerHeartbeatOf(request)
	answer, err := call[protoapi.ConsumerHeartbeatAnswer](ctx, s, "coordinated.consumer_heartbeat", heartbeat)
	if err != nil {
		response.ErrorCode = aboutGroupTopic.code(err)
		response.ErrorMessage = messageOf(err)
		return response, nil
	}

	response.MemberID = &answer.MemberID
	response.MemberEpoch = answer.Epoch
	response.HeartbeatIntervalMillis = int32(answer.Interval.Milliseconds())
	if answer.Assignment == nil {
		return response, nil
	}
	response.Assignment = &kmsg.ConsumerGroupHeartbeatResponseAssignment{}
	for _, each := range *answer.Assignment {
		topic := kmsg.NewConsumerGroupHeartbeatResponseAssignmentTopic()
		topic.TopicID = topicID(each.Log.ID)
		topic.Partitions = each.Partitions
		response.Assignment.Topics = append(response.Assignment.Topics, topic)
	}
	return response, nil
}

func (s *session) consumerHeartbeatOf(request *kmsg.ConsumerGroupHeartbeatRequest) *protoapi.ConsumerHeartbeatRequest {
	heartbeat := &protoapi.ConsumerHeartbeatRequest{
		Member:   groupMemberOf(request.Group, request.MemberID, request.InstanceID, request.MemberEpoch),
		Client:   s.groupClient(),
		Rack:     request.RackID,
		Regex:    request.SubscribedTopicRegex,
		Assignor: request.ServerAssignor,
	}
	if request.RebalanceTimeoutMillis >= 0 {
		heartbeat.RebalanceTimeout = new(time.Duration(request.RebalanceTimeoutMillis) * time.Millisecond)
	}
	if request.SubscribedTopicNames != nil {
		logs := make([]string, len(request.SubscribedTopicNames))
		for i, topic := range request.SubscribedTopicNames {
			logs[i] = core.EscapeName(topic)
		}
		heartbeat.Logs = &logs
	}
	if request.Topics != nil {
		owned := make([]protoapi.GroupPartitions, len(request.Topics))
		for i, topic := range request.Topics {
			owned[i] = protoapi.GroupPartitions{Log: logByID(topic.TopicID), Partitions: topic.Partitions}
		}
		heartbeat.Owned = &owned
	}
	return heartbeat
}

func (s *session) consumerGroupDescribe(
	ctx context.Context, request *kmsg.ConsumerGroupDescribeRequest,
) (kmsg.Response, error) {
	response := request.ResponseKind().(*kmsg.ConsumerGroupDescribeResponse)
	series := groupSeries{session: s}
	for _, name := range request.Groups {
		described, err := series.describe(ctx, name)
		if err == nil && described.Type != protoapi.ConsumerGroup {
			// On this error, clients go on to DescribeGroups.
			err = reason.GroupNotFound.Errorf(core.NotFound,
				"%s is a classic group; ask with DescribeGroups", core.Quote(name))
		}
		group := kmsg.NewConsumerGroupDescribeResponseGroup()
		group.Group = name
		group.ErrorCode = aboutGroup.code(err)
		group.ErrorMessage = messageOf(err)
		if err == nil {
			fillConsumerGroup(&group, described)
		}
		if err == nil && request.IncludeAuthorizedOperations {
			group.AuthorizedOperations = groupOperations(described)
		}
		response.Groups = append(response.Groups, group)
	}
	return response, nil
}

func fillConsumerGroup(group *kmsg.ConsumerGroupDescribeResponseGroup, described *protoapi.GroupDescription) {
	const consumerMember = 1
	group.State = described.State
	group.Epoch = described.Epoch
	group.AssignmentEpoch = described.AssignmentEpoch
	group.AssignorName = described.Protocol
	for _, m := range described.Members {
		member := kmsg.NewConsumerGroupDescribeResponseGroupMember()
		member.MemberID = m.ID
		member.InstanceID = nullIfEmpty(m.InstanceID)
		member.RackID = nullIfEmpty(m.Rack)
		member.MemberEpoch = m.Epoch
		member.ClientID = m.Client.ID
		member.ClientHost = m.Client.Host
		member.SubscribedTopicRegex = nullIfEmpty(m.Regex)
		member.Assignment = describedAssignment(m.Assigned)
		member.TargetAssignment = describedAssignment(m.Target)
		member.MemberType = consumerMember
		for _, log := range m.Logs {
			member.SubscribedTopics = append(member.SubscribedTopics, core.UnescapeName(log))
		}
		group.Members = append(group.Members, member)
	}
}

func describedAssignment(logs []protoapi.GroupPartitions) (assignment kmsg.Assignment) {
	for _, each := range logs {
		assignment.TopicPartitions = append(assignment.TopicPartitions, kmsg.AssignmentTopicPartition{
			TopicID: topicID(each.Log.ID), Topic: core.UnescapeName(each.Log.Name), Partitions: each.Partitions,
		})
	}
	return assignment
}
