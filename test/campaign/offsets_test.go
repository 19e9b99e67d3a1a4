package campaign

import (
	"cmp"
	"strings"

	"github.com/tidwall/gjson"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Each client has one of Kafka's groups, without members. It is a group of each log in which it has an offset, so the
// API's operations also list, seek and delete it.
const kafkaGroupWord = "guests"

func (r *resource) isKafkaGroup() bool { return strings.HasSuffix(r.part, kafkaGroupWord) }

func offsetOperations() []operation {
	return []operation{
		{"coordinated.commit", 8, on("logs", commitOffset)},
		{"producers.add_group", 25, addGroup},
		{"producers.stage_offsets", 60, on("logs", stageOffset)},
		{"coordinated.offsets", 3, on("groups", showOffsets)},
		{"coordinated.delete_offsets", 2, on("groups", deleteOffset)},
		{"coordinated.delete", 2, on("groups", deleteKafkaGroup)},
	}
}

// kafkaGroup returns the log's part of the group, which it makes if need be.
func (m *model) kafkaGroup(log, group string) *resource {
	if r := m.resources[keyOf("groups", log, group)]; r != nil {
		return r
	}
	return m.create("groups", log, group, nil)
}

func (m *model) removeIfUnused(group *resource) {
	if group.isKafkaGroup() && len(group.offsets)+len(group.pending) == 0 {
		m.remove(group.key())
	}
}

// allowForRewinds is for a salvage, which moves an offset beyond the end of a damaged log back to that end.
func (m *model) allowForRewinds() {
	for _, group := range m.all("groups") {
		for partition, at := range group.offsets {
			group.offsets[partition] = span{min(at.low, m.resources[group.source()].end(partition)), at.high}
		}
	}
}

// drawOffset may go back, or beyond the partition's end, as Kafka's commits may.
func (c *client) drawOffset(log *resource) (partition int, offset int64) {
	partition = c.random.IntN(log.partitions())
	return partition, c.random.Int64N(log.end(partition) + 3)
}

func commitOffset(c *client, log *resource) *request {
	name, group := log.name, c.own(kafkaGroupWord)
	partition, offset := c.drawOffset(log)
	sent := &kmsg.OffsetCommitRequest{Version: 8, Group: group, Generation: -1}
	sent.Topics = []kmsg.OffsetCommitRequestTopic{{
		Topic:      name,
		Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Partition: int32(partition), Offset: offset}},
	}}
	return &request{
		fields: fields{"name": name, "partition": partition, "offset": offset},
		send: sending(c, sent, func(r *kmsg.OffsetCommitResponse) (int16, fields) {
			return r.Topics[0].Partitions[0].ErrorCode, nil
		}),
		apply: func(m *model, _ outcome) {
			r := m.kafkaGroup(name, group)
			r.offsets[partition] = span{offset, offset}
			delete(r.pending, partition) // the later commit wins
		},
	}
}

func addGroup(c *client) *request {
	name := c.drawRunning()
	p := c.model.producers[name]
	if name == "" || p.hasGroup {
		return nil
	}
	sent := &kmsg.AddOffsetsToTxnRequest{
		Version: 3, TransactionalID: name, ProducerID: p.id, ProducerEpoch: p.epoch, Group: c.own(kafkaGroupWord),
	}
	return &request{
		fields: fields{"producer": name},
		send:   sending(c, sent, func(r *kmsg.AddOffsetsToTxnResponse) (int16, fields) { return r.ErrorCode, nil }),
		apply: func(m *model, o outcome) {
			m.begin(name, o.sent)
			p := m.producers[name]
			p.hasGroup = true
			m.producers[name] = p
		},
	}
}

// stageOffset spares a partition that has a pending offset, since no audit could tell whether a second has arrived.
func stageOffset(c *client, log *resource) *request {
	producer, name, group := c.drawRunning(), log.name, c.own(kafkaGroupWord)
	partition, offset := c.drawOffset(log)
	p, r := c.model.producers[producer], c.model.resources[keyOf("groups", name, group)]
	if !p.hasGroup || r != nil && r.pending[partition].producer != "" {
		return nil
	}
	sent := &kmsg.TxnOffsetCommitRequest{
		Version: 3, TransactionalID: producer, ProducerID: p.id, ProducerEpoch: p.epoch, Group: group, Generation: -1,
		Topics: []kmsg.TxnOffsetCommitRequestTopic{{
			Topic:      name,
			Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{{Partition: int32(partition), Offset: offset}},
		}},
	}
	return &request{
		fields: fields{"producer": producer, "name": name, "partition": partition, "offset": offset},
		send: sending(c, sent, func(r *kmsg.TxnOffsetCommitResponse) (int16, fields) {
			return r.Topics[0].Partitions[0].ErrorCode, nil
		}),
		apply: func(m *model, _ outcome) {
			m.kafkaGroup(name, group).pending[partition] = pendingOffset{producer, offset}
		},
	}
}

// fetchOffsets answers with each partition's offset, or with "pending".
func (c *client) fetchOffsets(log string, partitions int) gjson.Result {
	topic := kmsg.OffsetFetchRequestTopic{Topic: log}
	for partition := range partitions {
		topic.Partitions = append(topic.Partitions, int32(partition))
	}
	response := overKafka[*kmsg.OffsetFetchResponse](c, &kmsg.OffsetFetchRequest{
		Version: 7, Group: c.own(kafkaGroupWord), RequireStable: true, Topics: []kmsg.OffsetFetchRequestTopic{topic},
	})
	code, offsets := response.ErrorCode, []any{}
	for _, p := range response.Topics[0].Partitions {
		if p.ErrorCode == kerr.UnstableOffsetCommit.Code {
			offsets = append(offsets, "pending")
		} else {
			code, offsets = cmp.Or(code, p.ErrorCode), append(offsets, p.Offset)
		}
	}
	return c.answerOf(code, fields{"offsets": offsets})
}

func showOffsets(c *client, group *resource) *request {
	if !group.isKafkaGroup() {
		return nil
	}
	key, partitions := group.key(), c.model.resources[group.source()].partitions()
	return &request{
		fields: group.address(),
		send:   func() gjson.Result { return c.fetchOffsets(group.name, partitions) },
		apply:  checking(func(m *model, answer gjson.Result) { m.resources[key].auditOffsets(answer) }),
	}
}

func (c *client) lookAtOffsets(v *view) {
	for key, group := range v.described {
		if strings.HasSuffix(key, kafkaGroupWord) {
			answer := c.fetchOffsets(group.Get("log").Str, int(group.Get("partitions.#").Int()))
			v.offsets[key] = mustAnswer("fetching the offsets of "+key, answer)
		}
	}
}

func (r *resource) auditOffsets(answer gjson.Result) {
	for partition, shown := range answer.Get("offsets").Array() {
		want, isSet := r.offsets[partition]
		if !isSet {
			want = span{-1, -1}
		}
		_, isPending := r.pending[partition]
		isOutside := shown.Int() < want.low || shown.Int() > want.high
		if isPending != (shown.Str == "pending") || !isPending && isOutside {
			fail("altered: %v gives %s in partition %d, and should give %d to %d; pending: %v", r, shown.Raw,
				partition, want.low, want.high, isPending)
		}
	}
}

func deleteOffset(c *client, group *resource) *request {
	if !group.isKafkaGroup() {
		return nil
	}
	key, partition := group.key(), c.random.IntN(c.model.resources[group.source()].partitions())
	sent := &kmsg.OffsetDeleteRequest{Group: group.part, Topics: []kmsg.OffsetDeleteRequestTopic{{
		Topic: group.name, Partitions: []kmsg.OffsetDeleteRequestTopicPartition{{Partition: int32(partition)}},
	}}}
	return &request{
		fields: group.address().with(fields{"partition": partition}),
		send: sending(c, sent, func(r *kmsg.OffsetDeleteResponse) (int16, fields) {
			if r.ErrorCode != 0 {
				return r.ErrorCode, nil
			}
			return r.Topics[0].Partitions[0].ErrorCode, nil
		}),
		apply: func(m *model, _ outcome) {
			delete(m.resources[key].offsets, partition)
			delete(m.resources[key].pending, partition)
			m.removeIfUnused(m.resources[key])
		},
	}
}

func deleteKafkaGroup(c *client, group *resource) *request {
	if !group.isKafkaGroup() {
		return nil
	}
	sent := &kmsg.DeleteGroupsRequest{Version: 2, Groups: []string{group.part}}
	return &request{
		fields: fields{"group": group.part},
		send: sending(c, sent, func(r *kmsg.DeleteGroupsResponse) (int16, fields) {
			return r.Groups[0].ErrorCode, nil
		}),
		apply: func(m *model, _ outcome) {
			for _, each := range m.all("groups") {
				if each.isKafkaGroup() {
					m.remove(each.key())
				}
			}
		},
	}
}
