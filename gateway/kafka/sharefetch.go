package kafka

import (
	"context"
	"crypto/rand"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/gateway/kafka/internal/recordbatch"
	"github.com/tandem-mq/tandem/internal/protoapi"
)

// sharePartition is a partition as a share consumer's requests name it.
type sharePartition struct {
	topic [16]byte
	index int32
}

// shareAcks collects the acknowledgements of either request, and remembers where each belongs in the response.
type shareAcks struct {
	protoapi.ShareAckRequest
	partitions []sharePartition
}

func newShareAcks(group, member *string, epoch int32, isRenewal bool) *shareAcks {
	acks := &shareAcks{}
	acks.Session.Epoch = epoch
	acks.MayRenew = isRenewal
	if group != nil && member != nil {
		acks.Session.Group, acks.Session.Member = core.EscapeName(*group), *member
	}
	return acks
}

func (a *shareAcks) addPartition(topic [16]byte, index int32) {
	a.Acks = append(a.Acks, protoapi.ShareAcks{Log: logByID(topic).ID, Partition: int(index)})
	a.partitions = append(a.partitions, sharePartition{topic, index})
}

// addRange adds to the last partition. Kafka's types of acknowledgement have the numbers of the verdicts.
func (a *shareAcks) addRange(first, last int64, types []int8) {
	verdicts := make([]protoapi.Verdict, len(types))
	for i, each := range types {
		verdicts[i] = protoapi.Verdict(each)
	}
	partition := &a.Acks[len(a.Acks)-1]
	partition.Ranges = append(partition.Ranges, protoapi.VerdictRange{First: first, Last: last, Verdicts: verdicts})
}

// explainer gives a response the messages of only its first errors. Each is far longer than what the request spent on
// naming its partition.
type explainer struct{ given int }

func (e *explainer) messageOf(err *core.Error) *string {
	const most = 32
	if err == nil || e.given == most {
		return nil
	}
	e.given++
	return messageOf(err)
}

func (s *session) shareAcknowledge(ctx context.Context, request *kmsg.ShareAcknowledgeRequest) (kmsg.Response, error) {
	acks := newShareAcks(request.GroupID, request.MemberID, request.ShareSessionEpoch, request.IsRenewAck)
	for _, topic := range request.Topics {
		for _, partition := range topic.Partitions {
			acks.addPartition(topic.TopicID, partition.Partition)
			for _, batch := range partition.AcknowledgementBatches {
				acks.addRange(batch.FirstOffset, batch.LastOffset, batch.AcknowledgeTypes)
			}
		}
	}

	response := request.ResponseKind().(*kmsg.ShareAcknowledgeResponse)
	answer, err := call[protoapi.ShareAckAnswer](ctx, s, "shares.acknowledge", &acks.ShareAckRequest)
	if err != nil {
		response.ErrorCode, response.ErrorMessage = aboutTopic.code(err), messageOf(err)
		return response, nil
	}
	response.AcquisitionLockTimeoutMillis = shareMillis(answer.Lease)
	var explain explainer
	for i, partition := range acks.partitions {
		if i == 0 || partition.topic != acks.partitions[i-1].topic {
			response.Topics = append(response.Topics, kmsg.ShareAcknowledgeResponseTopic{TopicID: partition.topic})
		}
		answered := kmsg.ShareAcknowledgeResponseTopicPartition{Partition: partition.index}
		answered.ErrorCode, answered.ErrorMessage = aboutTopic.code(answer.Errs[i]), explain.messageOf(answer.Errs[i])
		answered.CurrentLeader.LeaderID, answered.CurrentLeader.LeaderEpoch = -1, -1
		topic := &response.Topics[len(response.Topics)-1]
		topic.Partitions = append(topic.Partitions, answered)
	}
	return response, nil
}

// connectionID returns the id by which the leader knows this connection's share sessions. They end with it.
func (s *session) connectionID() string {
	if s.shareConnection != "" {
		return s.shareConnection
	}
	s.shareConnection = rand.Text()
	s.onEnd(func() {
		const patience = 2 * time.Second
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		defer cancel()
		ended := &protoapi.ShareDisconnectRequest{Connection: s.shareConnection}
		started := s.gateway.Find("shares.disconnect").Start(s.caller, ended)
		_, _ = started.Finish(ctx) // if it fails, the locks run out by themselves
	})
	return s.shareConnection
}

func (s *session) shareFetch(ctx context.Context, request *kmsg.ShareFetchRequest) (kmsg.Response, error) {
	fetch := &protoapi.ShareFetchRequest{Connection: s.connectionID()}
	// Both modes of acquiring allow an answer to end at exactly MaxRecords. A renewal never fetches.
	if request.MaxRecords > 0 && !request.IsRenewAck {
		fetch.Max = int(request.MaxRecords)
		fetch.MaxBytes = api.Size(max(1, request.MaxBytes))
		fetch.Wait = api.Duration(time.Duration(max(0, request.MaxWaitMillis)) * time.Millisecond)
	}
	acks := newShareAcks(request.GroupID, request.MemberID, request.ShareSessionEpoch, request.IsRenewAck)
	for _, topic := range request.Topics {
		added := protoapi.SharePartitions{Log: logByID(topic.TopicID).ID}
		for _, partition := range topic.Partitions {
			added.Partitions = append(added.Partitions, int(partition.Partition))
			if len(partition.AcknowledgementBatches) > 0 {
				acks.addPartition(topic.TopicID, partition.Partition)
			}
			for _, batch := range partition.AcknowledgementBatches {
				acks.addRange(batch.FirstOffset, batch.LastOffset, batch.AcknowledgeTypes)
			}
		}
		fetch.Added = append(fetch.Added, added)
	}
	for _, topic := range request.ForgottenTopicsData {
		forgotten := protoapi.SharePartitions{Log: logByID(topic.TopicID).ID}
		for _, partition := range topic.Partitions {
			forgotten.Partitions = append(forgotten.Partitions, int(partition))
		}
		fetch.Forgotten = append(fetch.Forgotten, forgotten)
	}
	fetch.ShareAckRequest = acks.ShareAckRequest

	response := request.ResponseKind().(*kmsg.ShareFetchResponse)
	answer, err := call[protoapi.ShareFetchAnswer](ctx, s, "shares.fetch", fetch)
	if err != nil {
		response.ErrorCode, response.ErrorMessage = aboutTopic.code(err), messageOf(err)
		return response, nil
	}
	response.AcquisitionLockTimeoutMillis = shareMillis(answer.Lease)
	out := shareResponse{ShareFetchResponse: response, topics: map[[16]byte]int{}, places: map[sharePartition]int{}}
	out.addOutcomes(request, acks, answer)
	size := 0
	eachSharePartition(answer, func(_ sharePartition, encoder recordbatch.Encoder, runs []api.Run) {
		size += encoder.Size(runs)
	})
	respond := func(encoded []byte) { out.addRecords(answer, int64(request.BatchSize), encoded) }
	return response, s.encodeFetched(ctx, size, respond)
}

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

// addRecords puts the messages in the response. Their batches go in encoded, which is empty.
func (r *shareResponse) addRecords(answer *protoapi.ShareFetchAnswer, batchSize int64, encoded []byte) {
	eachSharePartition(answer, func(partition sharePartition, encoder recordbatch.Encoder, runs []api.Run) {
		start := len(encoded)
		encoded = encoder.Append(encoded, runs)
		place := r.place(partition)
		place.Records = encoded[start:]
		place.AcquiredRecords = acquiredRanges(runs, batchSize)
	})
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
