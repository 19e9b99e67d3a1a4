package apitest

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/tandem-mq/tandem/core"
)

func TestAPreparedTransactionThatCannotBeStoredIsRefused(t *testing.T) {
	emptyAck := fmt.Sprintf(`{"op":"ack","queue":"%s.*","receipts":[]}`, strings.Repeat("&", core.MaxNameBytes-2))
	eachProtocol(t, func(c *caller) {
		c.queue("", 1)
		ack := c.contents("queues", "q").settleOp("ack")
		c.prepare("t", append(slices.Repeat([]string{emptyAck}, core.TransactionOps-1), ack)...).
			fails("too_large", "transaction", "shorten")
		c.try("transactions.get", "t", "").fails("not_found")
		c.prepare("t", append(slices.Repeat([]string{emptyAck}, 800), ack)...).ok()
		c.restart()
		c.do("transactions.commit", "t", "").shows("results.800.done", "1")
	})
}

func TestAFeedThatCannotBeStoredIsRefused(t *testing.T) {
	feed := func(field string, zeros int) string {
		return with(`{"log":"l","to":{"queue":"q"}}`, field, quoted(strings.Repeat("0", zeros)))
	}
	eachProtocol(t, func(c *caller) {
		c.makeAll("logs", "l")
		c.makeAll("queues", "q")
		for _, field := range []string{"from", "until"} {
			c.try("feeds.put", "f", feed(field, 1_100_000)).fails("too_large", "feed")
			c.try("feeds.get", "f", "").fails("not_found")
		}
		c.do("feeds.put", "f", feed("from", core.ValueBytes-1000))
		c.try("feeds.patch", "f", with("", "filter", quoted(`key == "`+strings.Repeat("<", 1000)+`"`))).
			fails("too_large")
		c.do("feeds.get", "f", "").shows("filter", "null")
		c.restart()
		c.do("feeds.get", "f", "").shows("filter", "null")
	})
}

func TestABindingThatCannotBeStoredAtTheWidestLimitsIsRefused(t *testing.T) {
	most := core.WidestLimits().ExpressionBytes
	expression := quoted(`key == "` + strings.Repeat("<", most-10) + `"`)
	eachProtocol(t, func(c *caller) {
		c.fanOut("", "q")
		settings := with(with(with("", "filter", expression), "transform", expression), "key", expression)
		c.try("bindings.patch", "x", bindingNamed("q", settings)).fails("too_large", "binding")
		c.do("exchanges.publish", "x", `{"value":1}`).shows("routed.#", "1")
	}, withLimits(func(limits *core.Limits) { limits.ExpressionBytes = most }))
}

// JSON would store three bytes for each of these, which is more than a pattern may have at the next start.
func TestASettingThatIsNotUTF8IsRefused(t *testing.T) {
	c := onlyProtocol(t, overREST)
	c.fanOut("", "q")
	text := strings.Repeat("%FF", core.MaxNameBytes)
	c.curl("PATCH /v1/exchanges/x/bindings/q?pattern="+text, "").fails("invalid", "UTF-8")
	c.curl("PATCH /v1/exchanges/x?subjects="+text, "").fails("invalid", "UTF-8")
	c.do("bindings.patch", "x", bindingNamed("q", `{"pattern":"\\ufffd.\ufffd"}`))
	c.restart()
	c.do("bindings.get", "x", bindingNamed("q", "")).has(`{"pattern":"\\ufffd.\ufffd"}`)
}
