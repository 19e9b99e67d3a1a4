package kafka

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/internal/protoapi"
	"github.com/tandem-mq/tandem/internal/reason"
)

// The first versions of Fetch that have these.
const (
	fetchZstd     = 10
	fetchTopicIDs = 13
)

// fetchedPartition identifies a partition from one Fetch to the next.
type fetchedPartition struct {
	log   protoapi.LogRef
	index int
}

// fetchPlan is a Fetch request as an operation, and the response that its answer goes into.
type fetchPlan struct {
	request  *kmsg.FetchRequest
	response *kmsg.FetchResponse
	fetch    protoapi.FetchRequest
	// places has, for each partition of fetch, its index in its topic's part of the response. A topic has the same
	// index there as its log has in fetch.
	places []int
}

func (s *session) fetch(ctx context.Context, request *kmsg.FetchRequest) (kmsg.Response, error) {
	response := request.ResponseKind().(*kmsg.FetchResponse)
	// The response's session id stays 0, which declines a session. So only a full fetch can be valid.
	const opensSession, withoutSession = 0, -1
	if request.SessionEpoch != opensSession && request.SessionEpoch != withoutSession {
		response.ErrorCode = kerr.FetchSessionIDNotFound.Code
		return response, nil
	}

	plan := planFetch(request, response, s.fetchTurn)
	plan.fetch.Wait = min(plan.fetch.Wait, api.Duration(s.longestWait()))
	answer, err := call[protoapi.FetchAnswer](ctx, s, "logs.fetch", &plan.fetch)
	if err != nil {
		for i := range plan.places {
			plan.place(i).ErrorCode = fetchErrorCode(err)
		}
		return response, nil
	}

	s.fetchTurn = fetchedPartition{}
	if answer.Turn > 0 {
		next := plan.fetch.Partitions[answer.Turn]
		s.fetchTurn = fetchedPartition{plan.fetch.Logs[next.Log], next.Partition}
	}
	return response, s.encodeFetched(ctx, plan, answer)
}

// longestWait is how long a fetch may wait. It keeps its request's memory meanwhile, and so do the requests behind it.
// While that is short, it therefore waits no longer than clients ask for by default.
func (s *session) longestWait() time.Duration {
	const usualWait = 500 * time.Millisecond
	limits := s.gateway.Limits()
	if s.gateway.Load.Requests.Used() > int64(limits.InFlightBytes/4) {
		return min(limits.Wait, usualWait)
	}
	return limits.Wait
}

// planFetch lists each topic and each partition once, however often the request does. The fetch begins at turn, if it
// has that partition.
func planFetch(request *kmsg.FetchRequest, response *kmsg.FetchResponse, turn fetchedPartition) *fetchPlan {
	plan := &fetchPlan{request: request, response: response, fetch: protoapi.FetchRequest{
		MinBytes: int(request.MinBytes),
		MaxBytes: int(request.MaxBytes),
		Wait:     api.Duration(time.Duration(max(0, request.MaxWaitMillis)) * time.Millisecond),
	}}
	type topicKey struct {
		name string
		id   [16]byte
	}
	topics := map[topicKey]int{}
	seen := map[[2]int32]bool{}
	for _, topic := range request.Topics {
		index, known := topics[topicKey{topic.Topic, topic.TopicID}]
		if !known {
			index = plan.addTopic(topic)
			topics[topicKey{topic.Topic, topic.TopicID}] = index
		}
		for _, partition := range topic.Partitions {
			if key := [2]int32{int32(index), partition.Partition}; !seen[key] {
				seen[key] = true
				plan.addPartition(index, partition, turn)
			}
		}
	}
	return plan
}

func (p *fetchPlan) addTopic(topic kmsg.FetchRequestTopic) (index int) {
	if p.request.Version >= fetchTopicIDs {
		p.fetch.Logs = append(p.fetch.Logs, logByID(topic.TopicID))
	} else {
		p.fetch.Logs = append(p.fetch.Logs, logByName(topic.Topic))
	}
	p.response.Topics = append(p.response.Topics, kmsg.FetchResponseTopic{
		Topic:      topic.Topic,
		TopicID:    topic.TopicID,
		Partitions: make([]kmsg.FetchResponseTopicPartition, 0, len(topic.Partitions)),
	})
	return len(p.fetch.Logs) - 1
}

func (p *fetchPlan) addPartition(topic int, wanted kmsg.FetchRequestTopicPartition, turn fetchedPartition) {
	place := kmsg.NewFetchResponseTopicPartition()
	place.Partition = wanted.Partition
	place.HighWatermark = -1
	place.RecordBatches = []byte{} // librdkafka cannot read null
	place.ErrorCode = fetchEpochCode(wanted.CurrentLeaderEpoch)
	answered := &p.response.Topics[topic]
	answered.Partitions = append(answered.Partitions, place)
	if place.ErrorCode != 0 {
		p.fetch.Wait = 0
		return
	}

	if turn == (fetchedPartition{p.fetch.Logs[topic], int(wanted.Partition)}) {
		p.fetch.Turn = len(p.places)
	}
	p.places = append(p.places, len(answered.Partitions)-1)
	p.fetch.Partitions = append(p.fetch.Partitions, protoapi.FetchPartition{
		Log:       topic,
		Partition: int(wanted.Partition),
		Offset:    wanted.FetchOffset,
		MaxBytes:  int(wanted.PartitionMaxBytes),
	})
}

// place returns the part of the response for the operation's partition with that index.
func (p *fetchPlan) place(i int) *kmsg.FetchResponseTopicPartition {
	return &p.response.Topics[p.fetch.Partitions[i].Log].Partitions[p.places[i]]
}

// fetchEpochCode checks the leader's epoch that a client believes in, which is -1 if it knows none.
func fetchEpochCode(epoch int32) int16 {
	switch {
	case epoch == -1 || epoch == leaderEpoch:
		return 0
	case epoch > leaderEpoch:
		return kerr.UnknownLeaderEpoch.Code
	}
	return kerr.FencedLeaderEpoch.Code
}

func fetchErrorCode(err *core.Error) int16 {
	switch {
	case err.Kind == core.Damaged:
		// Consumers report this one to their program. They would retry a storage error for ever, in silence.
		return kerr.CorruptMessage.Code
	case reason.Of(err) == reason.InvalidName:
		return kerr.UnknownTopicOrPartition.Code
	}
	return aboutTopic.code(err)
}
