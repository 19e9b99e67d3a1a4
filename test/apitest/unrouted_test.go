package apitest

import (
	"testing"
	"time"
)

// routeTo binds the queue q to the exchange x for one route.
func (c *caller) routeTo(route string) {
	c.Helper()
	c.bind("x", route, with(`{"to":{"queue":"q"}}`, "pattern", quoted(route)))
}

func (c *caller) exchangeAndQueue() {
	c.Helper()
	c.makeAll("exchanges", "x")
	c.makeAll("queues", "q")
}

func TestAnUnroutedMessageUsesUpNoID(t *testing.T) {
	const message = `{"id":"m","route":"a","value":1}`
	anyProtocol(t, func(c *caller) {
		c.exchangeAndQueue()
		c.do("exchanges.publish", "x", message).shows("routed", "[]")
		// An exchange that passes it to nobody is no destination.
		c.makeAll("exchanges", "empty")
		c.bind("x", "empty", `{"to":{"exchange":"empty"}}`)
		c.do("exchanges.publish", "x", message).shows("routed", "[]").lacks("duplicate")
		c.routeTo("a")
		c.do("exchanges.publish", "x", message).shows("routed.#.seq", "[1]").lacks("duplicate")
		c.do("exchanges.publish", "x", `{"id":"m","route":"b","value":2}`).
			has(`{"routed":[{"seq":1}],"duplicate":true}`)
		c.contents("queues", "q").values(`[1]`)
	})
}

func TestASubjectUsesUpAnIDAndASubscriptionDoesNot(t *testing.T) {
	const message = `{"id":"m","value":1}`
	c := onlyProtocol(t, overREST)
	c.makeAll("exchanges", "x")
	watcher := c.subscribe(`{"exchange":"x"}`)
	c.do("exchanges.publish", "x", message)
	watcher.take(1)
	c.bind("x", "out", `{"to":{"subject":"out"}}`)
	c.do("exchanges.publish", "x", message).lacks("duplicate")
	c.do("exchanges.publish", "x", message).has(`{"routed":[{"subject":"out"}],"duplicate":true}`)
}

func TestAnUnroutedMessageLeavesItsIDToALaterOneOfTheSameRequest(t *testing.T) {
	const unrouted, routed = `{"id":"m","route":"b","value":0}`, `{"id":"m","route":"a","value":1}`
	const want = `[{"routed":[]},{"routed":[{"queue":"q","seq":1}]},{"routed":[{"queue":"q","seq":1}],"duplicate":true}]`
	ops := []string{
		publishOp("exchange x", unrouted),
		publishOp("exchange x", routed),
		publishOp("exchange x", unrouted),
	}
	anyProtocol(t, func(c *caller) {
		for _, send := range []func(){
			func() {
				c.do("exchanges.batch", "x", `{"messages":[`+unrouted+","+routed+","+unrouted+`]}`).
					shows("results", want)
			},
			func() { c.transact(ops...).ok().shows("results.#.results.0", want) },
			func() {
				c.prepare("t", ops...).ok()
				c.restart()
				c.do("transactions.commit", "t", "").shows("results.#.results.0", want)
			},
		} {
			c.exchangeAndQueue()
			c.routeTo("a")
			send()
			c.contents("queues", "q").values(`[1]`)
			c.do("exchanges.delete", "x", "")
			c.do("queues.delete", "q", "")
		}
	})
}

func TestATransactionUsesUpNoIDOfAnUnroutedMessage(t *testing.T) {
	op := publishOp("exchange x", `{"id":"m","route":"a","value":1}`)
	anyProtocol(t, func(c *caller) {
		c.exchangeAndQueue()
		c.transactAs("first", op).ok()
		c.prepare("second", op).ok()
		c.routeTo("a")
		c.do("transactions.commit", "second", "").shows("results.0.results", `[{"routed":[]}]`)
		c.transactAs("first", op).ok().shows("duplicate", "true")
		c.transactAs("third", op).ok().shows("results.0.results", `[{"routed":[{"queue":"q","seq":1}]}]`)
	})
}

func TestARepeatedBatchStoresWhatWasUnrouted(t *testing.T) {
	const batch = `{"id":"b","messages":[{"route":"a","value":1},{"route":"b","value":2},{"id":"m","route":"c","value":3}]}`
	anyProtocol(t, func(c *caller) {
		c.exchangeAndQueue()
		send := func(want string) { c.do("exchanges.batch", "x", batch).shows("results", want) }
		send(`[{"routed":[]},{"routed":[]},{"routed":[]}]`)
		c.routeTo("b")
		send(`[{"routed":[]},{"routed":[{"queue":"q","seq":1}]},{"routed":[]}]`)
		send(`[{"routed":[]},{"routed":[{"queue":"q","seq":1}],"duplicate":true},{"routed":[]}]`)
		c.routeTo("a")
		c.routeTo("c")
		c.restart()
		c.do("exchanges.batch", "x", `{"id":"b","messages":[{"route":"a","value":4}]}`).
			shows("results.#.routed.#", "[0,1,0]")
		send(
			`[{"routed":[{"queue":"q","seq":2}]},{"routed":[{"queue":"q","seq":1}],"duplicate":true},{"routed":[{"queue":"q","seq":3}]}]`,
		)
		c.do("exchanges.batch", "x", batch).
			shows("results.#.duplicate", "[true,true,true]").
			shows("results.#.routed.0.seq", "[2,1,3]")
		c.do("exchanges.publish", "x", `{"id":"m","route":"c","value":5}`).shows("duplicate", "true")
		c.contents("queues", "q").values(`[2,1,3]`)
	})
}

func TestARepeatThatStoresNothingDoesNotProlongABatchsID(t *testing.T) {
	const batch = `{"id":"b","messages":[{"route":"a","value":1},{"route":"b","value":2}]}`
	c := onlyProtocol(t, overREST)
	c.exchangeAndQueue()
	c.routeTo("a")
	for _, duplicates := range []string{"[]", "[true]", "[]"} {
		c.do("exchanges.batch", "x", batch).shows("results.#.duplicate", duplicates)
		c.clock.Advance(6 * time.Minute)
	}
}

func TestAnEmptyBatchUsesUpNoID(t *testing.T) {
	anyProtocol(t, func(c *caller) {
		for _, kind := range bothKinds() {
			c.makeAll(kind, "a")
			c.do(kind+".batch", "a", `{"id":"b","messages":[]}`)
			c.do(kind+".batch", "a", `{"id":"b","messages":[{"value":1}]}`)
			c.contents(kind, "a").values(`[1]`)
		}
	})
}
