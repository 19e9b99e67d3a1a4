package apitest

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
)

func TestPutCreatesWithDefaults(t *testing.T) {
	anyProtocol(t, func(c *caller) {
		for kind, defaults := range map[string]string{
			"logs": `{"name":"a","partitions":1,"dedup_window":"10m",
				"stats":{"messages":0,"bytes":0,"partitions":[{"partition":0,"earliest":0,"latest":0}]}}`,
			"queues": `{"name":"a","lease":"30s","max_attempts":10,"backoff":{"min":"1s","max":"5m"},
				"dedup_window":"10m",
				"stats":{"ready":0,"leased":0,"delayed":0,"dead":0,"bytes":0,"consumers":0,"oldest":null}}`,
		} {
			created := c.do(kind+".put", "a", "").hasStatus(http.StatusCreated).has(defaults)
			c.do(kind+".get", "a", "").hasStatus(http.StatusOK).has(created.json)
			c.do(kind+".put", "a", "").hasStatus(http.StatusOK).has(created.json)
		}
	})
}

func TestPutReplacesAndPatchChanges(t *testing.T) {
	anyProtocol(t, func(c *caller) {
		c.do("queues.put", "q", `{"lease":"5s","max_attempts":3,"backoff":{"min":"2s","max":"1m"}}`)
		c.do("queues.put", "q", "").has(`{"lease":"5s","max_attempts":3}`)
		c.do("queues.patch", "q", `{"backoff":{"max":"2m"}}`).
			has(`{"lease":"5s","max_attempts":3,"backoff":{"min":"2s","max":"2m"}}`)
		c.do("queues.patch", "q", `{"lease":null}`).has(`{"lease":"30s","max_attempts":3}`)
		c.try("queues.patch", "q", `{"max_attempts":4,"backoff":{"min":"1h"}}`).fails("invalid", "backoff")
		c.do("queues.get", "q", "").has(`{"max_attempts":3,"backoff":{"min":"2s"}}`)
		c.do("queues.put", "q", `{"lease":"1m"}`).
			hasStatus(http.StatusOK).
			has(`{"lease":"1m","max_attempts":10,"backoff":{"min":"1s","max":"5m"}}`)

		c.do("logs.put", "l", `{"partitions":2,"dedup_window":"1h"}`)
		c.do("logs.patch", "l", `{"partitions":3}`).has(`{"partitions":3,"dedup_window":"1h"}`)
		c.do("logs.put", "l", `{"partitions":3}`).has(`{"partitions":3,"dedup_window":"10m"}`)
		c.try("logs.put", "l", `{"partitions":2}`).fails("conflict", "shrink")

		c.restart()
		c.do("queues.get", "q", "").has(`{"lease":"1m"}`)
		c.do("logs.get", "l", "").has(`{"partitions":3}`)
	})
}

func TestWhatGetReturnedIsAcceptedBack(t *testing.T) {
	eachProtocol(t, func(c *caller) {
		for _, kind := range bothKinds() {
			c.do(kind+".put", "a", `{"dedup_window":"7d"}`)
			c.fill(kind, "a", 0, 2)
			got := c.do(kind+".get", "a", "")
			body := got.json
			if c.over == overSocket {
				body = without(body, "name") // the frame has one already
			}
			c.do(kind+".put", "a", body).has(got.json)
			c.do(kind+".patch", "a", body).has(got.json)
		}
	})
}

func TestNothingIsCreatedByTheWay(t *testing.T) {
	anyProtocol(t, func(c *caller) {
		for _, kind := range bothKinds() {
			for verb, body := range map[string]string{
				"get": "", "delete": "", "patch": `{"dedup_window":"1m"}`,
				"publish": `{"value":1}`, "batch": `{"messages":[{"value":1}]}`,
			} {
				c.try(kind+"."+verb, "absent", body).fails("not_found", `"absent"`, "PUT /v1/"+kind+"/absent")
			}
			c.do(kind+".list", "", "").has(`{"items":[],"next":null}`)
		}
		c.try("logs.read", "absent", "").fails("not_found")
		c.try("queues.receive", "absent", "").fails("not_found")
		c.try("queues.ack", "absent", `{"receipts":[]}`).fails("not_found")
	})
}

func TestEachKindHasItsOwnCaseSensitiveNames(t *testing.T) {
	anyProtocol(t, func(c *caller) {
		c.do("logs.put", "a", "")
		c.try("queues.get", "a", "").fails("not_found")
		c.try("logs.get", "A", "").fails("not_found")
		c.do("queues.put", "a", "").hasStatus(http.StatusCreated)
		c.fill("queues", "a", 0, 1)
		c.do("logs.delete", "a", "")
		c.contents("queues", "a").values(`[0]`)
	})
}

func TestListsArePaged(t *testing.T) {
	anyProtocol(t, func(c *caller) {
		for _, kind := range bothKinds() {
			for _, name := range []string{"d", "b", "e", "a", "c"} {
				c.do(kind+".put", name, "")
			}
			after := func(page reply) string { return with(`{"max":2}`, "after", page.at("next").Raw) }
			page := c.do(kind+".list", "", `{"max":2}`).shows("items.#.name", `["a","b"]`)
			page.has(fmt.Sprintf(`{"items":[%s,{}]}`, c.do(kind+".get", "a", "").json))
			c.do(kind+".delete", "b", "")
			page = c.do(kind+".list", "", after(page)).shows("items.#.name", `["c","d"]`)
			c.do(kind+".list", "", after(page)).has(`{"items":[{"name":"e"}],"next":null}`)
			c.do(kind+".list", "", `{"max":4}`).shows("items.#.name", `["a","c","d","e"]`).shows("next", "null")
			c.try(kind+".list", "", `{"max":0}`).fails("invalid", "max")
		}
	})
}

func TestANameMadeAgainIsANewThing(t *testing.T) {
	anyProtocol(t, func(c *caller) {
		old := map[string]reply{}
		for _, kind := range bothKinds() {
			c.do(kind+".put", "a", `{"dedup_window":"1h"}`)
			c.do(kind+".publish", "a", `{"id":"once","value":1}`)
			old[kind] = c.contents(kind, "a")
			c.do(kind+".delete", "a", "")
			c.try(kind+".get", "a", "").fails("not_found")
		}
		c.restart()
		for kind, first := range map[string]string{"logs": `{"offset":0}`, "queues": `{"seq":1}`} {
			c.do(kind+".put", "a", "").hasStatus(http.StatusCreated).has(`{"dedup_window":"10m","stats":{"bytes":0}}`)
			c.do(kind+".publish", "a", `{"id":"once","value":2}`).has(first).lacks("duplicate")
			c.contents(kind, "a").values(`[2]`)
		}
		c.try("logs.read", "a", old["logs"].nextRead()).fails("invalid", "earlier log")
		c.try("queues.ack", "a", old["queues"].receipts()).fails("stale_receipt")
		c.do("queues.get", "a", "").has(`{"stats":{"leased":1}}`)
	})
}

func TestANameThatCouldNotBeUsedIsRefused(t *testing.T) {
	anyProtocol(t, func(c *caller) {
		for _, kind := range bothKinds() {
			for _, name := range []string{
				"a/b", "a b", "a%2Fb", "..", ".", "a..b", ".a", "a.", "a\n", "a\x00", "", "é", "*", "a.#", "a.>", "a?b",
				strings.Repeat("n", 201),
			} {
				c.try(kind+".put", name, "").fails("invalid", "A-Z a-z 0-9 _ -")
			}
			c.do(kind+".list", "", "").has(`{"items":[]}`)
		}
	})
}

func TestEveryAcceptedNameWorksThroughEveryProtocol(t *testing.T) {
	eachProtocol(t, func(c *caller) {
		others := []*caller{c.dial(overREST), c.dial(overSocket), c.dial(overNATS)}
		validNames := []string{
			"-", "_", "0", "A.b-c_d.9", "messages", "a.batch", "next", "ack", "null", strings.Repeat("n.", 99) + "nn",
		}
		for _, name := range validNames {
			for _, kind := range bothKinds() {
				c.do(kind+".put", name, "").shows("name", quoted(name))
				for i, other := range others {
					other.do(kind+".publish", name, fmt.Sprintf(`{"value":%d}`, i))
				}
				c.contents(kind, name).values(`[0,1,2]`)
				c.do(kind+".delete", name, "")
			}
		}
	})
}
