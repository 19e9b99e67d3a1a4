package apitest

import (
	"testing"
	"time"
)

// beforeAndAfterRestart runs checks on the pins that a prepare made, and on those that a start makes again.
func (c *caller) beforeAndAfterRestart(checks func()) {
	c.Helper()
	checks()
	c.restart()
	checks()
}

func TestWhateverWouldDisturbAPreparedTransactionIsAConflict(t *testing.T) {
	anyProtocol(t, func(c *caller) {
		received, polled := c.bothModes()
		c.prepare("t", everyOp(received, polled)...).ok()
		deletes := [][2]string{{"exchanges", "x"}, {"queues", "q"}, {"queues", "mail"}, {"logs", "l"}, {"logs", "out"}}
		c.beforeAndAfterRestart(func() {
			for _, verb := range []string{"ack", "nack", "extend"} {
				c.try("queues."+verb, "q", received.receipts(0)).fails("conflict", "prepared")
			}
			c.do("queues.receive", "q", with("", "ack", received.at("messages.#.receipt").Raw)).
				values(`[]`).
				shows("stale.#", "2")
			purges := []string{
				`{"state":"all"}`, `{"state":"leased"}`, `{"state":"all","seqs":[2]}`,
				`{"state":"leased","filter":"value == 1"}`,
			}
			for _, purge := range purges {
				c.try("queues.purge", "q", purge).fails("conflict", "prepared")
			}
			c.do("queues.purge", "q", `{"state":"ready"}`).shows("done", "0")
			c.as("m", "commit", polled.passing("cursor")).fails("conflict", "prepared")
			c.as("m", "poll", polled.passing("commit")).fails("conflict", "prepared")
			c.asks("seek", `{"to":"latest"}`).fails("conflict", "prepared")
			c.asks("delete", "").fails("conflict", "prepared")
			for _, op := range []string{received.settleOp("ack"), polled.commitOp()} {
				c.transact(op).failsInOp(0, "conflict")
				c.prepare("rival", op).failsInOp(0, "conflict")
			}
			for _, what := range deletes {
				c.try(what[0]+".delete", what[1], `{"cascade":true}`).fails("conflict", "prepared")
			}
			c.try("queues.patch", "mail", `{"ordered":true}`).fails("conflict")
			c.showsNoOp()
		})
		c.do("transactions.commit", "t", "").shows("results", everyResult)
		c.showsEveryOpOnce()
		c.asks("delete", "").ok()
		for _, what := range deletes {
			c.do(what[0]+".delete", what[1], "")
		}
	})
}

func TestAPreparedPublishHoldsItsRoomUntilItEnds(t *testing.T) {
	anyProtocol(t, func(c *caller) {
		const message = `{"value":0}`
		c.queue(`{"max_messages":3}`, 1)
		c.prepare("kept", publishOp("queue q", `{"value":2}`)).ok()
		c.prepare("dropped", publishOp("queue q", message)).ok()
		c.beforeAndAfterRestart(func() {
			c.try("queues.publish", "q", message).fails("queue_full")
			c.prepare("third", publishOp("queue q", message)).failsInOp(0, "queue_full")
		})
		c.do("transactions.rollback", "dropped", "")
		c.fill("queues", "q", 3, 1)
		c.do("queues.patch", "q", `{"max_messages":1}`)
		c.do("transactions.commit", "kept", "")
		c.do("queues.ack", "q", c.contents("queues", "q").values(`[1,3,2]`).receipts())
		c.fill("queues", "q", 4, 1)
	})
}

func TestACommitSucceedsWhateverHasChangedAroundIt(t *testing.T) {
	anyProtocol(t, func(c *caller) {
		c.prepare("t", everyOp(c.bothModes())...).ok()
		c.do("bindings.delete", "x", `{"binding":"a"}`)
		c.do("bindings.delete", "x", `{"binding":"b"}`)
		c.do("exchanges.patch", "x", `{"unrouted":"reject"}`)
		c.do("queues.patch", "mail", `{"max_messages":1,"idle_timeout":"1s"}`)
		c.do("queues.patch", "q", `{"idle_timeout":"1s"}`)
		c.do("logs.patch", "out", `{"compression":"zstd","index_keys":true}`)
		c.do("logs.truncate", "l", `{"before":"latest"}`)
		c.do("logs.patch", "l", `{"partitions":2}`)
		c.clock.Advance(time.Hour)
		c.as("heir", "poll", "").shows("partitions", `[0,1]`)
		c.tidy()
		c.restart()
		c.do("transactions.commit", "t", "").shows("results", everyResult)
		c.standsAt(`[2,0]`)
		c.contents("logs", "out").values(`[1,3]`)
		c.do("queues.peek", "mail", "").values(`[2,30]`)
		c.clock.Advance(time.Hour)
		c.eventually("the idle queue goes", func() bool {
			c.clock.Advance(time.Second)
			return c.try("queues.get", "mail", "").failed()
		})
	})
}

func TestAPinnedMessageNeitherExpiresNorIsDroppedNorLetsItsKeyGoOn(t *testing.T) {
	anyProtocol(t, func(c *caller) {
		c.do("queues.put", "q", `{"ordered":true,"max_messages":2,"overflow":"drop_oldest"}`)
		c.do("queues.publish", "q", `{"key":"k","value":1,"ttl":"2m"}`)
		received := c.contents("queues", "q")
		c.clock.Advance(time.Minute) // the lease is over, but the receipt holds
		c.prepare("first", received.settleOp("ack")).ok()
		c.do("queues.batch", "q", `{"messages":[{"key":"k","value":2},{"key":"k","value":3}]}`)
		c.clock.Advance(time.Hour)
		c.beforeAndAfterRestart(func() { c.contents("queues", "q").values(`[]`) })
		c.do("transactions.commit", "first", "").shows("results", `[{"done":1}]`)

		// A rollback starts the lease afresh.
		c.prepare("second", c.contents("queues", "q").values(`[3]`).settleOp("ack")).ok()
		c.clock.Advance(time.Hour)
		c.do("transactions.rollback", "second", "")
		c.contents("queues", "q").values(`[]`)
		c.clock.Advance(time.Minute)
		c.contents("queues", "q").has(`{"messages":[{"value":3,"attempt":2}]}`)
	})
}
