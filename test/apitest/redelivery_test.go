package apitest

import (
	"fmt"
	"testing"
	"time"
)

func TestAStaleReceiptCannotTouchAnotherWorkersMessage(t *testing.T) {
	anyProtocol(t, func(a *caller) {
		a.queue(`{"lease":"1s"}`, 1)
		old := a.contents("queues", "q")
		a.clock.Advance(time.Second)
		b := a.dial(a.over)
		fresh := b.contents("queues", "q").has(`{"messages":[{"seq":1,"attempt":2}]}`)
		for _, op := range []string{"queues.ack", "queues.nack", "queues.extend"} {
			a.try(op, "q", old.receipts()).fails("stale_receipt")
		}
		a.try("queues.nack", "q", with(old.receipts(), "dead", "true")).fails("stale_receipt")
		stale := old.at("messages.#.receipt").Raw
		a.do("queues.receive", "q", with("", "ack", stale)).values(`[]`).shows("stale", stale)
		a.counts(`{"leased":1}`)
		b.do("queues.ack", "q", fresh.receipts()).shows("done", "1")
	})
}

func TestAReceiptHoldsPastItsLeaseUntilTheNextDelivery(t *testing.T) {
	anyProtocol(t, func(c *caller) {
		c.queue("", 2)
		got := c.do("queues.receive", "q", `{"max":2,"lease":"5s"}`)
		c.clock.Advance(5*time.Second - 1)
		c.counts(`{"ready":0,"leased":2}`)
		c.clock.Advance(1)
		c.counts(`{"ready":2,"leased":0}`)
		c.do("queues.ack", "q", got.receipts(0)).shows("done", "1")
		c.contents("queues", "q").has(`{"messages":[{"seq":2,"attempt":2}]}`)
	})
}

func TestExtendStartsALeaseAfresh(t *testing.T) {
	anyProtocol(t, func(c *caller) {
		c.queue(`{"lease":"10s"}`, 3)
		got := c.contents("queues", "q")
		c.clock.Advance(8 * time.Second)
		c.do("queues.extend", "q", got.receipts(1)).has(`{"done":1,"stale":[]}`)
		c.do("queues.extend", "q", with(got.receipts(2), "lease", `"1h"`))
		c.clock.Advance(9 * time.Second)
		c.counts(`{"ready":1,"leased":2}`)
		c.clock.Advance(time.Second)
		c.clock.Jump(48 * time.Hour)
		c.contents("queues", "q").values(`[1,2]`)
		c.do("queues.ack", "q", got.receipts(2)).shows("done", "1")
	})
}

func TestAnExpiredLeaseWakesAWaitingConsumer(t *testing.T) {
	anyProtocol(t, func(c *caller) {
		c.queue("", 1)
		c.contents("queues", "q")
		receive := c.begin("queues.receive", "q", `{"wait":"47s"}`)
		c.awaitPolls(1)
		c.clock.Advance(30 * time.Second)
		receive().has(`{"messages":[{"seq":1,"attempt":2}]}`)
	})
}

func TestBackoffDoublesUpToItsMost(t *testing.T) {
	anyProtocol(t, func(c *caller) {
		c.queue(`{"backoff":{"min":"10s","max":"50s"},"max_attempts":0}`, 1)
		got := c.contents("queues", "q")
		for i, seconds := range []time.Duration{10, 20, 40, 50, 50, 50, 50, 50, 50, 50, 50} {
			c.do("queues.nack", "q", got.receipts()).has(`{"done":1,"stale":[]}`)
			// Jitter may move the pause by a quarter either way.
			c.clock.Advance(seconds * time.Second * 3 / 4)
			c.counts(`{"ready":0,"delayed":1}`)
			c.clock.Advance(seconds * time.Second / 2)
			got = c.contents("queues", "q").shows("messages.#.attempt", fmt.Sprintf("[%d]", i+2))
		}
	})
}

func TestANackCanDelayReleaseOrGiveUp(t *testing.T) {
	anyProtocol(t, func(c *caller) {
		c.queue(`{"lease":"2h"}`, 4)
		got := c.contents("queues", "q")
		c.try("queues.nack", "q", with(with(got.receipts(), "dead", "true"), "release", "true")).fails("invalid")
		c.do("queues.nack", "q", with(got.receipts(0), "delay", `"1h"`))
		c.do("queues.nack", "q", with(got.receipts(1), "delay", `"0s"`))
		c.do("queues.nack", "q", with(got.receipts(2), "release", "true"))
		c.do("queues.nack", "q", with(with(got.receipts(3), "dead", "true"), "reason", `"no such account"`))
		c.try("queues.ack", "q", got.receipts()).fails("stale_receipt")
		c.counts(`{"ready":2,"leased":0,"delayed":1,"dead":1}`)
		c.clock.Advance(time.Hour - 1)
		c.contents("queues", "q").has(`{"messages":[{"seq":2,"attempt":2},{"seq":3,"attempt":1}]}`)
		c.try("queues.ack", "q", got.receipts(2)).fails("stale_receipt")
		c.clock.Advance(1)
		c.contents("queues", "q").has(`{"messages":[{"seq":1,"attempt":2}]}`)
	})
}

func TestAMessageOutOfAttemptsStaysAsDead(t *testing.T) {
	anyProtocol(t, func(c *caller) {
		c.queue(`{"max_attempts":2}`, 2)
		var got reply
		for _, attempts := range []string{`[1,1]`, `[2,2]`} {
			got = c.contents("queues", "q").shows("messages.#.attempt", attempts)
			c.do("queues.nack", "q", got.receipts(0))
			c.clock.Advance(time.Minute)
		}
		c.counts(`{"ready":0,"leased":0,"delayed":0,"dead":2}`)
		c.try("queues.ack", "q", got.receipts()).fails("stale_receipt")
		c.restart()
		c.clock.Advance(24 * time.Hour)
		c.contents("queues", "q").values(`[]`)
		c.counts(`{"dead":2}`)
	})
}

func TestLeasesReceiptsAndAttemptsOutliveARestart(t *testing.T) {
	anyProtocol(t, func(c *caller) {
		c.queue(`{"lease":"10s"}`, 3)
		first := c.contents("queues", "q")
		c.clock.Advance(10 * time.Second)
		second := c.contents("queues", "q")
		c.do("queues.ack", "q", second.receipts(0))
		c.clock.Advance(9 * time.Second)
		c.restart()
		c.clock.Advance(9 * time.Second)
		c.counts(`{"ready":0,"leased":2}`)
		c.try("queues.ack", "q", first.receipts()).fails("stale_receipt")
		c.do("queues.ack", "q", second.receipts(1)).shows("done", "1")
		c.clock.Advance(time.Second)
		c.contents("queues", "q").has(`{"messages":[{"seq":3,"attempt":3}]}`)
	})
}
