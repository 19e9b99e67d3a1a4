package apitest

import (
	"testing"
	"time"
)

func TestAClockThatIsBrieflyADayAheadCostsNothing(t *testing.T) {
	anyProtocol(t, func(c *caller) {
		c.do("logs.put", "a", `{"max_age":"1h"}`)
		c.do("queues.put", "q", "")
		c.do("logs.publish", "a", `{"id":"one","value":1}`)
		c.do("queues.publish", "q", `{"value":1,"ttl":"1h"}`)

		c.clock.Jump(24 * time.Hour)
		c.do("queues.publish", "q", `{"value":2,"delay":"10s"}`)
		c.do("logs.publish", "a", `{"value":2}`)
		c.clock.Advance(2 * time.Second)
		c.tidy()
		c.clock.Jump(-24 * time.Hour)
		c.restart()

		c.do("logs.publish", "a", `{"id":"one","value":1}`).shows("duplicate", "true")
		c.contents("logs", "a").values(`[1,2]`).shows("messages.1.time", `"2030-01-01T00:00:00Z"`)
		c.counts(`{"ready":1,"delayed":1}`)
		c.clock.Advance(8 * time.Second)
		c.counts(`{"ready":2,"delayed":0}`)
		c.clock.Advance(time.Hour)
		c.tidy()
		c.contents("logs", "a").values(`[]`)
	})
}

func TestARedrivenMessageBehindItsKeyIsReadyAfterTheClockIsSetBack(t *testing.T) {
	c := onlyProtocol(t, overREST)
	c.do("queues.put", "q", `{"ordered":true}`)
	c.do("queues.batch", "q", `{"messages":[{"key":"k","value":1},{"key":"k","value":2}]}`)
	c.do("queues.nack", "q", with(c.contents("queues", "q").values(`[1]`).receipts(), "dead", "true"))
	c.clock.Advance(24 * time.Hour)
	c.do("queues.redrive", "q", "").shows("done", "1")
	c.clock.Jump(-24 * time.Hour)
	c.restart()
	c.do("queues.ack", "q", c.contents("queues", "q").values(`[2]`).receipts())
	c.contents("queues", "q").values(`[1]`)
}

func TestWorkGoesOnInAFolderThatWasWrittenADayAhead(t *testing.T) {
	anyProtocol(t, func(c *caller) {
		c.do("logs.put", "a", "")
		c.do("logs.put", "b", `{"max_age":"1m"}`)
		c.do("queues.put", "q", `{"ordered":true}`)
		c.clock.Advance(24 * time.Hour)
		c.do("logs.publish", "a", `{"value":1}`)
		c.do("queues.batch", "q", `{"messages":[{"key":"k","value":1},{"key":"k","value":2},{"key":"k","value":3}]}`)
		c.do("queues.nack", "q", with(c.contents("queues", "q").values(`[1]`).receipts(), "dead", "true"))
		c.clock.Jump(-24 * time.Hour)
		c.restart()

		c.do("logs.publish", "a", `{"value":2}`)
		c.contents("logs", "a").values(`[1,2]`).shows("messages.1.time", `"2030-01-02T00:00:00Z"`)
		c.do("logs.publish", "b", `{"value":1}`)
		c.do("queues.ack", "q", c.contents("queues", "q").values(`[2]`).receipts())
		c.do("queues.nack", "q", with(c.contents("queues", "q").values(`[3]`).receipts(), "delay", `"1m"`))
		c.clock.Advance(time.Minute)
		c.contents("queues", "q").values(`[3]`)
		c.do("queues.redrive", "q", "").shows("done", "1")
		c.tidy()
		c.contents("logs", "b").values(`[]`)
	})
}
