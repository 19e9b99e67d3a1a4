package apitest

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/server"
)

func withLimits(change func(*core.Limits)) option {
	return func(config *server.Config) {
		config.Limits = core.DefaultLimits()
		change(&config.Limits)
	}
}

func textOf(size int) string { return `{"text":"` + strings.Repeat("x", size) + `"}` }

func TestAMessageIsTakenUpToEachLimit(t *testing.T) {
	keyed := func(size int) string { return with(`{"value":1}`, "key", quoted(strings.Repeat("k", size))) }
	headers := func(count int) (all string) {
		for i := range count {
			all = with(all, fmt.Sprint("h", i), `"v"`)
		}
		return with(`{"value":1}`, "headers", all)
	}
	header := func(size int) string { return `{"value":1,"headers":{"h":"` + strings.Repeat("v", size-1) + `"}}` }
	eachProtocol(t, func(c *caller) {
		c.do("logs.put", "a", "")
		for _, limit := range []struct {
			flag    string
			most    int
			message func(int) string
		}{
			{"--max-message", 4 << 20, textOf},
			{"--max-key", 1 << 10, keyed},
			{"--max-headers", 64, headers},
			{"--max-header-bytes", 32 << 10, header},
		} {
			c.try("logs.publish", "a", limit.message(limit.most+1)).fails("too_large", limit.flag)
			at := c.do("logs.publish", "a", limit.message(limit.most)).at("offset").Raw
			c.do("logs.read", "a", with("", "from", at)).has(`{"messages":[` + limit.message(limit.most) + `]}`)
		}
		c.do("logs.get", "a", "").shows("stats.messages", "4")
	})
}

func TestARequestIsTakenUpToEachLimit(t *testing.T) {
	nested := func(depth int) string {
		return `{"messages":[{"value":` + strings.Repeat("[", depth) + strings.Repeat("]", depth) + `}]}`
	}
	eachProtocol(t, func(c *caller) {
		c.try("logs.put", "a", `{"partitions":1025}`).fails("invalid", "--max-partitions")
		c.do("logs.put", "wide", `{"partitions":1024}`)
		c.do("logs.put", "a", "")
		c.do("queues.put", "a", "")
		c.try("logs.batch", "a", batchOf(10_001, func(int) string { return `{"value":1}` })).
			fails("too_large", "--max-messages")
		c.fill("logs", "a", 0, 10_000).shows("results.#", "10000")
		c.try("logs.batch", "a", nested(129)).fails("invalid", "--max-json-depth")
		c.do("logs.batch", "a", nested(128)).has(`{"results":[{"offset":10000}]}`)
		c.try("logs.batch", "a", batchOf(3, func(int) string { return textOf(3 << 20) })).
			fails("too_large", "--max-request")
		c.do("logs.read", "a", `{"max":20000}`).shows("messages.#", "10000").shows("more", "true")
		c.try("logs.read", "a", `{"wait":"61s"}`).fails("invalid", "--max-wait")
		c.try("queues.receive", "a", `{"wait":"61s"}`).fails("invalid", "--max-wait")
		c.do("logs.read", "a", `{"wait":"60s","max":1}`).values(`[0]`)
	})
}

func TestAnAnswerStopsNearItsLimitButCarriesOneMessage(t *testing.T) {
	eachProtocol(t, func(c *caller) {
		batch := `{"messages":[` + textOf(4000) + "," + textOf(4000) + "," + textOf(20_000) + "," + textOf(4000) + `]}`
		for _, kind := range bothKinds() {
			c.do(kind+".put", "a", "")
			c.do(kind+".batch", "a", batch)
		}
		page := c.contents("logs", "a").shows("messages.#.offset", `[0,1]`).shows("more", "true")
		page = c.do("logs.read", "a", page.nextRead()).shows("messages.#.offset", `[2]`)
		c.do("logs.read", "a", page.nextRead()).shows("messages.#.offset", `[3]`).shows("more", "false")
		for _, seqs := range []string{`[1,2]`, `[3]`, `[4]`} {
			c.contents("queues", "a").shows("messages.#.seq", seqs)
		}
	}, withLimits(func(limits *core.Limits) { limits.AnswerBytes = 10_000 }))
}

func TestAMessageThatGrowsSixfoldInJSONCanBeRead(t *testing.T) {
	const size = 1 << 20
	eachProtocol(t, func(c *caller) {
		c.do("logs.put", "a", "")
		for range 2 {
			c.curl("POST /v1/logs/a/messages", strings.Repeat("\x00", size), "Content-Type: text/plain").ok()
		}
		if text := c.contents("logs", "a").at("messages.0.text").Str; text != strings.Repeat("\x00", size) {
			c.Errorf("read back %d bytes, want %d NULs", len(text), size)
		}
	}, withLimits(func(limits *core.Limits) { limits.MessageBytes, limits.RequestBytes = size, size }))
}
