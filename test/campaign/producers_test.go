package campaign

import (
	"fmt"
	"slices"

	"github.com/tidwall/gjson"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func producerOperations() []operation {
	return []operation{
		{"producers.init", 30, startProducer},
		{"producers.init", 3, func(c *client) *request { return c.initProducer(c.drawProducer()) }},
		{"logs.produce", 20, on("logs", produceIdempotently)},
		{"a step of a transaction", 100, stepTransaction},
		{"a batch again", 12, func(c *client) *request { return c.resend(oneOf(c.random, c.produced...)) }},
		{"producers.add_partitions", 25, on("logs", addPartition)},
		{"producers.end", 22, endTransaction},
		{"a fenced producer", 5, actFenced},
		{"producers.describe_transactions", 2, describeTransaction},
	}
}

// transactionalIDs are two, so that transactions overlap in a partition.
func (c *client) transactionalIDs() []string {
	return []string{c.own(fmt.Sprint("first-", c.lives)), c.own(fmt.Sprint("second-", c.lives))}
}

func (c *client) drawProducer() string { return oneOf(c.random, append(c.transactionalIDs(), "")...) }

// drawRunning returns the transactional id of a producer that may send, or "".
func (c *client) drawRunning() string {
	isStopped := func(name string) bool { return !c.model.producers[name].isRunning }
	return oneOf(c.random, slices.DeleteFunc(c.transactionalIDs(), isStopped)...)
}

func orNull(text string) *string {
	if text == "" {
		return nil
	}
	return &text
}

// stepTransaction produces in a transaction, or does what must come before that. Restores and salvages stop all
// producers so often that few would get that far by chance.
func stepTransaction(c *client) *request {
	if r := produceInTransaction(c); r != nil {
		return r
	}
	if c.drawRunning() == "" {
		return c.initProducer(oneOf(c.random, c.transactionalIDs()...))
	}
	return on("logs", addPartition)(c)
}

func startProducer(c *client) *request {
	if name := c.drawProducer(); !c.model.producers[name].isRunning {
		return c.initProducer(name)
	}
	return nil
}

// initProducer starts a new instance, which fences the one before.
func (c *client) initProducer(name string) *request {
	sent := &kmsg.InitProducerIDRequest{
		Version: 4, TransactionalID: orNull(name), ProducerID: -1, ProducerEpoch: -1,
		TransactionTimeoutMillis: int32(transactionTimeout.Milliseconds()),
	}
	return &request{
		op:     "producers.init",
		fields: fields{"producer": name},
		send: sending(c, sent, func(r *kmsg.InitProducerIDResponse) (int16, fields) {
			return r.ErrorCode, fields{"id": r.ProducerID, "epoch": r.ProducerEpoch}
		}),
		apply: func(m *model, o outcome) {
			if p := m.producers[name]; p.state != "" {
				m.fence(name, identity{p.id, p.epoch + 1}, stateEmpty)
			} else if name != "" {
				m.fence(name, identity{}, stateEmpty)
			}
			if !o.Exists() {
				return
			}

			p, given := m.producers[name], identity{o.Get("id").Int(), int16(o.Get("epoch").Int())}
			if name == "" || p.id == 0 {
				p.id = given.id
			}
			_, wasGiven := c.world.producerIDs.LoadOrStore(given, true)
			if wasGiven || given != p.identity {
				fail("doubled or altered: producer %q gets %v, and should get %v; given out before: %v", name, given,
					p.identity, wasGiven)
			}
			p.isRunning = true
			m.producers[name] = p
		},
	}
}

// addPartition spares the log that a feed writes to, since the model learns where those messages are by reading them.
func addPartition(c *client, log *resource) *request {
	name, key, partition := c.drawRunning(), log.key(), c.random.IntN(log.partitions())
	if name == "" || log.name == c.own("copy") {
		return nil
	}
	p := c.model.producers[name]
	sent := &kmsg.AddPartitionsToTxnRequest{
		Version: 3, TransactionalID: name, ProducerID: p.id, ProducerEpoch: p.epoch,
		Topics: []kmsg.AddPartitionsToTxnRequestTopic{{Topic: log.name, Partitions: []int32{int32(partition)}}},
	}
	return &request{
		op:     "producers.add_partitions",
		fields: fields{"producer": name, "name": log.name, "partition": partition},
		send: sending(c, sent, func(r *kmsg.AddPartitionsToTxnResponse) (int16, fields) {
			return r.Topics[0].Partitions[0].ErrorCode, nil
		}),
		apply: func(m *model, o outcome) {
			m.begin(name, o.sent)
			m.resources[key].added[addition{name, partition}] = true
		},
	}
}

func (c *client) sendEnd(name string, as identity, commit bool) gjson.Result {
	sent := &kmsg.EndTxnRequest{
		Version: 3, TransactionalID: name, ProducerID: as.id, ProducerEpoch: as.epoch, Commit: commit,
	}
	return c.answerOf(overKafka[*kmsg.EndTxnResponse](c, sent).ErrorCode, nil)
}

// endTransaction sometimes repeats the end of the last one, as a producer does that has missed the answer.
func endTransaction(c *client) *request {
	name, commit := c.drawRunning(), !c.oneIn(3)
	p := c.model.producers[name]
	switch {
	case name == "" || p.state == stateEmpty || p.state != stateOpen && !c.oneIn(8):
		return nil
	case p.state != stateOpen:
		commit = p.state == stateCommitted
	}
	return c.end(name, commit)
}

func (c *client) end(name string, commit bool) *request {
	as := c.model.producers[name].identity
	return &request{
		op:     "producers.end",
		fields: fields{"producer": name, "commit": commit},
		send:   func() gjson.Result { return c.sendEnd(name, as, commit) },
		apply:  func(m *model, _ outcome) { m.end(name, commit) },
	}
}

// actFenced has an instance go on that a successor, a timeout or a restore has fenced.
func actFenced(c *client) *request {
	name := oneOf(c.random, c.transactionalIDs()...)
	fenced := c.model.producers[name].fenced
	if fenced.id == 0 {
		return nil
	}
	r := &request{
		fields:    fields{"producer": name, "as": fmt.Sprint(fenced)},
		send:      func() gjson.Result { return c.sendEnd(name, fenced, true) },
		refusable: refusals("PRODUCER_FENCED", "INVALID_PRODUCER_EPOCH", "INVALID_PRODUCER_ID_MAPPING"),
		apply:     checking(func(*model, gjson.Result) { fail("producer %s goes on as the fenced %v", name, fenced) }),
	}
	if log := oneOf(c.random, c.model.all("logs")...); log != nil && c.oneIn(2) {
		b := batch{producer: name, stream: stream{identity: fenced}, log: log.name}
		b.sequence, b.messages = log.streams[b.stream].next, []outgoing{c.newMessage(log, false)}
		r.send = func() gjson.Result { return c.sendBatch(b) }
	}
	return r
}
