package kafka

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/gateway/kafka/internal/recordbatch"
	"github.com/tandem-mq/tandem/internal/memory"
	"github.com/tandem-mq/tandem/internal/protoapi"
)

// shareResponse builds a response that has each topic and each partition once.
type shareResponse struct {
	*kmsg.ShareFetchResponse
	// topics and places have the indexes of the topics, and of the partitions within theirs.
	topics map[[16]byte]int
	places map[sharePartition]int
}

// place finds or adds a partition. The pointer is good until the next call.
func (r *shareResponse) place(partition sharePartition) *kmsg.ShareFetchResponseTopicPartition {
	index, known := r.topics[partition.topic]
	if !known {
		index = len(r.Topics)
		r.topics[partition.topic] = index
		r.Topics = append(r.Topics, kmsg.ShareFetchResponseTopic{TopicID: partition.topic})
	}
	topic := &r.Topics[index]

	index, known = r.places[partition]
	if !known {
		index = len(topic.Partitions)
		r.places[partition] = index
		added := kmsg.ShareFetchResponseTopicPartition{Partition: partition.index, Records: []byte{}}
		added.CurrentLeader.LeaderID, added.CurrentLeader.LeaderEpoch = -1, -1
		topic.Partitions = append(topic.Partitions, added)
	}
	return &topic.Partitions[index]
}

// addOutcomes lists every partition of the request, and those of its session that have failed.
func (r *shareResponse) addOutcomes(
	request *kmsg.ShareFetchRequest, acks *shareAcks, answer *protoapi.ShareFetchAnswer,
) {
	var explain explainer
	failures := map[uint64]*core.Error{}
	for _, failure := range answer.Failures {
		failures[failure.Log] = failure.Err
		for _, index := range failure.Partitions {
			if failure.Log != unknownLogID {
				place := r.place(sharePartition{topicID(failure.Log), int32(index)})
				place.ErrorCode, place.ErrorMessage = fetchErrorCode(failure.Err), explain.messageOf(failure.Err)
			}
		}
	}
	for _, topic := range request.Topics {
		// The session knows all ids that are not this server's as one, so only the request can tell them apart.
		var err *core.Error
		if logByID(topic.TopicID).ID == unknownLogID {
			err = failures[unknownLogID]
		}
		for _, partition := range topic.Partitions {
			place := r.place(sharePartition{topic.TopicID, partition.Partition})
			if err != nil {
				place.ErrorCode, place.ErrorMessage = fetchErrorCode(err), explain.messageOf(err)
			}
		}
	}
	for i, partition := range acks.partitions {
		if err := answer.Errs[i]; err != nil {
			place := r.place(partition)
			place.AcknowledgeErrorCode, place.AcknowledgeErrorMessage = aboutTopic.code(err), explain.messageOf(err)
		}
	}
}

// encodeShared puts the messages in the response. Their copy is reserved as in encodeFetched.
func (s *session) encodeShared(
	ctx context.Context, r *shareResponse, answer *protoapi.ShareFetchAnswer, batchSize int64,
) error {
	size := 0
	eachSharePartition(answer, func(_ sharePartition, encoder recordbatch.Encoder, runs []api.Run) {
		size += encoder.Size(runs)
	})
	if size == 0 {
		return nil
	}
	messages := memory.HoldOf(ctx).Messages()
	encoding := messages.Beside(memory.Scans)
	if err := encoding.Await(ctx, bufferBytes(size)); err != nil {
		return err
	}
	defer encoding.Release()
	buffer := s.protocol.buffers.get(size)
	s.afterAnswer(func() { s.protocol.buffers.put(buffer) })
	defer messages.Set(cap(*buffer))

	encoded := *buffer
	eachSharePartition(answer, func(partition sharePartition, encoder recordbatch.Encoder, runs []api.Run) {
		start := len(encoded)
		encoded = encoder.Append(encoded, runs)
		place := r.place(partition)
		place.Records = encoded[start:]
		place.AcquiredRecords = acquiredRanges(runs, batchSize)
	})
	return nil
}

func eachSharePartition(answer *protoapi.ShareFetchAnswer, visit func(sharePartition, recordbatch.Encoder, []api.Run)) {
	for runs := answer.Runs; len(runs) > 0; {
		count := 1
		for count < len(runs) && runs[count].Partition == runs[0].Partition && runs[count].Source == runs[0].Source {
			count++
		}
		source := answer.Sources[runs[0].Source]
		partition := sharePartition{topicID(source.ID), int32(runs[0].Partition)}
		visit(partition, recordbatch.Encoder{UseAppendTime: source.UseAppendTime}, runs[:count])
		runs = runs[count:]
	}
}

// acquiredRanges lists the runs' offsets, in ranges that have one delivery count and, if batchSize is positive, at most
// that many offsets. A range never has a gap.
func acquiredRanges(runs []api.Run, batchSize int64) (ranges []kmsg.ShareFetchResponseTopicPartitionAcquiredRecord) {
	for _, run := range runs {
		for offset := run.First; offset < run.First+int64(run.Count); offset++ {
			if len(ranges) > 0 {
				last := &ranges[len(ranges)-1]
				isFull := offset-last.FirstOffset == batchSize
				if last.LastOffset == offset-1 && int(last.DeliveryCount) == run.Attempt && !isFull {
					last.LastOffset = offset
					continue
				}
			}
			ranges = append(ranges, kmsg.ShareFetchResponseTopicPartitionAcquiredRecord{
				FirstOffset: offset, LastOffset: offset, DeliveryCount: int16(run.Attempt),
			})
		}
	}
	return ranges
}
