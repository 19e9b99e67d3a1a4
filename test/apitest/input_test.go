package apitest

import (
	"fmt"
	"strings"
	"testing"
)

func TestAnUnknownFieldIsRefusedWithTheNearest(t *testing.T) {
	eachProtocol(t, func(c *caller) {
		c.do("logs.put", "a", "")
		c.do("queues.put", "a", "")
		for _, slip := range []struct{ op, body, nearest string }{
			{"logs.put", `{"partitons":2}`, "partitions"},
			{"logs.put", `{"Partitions":2}`, "partitions"},
			{"queues.put", `{"maxAttempts":2}`, "max_attempts"},
			{"queues.patch", `{"backoff":{"mn":"1s"}}`, "backoff.min"},
			{"logs.read", `{"frm":"latest"}`, "from"},
			{"queues.receive", `{"wiat":"1s"}`, "wait"},
			{"queues.ack", `{"receipt":[]}`, "receipts"},
			{"logs.publish", `{"value":1,"keey":"a"}`, "key"},
			{"logs.batch", `{"mesages":[{"value":1}]}`, "messages"},
			{"queues.batch", `{"messages":[{"value":1},{"valu":1}]}`, "value"},
		} {
			c.try(slip.op, "a", slip.body).fails("invalid", fmt.Sprintf("did you mean %q", slip.nearest))
		}
		c.do("logs.get", "a", "").has(`{"partitions":1,"stats":{"messages":0}}`)
		c.do("queues.get", "a", "").has(`{"max_attempts":10,"stats":{"ready":0}}`)
	})
}

func TestAWrongValueIsRefusedWithItsField(t *testing.T) {
	eachProtocol(t, func(c *caller) {
		for _, bad := range []struct{ op, body, word string }{
			{"logs.put", `{"partitions":0}`, "partitions"},
			{"logs.put", `{"partitions":1.5}`, "partitions"},
			{"logs.put", `{"partitions":[2]}`, "partitions"},
			{"logs.put", `{"partitions":99999999999999999999}`, "partitions"},
			{"logs.put", `{"partitions":2,"partitions":3}`, "twice"},
			{"logs.put", `{"partitions":2,}`, "column"},
			{"logs.put", `{"partitions":2} 3`, "column"},
			{"queues.put", `{"max_attempts":-1}`, "max_attempts"},
			{"queues.put", `{"lease":"0s"}`, "lease"},
			{"queues.put", `{"backoff":"1s"}`, "object"},
		} {
			c.try(bad.op, "a", bad.body).fails("invalid", bad.word)
		}
		c.try("logs.get", "a", "").fails("not_found")
		c.try("queues.get", "a", "").fails("not_found")
	})
}

func TestDurationsNeedAUnit(t *testing.T) {
	eachProtocol(t, func(c *caller) {
		durations := map[string]string{"250ms": "250ms", "30s": "30s", "1h30m": "1h30m", "7d": "7d", "90s": "1m30s"}
		for given, shown := range durations {
			c.do("queues.put", "q", with("", "lease", quoted(given))).shows("lease", quoted(shown))
		}
		c.do("logs.put", "l", "")
		for _, bare := range []string{`30`, `"30"`, `1.5`} {
			c.try("queues.put", "q", with("", "lease", bare)).fails("invalid", "lease", "unit", `"30s"`)
			c.try("logs.read", "l", with("", "wait", bare)).fails("invalid", "wait", "unit")
			c.try("queues.publish", "q", with(`{"value":1}`, "delay", bare)).fails("invalid", "delay", "unit")
		}
		for _, bad := range []string{`"-5s"`, `"soon"`, `""`, `true`, `"99999d"`} {
			c.try("queues.put", "q", with("", "lease", bad)).fails("invalid", "lease", `"30s"`)
		}
	})
}

func TestAFieldOfTheOtherModeIsRefused(t *testing.T) {
	eachProtocol(t, func(c *caller) {
		c.do("logs.put", "a", "")
		c.do("queues.put", "a", "")
		c.try("logs.publish", "a", `{"value":1,"delay":"5s"}`).fails("invalid", "delay")
		c.try("logs.publish", "a", `{"value":1,"priority":3}`).fails("invalid", "priority")
		c.try("queues.publish", "a", `{"value":1,"partition":0}`).fails("invalid", "partition")
		c.try("queues.publish", "a", `{"value":1,"priority":10}`).fails("invalid", "0 to 9")
	})
}

func TestAnErrorQuotesUsersTextShortAndEscaped(t *testing.T) {
	eachProtocol(t, func(c *caller) {
		field := quoted("\x1b[2J\n" + strings.Repeat("x", 5000))
		description := c.try("logs.put", "a", "{"+field+":1}").fails("invalid").at("error.description").Str
		if strings.ContainsAny(description, "\x1b\n") || len(description) > 1000 {
			c.Errorf("the description is %q", description)
		}
	})
}
