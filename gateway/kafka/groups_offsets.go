package kafka

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/internal/protoapi"
)

func (s *session) offsetCommit(ctx context.Context, request *kmsg.OffsetCommitRequest) (kmsg.Response, error) {
	commit := &protoapi.CommitOffsetsRequest{
		Member: groupMemberOf(request.Group, request.MemberID, request.InstanceID, request.Generation),
	}
	for _, topic := range request.Topics {
		log := core.EscapeName(topic.Topic)
		for _, p := range topic.Partitions {
			commit.Offsets = append(commit.Offsets, protoapi.GroupOffset{
				Log: log, Partition: int(p.Partition), Offset: p.Offset,
				LeaderEpoch: p.LeaderEpoch, Metadata: emptyIfNull(p.Metadata),
			})
		}
	}

	outcomes, err := call[protoapi.Outcomes](ctx, s, "coordinated.commit", commit)
	response := request.ResponseKind().(*kmsg.OffsetCommitResponse)
	next := 0
	for _, topic := range request.Topics {
		answered := kmsg.OffsetCommitResponseTopic{Topic: topic.Topic}
		for _, p := range topic.Partitions {
			result := kmsg.OffsetCommitResponseTopicPartition{Partition: p.Partition, ErrorCode: aboutGroup.code(err)}
			if err == nil {
				result.ErrorCode = aboutGroupTopic.code(outcomes.Errs[next])
			}
			answered.Partitions = append(answered.Partitions, result)
			next++
		}
		response.Topics = append(response.Topics, answered)
	}
	return response, nil
}

func (s *session) offsetFetch(ctx context.Context, request *kmsg.OffsetFetchRequest) (kmsg.Response, error) {
	response := request.ResponseKind().(*kmsg.OffsetFetchResponse)
	series := groupSeries{session: s}
	if request.Version >= 8 {
		for _, group := range request.Groups {
			response.Groups = append(response.Groups, series.fetchOffsets(ctx, group, request.RequireStable))
		}
		return response, nil
	}

	// Earlier versions ask about one group, in fields of their own.
	group := kmsg.NewOffsetFetchRequestGroup()
	group.Group = request.Group
	if request.Topics != nil || request.Version < 2 {
		group.Topics = []kmsg.OffsetFetchRequestGroupTopic{}
	}
	for _, topic := range request.Topics {
		asked := kmsg.OffsetFetchRequestGroupTopic{Topic: topic.Topic, Partitions: topic.Partitions}
		group.Topics = append(group.Topics, asked)
	}
	fetched := series.fetchOffsets(ctx, group, request.RequireStable)
	response.ErrorCode = fetched.ErrorCode
	if fetched.ErrorCode != 0 {
		fetched.Topics = refusedOffsets(group.Topics, fetched.ErrorCode)
	}
	for _, topic := range fetched.Topics {
		answered := kmsg.OffsetFetchResponseTopic{Topic: topic.Topic}
		for _, p := range topic.Partitions {
			answered.Partitions = append(answered.Partitions, kmsg.OffsetFetchResponseTopicPartition(p))
		}
		response.Topics = append(response.Topics, answered)
	}
	return response, nil
}

func (g *groupSeries) fetchOffsets(
	ctx context.Context, group kmsg.OffsetFetchRequestGroup, stable bool,
) kmsg.OffsetFetchResponseGroup {
	fetch := &protoapi.FetchOffsetsRequest{
		Member: groupMemberOf(group.Group, emptyIfNull(group.MemberID), nil, group.MemberEpoch),
		All:    group.Topics == nil,
		Stable: stable,
	}
	for _, topic := range group.Topics {
		asked := protoapi.GroupPartitions{Log: logByName(topic.Topic), Partitions: topic.Partitions}
		fetch.Logs = append(fetch.Logs, asked)
	}

	var answer *protoapi.FetchOffsetsAnswer
	err := g.next(func() (err *core.Error) {
		answer, err = call[protoapi.FetchOffsetsAnswer](ctx, g.session, "coordinated.offsets", fetch)
		return err
	})
	fetched := kmsg.OffsetFetchResponseGroup{Group: group.Group, ErrorCode: aboutGroup.code(err)}
	if err != nil {
		return fetched
	}
	for i, offset := range answer.Offsets {
		if i == 0 || offset.Log != answer.Offsets[i-1].Log {
			next := kmsg.OffsetFetchResponseGroupTopic{Topic: core.UnescapeName(offset.Log)}
			fetched.Topics = append(fetched.Topics, next)
		}
		topic := &fetched.Topics[len(fetched.Topics)-1]
		topic.Partitions = append(topic.Partitions, kmsg.OffsetFetchResponseGroupTopicPartition{
			Partition:   int32(offset.Partition),
			Offset:      offset.Offset,
			LeaderEpoch: offset.LeaderEpoch,
			Metadata:    &answer.Offsets[i].Metadata,
			ErrorCode:   aboutGroupTopic.code(answer.Errs[i]),
		})
	}
	return fetched
}

// refusedOffsets puts a group's error on each partition, which is the only place that version 1 has for it.
func refusedOffsets(
	topics []kmsg.OffsetFetchRequestGroupTopic, code int16,
) (refused []kmsg.OffsetFetchResponseGroupTopic) {
	for _, topic := range topics {
		answered := kmsg.OffsetFetchResponseGroupTopic{Topic: topic.Topic}
		for _, partition := range topic.Partitions {
			answered.Partitions = append(answered.Partitions, kmsg.OffsetFetchResponseGroupTopicPartition{
				Partition: partition, Offset: -1, LeaderEpoch: -1, Metadata: new(""), ErrorCode: code,
			})
		}
		refused = append(refused, answered)
	}
	return refused
}

func (s *session) offsetDelete(ctx context.Context, request *kmsg.OffsetDeleteRequest) (kmsg.Response, error) {
	deletion := &protoapi.DeleteOffsetsRequest{Group: core.EscapeName(request.Group)}
	for _, topic := range request.Topics {
		each := protoapi.GroupPartitions{Log: logByName(topic.Topic)}
		for _, p := range topic.Partitions {
			each.Partitions = append(each.Partitions, p.Partition)
		}
		deletion.Logs = append(deletion.Logs, each)
	}

	response := request.ResponseKind().(*kmsg.OffsetDeleteResponse)
	outcomes, err := call[protoapi.Outcomes](ctx, s, "coordinated.delete_offsets", deletion)
	if err != nil {
		response.ErrorCode = aboutGroup.code(err)
		return response, nil
	}
	next := 0
	for _, topic := range request.Topics {
		answered := kmsg.OffsetDeleteResponseTopic{Topic: topic.Topic}
		for _, p := range topic.Partitions {
			answered.Partitions = append(answered.Partitions, kmsg.OffsetDeleteResponseTopicPartition{
				Partition: p.Partition, ErrorCode: aboutGroupTopic.code(outcomes.Errs[next]),
			})
			next++
		}
		response.Topics = append(response.Topics, answered)
	}
	return response, nil
}
