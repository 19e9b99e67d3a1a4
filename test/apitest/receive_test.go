package apitest

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/tandem-mq/tandem/core"
)

// queue creates the queue "q" and fills it with the values from 1, which are also their seqs.
func (c *caller) queue(settings string, count int) {
	c.Helper()
	c.do("queues.put", "q", settings)
	c.fill("queues", "q", 1, count)
}

// counts checks some of the stats of the queue "q".
func (c *caller) counts(stats string) {
	c.Helper()
	c.do("queues.get", "q", "").has(with("", "stats", stats))
}

func TestAnAckedMessageIsGone(t *testing.T) {
	anyProtocol(t, func(c *caller) {
		c.queue("", 4)
		c.counts(with(`{"ready":4,"leased":0}`, "oldest", quoted(c.clock.now())))
		first := c.do("queues.receive", "q", "").
			has(`{"messages":[{"queue":"q","seq":1,"attempt":1,"value":1}],"stale":[]}`)
		rest := c.do("queues.receive", "q", `{"max":10}`).values(`[2,3,4]`)
		c.do("queues.receive", "q", "").has(`{"messages":[],"stale":[]}`)
		c.counts(`{"ready":0,"leased":4,"oldest":null}`)
		c.do("queues.ack", "q", first.receipts()).has(`{"done":1,"stale":[]}`)
		c.try("queues.ack", "q", first.receipts()).fails("stale_receipt")
		c.do("queues.ack", "q", rest.receipts(2, 0)).has(`{"done":2,"stale":[]}`)
		c.do("queues.ack", "q", rest.receipts(0, 1)).
			shows("done", "1").
			shows("stale", "["+rest.at("messages.0.receipt").Raw+"]")
		c.restart()
		c.clock.Advance(time.Hour)
		c.counts(`{"ready":0,"leased":0,"delayed":0,"dead":0,"bytes":0}`)
		c.do("queues.publish", "q", `{"value":5}`).shows("seq", "5")
	})
}

func TestAReceiveCanCarryAcks(t *testing.T) {
	anyProtocol(t, func(c *caller) {
		c.queue("", 3)
		receipts := c.do("queues.receive", "q", "").at("messages.#.receipt").Raw
		c.do("queues.receive", "q", with("", "ack", receipts)).values(`[2]`).shows("stale", `[]`)
		c.do("queues.receive", "q", with("", "ack", receipts)).values(`[3]`).shows("stale", receipts)
		c.counts(`{"ready":0,"leased":2}`)
	})
}

func TestABadReceiptSettlesNothing(t *testing.T) {
	anyProtocol(t, func(c *caller) {
		c.queue("", 1)
		c.do("queues.put", "other", "")
		c.fill("queues", "other", 1, 1)
		c.contents("queues", "other")
		got := c.contents("queues", "q")
		c.try("queues.ack", "other", got.receipts()).fails("stale_receipt")
		c.try("queues.ack", "q", strings.Replace(got.receipts(), "]", `,"1"]`, 1)).fails("invalid", "not a receipt")
		c.try("queues.ack", "q", "").fails("invalid", "receipts")
		c.do("queues.ack", "q", `{"receipts":[]}`).shows("done", "0")
		c.counts(`{"leased":1}`)
		c.do("queues.get", "other", "").shows("stats.leased", "1")
	})
}

func TestHigherPrioritiesComeFirst(t *testing.T) {
	anyProtocol(t, func(c *caller) {
		c.queue("", 0)
		for i, priority := range []int{0, 5, 9, 5, 0, 1} {
			c.do("queues.publish", "q", fmt.Sprintf(`{"value":%d,"priority":%d}`, i+1, priority))
		}
		c.do("queues.receive", "q", `{"max":2}`).values(`[3,2]`)
		c.restart()
		c.contents("queues", "q").values(`[4,6,1,5]`)
	})
}

func TestADelayIsADurationOrATime(t *testing.T) {
	anyProtocol(t, func(c *caller) {
		c.queue("", 0)
		for i, delay := range []string{"10s", "2030-01-01T01:00:05+01:00", "2020-01-01T00:00:00Z", "0s"} {
			c.do("queues.publish", "q", fmt.Sprintf(`{"value":%d,"delay":%q}`, i+1, delay))
		}
		c.counts(`{"ready":2,"delayed":2}`)
		c.clock.Advance(5*time.Second - 1)
		c.contents("queues", "q").values(`[3,4]`)
		c.restart()
		c.clock.Advance(1)
		c.contents("queues", "q").values(`[2]`)
		receive := c.begin("queues.receive", "q", `{"wait":"47s"}`)
		c.awaitPolls(1)
		c.clock.Advance(5 * time.Second)
		receive().values(`[1]`).shows("messages.0.attempt", "1")
	})
}

func TestALongReceiveEndsWithAMessageItsWaitOrItsQueue(t *testing.T) {
	const wait = `{"wait":"47s","max":10,"lease":"1h"}`
	anyProtocol(t, func(c *caller) {
		c.queue("", 0)
		first := c.begin("queues.receive", "q", wait)
		c.awaitPolls(1)
		second := c.begin("queues.receive", "q", wait)
		c.awaitPolls(2)
		c.counts(`{"consumers":2}`)
		c.fill("queues", "q", 1, 1)
		first().values(`[1]`)
		c.clock.Advance(longWait)
		second().ok().values(`[]`)

		third := c.begin("queues.receive", "q", wait)
		c.awaitPolls(1)
		c.do("queues.delete", "q", "")
		third().fails("not_found")
	})
}

func TestAConsumerIsPresentForOneLeaseAfterItsCall(t *testing.T) {
	anyProtocol(t, func(c *caller) {
		c.queue("", 0)
		c.do("queues.receive", "q", `{"consumer":"a"}`)
		c.clock.Advance(20 * time.Second)
		c.do("queues.receive", "q", `{"consumer":"b"}`)
		c.counts(`{"consumers":2}`)
		c.clock.Advance(10 * time.Second)
		c.counts(`{"consumers":1}`)
	})
}

func TestAPatternCoversEveryMatchingQueueFairly(t *testing.T) {
	anyProtocol(t, func(c *caller) {
		for _, name := range []string{"jobs.a", "jobs.b", "jobs.b.deep", "mail"} {
			c.do("queues.put", name, "")
			c.fill("queues", name, 0, 10)
		}
		served := map[string]int{}
		for range 6 {
			served[c.do("queues.receive", "jobs.*", "").at("messages.0.queue").Str]++
		}
		if served["jobs.a"] != 3 || served["jobs.b"] != 3 {
			c.Errorf("served %v, want 3 of each", served)
		}
		got := c.do("queues.receive", "jobs.#", `{"max":100}`).shows("messages.#", "24")
		c.try("queues.ack", "mail.#", got.receipts()).fails("stale_receipt")
		c.do("queues.extend", "jobs.>", got.receipts()).shows("done", "24")
		c.do("queues.nack", "#", got.receipts(0)).shows("done", "1")
		c.do("queues.ack", "jobs.#", got.receipts()).shows("done", "23")
		c.do("queues.get", "mail", "").shows("stats.ready", "10")
		c.try("queues.receive", "jobs*", "").fails("invalid", "pattern")
		c.try("queues.delete", "jobs.*", "").fails("invalid")

		receive := c.begin("queues.receive", "later.*", `{"wait":"47s"}`)
		c.awaitPolls(1)
		c.do("queues.put", "later.x", "")
		c.fill("queues", "later.x", 7, 1)
		receive().has(`{"messages":[{"queue":"later.x","value":7}]}`)
	})
}

func TestManyQueuesTakeTurnsAtAPattern(t *testing.T) {
	const queues, most = core.DrawnQueues + 1, 10*core.DrawnQueues + 3
	c := onlyProtocol(t, overREST)
	for i := range queues {
		c.do("queues.put", fmt.Sprint("jobs.", i), "")
		c.fill("queues", fmt.Sprint("jobs.", i), 0, 2*most)
	}
	served := map[string]int{}
	for turn := range queues {
		received := c.do("queues.receive", "jobs.*", fmt.Sprintf(`{"max":%d}`, most))
		for _, queue := range received.at("messages.#.queue").Array() {
			served[queue.Str]++
		}
		if turn == 0 && served["jobs.0"] != 10 {
			t.Errorf("the first answer has %v, want 10 of a queue", served)
		}
	}
	for i := range queues {
		if got := served[fmt.Sprint("jobs.", i)]; got != most {
			t.Fatalf("served %v, want %d of each", served, most)
		}
	}
}

func TestQueuesTakeTurnsWhenBytesEndTheAnswer(t *testing.T) {
	c := onlyProtocol(t, overREST)
	for _, name := range []string{"jobs.a", "jobs.b"} {
		c.do("queues.put", name, "")
		c.fill("queues", name, 0, 10)
	}
	served := map[string]int{}
	for range 6 {
		received := c.do("queues.receive", "jobs.*", `{"max":2,"max_bytes":1}`).shows("messages.#", "1")
		served[received.at("messages.0.queue").Str]++
	}
	if served["jobs.a"] != 3 || served["jobs.b"] != 3 {
		t.Errorf("served %v, want 3 of each", served)
	}
}

func TestCompetingConsumersNeverShareAMessage(t *testing.T) {
	const count, each = 600, 25
	c := onlyProtocol(t, overREST)
	c.queue("", count)
	var receives []func() reply
	for i := range count / each {
		receives = append(receives,
			c.dial(allProtocols()[i%3]).begin("queues.receive", "q", fmt.Sprintf(`{"max":%d}`, each)))
	}
	seen := map[int64]bool{}
	for _, receive := range receives {
		got := receive().ok()
		for _, value := range got.at("messages.#.value").Array() {
			seen[value.Int()] = true
		}
		c.do("queues.ack", "q", got.receipts()).shows("done", fmt.Sprint(each))
	}
	if len(seen) != count {
		t.Errorf("%d messages were delivered, want %d", len(seen), count)
	}
}
