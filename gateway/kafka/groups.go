package kafka

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/internal/protoapi"
)

func groupHandlers() []handler {
	return []handler{
		inOrder(0, 9, (*session).joinGroup),
		inOrder(0, 5, (*session).syncGroup),
		inOrder(0, 4, (*session).groupHeartbeat),
		inOrder(0, 5, (*session).leaveGroup),
		inOrder(0, 1, (*session).consumerGroupHeartbeat),
		inOrder(2, 9, (*session).offsetCommit),
		inOrder(1, 9, (*session).offsetFetch),
		inOrder(0, 0, (*session).offsetDelete),
		inOrder(0, 5, (*session).describeGroups),
		inOrder(0, 1, (*session).consumerGroupDescribe),
		inOrder(0, 5, (*session).listGroups),
		inOrder(0, 2, (*session).deleteGroups),
	}
}

// aboutGroupTopic is for an error that may concern a group or one of its topics. A refusal of the group has a reason.
var aboutGroupTopic = errorScope{forbidden: aboutTopic.forbidden, retry: aboutGroup.retry}

func groupMemberOf(group, id string, instanceID *string, generation int32) protoapi.GroupMember {
	return protoapi.GroupMember{
		Group: core.EscapeName(group), ID: id, InstanceID: emptyIfNull(instanceID), Generation: generation,
	}
}

// groupClient describes the client as Kafka does, with a slash before its address.
func (s *session) groupClient() protoapi.GroupClient {
	return protoapi.GroupClient{ID: s.clientID, Host: "/" + s.clientHost()}
}

func emptyIfNull(text *string) string {
	if text == nil {
		return ""
	}
	return *text
}

func nullIfEmpty(text string) *string {
	if text == "" {
		return nil
	}
	return &text
}

func (s *session) joinGroup(ctx context.Context, request *kmsg.JoinGroupRequest) (kmsg.Response, error) {
	join := &protoapi.JoinGroupRequest{
		Member:            groupMemberOf(request.Group, request.MemberID, request.InstanceID, protoapi.NoGeneration),
		Client:            s.groupClient(),
		SessionTimeout:    time.Duration(request.SessionTimeoutMillis) * time.Millisecond,
		RebalanceTimeout:  time.Duration(request.RebalanceTimeoutMillis) * time.Millisecond,
		ProtocolType:      request.ProtocolType,
		AsksForID:         request.Version >= 4,
		CanSkipAssignment: request.Version >= 9,
	}
	for _, protocol := range request.Protocols {
		offered := protoapi.GroupProtocol{Name: protocol.Name, Metadata: protocol.Metadata}
		join.Protocols = append(join.Protocols, offered)
	}
	logs, known := subscribedLogs(request)
	join.Logs = logs
	join.Opaque = !known

	response := request.ResponseKind().(*kmsg.JoinGroupResponse)
	answer, err := call[protoapi.JoinGroupAnswer](ctx, s, "coordinated.join", join)
	if err != nil {
		response.ErrorCode = aboutGroup.code(err)
		response.Generation = protoapi.NoGeneration
		response.MemberID = request.MemberID
		err.Detail("member", &response.MemberID)
		return response, nil
	}

	response.Generation = answer.Generation
	response.ProtocolType = &answer.ProtocolType
	response.Protocol = &answer.Protocol
	response.LeaderID = answer.Leader
	response.SkipAssignment = answer.SkipAssignment
	response.MemberID = answer.MemberID
	for _, joined := range answer.Members {
		response.Members = append(response.Members, kmsg.JoinGroupResponseMember{
			MemberID: joined.ID, InstanceID: nullIfEmpty(joined.InstanceID), ProtocolMetadata: joined.Metadata,
		})
	}
	return response, nil
}

func (s *session) syncGroup(ctx context.Context, request *kmsg.SyncGroupRequest) (kmsg.Response, error) {
	sync := &protoapi.SyncGroupRequest{
		Member:       groupMemberOf(request.Group, request.MemberID, request.InstanceID, request.Generation),
		ProtocolType: emptyIfNull(request.ProtocolType),
		Protocol:     emptyIfNull(request.Protocol),
	}
	for _, given := range request.GroupAssignment {
		sync.Assignments = append(sync.Assignments, protoapi.MemberAssignment{
			MemberID: given.MemberID, Data: given.MemberAssignment, Logs: assignedLogs(given.MemberAssignment),
		})
	}

	response := request.ResponseKind().(*kmsg.SyncGroupResponse)
	answer, err := call[protoapi.SyncGroupAnswer](ctx, s, "coordinated.sync", sync)
	response.ErrorCode = aboutGroup.code(err)
	if err == nil {
		response.ProtocolType = &answer.ProtocolType
		response.Protocol = &answer.Protocol
		response.MemberAssignment = answer.Assignment
	}
	return response, nil
}

func (s *session) groupHeartbeat(ctx context.Context, request *kmsg.HeartbeatRequest) (kmsg.Response, error) {
	who := groupMemberOf(request.Group, request.MemberID, request.InstanceID, request.Generation)
	_, err := call[api.Done](ctx, s, "coordinated.heartbeat", &who)
	response := request.ResponseKind().(*kmsg.HeartbeatResponse)
	response.ErrorCode = aboutGroup.code(err)
	return response, nil
}

func (s *session) leaveGroup(ctx context.Context, request *kmsg.LeaveGroupRequest) (kmsg.Response, error) {
	leavers := request.Members
	if request.Version < 3 {
		leavers = []kmsg.LeaveGroupRequestMember{{MemberID: request.MemberID}}
	}
	leave := &protoapi.LeaveGroupRequest{Group: core.EscapeName(request.Group)}
	for _, leaver := range leavers {
		who := protoapi.GroupMember{ID: leaver.MemberID, InstanceID: emptyIfNull(leaver.InstanceID)}
		leave.Members = append(leave.Members, who)
	}

	response := request.ResponseKind().(*kmsg.LeaveGroupResponse)
	outcomes, err := call[protoapi.Outcomes](ctx, s, "coordinated.leave", leave)
	if err == nil && request.Version < 3 {
		err = outcomes.Errs[0]
	}
	if err != nil {
		response.ErrorCode = aboutGroup.code(err)
		return response, nil
	}
	for i, leaver := range leavers {
		response.Members = append(response.Members, kmsg.LeaveGroupResponseMember{
			MemberID: leaver.MemberID, InstanceID: leaver.InstanceID, ErrorCode: aboutGroup.code(outcomes.Errs[i]),
		})
	}
	return response, nil
}
