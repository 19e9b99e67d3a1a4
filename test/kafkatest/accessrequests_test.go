package kafkatest

import "github.com/twmb/franz-go/pkg/kmsg"

// This file builds the requests of the tests of access. Each is about partition 0.

func metadataOf(topic string, creates bool) *kmsg.MetadataRequest {
	return &kmsg.MetadataRequest{
		Version: 12, AllowAutoTopicCreation: creates, Topics: []kmsg.MetadataRequestTopic{{Topic: &topic}},
	}
}

func (s *scene) fetch(version int16) *kmsg.FetchRequest {
	request := wireFetch(s.topic, 0)
	request.Version = version
	request.Topics[0].TopicID = s.id
	return request
}

func (s *scene) listOffsets(timestamp int64) *kmsg.ListOffsetsRequest {
	return &kmsg.ListOffsetsRequest{Version: 7, ReplicaID: -1, Topics: []kmsg.ListOffsetsRequestTopic{
		{Topic: s.topic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{{Timestamp: timestamp}}},
	}}
}

func (s *scene) epochEnd() kmsg.Request {
	return &kmsg.OffsetForLeaderEpochRequest{Version: 4, Topics: []kmsg.OffsetForLeaderEpochRequestTopic{
		{Topic: s.topic, Partitions: []kmsg.OffsetForLeaderEpochRequestTopicPartition{{}}},
	}}
}

func deletionOf(topic kmsg.DeleteTopicsRequestTopic) kmsg.Request {
	return &kmsg.DeleteTopicsRequest{Version: 6, TimeoutMillis: 60_000, Topics: []kmsg.DeleteTopicsRequestTopic{topic}}
}

func (s *scene) grow() kmsg.Request {
	return &kmsg.CreatePartitionsRequest{
		Version: 3, TimeoutMillis: 60_000, Topics: []kmsg.CreatePartitionsRequestTopic{{Topic: s.topic, Count: 2}},
	}
}

func (s *scene) deleteRecords() kmsg.Request {
	return &kmsg.DeleteRecordsRequest{Version: 2, TimeoutMillis: 60_000, Topics: []kmsg.DeleteRecordsRequestTopic{
		{Topic: s.topic, Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{Offset: 1}}},
	}}
}

func describeConfigsOf(kind kmsg.ConfigResourceType, name string) kmsg.Request {
	return &kmsg.DescribeConfigsRequest{
		Version: 4, Resources: []kmsg.DescribeConfigsRequestResource{{ResourceType: kind, ResourceName: name}},
	}
}

// someConfig is a config that a resource of that kind has.
func someConfig(kind kmsg.ConfigResourceType) string {
	if kind == kmsg.ConfigResourceTypeGroupConfig {
		return "share.record.lock.duration.ms"
	}
	return "retention.ms"
}

func replaceConfigsOf(kind kmsg.ConfigResourceType, name string) kmsg.Request {
	configs := []kmsg.AlterConfigsRequestResourceConfig{{Name: someConfig(kind), Value: new("3000000")}}
	return &kmsg.AlterConfigsRequest{Version: 2, Resources: []kmsg.AlterConfigsRequestResource{
		{ResourceType: kind, ResourceName: name, Configs: configs},
	}}
}

func setConfigOf(kind kmsg.ConfigResourceType, name string) kmsg.Request {
	configs := []kmsg.IncrementalAlterConfigsRequestResourceConfig{{Name: someConfig(kind), Value: new("3000000")}}
	return &kmsg.IncrementalAlterConfigsRequest{Version: 1, Resources: []kmsg.IncrementalAlterConfigsRequestResource{
		{ResourceType: kind, ResourceName: name, Configs: configs},
	}}
}

func commitOf(group, topic string, offset int64) *kmsg.OffsetCommitRequest {
	partitions := []kmsg.OffsetCommitRequestTopicPartition{{Offset: offset, Metadata: new(sceneMetadata)}}
	return &kmsg.OffsetCommitRequest{
		Version: 8, Group: group, Generation: -1,
		Topics: []kmsg.OffsetCommitRequestTopic{{Topic: topic, Partitions: partitions}},
	}
}

func (s *scene) fetchOffset() kmsg.Request {
	return &kmsg.OffsetFetchRequest{Version: 9, Groups: []kmsg.OffsetFetchRequestGroup{
		{Group: s.idle, Topics: []kmsg.OffsetFetchRequestGroupTopic{{Topic: s.topic, Partitions: []int32{0}}}},
	}}
}

func (s *scene) deleteOffset() kmsg.Request {
	return &kmsg.OffsetDeleteRequest{Group: s.idle, Topics: []kmsg.OffsetDeleteRequestTopic{
		{Topic: s.topic, Partitions: []kmsg.OffsetDeleteRequestTopicPartition{{}}},
	}}
}

func consumerJoinOf(group, member string, topics ...string) *kmsg.ConsumerGroupHeartbeatRequest {
	return &kmsg.ConsumerGroupHeartbeatRequest{
		Version: 1, Group: group, MemberID: member, RebalanceTimeoutMillis: 60_000, SubscribedTopicNames: topics,
	}
}

func initOf(transactionalID *string) *kmsg.InitProducerIDRequest {
	return &kmsg.InitProducerIDRequest{
		Version: 4, TransactionalID: transactionalID, TransactionTimeoutMillis: 600_000,
		ProducerID: -1, ProducerEpoch: -1,
	}
}

func (s *scene) addPartition(topic string) kmsg.Request {
	return &kmsg.AddPartitionsToTxnRequest{
		Version: 3, TransactionalID: s.transaction, ProducerID: s.producer.ProducerID,
		Topics: []kmsg.AddPartitionsToTxnRequestTopic{{Topic: topic, Partitions: []int32{0}}},
	}
}

func (s *scene) addGroup(group string) kmsg.Request {
	return &kmsg.AddOffsetsToTxnRequest{
		Version: 3, TransactionalID: s.transaction, ProducerID: s.producer.ProducerID, Group: group,
	}
}

func (s *scene) stageOffset(topic string) kmsg.Request {
	return &kmsg.TxnOffsetCommitRequest{
		Version: 3, TransactionalID: s.transaction, ProducerID: s.producer.ProducerID, Group: s.idle, Generation: -1,
		Topics: []kmsg.TxnOffsetCommitRequestTopic{
			{Topic: topic, Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{{Offset: 1}}},
		},
	}
}

func (s *scene) produceInTransaction() kmsg.Request {
	p := handProducer{transactionalID: &s.transaction, id: s.producer.ProducerID}
	return p.batch(s.topic, 0, "more")
}

func (s *scene) describeProducers() kmsg.Request {
	return &kmsg.DescribeProducersRequest{
		Topics: []kmsg.DescribeProducersRequestTopic{{Topic: s.topic, Partitions: []int32{0}}},
	}
}

func shareJoinOf(group, member string, topics ...string) *kmsg.ShareGroupHeartbeatRequest {
	return &kmsg.ShareGroupHeartbeatRequest{Version: 1, GroupID: group, MemberID: member, SubscribedTopicNames: topics}
}

func (s *scene) shareFetch(group, member string, epoch int32) *kmsg.ShareFetchRequest {
	return &kmsg.ShareFetchRequest{
		Version: 2, GroupID: &group, MemberID: &member, ShareSessionEpoch: epoch, MaxRecords: 1, MaxBytes: 1 << 20,
		Topics: []kmsg.ShareFetchRequestTopic{{TopicID: s.id, Partitions: []kmsg.ShareFetchRequestTopicPartition{{}}}},
	}
}

func (s *scene) shareAccept(group, member string) kmsg.Request {
	batches := []kmsg.ShareAcknowledgeRequestTopicPartitionAcknowledgementBatch{{AcknowledgeTypes: []int8{shareAccept}}}
	partitions := []kmsg.ShareAcknowledgeRequestTopicPartition{{AcknowledgementBatches: batches}}
	return &kmsg.ShareAcknowledgeRequest{
		Version: 2, GroupID: &group, MemberID: &member, ShareSessionEpoch: 1,
		Topics: []kmsg.ShareAcknowledgeRequestTopic{{TopicID: s.id, Partitions: partitions}},
	}
}

func shareOffsetsOf(group string, topics ...string) kmsg.Request {
	asked := kmsg.DescribeShareGroupOffsetsRequestGroup{GroupID: group}
	for _, topic := range topics {
		asked.Topics = append(asked.Topics,
			kmsg.DescribeShareGroupOffsetsRequestGroupTopic{Topic: topic, Partitions: []int32{0}})
	}
	groups := []kmsg.DescribeShareGroupOffsetsRequestGroup{asked}
	return &kmsg.DescribeShareGroupOffsetsRequest{Version: 1, Groups: groups}
}

func shareSeekOf(group, topic string, offset int64) kmsg.Request {
	return &kmsg.AlterShareGroupOffsetsRequest{GroupID: group, Topics: []kmsg.AlterShareGroupOffsetsRequestTopic{
		{Topic: topic, Partitions: []kmsg.AlterShareGroupOffsetsRequestTopicPartition{{StartOffset: offset}}},
	}}
}

func (s *scene) deleteShareOffsets() kmsg.Request {
	return &kmsg.DeleteShareGroupOffsetsRequest{
		GroupID: s.resting, Topics: []kmsg.DeleteShareGroupOffsetsRequestTopic{{Topic: s.topic}},
	}
}
