package campaign

import (
	"fmt"
	"slices"

	"github.com/tidwall/gjson"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tandem-mq/tandem/internal/kmsgtest"
)

// batch is what a producer sends to a partition, and may send again.
type batch struct {
	producer string
	stream
	log      string
	sequence int32
	messages []outgoing
}

func produceIdempotently(c *client, log *resource) *request {
	if !c.model.producers[""].isRunning {
		return nil
	}
	return c.produceNew("", log, c.random.IntN(log.partitions()))
}

func produceInTransaction(c *client) *request {
	type choice struct {
		log *resource
		addition
	}
	var choices []choice
	for _, log := range c.model.all("logs") {
		for _, name := range c.transactionalIDs() {
			for partition := range log.partitions() {
				if log.added[addition{name, partition}] {
					choices = append(choices, choice{log, addition{name, partition}})
				}
			}
		}
	}
	if drawn := oneOf(c.random, choices...); drawn.log != nil {
		return c.produceNew(drawn.producer, drawn.log, drawn.partition)
	}
	return nil
}

func (c *client) produceNew(producer string, log *resource, partition int) *request {
	b := batch{producer: producer, stream: stream{c.model.producers[producer].identity, partition}, log: log.name}
	b.sequence = log.streams[b.stream].next
	for range 1 + c.random.IntN(3) {
		o := c.newMessage(log, false)
		if log.is("index_keys") && !log.keeps(o.key, partition) {
			continue
		}
		b.messages = append(b.messages, o)
	}
	if b.messages == nil {
		return nil
	}

	// A batch that was not stored gives its sequence to this one, and could not be told from it.
	c.produced = slices.DeleteFunc(c.produced, func(old batch) bool {
		return old.log == b.log && old.stream == b.stream && old.sequence >= b.sequence
	})
	c.produced = keepLast(c.produced, 6, b)
	return c.produce(b)
}

// keeps reports whether a key is known to belong to the partition, since the model takes each key to have only one.
func (r *resource) keeps(key string, partition int) bool {
	if key == "" {
		return !r.is("keys_per_partition") // or compaction would refuse it
	}
	hasIt := func(e entry) bool { return e.key == key && e.partition == partition }
	return r.partitions() == 1 || slices.ContainsFunc(r.entries, hasIt)
}

func (b batch) request() *kmsg.ProduceRequest {
	var records []kmsg.Record
	for _, o := range b.messages {
		records = append(records, o.record())
	}
	from := kmsgtest.Sender{ID: b.id, Epoch: b.epoch, Sequence: b.sequence, TransactionalID: orNull(b.producer)}
	return kmsgtest.Produce(from, b.log, int32(b.partition), records...)
}

func (b batch) storedIn(log *resource) (stored storedBatch, found bool) {
	for _, stored := range log.streams[b.stream].batches {
		if stored.uid == b.messages[0].uid {
			return stored, true
		}
	}
	return stored, false
}

func (c *client) sendBatch(b batch) gjson.Result {
	result := overKafka[*kmsg.ProduceResponse](c, b.request()).Topics[0].Partitions[0]
	if result.ErrorCode == kerr.NotLeaderForPartition.Code {
		// Only to a produce does this code promise that nothing was stored.
		return errorOf("unavailable", *result.ErrorMessage)
	}
	return c.answerOf(result.ErrorCode, fields{"offset": result.BaseOffset, "message": result.ErrorMessage})
}

// produce is never part of a burst, so the batch's offset is known even if its answer is lost.
func (c *client) produce(b batch) *request {
	return &request{
		op: "logs.produce",
		fields: fields{
			"producer": b.producer, "stream": fmt.Sprint(b.stream), "name": b.log, "sequence": b.sequence,
			"messages": b.messages,
		},
		send: func() gjson.Result {
			answer := c.sendBatch(b)
			if answer.Get("error").Exists() && answer.Get("error.kind").Str != "disk_full" {
				c.unanswered = &b
			}
			return answer
		},
		apply: func(m *model, o outcome) {
			log := m.resources[keyOf("logs", b.log, "")]
			stored, isRepeat := b.storedIn(log)
			if !isRepeat {
				stored = log.storeBatch(b, o.sent)
			}
			if o.Exists() && o.Get("offset").Int() != stored.offset {
				fail("lost or doubled: a batch for %v got %s, and belongs at offset %d; stored before: %v", log, o.Raw,
					stored.offset, isRepeat)
			}
		},
	}
}

func (r *resource) storeBatch(b batch, sent moment) storedBatch {
	stored := storedBatch{b.messages[0].uid, r.end(b.partition), sent.earliest}
	for i, o := range b.messages {
		r.store(o, place{b.partition, stored.offset + int64(i)}, sequence{origin: stored.uid}, sent)
		r.entries[len(r.entries)-1].openIn = b.producer
	}
	r.streams[b.stream] = remembered{
		next:    b.sequence + int32(len(b.messages)),
		batches: keepLast(slices.Clone(r.streams[b.stream].batches), rememberedBatches, stored),
	}
	return stored
}

// resendUnanswered does what a producer does first when the server is back.
func (c *client) resendUnanswered() *request {
	b := c.unanswered
	if b == nil {
		return nil
	}
	c.unanswered = nil
	return c.resend(*b)
}

// resend repeats a batch, whether it was confirmed, refused or never answered, if its producer still could.
func (c *client) resend(b batch) *request {
	log, p := c.model.resources[keyOf("logs", b.log, "")], c.model.producers[b.producer]
	if log == nil || !p.isRunning || p.identity != b.identity || b.partition >= log.partitions() {
		return nil
	}
	if b.producer != "" && !log.added[addition{b.producer, b.partition}] {
		return nil
	}

	stored, isRepeat := b.storedIn(log)
	// The other clients move the clock meanwhile.
	mayBeForgotten := c.world.clock.now().latest.Sub(stored.since) >= producerExpiry-transactionTimeout
	isMisplaced := func(o outgoing) bool { return log.is("index_keys") && !log.keeps(o.key, b.partition) }
	switch {
	case isRepeat && mayBeForgotten:
		return nil
	case !isRepeat && (b.sequence != log.streams[b.stream].next || slices.ContainsFunc(b.messages, isMisplaced)):
		return nil
	}
	return c.produce(b)
}
