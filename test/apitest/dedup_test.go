package apitest

import (
	"testing"
	"time"

	"github.com/nats-io/nats.go"
)

func TestARepeatedIDReturnsTheFirstResult(t *testing.T) {
	anyProtocol(t, func(c *caller) {
		for _, kind := range bothKinds() {
			c.do(kind+".put", "a", "")
			c.do(kind+".put", "b", "")
			c.fill(kind, "a", 0, 1)
			first := c.do(kind+".publish", "a", `{"id":"x","value":1}`).lacks("duplicate")
			c.do(kind+".publish", "a", `{"id":"x","value":2}`).has(with(first.json, "duplicate", "true"))
			c.do(kind+".publish", "a", `{"id":"X","value":3}`).lacks("duplicate")
			c.do(kind+".publish", "b", `{"id":"x","value":4}`).lacks("duplicate")
			c.contents(kind, "a").values(`[0,1,3]`)
		}
	})
}

func TestAnIDIsCheckedBeforeAllElse(t *testing.T) {
	anyProtocol(t, func(c *caller) {
		c.do("logs.put", "a", `{"partitions":4}`)
		c.do("logs.publish", "a", `{"id":"x","partition":3,"value":1}`)
		c.do("logs.publish", "a", `{"id":"x","partition":9,"value":1}`).
			has(`{"partition":3,"offset":0,"duplicate":true}`)
	})
}

func TestABatchStoresOnlyItsNewIDs(t *testing.T) {
	anyProtocol(t, func(c *caller) {
		c.queue("", 0)
		c.do("queues.publish", "q", `{"id":"old","value":1}`)
		c.do("queues.ack", "q", c.contents("queues", "q").receipts())
		c.do("queues.batch", "q", `{"messages":[{"id":"new","value":2},{"id":"old","value":0},{"value":3},{"id":"new","value":0}]}`).
			shows("results", `[{"seq":2},{"seq":1,"duplicate":true},{"seq":3},{"seq":2,"duplicate":true}]`)
		c.contents("queues", "q").values(`[2,3]`)
	})
}

func TestABatchsIDCoversAllOfIt(t *testing.T) {
	const batch = `{"id":"x","messages":[{"value":1},{"value":2}]}`
	anyProtocol(t, func(c *caller) {
		for kind, place := range map[string]string{"logs": "offset", "queues": "seq"} {
			c.do(kind+".put", "a", "")
			first := c.do(kind+".batch", "a", batch).lacks("results.0.duplicate")
			c.restart()
			c.do(kind+".batch", "a", batch).
				shows("results.#.duplicate", `[true,true]`).
				shows("results.#."+place, first.at("results.#."+place).Raw)
			c.do(kind+".publish", "a", `{"id":"x","value":3}`).lacks("duplicate")
			c.do(kind+".get", "a", "").
				has(map[string]string{"logs": `{"stats":{"messages":3}}`, "queues": `{"stats":{"ready":3}}`}[kind])
		}
	})
}

func TestABatchOverNATSTakesTheStockIDHeader(t *testing.T) {
	c := onlyProtocol(t, overREST)
	c.queue("", 0)
	c.do("queues.batch", "q", `{"id":"x","messages":[{"value":1}]}`)
	c.request(c.nats(), "tandem.queues.batch.q", `[{"value":1}]`, nats.Header{nats.MsgIdHdr: {"x"}}).
		shows("results", `[{"seq":1,"duplicate":true}]`)
}

func TestAnIDIsRememberedForItsWindowAndAcrossARestart(t *testing.T) {
	const message = `{"id":"x","value":1}`
	anyProtocol(t, func(c *caller) {
		for _, kind := range bothKinds() {
			c.do(kind+".put", "a", `{"dedup_window":"1m"}`)
			c.do(kind+".publish", "a", message)
			c.clock.Advance(time.Minute - 1)
			c.must(c.server.Tidy())
			c.restart()
			c.do(kind+".publish", "a", message).shows("duplicate", "true")
			c.clock.Advance(1)
			second := c.do(kind+".publish", "a", message).lacks("duplicate")
			c.clock.Advance(time.Minute - 1)
			c.must(c.server.Tidy())
			c.do(kind+".publish", "a", message).has(with(second.json, "duplicate", "true"))
			c.contents(kind, "a").values(`[1,1]`)
		}
	})
}

func TestAnIDRacingThroughAllProtocolsIsStoredOnce(t *testing.T) {
	c := onlyProtocol(t, overREST)
	c.queue("", 0)
	var publishes []func() reply
	for _, name := range allProtocols() {
		through := c.dial(name)
		for range 10 {
			publishes = append(publishes, through.begin("queues.publish", "q", `{"id":"x","value":1}`))
		}
	}
	originals := 0
	for _, publish := range publishes {
		if !publish().shows("seq", "1").at("duplicate").Bool() {
			originals++
		}
	}
	c.counts(`{"ready":1}`)
	if originals != 1 {
		t.Errorf("%d publishes were told that they were the first", originals)
	}
}
