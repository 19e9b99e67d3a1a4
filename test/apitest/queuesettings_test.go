package apitest

import (
	"fmt"
	"testing"
	"time"
)

// peek shows the messages of the queue "q" that are in a state.
func (c *caller) peek(state string) reply {
	c.Helper()
	return c.do("queues.peek", "q", with("", "state", quoted(state)))
}

func TestAShortTTLDoesNotWaitBehindALongOne(t *testing.T) {
	anyProtocol(t, func(c *caller) {
		c.do("queues.put", "q", `{"ttl":"90s","dead_ttl":"1h"}`)
		c.do(
			"queues.batch",
			"q",
			`{"messages":[{"value":1,"ttl":"60s"},{"value":2,"ttl":"1s"},{"value":3,"ttl":"1d"},{"value":4,"ttl":"1s","delay":"1m"}]}`,
		)
		c.clock.Advance(2 * time.Second)
		c.peek("dead").has(`{"messages":[{"seq":2,"state":"dead","dead":{"reason":"expired"}}]}`)
		held := c.do("queues.receive", "q", `{"lease":"1h"}`).values(`[1]`)
		c.clock.Advance(58 * time.Second)
		c.peek("ready").values(`[3,4]`)
		c.clock.Advance(30 * time.Second)
		c.counts(`{"ready":0,"leased":1,"dead":3}`)
		c.do("queues.ack", "q", held.receipts())
		c.do("queues.patch", "q", `{"on_expiry":"drop"}`)
		c.fill("queues", "q", 5, 1)
		c.clock.Advance(time.Hour - time.Minute)
		c.peek("dead").values(`[3,4]`)
		c.counts(`{"published":5,"acked":1,"dead":2,"dropped":2}`)
	})
}

func TestAnOrderedKeyWaitsOnlyForItself(t *testing.T) {
	anyProtocol(t, func(c *caller) {
		c.do("queues.put", "q", `{"ordered":true}`)
		c.do(
			"queues.batch",
			"q",
			`{"messages":[{"key":"a","value":1},{"key":"a","value":2,"priority":9},{"key":"","value":3},
			{"key":"","value":4},{"value":5},{"value":6},{"key":"a","value":7}]}`,
		)
		c.try("queues.patch", "q", `{"ordered":false}`).fails("conflict", "purge")
		got := c.contents("queues", "q").values(`[1,3,5,6]`)
		c.counts(`{"ready":3,"leased":4}`)
		c.do("queues.nack", "q", with(got.receipts(0), "delay", `"5s"`))
		c.do("queues.ack", "q", got.receipts(1))
		c.contents("queues", "q").values(`[4]`)
		c.clock.Advance(5 * time.Second)
		c.do("queues.nack", "q", with(c.contents("queues", "q").values(`[1]`).receipts(), "dead", "true"))
		second := c.contents("queues", "q").values(`[2]`)
		c.do("queues.redrive", "q", "").shows("done", "1")
		c.contents("queues", "q").values(`[]`)
		c.do("queues.ack", "q", second.receipts())
		c.contents("queues", "q").values(`[1]`)
	})
}

func TestOneBusyKeyDoesNotBlockTheRest(t *testing.T) {
	c := onlyProtocol(t, overREST)
	c.do("queues.put", "q", `{"ordered":true}`)
	busy := batchOf(10_000, func(int) string { return `{"key":"A","value":1}` })
	for range 20 {
		c.do("queues.batch", "q", busy)
	}
	for i, name := range allProtocols() {
		c.do("queues.publish", "q", fmt.Sprintf(`{"key":"B%d","value":2}`, i))
		c.dial(name).contents("queues", "q").values([]string{`[1,2]`, `[2]`, `[2]`}[i])
	}
	c.counts(`{"ready":199999,"leased":4}`)
}

func TestTheNextConsumerTakesOverAnExclusiveQueue(t *testing.T) {
	anyProtocol(t, func(c *caller) {
		c.queue(`{"exclusive":true,"lease":"10s"}`, 3)
		c.try("queues.receive", "q", "").fails("invalid", "consumer")
		c.do("queues.ack", "q", c.do("queues.receive", "q", `{"consumer":"a"}`).values(`[1]`).receipts())
		c.do("queues.receive", "q", `{"consumer":"b"}`).values(`[]`)
		standby := c.begin("queues.receive", "q", `{"consumer":"b","wait":"47s"}`)
		c.awaitPolls(1)
		c.clock.Advance(10 * time.Second)
		held := standby().values(`[2]`)
		c.do("queues.receive", "q", `{"consumer":"a"}`).values(`[]`)
		first := c.subscribe(`{"queue":"q"}`)
		first.isQuiet()
		c.do("queues.ack", "q", held.receipts())
		c.clock.Advance(10 * time.Second)
		first.take(1).values(`[3]`)
		second := c.subscribe(`{"queue":"q"}`)
		second.isQuiet()
		c.must(first.conn.CloseNow())
		second.take(1).has(`{"messages":[{"seq":3,"attempt":2}]}`)
	})
}

func TestATemporaryQueueGoesWithItsBindings(t *testing.T) {
	anyProtocol(t, func(c *caller) {
		c.do("queues.put", "q", `{"idle_timeout":"1m","lease":"10s"}`)
		c.do("exchanges.put", "x", "")
		c.do("bindings.put", "x", `{"binding":"b","to":{"queue":"q"}}`)
		c.clock.Advance(50 * time.Second)
		c.contents("queues", "q")
		c.clock.Advance(69 * time.Second)
		c.counts(`{"consumers":0}`)
		c.clock.Advance(time.Second)
		c.eventually("the binding is gone",
			func() bool { return c.do("bindings.list", "x", "").at("items.#").Int() == 0 })
		c.try("queues.get", "q", "").fails("not_found")
	})
}

func TestAFullQueueRejectsOrDropsItsOldest(t *testing.T) {
	anyProtocol(t, func(c *caller) {
		c.queue(`{"max_messages":3}`, 2)
		c.try("queues.batch", "q", `{"messages":[{"value":0},{"value":0}]}`).fails("queue_full", "max_messages")
		c.do("queues.nack", "q", with(c.do("queues.receive", "q", "").receipts(), "dead", "true"))
		c.fill("queues", "q", 3, 2)
		c.try("queues.redrive", "q", "").fails("queue_full")
		c.do("queues.receive", "q", "").values(`[2]`)
		c.do("queues.patch", "q", `{"overflow":"drop_oldest"}`)
		c.fill("queues", "q", 5, 3)
		c.peek("all").values(`[2,6,7,1]`)
		c.counts(`{"dropped":3}`)

		c.do(
			"queues.patch",
			"q",
			with(`{"max_messages":null,"overflow":"reject"}`, "max_bytes",
				c.do("queues.get", "q", "").at("stats.bytes").Raw),
		)
		c.try("queues.publish", "q", `{"value":8}`).fails("queue_full", "max_bytes")
	})
}

func TestAPausedQueueTakesMessagesAndDeliversNone(t *testing.T) {
	anyProtocol(t, func(c *caller) {
		c.queue(`{"paused":true}`, 2)
		c.contents("queues", "q").values(`[]`)
		plain := c.begin("queues.receive", "q", `{"wait":"47s"}`)
		filtered := c.begin("queues.receive", "q", `{"wait":"47s","filter":"value == 2"}`)
		c.awaitPolls(2)
		c.do("queues.patch", "q", `{"paused":false}`)
		plain().values(`[1]`)
		filtered().values(`[2]`)
	})
}

func TestAFilterLeavesOtherMessagesWhereTheyAre(t *testing.T) {
	eachProtocol(t, func(c *caller) {
		c.queue("", 4)
		c.try("queues.receive", "q", `{"filter":"value >"}`).fails("invalid", "filter")
		c.do("queues.receive", "q", `{"max":9,"filter":"value > 2"}`).values(`[3,4]`)
		waiting := c.begin("queues.receive", "q", `{"wait":"47s","filter":"value == 5"}`)
		c.awaitPolls(1)
		c.dial(c.over).do("queues.batch", "q", `{"messages":[{"value":5,"delay":"3s"},{"text":"no number"}]}`)
		c.clock.Advance(3 * time.Second)
		waiting().values(`[5]`)
		c.subscribe(`{"queue":"q","prefetch":9,"filter":"value == 2"}`).take(1).values(`[2]`)
		c.contents("queues", "q").has(`{"messages":[{"seq":1,"attempt":1},{"seq":6,"attempt":1}]}`)
	})
}

func TestExpiryLetsAKeyGoOnByTheClockAlone(t *testing.T) {
	anyProtocol(t, func(c *caller) {
		c.do("queues.put", "q", `{"ordered":true}`)
		c.do("queues.batch", "q", `{"messages":[{"key":"a","value":1,"ttl":"5s"},{"key":"a","value":2}]}`)
		c.do("queues.nack", "q", with(c.contents("queues", "q").receipts(), "delay", `"1h"`))
		waiting := c.begin("queues.receive", "q", `{"wait":"47s"}`)
		c.awaitPolls(1)
		c.clock.Advance(5 * time.Second)
		waiting().values(`[2]`)
	})
}
