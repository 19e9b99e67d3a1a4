package kafka

import (
	"context"
	"crypto/rand"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/internal/protoapi"
	"github.com/tandem-mq/tandem/internal/reason"
)

// aboutMetadata has the code on which every client keeps a topic and asks for it again.
var aboutMetadata = errorScope{kerr.TopicAuthorizationFailed, kerr.LeaderNotAvailable}

// About what a topic and a partition take in a response.
const (
	metadataTopicBytes     = 256
	metadataPartitionBytes = 112
)

func (s *session) metadata(ctx context.Context, request *kmsg.MetadataRequest) (kmsg.Response, error) {
	asked, _ := distinctEntries(request.Topics, metadataRef)
	var topics []protoapi.TopicInfo
	if request.Topics == nil || request.Version == 0 && len(request.Topics) == 0 {
		var err *core.Error
		topics, err = s.describeAllTopics(ctx, false)
		if err != nil {
			// The response has no place for this error, and an empty list would say that all topics are gone. A client
			// whose connection closes keeps what it knows, and asks another node.
			return nil, err
		}
	} else {
		topics = s.describeAsked(ctx, asked, request.AllowAutoTopicCreation || request.Version < 4)
	}
	widest := 0
	for i := range topics {
		widest = max(widest, topics[i].Partitions)
	}
	if err := reserveTopicResponse(ctx, metadataTopicBytes*len(topics)+metadataPartitionBytes*widest); err != nil {
		return nil, err
	}

	response := request.ResponseKind().(*kmsg.MetadataResponse)
	brokers, leader := s.brokers()
	for _, b := range brokers {
		listed := kmsg.MetadataResponseBroker{NodeID: b.id, Host: b.host, Port: b.port}
		response.Brokers = append(response.Brokers, listed)
	}
	response.ClusterID = new(s.clusterID())
	response.ControllerID = leader.id
	if request.IncludeClusterAuthorizedOperations {
		response.AuthorizedOperations = clusterOperations()
	}
	partitions := partitionMetadata(widest, brokers, leader)
	response.Topics = make([]kmsg.MetadataResponseTopic, len(topics))
	for i := range topics {
		response.Topics[i] = topicMetadata(&topics[i], partitions)
		if topics[i].Err != nil {
			nameAsAsked(&response.Topics[i], asked[i], request.Version)
		} else if request.IncludeTopicAuthorizedOperations {
			response.Topics[i].AuthorizedOperations = topicOperations(&topics[i])
		}
	}
	return response, nil
}

func metadataRef(topic kmsg.MetadataRequestTopic) protoapi.LogRef {
	if topic.TopicID != [16]byte{} || topic.Topic == nil {
		return logByID(topic.TopicID)
	}
	return logByName(*topic.Topic)
}

// describeAsked describes the topics of a request, and creates those that are missing if it may.
func (s *session) describeAsked(
	ctx context.Context, asked []kmsg.MetadataRequestTopic, wantsCreation bool,
) []protoapi.TopicInfo {
	logs := make([]protoapi.LogRef, len(asked))
	for i, topic := range asked {
		logs[i] = metadataRef(topic)
	}
	topics := s.describeTopics(ctx, protoapi.DescribeTopicsRequest{Logs: logs})

	var missing []*protoapi.TopicInfo
	for i := range topics {
		topic := &topics[i]
		if reason.Of(topic.Err) != reason.LogNotFound {
			continue
		}
		name := *asked[i].Topic
		if err := checkTopicName(name); err != nil {
			topic.Err = err
		} else if s.protocol.options.AutoCreate && topic.MayManage && isMadeOnUse(name, wantsCreation) {
			missing = append(missing, topic)
		}
	}
	s.autoCreate(ctx, missing[:min(len(missing), changesPerRequest)])
	return topics
}

// offsetsTopic is where Kafka keeps its groups. Clients take for granted that a broker with groups has it, so it is
// made for the first that asks for it by name. Nothing is written to it.
const offsetsTopic = "__consumer_offsets"

// isKafkasOwn reports whether Kafka keeps its own state in a topic of that name.
func isKafkasOwn(topic string) bool {
	return topic == offsetsTopic || topic == "__transaction_state" || topic == "__share_group_state"
}

// isMadeOnUse reports whether asking for a missing topic creates it.
func isMadeOnUse(topic string, wantsCreation bool) bool {
	return topic == offsetsTopic || wantsCreation && !isKafkasOwn(topic)
}

// autoCreate creates topics and fills in their descriptions. One that cannot be created stays unknown.
func (s *session) autoCreate(ctx context.Context, missing []*protoapi.TopicInfo) {
	changes := make([]topicChange, len(missing))
	for i, topic := range missing {
		changes[i].request = &protoapi.CreateTopicRequest{
			TopicChange: protoapi.TopicChange{Name: topic.Name}, Partitions: defaultPartitions, Nonce: rand.Text(),
		}
	}
	s.changeTopics(ctx, "topics.create", changes, time.Time{})
	for i, topic := range missing {
		switch change := changes[i]; {
		case change.err == nil:
			topic.ID, topic.Partitions, topic.Err = change.topic.ID, change.topic.Partitions, nil
		case isPassing(change.err):
			topic.Err = change.err
		case reason.Of(change.err) == reason.LogExists:
			topic.Err = core.Errorf(core.Busy, "another client has just created the topic; ask again")
		}
	}
}

// partitionMetadata describes that many partitions. They are alike in every topic, so all topics share the result.
// The leader is the first replica, so that no tool finds a leader out of its place.
func partitionMetadata(count int, brokers []broker, leader broker) []kmsg.MetadataResponseTopicPartition {
	replicas := []int32{leader.id}
	for _, b := range brokers {
		if b.id != leader.id {
			replicas = append(replicas, b.id)
		}
	}
	partitions := make([]kmsg.MetadataResponseTopicPartition, count)
	for i := range partitions {
		partitions[i] = kmsg.MetadataResponseTopicPartition{
			Partition: int32(i), Leader: leader.id, LeaderEpoch: leaderEpoch, Replicas: replicas, ISR: replicas,
		}
	}
	return partitions
}

func topicMetadata(
	info *protoapi.TopicInfo, partitions []kmsg.MetadataResponseTopicPartition,
) kmsg.MetadataResponseTopic {
	topic := kmsg.NewMetadataResponseTopic()
	topic.ErrorCode = aboutMetadata.code(info.Err)
	if info.Err == nil {
		topic.Topic = new(core.UnescapeName(info.Name))
		topic.TopicID = topicID(info.ID)
		topic.IsInternal = isKafkasOwn(info.Name)
		topic.Partitions = partitions[:info.Partitions]
	}
	return topic
}

// nameAsAsked identifies a topic that has an error. Only the last version allows it to have no name.
func nameAsAsked(topic *kmsg.MetadataResponseTopic, asked kmsg.MetadataRequestTopic, version int16) {
	topic.Topic = asked.Topic
	topic.TopicID = asked.TopicID
	if topic.Topic == nil && version < 12 {
		topic.Topic = new("")
	}
}

func operationBits(operations ...kmsg.ACLOperation) (bits int32) {
	for _, operation := range operations {
		bits |= 1 << operation
	}
	return bits
}

// clusterOperations is the same for every token, since nothing about the cluster can be changed through Kafka.
func clusterOperations() int32 {
	return operationBits(kmsg.ACLOperationDescribe, kmsg.ACLOperationDescribeConfigs, kmsg.ACLOperationIdempotentWrite)
}

func topicOperations(topic *protoapi.TopicInfo) int32 {
	bits := operationBits(kmsg.ACLOperationDescribe, kmsg.ACLOperationDescribeConfigs)
	if topic.MayPublish {
		bits |= operationBits(kmsg.ACLOperationWrite)
	}
	if topic.MayConsume {
		bits |= operationBits(kmsg.ACLOperationRead)
	}
	if topic.MayManage {
		bits |= operationBits(
			kmsg.ACLOperationCreate, kmsg.ACLOperationDelete, kmsg.ACLOperationAlter, kmsg.ACLOperationAlterConfigs)
	}
	return bits
}
