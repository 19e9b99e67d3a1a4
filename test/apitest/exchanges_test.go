package apitest

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

// makeAll creates each of the names with its defaults.
func (c *caller) makeAll(kind string, names ...string) {
	c.Helper()
	for _, name := range names {
		c.do(kind+".put", name, "")
	}
}

func bindingNamed(name, settings string) string { return with(settings, "binding", quoted(name)) }

func (c *caller) bind(exchange, name, settings string) reply {
	c.Helper()
	return c.do("bindings.put", exchange, bindingNamed(name, settings))
}

// fanOut makes the exchange "x", and queues that each have a binding of their own name.
func (c *caller) fanOut(settings string, queues ...string) {
	c.Helper()
	c.do("exchanges.put", "x", settings)
	for _, queue := range queues {
		c.do("queues.put", queue, "")
		c.bind("x", queue, fmt.Sprintf(`{"to":{"queue":%q}}`, queue))
	}
}

func TestExchangesAndBindingsAreManagedLikeAllElse(t *testing.T) {
	anyProtocol(t, func(c *caller) {
		c.try("exchanges.publish", "x", `{"value":1}`).fails("not_found", "PUT /v1/exchanges/x")
		c.try("exchanges.patch", "x", `{"ack":true}`).fails("not_found")
		c.try("bindings.put", "x", bindingNamed("a", `{"to":{"subject":"s"}}`)).fails("not_found", "exchange")
		made := c.do("exchanges.put", "x", "").
			hasStatus(201).
			has(`{"name":"x","subjects":[],"ack":false,"unrouted":"count","dedup_window":"10m"}`)
		c.do("exchanges.put", "x", without(made.json, "name")).hasStatus(200)
		c.do("exchanges.patch", "x", `{"unrouted":"reject"}`).has(`{"unrouted":"reject","dedup_window":"10m"}`)
		c.try("exchanges.patch", "x", `{"unrouted":"drop"}`).fails("invalid", "count", "reject")
		c.makeAll("queues", "q")
		made = c.bind("x", "a", `{"to":{"queue":"q"},"pattern":"a.*"}`).hasStatus(201).
			has(`{"name":"a","exchange":"x","to":{"queue":"q"},"pattern":"a.*","filter":null,"transform":null,"key":null,"fallback":false}`)
		c.bind("x", "a", without(made.json, "name")).hasStatus(200)
		c.bind("x", "a", "").has(`{"pattern":"a.*"}`)
		c.do("bindings.patch", "x", bindingNamed("a", `{"filter":"value > 1"}`)).
			has(`{"pattern":"a.*","filter":"value > 1"}`)
		c.try("bindings.patch", "x", bindingNamed("b", `{"filter":"true"}`)).fails("not_found", "bindings/b")
		c.bind("x", strings.Repeat("b", 200), `{"to":{"subject":"s"},"pattern":""}`)
		c.restart()
		c.do("exchanges.list", "", "").has(`{"items":[{"name":"x","unrouted":"reject","stats":{"bindings":2}}]}`)
		page := c.do("bindings.list", "x", `{"max":1}`).has(`{"items":[{"name":"a","filter":"value > 1"}]}`)
		c.do("bindings.list", "x", with("", "after", page.at("next").Raw)).has(`{"items":[{"pattern":""}]}`)
		c.do("exchanges.publish", "x", `{"route":"a.b","value":2}`).has(`{"routed":[{"queue":"q","seq":1}]}`)
		c.do("bindings.delete", "x", bindingNamed("a", ""))
		c.try("bindings.get", "x", bindingNamed("a", "")).fails("not_found")
		c.try("exchanges.publish", "x", `{"route":"a.b","value":2}`).fails("unroutable", "a.b", "fallback")
		c.do("exchanges.delete", "x", "")
		c.do("exchanges.put", "x", "")
		c.restart()
		c.do("exchanges.publish", "x", `{"value":2}`).has(`{"routed":[]}`)
		c.do("exchanges.get", "x", "").has(`{"stats":{"bindings":0,"published":1,"unrouted":1}}`)
	})
}

func TestABadBindingIsRefusedWithItsCause(t *testing.T) {
	anyProtocol(t, func(c *caller) {
		c.fanOut("", "q")
		c.makeAll("exchanges", "y", "z")
		c.bind("y", "z", `{"to":{"exchange":"z"}}`)
		c.bind("z", "x", `{"to":{"exchange":"x"}}`)
		for settings, words := range map[string][]string{
			`{"pattern":"a"}`:                              {"to", "exactly one"},
			`{"to":{"queue":"q","log":"l"}}`:               {"to", "exactly one"},
			`{"to":{"queue":"a b"}}`:                       {"to", "A-Z"},
			`{"to":{"subject":"a.*"}}`:                     {"to", "wildcards"},
			`{"to":{"subject":"tandem.logs.delete.a"}}`:    {"reserved"},
			`{"to":{"exchange":"x"}}`:                      {"cycle", "x -> x"},
			`{"to":{"exchange":"y"}}`:                      {"cycle", "x -> y -> z -> x"},
			`{"to":{"queue":"q"},"pattern":"a..b"}`:        {"pattern", "single dots"},
			`{"to":{"queue":"q"},"pattern":"a.>.b"}`:       {"pattern", `">"`},
			`{"to":{"queue":"q"},"filter":"value >"}`:      {"filter", "column"},
			`{"to":{"queue":"q"},"transform":"{a: vlue}"}`: {"transform", "vlue"},
			`{"to":{"queue":"q"},"key":"[1]"}`:             {"key", "string"},
			`{"to":{"queue":"q"},"patern":"a"}`:            {`"pattern"`},
		} {
			c.try("bindings.put", "x", bindingNamed("q", settings)).fails("invalid", words...)
		}
		for _, kind := range []string{"queue", "log", "exchange"} {
			c.try("bindings.put", "x", bindingNamed("new", `{"to":{"`+kind+`":"gone"}}`)).
				fails("not_found", "to", kind, "gone")
		}
		c.do("bindings.list", "x", "").has(`{"items":[{"to":{"queue":"q"},"pattern":null,"filter":null}]}`)
	})
}

func TestAPublishReachesEachKindOfDestination(t *testing.T) {
	const fields = `"key":"k","id":"m","route":"order.paid","headers":{"Region":"eu"},"reply_to":"r","correlation_id":"c"`
	anyProtocol(t, func(c *caller) {
		c.fanOut("", "all")
		c.makeAll("queues", "eu", "rest")
		c.makeAll("logs", "archive")
		c.makeAll("exchanges", "y")
		c.do("bindings.patch", "x", bindingNamed("all", `{"pattern":"order.#"}`))
		c.bind("x", "archive", `{"to":{"log":"archive"},"pattern":"order.paid"}`)
		c.bind("x", "nested", `{"to":{"exchange":"y"},"pattern":"*.paid","transform":"value.total"}`)
		c.bind("x", "rest", `{"to":{"queue":"rest"},"fallback":true}`)
		c.bind("y", "again", `{"to":{"queue":"all"}}`)
		c.bind("y", "eu", `{"to":{"queue":"eu"},"filter":"headers.Region == 'eu' && value > 100"}`)
		c.bind("y", "live", `{"to":{"subject":"live.orders"}}`)
		live := c.listen("live.orders")
		c.do("exchanges.publish", "x", `{"value":{"total":150},`+fields+`}`).
			has(`{"routed":[{"queue":"all","seq":1},{"log":"archive","partition":0,"offset":0},{"queue":"eu","seq":1},{"subject":"live.orders"}]}`)
		sent := c.nextMsg(live)
		if string(sent.Data) != "150" || sent.Header.Get("Region") != "eu" ||
			sent.Header.Get("Tandem-Route") != "order.paid" {
			c.Fatalf("the subject got %s with %v", sent.Data, sent.Header)
		}
		c.do("exchanges.batch", "x", `{"messages":[{"value":1},{"value":2,"route":"order"}]}`).
			has(`{"results":[{"routed":[{"queue":"rest","seq":1}]},{"routed":[{"queue":"all","seq":2}]}]}`)
		c.do("exchanges.batch", "x", `{"messages":[]}`).has(`{"results":[]}`)
		c.restart()
		c.contents("queues", "all").has(`{"messages":[{"value":{"total":150},` + fields + `},{"value":2}]}`)
		c.contents("logs", "archive").has(`{"messages":[{"value":{"total":150},` + fields + `}]}`)
		c.contents("queues", "eu").has(`{"messages":[{"value":150,` + fields + `}]}`)
		c.contents("queues", "rest").values(`[1]`)
	})
}

func TestAnExpressionThatFailsLosesNothing(t *testing.T) {
	anyProtocol(t, func(c *caller) {
		c.fanOut("", "picky", "shaped")
		c.do("bindings.patch", "x", bindingNamed("picky", `{"filter":"value.n > 1"}`))
		c.do("bindings.patch", "x", bindingNamed("shaped", `{"transform":"value.n + 1","key":"value?.who"}`))
		c.do(
			"exchanges.batch",
			"x",
			`{"messages":[{"value":{"n":2,"who":"a"}},{"value":{"n":"two"}},{"value":{"n":1,"who":"a"},"key":""},{"tombstone":true}]}`,
		)
		c.contents("queues", "picky").has(`{"messages":[{"value":{"n":2}}]}`).lacks("messages.0.key")
		c.contents("queues", "shaped").
			has(`{"messages":[{"value":3,"key":"a"},{"value":2,"key":""},{"tombstone":true}]}`)
		c.do("queues.peek", "shaped", `{"state":"dead"}`).
			has(`{"messages":[{"seq":2,"value":{"n":"two"},"dead":{"reason":"transform_failed"}}]}`)
		if stats := c.do("bindings.get", "x", bindingNamed("picky", "")).
			has(`{"stats":{"matched":1,"errors":2}}`); !strings.HasPrefix(
			stats.at("stats.last_error").Str,
			"filter: ",
		) {
			c.Fatal(stats.json)
		}
		c.makeAll("logs", "l")
		c.bind("x", "l", `{"to":{"log":"l"},"transform":"value.n + 1"}`)
		c.try("exchanges.batch", "x", `{"messages":[{"value":{"n":2}},{"value":{"n":"two"}}]}`).
			fails("transform_failed", "messages[1]", `binding "l"`)
		c.do("bindings.get", "x", bindingNamed("l", "")).has(`{"stats":{"matched":0,"errors":1}}`)
		c.contents("queues", "picky").values(`[]`)
		c.contents("logs", "l").values(`[]`)
	})
}

func TestWhatIsBoundIsDeletedOnlyWithCascade(t *testing.T) {
	anyProtocol(t, func(c *caller) {
		c.fanOut("")
		for _, kind := range []string{"queue", "log", "exchange"} {
			c.do(kind+"s.put", "a", "")
			c.bind("x", "b", `{"to":{"`+kind+`":"a"}}`)
			c.try(kind+"s.delete", "a", "").
				fails("conflict", `binding "b"`, "cascade").
				has(`{"error":{"used_by":[{"exchange":"x","binding":"b"}]}}`)
			c.do(kind+"s.delete", "a", `{"cascade":true}`)
			c.do(kind+"s.put", "a", "")
			c.do("exchanges.publish", "x", `{"value":1}`).has(`{"routed":[]}`)
		}
		c.do("queues.put", "temporary", `{"idle_timeout":"1m"}`)
		c.bind("x", "b", `{"to":{"queue":"temporary"}}`)
		c.eventually("the queue goes", func() bool {
			c.clock.Advance(time.Minute)
			return c.try("queues.get", "temporary", "").failed()
		})
		c.restart()
		c.do("bindings.list", "x", "").has(`{"items":[]}`)
	})
}

func TestARedriveReachesOnlyTheQueueThatGaveUp(t *testing.T) {
	anyProtocol(t, func(c *caller) {
		c.fanOut("", "a", "b")
		c.do("exchanges.publish", "x", `{"id":"m","value":1}`)
		c.do("queues.ack", "a", c.contents("queues", "a").receipts())
		c.do("queues.nack", "b", with(c.contents("queues", "b").receipts(), "dead", "true"))
		c.do("queues.redrive", "b", "").has(`{"done":1}`)
		c.restart()
		c.do("exchanges.publish", "x", `{"id":"m","value":2}`).
			has(`{"duplicate":true,"routed":[{"queue":"a","seq":1},{"queue":"b","seq":1}]}`)
		c.contents("queues", "a").values(`[]`)
		c.contents("queues", "b").has(`{"messages":[{"id":"m","value":1,"attempt":1}]}`)
	})
}

func TestAnEmptyRouteStaysInItsExchange(t *testing.T) {
	anyProtocol(t, func(c *caller) {
		for _, name := range []string{"a", "b"} {
			c.makeAll("exchanges", name)
			c.makeAll("queues", name)
			c.bind(name, "only", `{"to":{"queue":"`+name+`"},"pattern":""}`)
		}
		c.do("exchanges.batch", "a", `{"messages":[{"value":1},{"value":2,"route":"r"}]}`)
		c.contents("queues", "a").values(`[1]`)
		c.contents("queues", "b").values(`[]`)
	})
}

func TestASubscriptionWatchesAnExchange(t *testing.T) {
	c := onlyProtocol(t, overREST)
	c.fanOut("")
	c.socket().ask(`{"ref":1,"op":"subscribe","exchange":"y"}`).fails("not_found")
	c.socket().ask(`{"ref":1,"op":"subscribe","exchange":"x","pattern":"a.."}`).fails("invalid", "pattern")
	all, some := c.subscribe(`{"exchange":"x"}`), c.subscribe(`{"exchange":"x","pattern":"a.#","filter":"value > 1"}`)
	c.do("exchanges.batch", "x", `[{"value":1,"route":"a"},{"value":2,"route":"a.b","id":"m"},{"value":3},{"value":4,"route":"a","id":"m"}]`).
		shows("results.#.routed", `[[],[],[],[]]`)
	// No binding took the first message with that id, so the second is no duplicate.
	all.take(4).values(`[1,2,3,4]`)
	some.take(2).has(`{"messages":[{"exchange":"x","route":"a.b","value":2},{"value":4}]}`)
	some.ask(`{"ref":2,"op":"unsubscribe","sub":1}`).ok()
	c.do("exchanges.patch", "x", `{"unrouted":"reject"}`)
	c.try("exchanges.publish", "x", `{"value":5}`).fails("unroutable")
	c.do("exchanges.delete", "x", "")
	all.next().fails("not_found", "deleted")
	some.isQuiet()
}
