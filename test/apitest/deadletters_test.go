package apitest

import (
	"testing"
	"time"
)

func TestAWorkerThatKeepsCrashingKillsItsMessageOnce(t *testing.T) {
	eachProtocol(t, func(c *caller) {
		c.queue(`{"max_attempts":3}`, 1)
		for _, attempt := range []string{"1", "2", "3"} {
			if c.over == overSocket {
				worker := c.subscribe(`{"queue":"q"}`)
				worker.take(1).shows("messages.0.attempt", attempt)
				c.must(worker.conn.CloseNow())
				c.eventually("the lease ends",
					func() bool { return c.do("queues.get", "q", "").at("stats.leased").Int() == 0 })
			} else {
				c.contents("queues", "q").shows("messages.0.attempt", attempt)
			}
			if attempt == "2" {
				c.restart()
			}
			c.clock.Advance(30 * time.Second)
		}
		c.contents("queues", "q").values(`[]`)
		c.peek("all").has(`{"messages":[{"seq":1,"attempt":3,"state":"dead","dead":{"reason":"max_attempts"}}]}`)
	})
}

func TestARedriveReachesOnlyItsOwnQueue(t *testing.T) {
	anyProtocol(t, func(c *caller) {
		c.do("exchanges.put", "x", "")
		for _, name := range []string{`other`, `q`} {
			c.do("queues.put", name, "")
			c.do("bindings.put", "x", with(with("", "to", with("", "queue", quoted(name))), "binding", quoted(name)))
		}
		c.do("exchanges.batch", "x", `{"messages":[{"id":"a","value":1},{"id":"b","value":2},{"id":"c","value":3}]}`)
		c.do("queues.ack", "other", c.contents("queues", "other").receipts())
		c.do("queues.nack", "q",
			with(with(c.contents("queues", "q").receipts(), "dead", "true"), "reason", `"no stock"`))
		c.do("queues.peek", "q", `{"state":"dead","filter":"value == 2"}`).
			has(`{"messages":[{"seq":2,"dead":{"reason":"rejected","detail":"no stock","time":` + quoted(c.clock.now()) + `}}]}`)
		c.do("queues.redrive", "q", `{"filter":"value > 1","seqs":[1,2]}`).shows("done", "1")
		c.contents("queues", "q").has(`{"messages":[{"seq":2,"id":"b","attempt":1}]}`)
		c.do("queues.redrive", "q", "").shows("done", "2")
		c.contents("queues", "q").values(`[1,3]`)
		c.contents("queues", "other").values(`[]`)
	})
}

func TestAScheduledMessageCanBeCancelled(t *testing.T) {
	anyProtocol(t, func(c *caller) {
		c.do("queues.put", "q", "")
		c.do("queues.batch", "q", `{"messages":[{"value":1,"delay":"2030-01-01T01:00:00Z"},{"value":2,"delay":"1h"}]}`)
		c.peek("delayed").
			has(`{"messages":[{"seq":1,"state":"delayed","due":"2030-01-01T01:00:00Z"},{"seq":2}],"next":null}`).
			lacks("messages.0.receipt")
		c.do("queues.purge", "q", `{"state":"delayed","seqs":[1]}`).shows("done", "1")
		c.clock.Advance(time.Hour)
		c.contents("queues", "q").values(`[2]`)
	})
}

func TestPeekAndPurgeTakeOnlyWhatIsChosen(t *testing.T) {
	anyProtocol(t, func(c *caller) {
		c.queue("", 6)
		got := c.do("queues.receive", "q", `{"max":3}`)
		c.do("queues.nack", "q", with(got.receipts(0), "dead", "true"))
		c.do("queues.nack", "q", got.receipts(1))
		c.do("queues.purge", "q", `{"state":"all","seqs":[]}`).shows("done", "0")
		c.do("queues.redrive", "q", `{"seqs":[]}`).shows("done", "0")
		c.do("queues.purge", "q", `{"state":"all","filter":"value > 6"}`).shows("done", "0")
		c.try("queues.purge", "q", `{"seqs":[1]}`).fails("invalid", "state")
		c.try("queues.purge", "q", `{"state":"all","filter":" "}`).fails("invalid", "filter")
		c.try("queues.peek", "q", `{"state":"dying"}`).fails("invalid", "state")
		c.try("queues.peek", "q", `{"after":"nonsense"}`).fails("invalid", "after")

		page := c.do("queues.peek", "q", `{"max":3}`).shows("messages.#.state", `["leased","ready","ready"]`)
		c.do("queues.peek", "q", with("", "after", page.at("next").Raw)).values(`[6,2,1]`).shows("next", "null")
		c.do("queues.purge", "q", `{"state":"ready","filter":"value < 5"}`).shows("done", "1")
		c.do("queues.purge", "q", `{"state":"leased"}`).shows("done", "1")
		c.try("queues.ack", "q", got.receipts(2)).fails("stale_receipt")
		c.do("queues.purge", "q", `{"state":"all"}`).shows("done", "4")
		c.counts(`{"ready":0,"leased":0,"delayed":0,"dead":0,"bytes":0,"published":6,"purged":6}`)
	})
}
