package apitest

import (
	"testing"
	"time"
)

func TestTryExplainsEachBindingAndStoresNothing(t *testing.T) {
	anyProtocol(t, func(c *caller) {
		for _, queue := range []string{"a", "b", "rest"} {
			c.do("queues.put", queue, `{"max_messages":1}`)
		}
		c.do("logs.put", "archive", "")
		c.do("exchanges.put", "events", "")
		c.do("exchanges.put", "inner", "")
		for _, binding := range []string{
			`{"binding":"1-big","to":{"queue":"a"},"pattern":"order.*","filter":"value.total > 100","transform":"{id: value.id}"}`,
			`{"binding":"2-again","to":{"queue":"a"}}`,
			`{"binding":"3-small","to":{"queue":"b"},"filter":"value.total < 10"}`,
			`{"binding":"4-broken","to":{"queue":"b"},"filter":"value.total.deep > 1"}`,
			`{"binding":"5-inner","to":{"exchange":"inner"}}`,
			`{"binding":"6-users","to":{"queue":"b"},"pattern":"user.#"}`,
			`{"binding":"7-rest","to":{"queue":"rest"},"fallback":true}`,
		} {
			c.do("bindings.put", "events", binding)
		}
		c.do("bindings.put", "inner", `{"binding":"all","to":{"log":"archive"}}`)
		const message = `{"message":{"route":"order.paid","value":{"id":9007199254740993,"total":500}}}`
		c.do("exchanges.try", "events", message).
			has(`{"destinations":[{"queue":"a"},{"log":"archive"}],"refusal":null,"more":false,"bindings":[
			{"binding":"1-big","outcome":"taken","message":{"value":{"id":9007199254740993}}},
			{"binding":"2-again","outcome":"already_reached"},{"binding":"3-small","outcome":"filter"},
			{"binding":"4-broken","outcome":"filter_failed"},
			{"binding":"5-inner","outcome":"taken"},{"exchange":"inner","binding":"all","outcome":"taken"},
			{"binding":"7-rest","outcome":"fallback"},
			{"binding":"6-users","outcome":"pattern",
				"why":"The route \"order.paid\" does not match the pattern \"user.#\"."}]}`)
		c.do("queues.get", "a", "").has(`{"stats":{"published":0}}`)
		c.do("exchanges.get", "events", "").has(`{"stats":{"published":0}}`)
		c.do("bindings.get", "events", `{"binding":"4-broken"}`).has(`{"stats":{"errors":0}}`)

		c.fill("queues", "a", 0, 1)
		c.do("exchanges.try", "events", message).has(`{"refusal":{"kind":"queue_full"}}`)
		c.do("bindings.patch", "inner", `{"binding":"all","transform":"value.total.deep"}`)
		c.do("exchanges.try", "inner", message).
			has(`{"destinations":[],"refusal":{"kind":"transform_failed"},"bindings":[{"outcome":"transform_failed"}]}`)
		c.try("exchanges.try", "events", "").fails("invalid", `"message"`)
		c.try("exchanges.try", "missing", message).fails("not_found")
	})
}

func TestDryRunsCountAndChangeNothing(t *testing.T) {
	anyProtocol(t, func(c *caller) {
		c.do("queues.put", "jobs", "")
		c.fill("queues", "jobs", 0, 10)
		c.do("queues.nack", "jobs", with(c.do("queues.receive", "jobs", `{"max":4}`).receipts(), "dead", "true"))
		c.do("queues.purge", "jobs", `{"dry_run":true,"state":"all"}`).has(`{"done":10}`)
		c.do("queues.purge", "jobs", `{"dry_run":true,"state":"ready","filter":"value > 6"}`).has(`{"done":3}`)
		c.do("queues.purge", "jobs", `{"dry_run":true,"state":"all","seqs":[]}`).has(`{"done":0}`)
		c.do("queues.redrive", "jobs", `{"dry_run":true}`).has(`{"done":4}`)
		c.do("queues.redrive", "jobs", `{"dry_run":true,"seqs":[1,9]}`).has(`{"done":1}`)
		c.try("queues.redrive", "jobs", `{"dry_run":true,"filter":"value >"}`).fails("invalid", "filter")
		c.do("queues.get", "jobs", "").has(`{"stats":{"ready":6,"dead":4}}`)

		c.do("logs.put", "orders", "")
		c.fill("logs", "orders", 0, 10)
		const counted = `{"done":7,"partitions":[{"earliest":7,"latest":10}]}`
		c.do("logs.truncate", "orders", `{"dry_run":true,"before":7}`).has(counted)
		c.do("logs.truncate", "orders", `{"before":7}`).has(counted)
	})
}

func TestIdleLogsAndExchangesAreDeleted(t *testing.T) {
	c := onlyProtocol(t, overREST)
	pass := func(time time.Duration) {
		c.must(c.server.Tidy())
		c.clock.Advance(time)
		c.must(c.server.Tidy())
	}
	names := func(kind, want string) { c.Helper(); c.do(kind+".list", "", "").shows("items.#.name", want) }
	const temporary = `{"idle_timeout":"1m"}`
	for _, name := range []string{"fed", "idle", "read", "subscribed", "written"} {
		c.do("logs.put", name, temporary)
	}
	c.do("logs.put", "kept", "")
	for _, name := range []string{"idle", "tapped", "written"} {
		c.do("exchanges.put", name, temporary)
	}
	c.do("bindings.put", "written", `{"binding":"b","to":{"log":"written"}}`)
	c.do("bindings.put", "tapped", `{"binding":"b","to":{"log":"idle"}}`)
	c.do("feeds.put", "waiting", `{"log":"fed","to":{"log":"kept"},"paused":true}`)
	c.fill("logs", "fed", 0, 1)
	c.fill("logs", "subscribed", 0, 1)
	s := c.socket()
	s.ask(`{"ref":1,"op":"subscribe","exchange":"tapped"}`).ok()
	s.ask(`{"ref":2,"op":"subscribe","log":"subscribed","group":"g"}`).ok()

	pass(50 * time.Second)
	c.do("logs.read", "read", "")
	c.fill("exchanges", "written", 0, 1)
	c.do("logs.get", "idle", "")
	pass(50 * time.Second)
	names("logs", `["fed","kept","read","subscribed","written"]`)
	names("exchanges", `["tapped","written"]`)
	c.do("bindings.list", "tapped", "").has(`{"items":[]}`)

	c.do("feeds.delete", "waiting", "")
	c.restart()
	c.do("groups.delete", "subscribed", `{"group":"g"}`)
	pass(59 * time.Second)
	names("exchanges", `["tapped","written"]`)
	pass(time.Second)
	names("logs", `["kept"]`)
	names("exchanges", `[]`)
}
