package apitest

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/tandem-mq/tandem/core"
)

func opsOf(ops ...string) string { return `{"ops":[` + strings.Join(ops, ",") + `]}` }

func (c *caller) transact(ops ...string) reply {
	c.Helper()
	return c.try("transactions.run", "", opsOf(ops...))
}

func (c *caller) transactAs(id string, ops ...string) reply {
	c.Helper()
	return c.try("transactions.run", "", with(opsOf(ops...), "id", quoted(id)))
}

// publishOp names its target as "log l", "queue q" or "exchange x".
func publishOp(target string, messages ...string) string {
	kind, name, _ := strings.Cut(target, " ")
	return fmt.Sprintf(`{"op":"publish",%q:%q,"messages":[%s]}`, kind, name, strings.Join(messages, ","))
}

// settleOp is an ack or a nack, in the queue "q", of the messages with those indexes, or of all.
func (r reply) settleOp(op string, indexes ...int) string {
	return with(with(r.receipts(indexes...), "queue", `"q"`), "op", quoted(op))
}

// commitOp commits this poll's cursor for member m of group g of log l.
func (r reply) commitOp() string {
	return with(`{"op":"commit","log":"l","group":"g","member":"m"}`, "cursor", r.at("next").Raw)
}

func (r reply) failsInOp(index int, kind string) reply {
	r.t.Helper()
	return r.fails(kind, fmt.Sprintf("ops[%d]", index)).shows("error.op", fmt.Sprint(index))
}

func (c *caller) standsAt(offsets string) {
	c.Helper()
	c.asks("get", "").ok().shows("partitions.#.committed", offsets)
}

// bothModes has two messages received from queue q and two polled from log l.
// The log "out" and the queue "mail" are empty, and exchange x leads to both.
func (c *caller) bothModes() (received, polled reply) {
	c.Helper()
	c.queue("", 2)
	c.do("logs.put", "l", "")
	c.fill("logs", "l", 0, 2)
	c.do("logs.put", "out", "")
	c.do("queues.put", "mail", "")
	c.do("exchanges.put", "x", "")
	c.do("bindings.put", "x", `{"binding":"a","to":{"log":"out"}}`)
	c.do("bindings.put", "x", `{"binding":"b","to":{"queue":"mail"},"transform":"value * 10"}`)
	return c.contents("queues", "q"), c.as("m", "poll", "").ok()
}

// everyOp has each kind of op, for the state that bothModes leaves. everyResult is its answer.
func everyOp(received, polled reply) []string {
	return []string{
		received.settleOp("ack", 0), with(received.settleOp("nack", 1), "delay", `"1000h"`), polled.commitOp(),
		publishOp("log out", `{"id":"a","value":1}`), publishOp("queue mail", `{"id":"b","value":2}`),
		publishOp("exchange x", `{"id":"c","value":3}`),
	}
}

const everyResult = `[{"done":1},{"done":1},{"done":1},{"results":[{"partition":0,"offset":0}]},{"results":[{"seq":1}]},` +
	`{"results":[{"routed":[{"log":"out","partition":0,"offset":1},{"queue":"mail","seq":2}]}]}]`

func (c *caller) showsNoOp() {
	c.Helper()
	c.counts(`{"ready":0,"leased":2,"delayed":0,"acked":0}`)
	c.standsAt(`[0]`)
	c.do("logs.get", "out", "").has(`{"stats":{"messages":0,"partitions":[{"latest":0}]}}`)
	c.do("queues.get", "mail", "").has(`{"stats":{"ready":0,"leased":0,"published":0}}`)
	c.do("exchanges.get", "x", "").has(`{"stats":{"published":0}}`)
}

func (c *caller) showsEveryOpOnce() {
	c.Helper()
	c.counts(`{"ready":0,"leased":0,"delayed":1,"acked":1}`)
	c.standsAt(`[2]`)
	c.contents("logs", "out").values(`[1,3]`)
	c.do("queues.peek", "mail", "").values(`[2,30]`)
}

func TestATransactionDoesEveryOpOnceHoweverOftenItIsSent(t *testing.T) {
	anyProtocol(t, func(c *caller) {
		ops := everyOp(c.bothModes())
		first := c.transactAs("t", ops...).
			ok().
			shows("results", everyResult).
			has(`{"id":"t","state":"committed"}`).
			lacks("duplicate")
		c.showsEveryOpOnce()
		c.restart()
		c.transactAs("t", ops...).has(with(first.json, "duplicate", "true")).shows("results", everyResult)
		c.transactAs("t", publishOp("log gone", `{"value":1}`), `{"op":"other"}`).shows("results", everyResult)
		c.transact(ops...).failsInOp(0, "stale_receipt")
		c.showsEveryOpOnce()

		c.clock.Advance(24*time.Hour - time.Second)
		c.tidy()
		c.do("transactions.get", "t", "").has(first.json)
		c.clock.Advance(time.Second)
		c.try("transactions.get", "t", "").fails("not_found")
	})
}

func TestATransactionThatFailsInItsLastOpLeavesNoTrace(t *testing.T) {
	eachProtocol(t, func(c *caller) {
		received, polled := c.bothModes()
		ops := everyOp(received, polled)
		c.do("queues.put", "full", `{"max_messages":1}`)
		c.do("exchanges.put", "strict", `{"unrouted":"reject"}`)
		c.do("exchanges.put", "picky", "")
		c.do("bindings.put", "picky", `{"binding":"a","to":{"log":"out"},"transform":"value.a.b"}`)
		tap := c.subscribe(`{"exchange":"x"}`)
		read := c.dial(c.over).begin("logs.read", "out", `{"wait":"47s"}`)
		receive := c.dial(c.over).begin("queues.receive", "mail", `{"wait":"47s"}`)
		c.awaitPolls(2)
		for kind, last := range map[string]string{
			"stale_receipt":    received.settleOp("ack", 1),
			"stale_commit":     polled.commitOp(),
			"not_found":        publishOp("queue gone", `{"value":0}`),
			"conflict":         publishOp("log out", `{"value":0,"expect_offset":0}`),
			"invalid":          publishOp("log out", `{"value":0,"partition":1}`),
			"queue_full":       publishOp("queue full", `{"value":0}`, `{"value":0}`),
			"unroutable":       publishOp("exchange strict", `{"value":0}`),
			"transform_failed": publishOp("exchange picky", `{"value":0}`),
		} {
			c.transactAs("t", append(ops, last)...).failsInOp(len(ops), kind)
			if kind != "conflict" {
				c.prepare("t", append(ops, last)...).failsInOp(len(ops), kind)
			}
			c.showsNoOp()
		}
		c.try("transactions.get", "t", "").fails("not_found")
		c.awaitPolls(2)
		tap.isQuiet()

		// The receipts, the cursor, the ids, the first offset and the first seq are all still to be had.
		c.transactAs("t", ops...).shows("results", everyResult)
		read().values(`[1,3]`)
		receive().values(`[2]`)
		tap.take(1).values(`[3]`)
	})
}

func TestEachOpIsCheckedAgainstThoseBeforeIt(t *testing.T) {
	anyProtocol(t, func(c *caller) {
		c.do("logs.put", "a", `{"index_keys":true}`)
		first := publishOp("log a", `{"id":"x","key":"k","value":1,"expect_offset":0,"expect_key_offset":-1}`)
		c.transact(first, publishOp("log a", `{"value":2,"expect_offset":0}`)).failsInOp(1, "conflict")
		c.transact(first, publishOp("log a", `{"key":"k","value":2,"expect_key_offset":-1}`)).failsInOp(1, "conflict")
		c.transact(first, first, publishOp("log a", `{"key":"k","value":2,"expect_offset":1,"expect_key_offset":0}`)).
			shows("results.#.results.0", `[{"partition":0,"offset":0},{"partition":0,"offset":0,"duplicate":true},{"partition":0,"offset":1}]`)

		c.queue(`{"max_messages":2}`, 1)
		received, one := c.contents("queues", "q"), publishOp("queue q", `{"value":0}`)
		c.transact(one, one).failsInOp(1, "queue_full")
		c.transact(one, one, received.settleOp("ack")).failsInOp(1, "queue_full")
		c.transact(received.settleOp("nack"), one, one).failsInOp(2, "queue_full")
		c.transact(received.settleOp("nack"), received.settleOp("ack")).failsInOp(1, "stale_receipt")
		c.transact(received.settleOp("ack"), one, one).ok()
		c.counts(`{"ready":2,"leased":0}`)

		received = c.contents("queues", "q")
		c.do("queues.ack", "q", received.receipts(1))
		c.transact(received.settleOp("ack")).
			failsInOp(0, "stale_receipt").
			shows("error.stale", "["+received.at("messages.1.receipt").Raw+"]")
		c.transact(with(received.settleOp("nack", 0), "dead", "true")).ok()
		c.counts(`{"leased":0,"dead":1}`)
	})
}

func TestATransactionsCommitHoldsOnlyFromWhereItWasRead(t *testing.T) {
	anyProtocol(t, func(c *caller) {
		c.do("logs.put", "l", "")
		c.fill("logs", "l", 0, 4)
		short, long := c.as("m", "poll", `{"max":1}`).ok(), c.as("m", "poll", `{"max":2}`).ok()
		c.transact(short.commitOp(), long.commitOp()).failsInOp(1, "stale_commit")
		c.transact(short.commitOp()).ok()
		c.transact(short.commitOp()).failsInOp(0, "stale_commit")
		c.transact(long.commitOp()).failsInOp(0, "stale_commit")

		c.asks("seek", `{"to":"earliest"}`).ok()
		c.transact(short.commitOp()).failsInOp(0, "stale_commit")
		const byOffset = `{"op":"commit","log":"l","group":"g","member":"m","offsets":{"0":3}}`
		c.transact(byOffset).failsInOp(0, "stale_commit")
		c.as("m", "poll", "").ok()
		c.transact(byOffset).ok()
		c.transact(byOffset).failsInOp(0, "stale_commit")

		last := c.as("m", "poll", "").values(`[3]`)
		c.clock.Advance(time.Minute)
		c.as("other", "poll", "").values(`[3]`)
		c.transact(last.commitOp()).failsInOp(0, "stale_commit")
		c.standsAt(`[3]`)
	})
}

func TestAPublishMaySkipAMissingTarget(t *testing.T) {
	anyProtocol(t, func(c *caller) {
		c.queue("", 1)
		answer := with(publishOp("queue reply", `{"value":1}`), "if_missing", `"skip"`)
		c.transact(c.contents("queues", "q").settleOp("ack"), answer).
			shows("results", `[{"done":1},{"results":[],"skipped":true}]`)
		c.prepare("t", answer).ok()
		c.do("queues.put", "reply", "")
		c.do("transactions.commit", "t", "").shows("results.0.skipped", "true")
		c.transact(answer).shows("results.0.results", `[{"seq":1}]`)
	})
}

func TestAMalformedTransactionIsRefused(t *testing.T) {
	anyProtocol(t, func(c *caller) {
		c.do("logs.put", "a", "")
		good := publishOp("log a", `{"value":1}`)
		for _, bad := range []string{
			`{}`, `{"op":"purge"}`, `{"op":"ack","receipts":[]}`,
			`{"op":"publish","log":"a"}`, `{"op":"publish","messages":[{"value":1}]}`,
			with(good, "queue", `"q"`), with(good, "dead", "true"), with(good, "if_missing", `"make"`),
			publishOp("log a", `{"value":1,"priority":1}`), `{"op":"commit","log":"a","group":"g","member":"m"}`,
		} {
			c.transact(good, bad).failsInOp(1, "invalid")
		}
		c.transact(good, publishOp("log a", `{"key":"no body"}`)).failsInOp(1, "invalid")
		c.transact().fails("invalid", "ops")
		c.transactAs(strings.Repeat("x", core.MaxNameBytes+1), good).fails("invalid", "id")
		c.prepare("", good).fails("invalid", "id")
		c.prepare("t", good, publishOp("log a", `{"value":1,"expect_offset":1}`)).failsInOp(1, "invalid")
		c.try("transactions.run", "", with("", "ops", listOf(core.TransactionOps+1, func(int) string { return good }))).
			fails("too_large")
		c.contents("logs", "a").values(`[]`)
	})
}
