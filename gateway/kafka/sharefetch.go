package kafka

import (
	"context"
	"crypto/rand"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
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
		// The server asks in its own name, since the connection may have ended because its token was revoked.
		started := s.gateway.Find("shares.disconnect").Start(s.gateway.Tokens.Admin(), ended)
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
	return response, s.encodeShared(ctx, &out, answer, int64(request.BatchSize))
}
