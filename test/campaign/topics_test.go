package campaign

import (
	"cmp"
	"slices"

	"github.com/tidwall/gjson"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// topicOperations are Kafka's on the same logs that the API's operations use.
func topicOperations() []operation {
	return []operation{
		{"logs.fetch", 12, on("logs", fetchRecords)},
		{"topics.offsets", 2, on("logs", listOffset)},
		{"topics.describe", 1, on("logs", describeTopic)},
		{"topics.truncate", 2, on("logs", deleteRecords)},
		{"topics.create", 40, createTopic},
		{"topics.grow", 2, growTopic},
		{"topics.configure", 1, on("logs", configureTopic)},
		{"topics.delete", 1, on("logs", deleteTopic)},
	}
}

func fetchRecords(c *client, log *resource) *request {
	key, partition := log.key(), c.random.IntN(log.partitions())
	from := max(log.earliest[partition], log.end(partition)-c.random.Int64N(20))
	wanted := kmsg.NewFetchRequestTopicPartition()
	wanted.Partition, wanted.FetchOffset = int32(partition), from
	wanted.PartitionMaxBytes = oneOf[int32](c.random, 1, 2000, 1<<20)
	sent := kmsg.NewPtrFetchRequest()
	sent.Version, sent.IsolationLevel = 12, oneOf[int8](c.random, 0, 1)
	sent.Topics = []kmsg.FetchRequestTopic{{Topic: log.name, Partitions: []kmsg.FetchRequestTopicPartition{wanted}}}
	return &request{
		fields: fields{"name": log.name, "partition": partition, "from": from},
		send: sending(c, sent, func(r *kmsg.FetchResponse) (int16, fields) {
			p := r.Topics[0].Partitions[0]
			return cmp.Or(r.ErrorCode, p.ErrorCode), fields{
				"messages": parseBatches(p.Partition, p.RecordBatches),
				"stable":   p.LastStableOffset, "latest": p.HighWatermark,
			}
		}),
		refusable: func(m *model, kind string) bool {
			log := m.resources[key]
			return kind == "OFFSET_OUT_OF_RANGE" && from < log.firstCertain(partition, 0)
		},
		apply: checking(func(m *model, answer gjson.Result) {
			log := m.resources[key]
			stable, latest := log.stable(partition), log.end(partition)
			if answer.Get("stable").Int() != stable || answer.Get("latest").Int() != latest {
				fail("altered: %v should be stable to %d of %d, and gives %s", log, stable, latest, answer.Raw)
			}
			log.checkPage(log.withoutKept(answer.Get("messages").Array()), map[int]span{partition: {from, from}})
		}),
	}
}

// withoutKept leaves out a last tombstone that compaction has removed, which only Kafka's readers still get.
func (r *resource) withoutKept(shown []gjson.Result) []gjson.Result {
	last := len(shown) - 1
	if last >= 0 && shown[last].Get("tombstone").Bool() && r.find(parsePlace(shown[last])) == nil {
		return shown[:last]
	}
	return shown
}

func listOffset(c *client, log *resource) *request {
	const latest, readCommitted = -1, 1
	key, partition, isolation := log.key(), c.random.IntN(log.partitions()), oneOf[int8](c.random, 0, readCommitted)
	sent := &kmsg.ListOffsetsRequest{Version: 7, ReplicaID: -1, IsolationLevel: isolation}
	sent.Topics = []kmsg.ListOffsetsRequestTopic{{
		Topic:      log.name,
		Partitions: []kmsg.ListOffsetsRequestTopicPartition{{Partition: int32(partition), Timestamp: latest}},
	}}
	return &request{
		fields: fields{"name": log.name, "partition": partition, "isolation": isolation},
		send: sending(c, sent, func(r *kmsg.ListOffsetsResponse) (int16, fields) {
			return r.Topics[0].Partitions[0].ErrorCode, fields{"offset": r.Topics[0].Partitions[0].Offset}
		}),
		apply: checking(func(m *model, answer gjson.Result) {
			want := m.resources[key].end(partition)
			if isolation == readCommitted {
				want = m.resources[key].stable(partition)
			}
			if answer.Get("offset").Int() != want {
				fail("altered: partition %d of %s should end at %d, and gives %s", partition, key, want, answer.Raw)
			}
		}),
	}
}

func (c *client) metadataOf(log string) kmsg.MetadataResponseTopic {
	sent := &kmsg.MetadataRequest{Version: 12, Topics: []kmsg.MetadataRequestTopic{{Topic: &log}}}
	return overKafka[*kmsg.MetadataResponse](c, sent).Topics[0]
}

func describeTopic(c *client, log *resource) *request {
	name, want := log.name, log.partitions()
	return &request{
		fields: log.address(),
		send: func() gjson.Result {
			topic := c.metadataOf(name)
			return c.answerOf(topic.ErrorCode, fields{"partitions": len(topic.Partitions)})
		},
		apply: checking(func(_ *model, answer gjson.Result) {
			if int(answer.Get("partitions").Int()) != want {
				fail("altered: topic %s should have %d partitions, and has %s", name, want, answer.Raw)
			}
		}),
	}
}

func deleteRecords(c *client, log *resource) *request {
	key, partition := log.key(), c.random.IntN(log.partitions())
	before := max(0, log.end(partition)-c.random.Int64N(6))
	if log.is("compact") || c.model.hasPausedFeed(log) {
		return nil
	}
	sent := &kmsg.DeleteRecordsRequest{Version: 2, Topics: []kmsg.DeleteRecordsRequestTopic{{
		Topic:      log.name,
		Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{Partition: int32(partition), Offset: before}},
	}}}
	return &request{
		fields: fields{"name": log.name, "partition": partition, "before": before},
		send: sending(c, sent, func(r *kmsg.DeleteRecordsResponse) (int16, fields) {
			return r.Topics[0].Partitions[0].ErrorCode, nil
		}),
		apply: func(m *model, _ outcome) {
			m.resources[key].truncate(partition, min(before, m.resources[key].stable(partition)))
		},
	}
}

// createTopic makes the one log whose role needs no setting that Kafka lacks.
func createTopic(c *client) *request {
	name := c.own("copy")
	if c.model.resources[keyOf("logs", name, "")] != nil {
		return nil
	}
	sent := &kmsg.CreateTopicsRequest{Version: 7, Topics: []kmsg.CreateTopicsRequestTopic{{
		Topic: name, NumPartitions: 1, ReplicationFactor: -1,
		Configs: []kmsg.CreateTopicsRequestTopicConfig{{Name: "retention.ms", Value: new("-1")}},
	}}}
	return &request{
		fields: fields{"name": name},
		send: sending(c, sent, func(r *kmsg.CreateTopicsResponse) (int16, fields) {
			return r.Topics[0].ErrorCode, nil
		}),
		apply: func(m *model, _ outcome) { m.create("logs", name, "", fields{"partitions": 1, "max_age": nil}) },
	}
}

func setting(key string, changed fields) effect {
	return func(m *model, _ outcome) { m.resources[key].settings = m.resources[key].settings.with(changed) }
}

func growTopic(c *client) *request {
	log := c.model.resources[keyOf("logs", c.own("plain"), "")]
	if log == nil || log.partitions() >= 3 {
		return nil
	}
	changed := fields{"partitions": log.partitions() + 1}
	sent := &kmsg.CreatePartitionsRequest{Version: 3}
	sent.Topics = []kmsg.CreatePartitionsRequestTopic{{Topic: log.name, Count: int32(log.partitions() + 1)}}
	return &request{
		fields: log.address().with(changed),
		send: sending(c, sent, func(r *kmsg.CreatePartitionsResponse) (int16, fields) {
			return r.Topics[0].ErrorCode, nil
		}),
		apply: setting(log.key(), changed),
	}
}

// alterConfigs takes pairs of names and values.
func (c *client) alterConfigs(kind kmsg.ConfigResourceType, name string, pairs ...string) func() gjson.Result {
	resource := kmsg.IncrementalAlterConfigsRequestResource{ResourceType: kind, ResourceName: name}
	for pair := range slices.Chunk(pairs, 2) {
		config := kmsg.IncrementalAlterConfigsRequestResourceConfig{Name: pair[0], Value: &pair[1]}
		resource.Configs = append(resource.Configs, config)
	}
	sent := &kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{resource}}
	return sending(c, sent, func(r *kmsg.IncrementalAlterConfigsResponse) (int16, fields) {
		return r.Resources[0].ErrorCode, fields{"message": r.Resources[0].ErrorMessage}
	})
}

func configureTopic(c *client, log *resource) *request {
	if log.settings["compression"] == nil {
		return nil
	}
	codec, changed := "lz4", fields{"compression": "zstd"}
	if c.oneIn(2) {
		codec, changed = "uncompressed", fields{"compression": "none"}
	}
	return &request{
		fields: log.address().with(changed),
		send:   c.alterConfigs(kmsg.ConfigResourceTypeTopic, log.name, "compression.type", codec),
		apply:  setting(log.key(), changed),
	}
}

func deleteTopic(c *client, log *resource) *request {
	key := log.key()
	sent := &kmsg.DeleteTopicsRequest{Version: 5, TopicNames: []string{log.name}}
	uses := func(r *resource) bool { return r.source() == key || r.destination() == key }
	isUsed := slices.ContainsFunc(c.model.all("bindings", "feeds"), uses)
	return &request{
		fields: log.address(),
		send: sending(c, sent, func(r *kmsg.DeleteTopicsResponse) (int16, fields) {
			return r.Topics[0].ErrorCode, nil
		}),
		refusable: func(m *model, kind string) bool {
			return kind == "POLICY_VIOLATION" && (isUsed || len(m.prepared()) > 0)
		},
		apply: func(m *model, _ outcome) {
			if !isUsed {
				m.remove(key)
			}
		},
	}
}
