package kafka

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/internal/protoapi"
)

func (s *session) describeShareGroupOffsets(
	ctx context.Context, request *kmsg.DescribeShareGroupOffsetsRequest,
) (kmsg.Response, error) {
	if err := checkShareCount(len(request.Groups)); err != nil {
		return nil, err
	}
	response := request.ResponseKind().(*kmsg.DescribeShareGroupOffsetsResponse)
	report := &shareReport{ctx: ctx}
	var explain explainer
	for _, group := range request.Groups {
		which := &protoapi.ShareOffsetsRequest{Group: core.EscapeName(group.GroupID), All: group.Topics == nil}
		asked := 0
		for _, topic := range group.Topics {
			which.Logs = append(which.Logs, core.EscapeName(topic.Topic))
			asked += len(topic.Partitions)
		}
		size := func(offsets *protoapi.ShareOffsets) int { return shareOffsetsBytes(offsets, asked) }
		offsets, err := askAboutShare(report, s, "shares.offsets", which, size)

		described := kmsg.DescribeShareGroupOffsetsResponseGroup{GroupID: group.GroupID}
		described.ErrorCode, described.ErrorMessage = aboutShare.code(err), messageOf(err)
		var numbers partitionNumbers
		for i := 0; err == nil && i < len(offsets.Logs); i++ {
			log := &offsets.Logs[i]
			partitions := numbers.below(len(log.Starts))
			if !which.All {
				partitions = group.Topics[i].Partitions
			}
			described.Topics = append(described.Topics, describeShareOffsets(log, partitions, &explain))
		}
		response.Groups = append(response.Groups, described)
	}
	return response, nil
}

// shareOffsetsBytes is at least what the partitions take in a response, whether all or some were asked for.
func shareOffsetsBytes(offsets *protoapi.ShareOffsets, asked int) int {
	const partitionBytes = 96
	for _, log := range offsets.Logs {
		asked += len(log.Starts)
	}
	return asked * partitionBytes
}

// shareTopicID is zero for a topic that was not found.
func shareTopicID(log *protoapi.SharedLogOffsets) (id [16]byte) {
	if log.ID != 0 {
		id = topicID(log.ID)
	}
	return id
}

func describeShareOffsets(
	log *protoapi.SharedLogOffsets, partitions []int32, explain *explainer,
) kmsg.DescribeShareGroupOffsetsResponseGroupTopic {
	topic := kmsg.DescribeShareGroupOffsetsResponseGroupTopic{Topic: core.UnescapeName(log.Name)}
	topic.TopicID = shareTopicID(log)
	for _, index := range partitions {
		partition := kmsg.DescribeShareGroupOffsetsResponseGroupTopicPartition{
			Partition: index, StartOffset: -1, Lag: -1, LeaderEpoch: leaderEpoch,
		}
		// As with a consumer group, a partition that does not exist only has no offset.
		if log.Err != nil && log.Err.Kind != core.NotFound {
			partition.ErrorCode, partition.ErrorMessage = aboutShare.code(log.Err), explain.messageOf(log.Err)
		}
		if 0 <= index && int(index) < len(log.Starts) {
			partition.StartOffset, partition.Lag = log.Starts[index], log.Lags[index]
		}
		topic.Partitions = append(topic.Partitions, partition)
	}
	return topic
}

func (s *session) alterShareGroupOffsets(
	ctx context.Context, request *kmsg.AlterShareGroupOffsetsRequest,
) (kmsg.Response, error) {
	seeks := &protoapi.ShareSeekRequest{Group: core.EscapeName(request.GroupID)}
	for _, topic := range request.Topics {
		seek := protoapi.ShareSeek{Log: core.EscapeName(topic.Topic)}
		for _, partition := range topic.Partitions {
			seek.Partitions = append(seek.Partitions, int(partition.Partition))
			seek.Offsets = append(seek.Offsets, partition.StartOffset)
		}
		seeks.Logs = append(seeks.Logs, seek)
	}

	response := request.ResponseKind().(*kmsg.AlterShareGroupOffsetsResponse)
	answer, err := call[protoapi.ShareOffsets](ctx, s, "shares.seek", seeks)
	if err != nil {
		response.ErrorCode, response.ErrorMessage = aboutShare.code(err), messageOf(err)
		return response, nil
	}
	var explain explainer
	for i, asked := range request.Topics {
		log := &answer.Logs[i]
		topic := kmsg.AlterShareGroupOffsetsResponseTopic{Topic: asked.Topic, TopicID: shareTopicID(log)}
		for n, partition := range asked.Partitions {
			err := log.Err
			if err == nil {
				err = log.Errs[n]
			}
			topic.Partitions = append(topic.Partitions, kmsg.AlterShareGroupOffsetsResponseTopicPartition{
				Partition: partition.Partition, ErrorCode: aboutShare.code(err), ErrorMessage: explain.messageOf(err),
			})
		}
		response.Topics = append(response.Topics, topic)
	}
	return response, nil
}

func (s *session) deleteShareGroupOffsets(
	ctx context.Context, request *kmsg.DeleteShareGroupOffsetsRequest,
) (kmsg.Response, error) {
	which := &protoapi.ShareOffsetsRequest{Group: core.EscapeName(request.GroupID)}
	for _, topic := range request.Topics {
		which.Logs = append(which.Logs, core.EscapeName(topic.Topic))
	}

	response := request.ResponseKind().(*kmsg.DeleteShareGroupOffsetsResponse)
	answer, err := call[protoapi.ShareOffsets](ctx, s, "shares.delete_offsets", which)
	if err != nil {
		response.ErrorCode, response.ErrorMessage = aboutShare.code(err), messageOf(err)
		return response, nil
	}
	for i, asked := range request.Topics {
		log := &answer.Logs[i]
		response.Topics = append(response.Topics, kmsg.DeleteShareGroupOffsetsResponseTopic{
			Topic: asked.Topic, TopicID: shareTopicID(log),
			ErrorCode: aboutShare.code(log.Err), ErrorMessage: messageOf(log.Err),
		})
	}
	return response, nil
}
