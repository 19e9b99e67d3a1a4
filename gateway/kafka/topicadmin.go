package kafka

import (
	"cmp"
	"context"
	"crypto/rand"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/internal/protoapi"
	"github.com/tandem-mq/tandem/internal/reason"
)

// defaultPartitions is what a topic gets if its creator leaves the choice to the server.
const defaultPartitions = 1

// brokersChoice is the partition count or replication factor that asks for the default.
const brokersChoice = -1

func (s *session) createTopics(ctx context.Context, request *kmsg.CreateTopicsRequest) (kmsg.Response, error) {
	asked, errs := distinctEntries(request.Topics, func(t kmsg.CreateTopicsRequestTopic) string { return t.Topic })
	changes := make([]topicChange, len(asked))
	for i := range asked {
		changes[i].err = errs[i]
		if errs[i] == nil {
			changes[i].request, changes[i].err = s.creationOf(&asked[i], request.ValidateOnly)
		}
	}
	s.changeTopics(ctx, "topics.create", changes, resendDeadline(request.TimeoutMillis))
	if err := reserveTopicResponse(ctx, min(len(asked), changesPerRequest)*topicConfigsBytes); err != nil {
		return nil, err
	}

	brokers, _ := s.brokers()
	response := request.ResponseKind().(*kmsg.CreateTopicsResponse)
	for i, change := range changes {
		topic := kmsg.NewCreateTopicsResponseTopic()
		topic.Topic = asked[i].Topic
		topic.ErrorCode, topic.ErrorMessage = aboutAdmin.code(change.err), messageOf(change.err)
		// Java's client fails on null.
		topic.Configs = []kmsg.CreateTopicsResponseTopicConfig{}
		if change.err == nil {
			topic.ReplicationFactor = int16(len(brokers))
			s.describeCreated(&topic, change.topic)
		}
		response.Topics = append(response.Topics, topic)
	}
	return response, nil
}

func (s *session) describeCreated(topic *kmsg.CreateTopicsResponseTopic, created *protoapi.TopicInfo) {
	topic.NumPartitions = int32(created.Partitions)
	if created.ID != 0 {
		topic.TopicID = topicID(created.ID)
	}
	for _, config := range s.topicConfigs(created.Configs) {
		topic.Configs = append(topic.Configs, kmsg.CreateTopicsResponseTopicConfig{
			Name: config.Name, Value: config.Value, Source: int8(config.Source),
		})
	}
}

// creationOf checks all that needs no look at the store.
func (s *session) creationOf(
	topic *kmsg.CreateTopicsRequestTopic, dryRun bool,
) (*protoapi.CreateTopicRequest, *core.Error) {
	partitions, err := partitionsAskedFor(topic)
	if err := cmp.Or(checkTopicName(topic.Topic), err, s.checkPartitionCount(partitions)); err != nil {
		return nil, err
	}
	request := &protoapi.CreateTopicRequest{
		TopicChange: protoapi.TopicChange{Name: core.EscapeName(topic.Topic), DryRun: dryRun},
		Partitions:  partitions,
		Nonce:       rand.Text(),
	}
	for _, config := range topic.Configs {
		if config.Value == nil {
			return nil, reason.InvalidSetting.For(errNullConfig(config.Name))
		}
		request.Configs = append(request.Configs, protoapi.ConfigChange{Name: config.Name, Value: *config.Value})
	}
	return request, checkConfigChanges(request.Configs)
}

// partitionsAskedFor takes any replication factor and any brokers, since every node has every partition.
func partitionsAskedFor(topic *kmsg.CreateTopicsRequestTopic) (int, *core.Error) {
	count := len(topic.ReplicaAssignment)
	switch {
	case count > 0 && (topic.NumPartitions != brokersChoice || topic.ReplicationFactor != brokersChoice):
		return 0, core.Errorf(core.Invalid,
			"replicas are assigned, so give -1 as both the number of partitions and the replication factor")
	case topic.ReplicationFactor == 0 || topic.ReplicationFactor < brokersChoice:
		return 0, reason.InvalidReplication.Errorf(core.Invalid,
			"the replication factor is %d; give 1 or more, or -1 for the default", topic.ReplicationFactor)
	case count == 0 && topic.NumPartitions == brokersChoice:
		return defaultPartitions, nil
	case count == 0:
		return int(topic.NumPartitions), nil
	}

	assigned := make([]bool, count)
	for _, assignment := range topic.ReplicaAssignment {
		if assignment.Partition < 0 || int(assignment.Partition) >= count || assigned[assignment.Partition] {
			return 0, reason.InvalidAssignment.Errorf(core.Invalid,
				"partition %d is out of place; assign each of the partitions 0 to %d once",
				assignment.Partition, count-1)
		}
		assigned[assignment.Partition] = true
		if err := checkReplicas(assignment.Replicas); err != nil {
			return 0, err
		}
	}
	return count, nil
}

func checkReplicas(replicas []int32) *core.Error {
	distinct := slices.Compact(slices.Sorted(slices.Values(replicas)))
	if len(replicas) == 0 || len(distinct) < len(replicas) || distinct[0] < 0 {
		return reason.InvalidAssignment.Errorf(core.Invalid,
			"a partition's replicas are missing, negative or repeated; give the ids of one or more brokers")
	}
	return nil
}

func (s *session) checkPartitionCount(count int) *core.Error {
	if most := s.gateway.Limits().Partitions; count < 1 || count > most {
		return reason.InvalidPartitions.Errorf(core.Invalid,
			"a topic cannot have %d partitions; ask for 1 to %d, or raise --max-partitions", count, most)
	}
	return nil
}

// deleteTopics looks each topic up first, and then deletes it by its id. An attempt that is repeated can thus neither
// delete a newer topic of the same name, nor report that the one that it has deleted is unknown.
func (s *session) deleteTopics(ctx context.Context, request *kmsg.DeleteTopicsRequest) (kmsg.Response, error) {
	all := request.Topics
	for _, name := range request.TopicNames {
		all = append(all, kmsg.DeleteTopicsRequestTopic{Topic: &name})
	}
	asked, errs := distinctEntries(all, deletionRef)
	logs := make([]protoapi.LogRef, len(asked))
	for i, topic := range asked {
		logs[i] = deletionRef(topic)
		if (topic.Topic == nil) == (topic.TopicID == [16]byte{}) {
			errs[i] = core.Errorf(core.Invalid, "a topic is given by its name or by its id; give exactly one")
		}
	}

	deadline := resendDeadline(request.TimeoutMillis)
	found := s.resolveTopics(ctx, logs, deadline)
	changes := make([]topicChange, len(asked))
	for i, topic := range found {
		changes[i].err = cmp.Or(errs[i], topic.Err)
		changes[i].request = &protoapi.DeleteTopicRequest{
			TopicChange: protoapi.TopicChange{Name: topic.Name}, ID: topic.ID,
		}
	}
	s.changeTopics(ctx, "topics.delete", changes, deadline)

	response := request.ResponseKind().(*kmsg.DeleteTopicsResponse)
	for i, change := range changes {
		topic := kmsg.DeleteTopicsResponseTopic{Topic: asked[i].Topic, TopicID: asked[i].TopicID}
		if found[i].Err == nil {
			topic.Topic, topic.TopicID = new(core.UnescapeName(found[i].Name)), topicID(found[i].ID)
		}
		if isGone := found[i].Err == nil && reason.Of(change.err) == reason.LogIDNotFound; !isGone {
			topic.ErrorCode, topic.ErrorMessage = aboutAdmin.code(change.err), messageOf(change.err)
		}
		response.Topics = append(response.Topics, topic)
	}
	return response, nil
}

func deletionRef(topic kmsg.DeleteTopicsRequestTopic) protoapi.LogRef {
	if topic.Topic == nil {
		return logByID(topic.TopicID)
	}
	return logByName(*topic.Topic)
}

// createPartitions compares the counts first, so that an attempt that is repeated does not fail on its own work.
func (s *session) createPartitions(ctx context.Context, request *kmsg.CreatePartitionsRequest) (kmsg.Response, error) {
	asked, errs := distinctEntries(request.Topics, func(t kmsg.CreatePartitionsRequestTopic) string { return t.Topic })
	logs := make([]protoapi.LogRef, len(asked))
	for i, topic := range asked {
		logs[i] = logByName(topic.Topic)
	}

	deadline := resendDeadline(request.TimeoutMillis)
	changes := make([]topicChange, len(asked))
	for i, topic := range s.resolveTopics(ctx, logs, deadline) {
		changes[i].err = cmp.Or(errs[i], topic.Err, s.checkGrowth(&asked[i], topic.Partitions))
		changes[i].request = &protoapi.GrowTopicRequest{
			TopicChange: protoapi.TopicChange{Name: topic.Name, DryRun: request.ValidateOnly},
			ID:          topic.ID,
			Partitions:  int(asked[i].Count),
		}
	}
	s.changeTopics(ctx, "topics.grow", changes, deadline)

	response := request.ResponseKind().(*kmsg.CreatePartitionsResponse)
	for i, change := range changes {
		response.Topics = append(response.Topics, kmsg.CreatePartitionsResponseTopic{
			Topic: asked[i].Topic, ErrorCode: aboutAdmin.code(change.err), ErrorMessage: messageOf(change.err),
		})
	}
	return response, nil
}

func (s *session) checkGrowth(topic *kmsg.CreatePartitionsRequestTopic, current int) *core.Error {
	added := int(topic.Count) - current
	if added <= 0 {
		return reason.InvalidPartitions.Errorf(core.Invalid,
			"the topic has %d partitions already, and can only grow; ask for more than that", current)
	}
	if len(topic.Assignment) > 0 && len(topic.Assignment) != added {
		return reason.InvalidAssignment.Errorf(core.Invalid,
			"%d partitions are added, and %d are assigned; assign all of them or none", added, len(topic.Assignment))
	}
	for _, assignment := range topic.Assignment {
		if err := checkReplicas(assignment.Replicas); err != nil {
			return err
		}
	}
	return s.checkPartitionCount(int(topic.Count))
}
