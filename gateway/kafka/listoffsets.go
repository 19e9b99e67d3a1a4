package kafka

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/internal/protoapi"
)

// findOffsets answers any number of queries. If a call fails, all queries from there on get its error.
func (s *session) findOffsets(
	ctx context.Context, queries []protoapi.OffsetQuery, uncommitted bool,
) (results []protoapi.FoundOffset) {
	for chunk := range slices.Chunk(queries, protoapi.QueriesPerRequest) {
		request := &protoapi.ListOffsetsRequest{Queries: chunk, Uncommitted: uncommitted}
		found, err := call[protoapi.FoundOffsets](ctx, s, "topics.offsets", request)
		if err != nil {
			return append(results, failedOffsets(len(queries)-len(results), err)...)
		}
		results = append(results, found.Results...)
	}
	return results
}

func failedOffsets(count int, err *core.Error) []protoapi.FoundOffset {
	return slices.Repeat([]protoapi.FoundOffset{{Offset: -1, Time: -1, Err: err}}, count)
}

func (s *session) listOffsets(ctx context.Context, request *kmsg.ListOffsetsRequest) (kmsg.Response, error) {
	const readUncommitted = 0
	type place struct {
		topic     string
		partition int32
	}
	// As in Kafka, a partition that is asked for twice is refused. That bounds the searches of one request.
	mentions := map[place]int{}
	for _, topic := range request.Topics {
		for _, p := range topic.Partitions {
			mentions[place{topic.Topic, p.Partition}]++
		}
	}
	refusal := func(topic string, p *kmsg.ListOffsetsRequestTopicPartition) int16 {
		switch {
		case mentions[place{topic, p.Partition}] > 1:
			return kerr.InvalidRequest.Code
		case p.Timestamp < protoapi.HighestTime:
			return kerr.UnsupportedVersion.Code
		}
		return 0
	}

	var queries []protoapi.OffsetQuery
	for _, topic := range request.Topics {
		query := protoapi.OffsetQuery{Log: logByName(topic.Topic)}
		for _, p := range topic.Partitions {
			if refusal(topic.Topic, &p) == 0 {
				query.Partition, query.Time = int(p.Partition), p.Timestamp
				queries = append(queries, query)
			}
		}
	}
	results := s.findOffsets(ctx, queries, request.IsolationLevel == readUncommitted)

	response := request.ResponseKind().(*kmsg.ListOffsetsResponse)
	for _, topic := range request.Topics {
		answered := kmsg.ListOffsetsResponseTopic{Topic: topic.Topic}
		for _, p := range topic.Partitions {
			partition := kmsg.NewListOffsetsResponseTopicPartition()
			partition.Partition = p.Partition
			partition.ErrorCode = refusal(topic.Topic, &p)
			if partition.ErrorCode == 0 {
				partition.ErrorCode = aboutTopic.code(results[0].Err)
				partition.Offset, partition.Timestamp = results[0].Offset, results[0].Time
				results = results[1:]
			}
			if partition.Offset >= 0 {
				partition.LeaderEpoch = leaderEpoch
			}
			answered.Partitions = append(answered.Partitions, partition)
		}
		response.Topics = append(response.Topics, answered)
	}
	return response, nil
}

// offsetForLeaderEpoch tells a consumer where an epoch ended, so that it can check its position. There is only one
// epoch, which ends where the partition does. A higher one, from an offset that was committed on another cluster, gets
// the same answer, so that the consumer keeps its position.
func (s *session) offsetForLeaderEpoch(
	ctx context.Context, request *kmsg.OffsetForLeaderEpochRequest,
) (kmsg.Response, error) {
	var queries []protoapi.OffsetQuery
	for _, topic := range request.Topics {
		query := protoapi.OffsetQuery{Log: logByName(topic.Topic), Time: protoapi.LatestOffset}
		for _, p := range topic.Partitions {
			query.Partition = int(p.Partition)
			queries = append(queries, query)
		}
	}
	results := s.findOffsets(ctx, queries, true)

	response := request.ResponseKind().(*kmsg.OffsetForLeaderEpochResponse)
	for _, topic := range request.Topics {
		answered := kmsg.OffsetForLeaderEpochResponseTopic{Topic: topic.Topic}
		for i, p := range topic.Partitions {
			partition := kmsg.NewOffsetForLeaderEpochResponseTopicPartition()
			partition.Partition = p.Partition
			partition.ErrorCode = aboutTopic.code(results[i].Err)
			if results[i].Err == nil && p.LeaderEpoch >= leaderEpoch {
				partition.LeaderEpoch, partition.EndOffset = leaderEpoch, results[i].Offset
			}
			answered.Partitions = append(answered.Partitions, partition)
		}
		results = results[len(topic.Partitions):]
		response.Topics = append(response.Topics, answered)
	}
	return response, nil
}

func (s *session) deleteRecords(ctx context.Context, request *kmsg.DeleteRecordsRequest) (kmsg.Response, error) {
	response := request.ResponseKind().(*kmsg.DeleteRecordsResponse)
	// Once a call has found no leader, the rest do not each wait for one.
	var passing *core.Error
	for _, topic := range request.Topics {
		answered := kmsg.DeleteRecordsResponseTopic{Topic: topic.Topic}
		for partitions := range slices.Chunk(topic.Partitions, protoapi.QueriesPerRequest) {
			results := failedOffsets(len(partitions), passing)
			if passing == nil {
				results = s.cutPartitions(ctx, topic.Topic, partitions)
			}
			for i, result := range results {
				if isPassing(result.Err) {
					passing = result.Err
				}
				answered.Partitions = append(answered.Partitions, kmsg.DeleteRecordsResponseTopicPartition{
					Partition: partitions[i].Partition, LowWatermark: result.Offset,
					ErrorCode: aboutTopic.code(result.Err),
				})
			}
		}
		response.Topics = append(response.Topics, answered)
	}
	return response, nil
}

func (s *session) cutPartitions(
	ctx context.Context, topic string, partitions []kmsg.DeleteRecordsRequestTopicPartition,
) []protoapi.FoundOffset {
	request := &protoapi.DeleteRecordsRequest{TopicChange: protoapi.TopicChange{Name: core.EscapeName(topic)}}
	for _, p := range partitions {
		request.Cuts = append(request.Cuts, protoapi.PartitionCut{Partition: int(p.Partition), Before: p.Offset})
	}
	found, err := call[protoapi.FoundOffsets](ctx, s, "topics.truncate", request)
	if err != nil {
		return failedOffsets(len(partitions), err)
	}
	return found.Results
}
