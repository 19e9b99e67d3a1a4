package apitest

import (
	"fmt"
	"testing"
	"time"
)

func TestSettlingThroughAnyConnectionRenewsASubscriptionsLaterLeases(t *testing.T) {
	anyProtocol(t, func(c *caller) {
		c.queue(`{"lease":"3s","max_attempts":1}`, 7)
		got := c.subscribe(`{"queue":"q","prefetch":100}`).take(7)
		inTransaction := func(i int) string {
			return `{"ops":[` + with(with(got.receipts(i), "op", `"ack"`), "queue", `"q"`) + `]}`
		}
		for _, settle := range []func(){
			func() { c.do("queues.ack", "q", got.receipts(0)) },
			func() { c.do("queues.nack", "q", with(got.receipts(1), "dead", "true")) },
			func() { c.do("queues.receive", "q", with("", "ack", got.at("messages.#(seq==3)#.receipt").Raw)) },
			func() { c.do("transactions.run", "", inTransaction(3)) },
			func() { c.do("transactions.run", "", with(with(inTransaction(4), "id", `"t"`), "prepare", "true")) },
			func() { c.do("queues.ack", "q", got.receipts(5)) },
		} {
			c.clock.Advance(2 * time.Second)
			settle()
		}
		c.clock.Advance(3*time.Second - 1)
		c.counts(`{"acked":4,"leased":2,"dead":1}`)
		c.clock.Advance(1)
		c.counts(`{"acked":4,"leased":1,"dead":2}`)
	})
}

func TestABatchThatIsLostAgainAndAgainEndsWithOneDeadMessage(t *testing.T) {
	anyProtocol(t, func(c *caller) {
		c.queue(`{"lease":"3s","max_attempts":3}`, 5)
		for _, values := range []string{counting(1, 5), counting(1, 5), `[1]`} {
			c.contents("queues", "q").values(values)
			c.clock.Advance(3 * time.Second)
		}
		for value := 2; value <= 5; value++ {
			got := c.contents("queues", "q").values(counting(value, 1)).shows("messages.0.attempt", "3")
			c.do("queues.ack", "q", got.receipts())
		}
		c.counts(`{"acked":4,"dead":1}`)
	})
}

func TestANamedConsumerHoldsNothingBesideALastAttempt(t *testing.T) {
	c := onlyProtocol(t, overREST)
	c.queue(`{"lease":"3s","max_attempts":2}`, 2)
	for _, values := range []string{`[1]`, `[2]`} {
		c.do("queues.receive", "q", `{"consumer":"a"}`).values(values)
	}
	c.clock.Advance(3 * time.Second)
	c.do("queues.receive", "q", `{"consumer":"a"}`).values(`[1]`)
	c.do("queues.receive", "q", `{"consumer":"a"}`).values(`[]`)
	c.do("queues.receive", "q", `{"consumer":"b"}`).values(`[2]`)
}

func TestAFanOutOfTooManyIndexEntriesIsRefusedWhole(t *testing.T) {
	const queues, messages = 26, 10_000
	c := onlyProtocol(t, overREST)
	c.do("exchanges.put", "x", "")
	for i := range queues {
		name := fmt.Sprint("q", i)
		c.do("queues.put", name, `{"ordered":true}`)
		c.do("bindings.put", "x", fmt.Sprintf(`{"binding":%q,"to":{"queue":%[1]q}}`, name))
	}
	first := batchOf(messages/4,
		func(i int) string { return fmt.Sprintf(`{"value":1,"key":"%d","delay":"1s","ttl":"1h"}`, i) })
	op := with(with(first, "op", `"publish"`), "exchange", `"x"`)
	other := with(
		with(batchOf(messages/4, func(i int) string { return fmt.Sprintf(`{"value":1,"key":"b%d"}`, i) }), "op",
			`"publish"`),
		"exchange",
		`"x"`,
	)
	for _, over := range allProtocols() {
		d := c.dial(over)
		templates := []string{
			`{"value":1,"key":"%d"}`, `{"value":1,"delay":"%dms"}`, `{"value":1,"ttl":"1h%dms"}`,
		}
		for _, field := range templates {
			batch := batchOf(messages, func(i int) string { return fmt.Sprintf(field, i) })
			d.try("exchanges.batch", "x", batch).fails("too_large")
		}
		d.try("transactions.run", "", `{"ops":[`+op+","+other+`]}`).fails("too_large")
	}
	c.do("queues.get", "q0", "").shows("stats.published", "0")
	c.do("exchanges.batch", "x",
		batchOf(messages, func(i int) string { return fmt.Sprintf(`{"value":1,"key":"%d"}`, i%10) }))
	c.do("queues.get", "q0", "").shows("stats.published", fmt.Sprint(messages))
}
