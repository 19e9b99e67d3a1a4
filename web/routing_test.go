package web_test

import (
	"testing"

	"github.com/chromedp/chromedp"
)

func TestTheGraphCountsAndATrialExplainsWithoutPublishing(t *testing.T) {
	c := startConsole(t)
	c.api("PUT queues/billing", "PUT queues/rest", "PUT logs/archive", "PUT exchanges/events", "PUT exchanges/inner",
		"PUT exchanges/spare",
		`PUT exchanges/events/bindings/big {"to":{"queue":"billing"},"pattern":"order.*","filter":"value.total > 100"}`,
		`PUT exchanges/events/bindings/on {"to":{"exchange":"inner"},"pattern":"order.#"}`,
		`PUT exchanges/events/bindings/other {"to":{"queue":"rest"},"fallback":true}`,
		`PUT exchanges/events/bindings/users {"to":{"subject":"users.changed"},"pattern":"user.*"}`,
		`PUT exchanges/inner/bindings/keep {"to":{"log":"archive"}}`,
		`PUT feeds/copy {"log":"archive","to":{"queue":"rest"},"paused":true}`,
		`POST exchanges/events/messages?route=order.paid {"total":150}`)
	c.open("#/routing")
	c.See(".graph-place.queue", "billing1 held")
	c.See(".graph-link", "big1order.* if value.total > 100")
	c.See(".graph-link", "copypaused")
	c.See(".graph-place.exchange", "spare")
	c.Screenshots("routing")

	c.Click("button", "Try a message")
	c.fillIn(".trial", "exchange", "events", "route", "order.paid", "body", `{"total":5}`)
	c.Click("button", "Try it")
	for range 2 {
		c.See(".trial-outcome", "It would reach 1 destination.")
		c.See(".trial-outcome li", `The filter "value.total > 100" is false`)
		c.See(".trial-outcome li", `does not match the pattern "user.*"`)
		c.lists(".graph-box.on-path b", "events on inner keep archive")
		c.Do(chromedp.Reload())
	}
	c.See(".on-path", "archive")
	c.FitsPhone()
	c.Screenshots("trial")
	c.has("exchanges/events", "stats.published", "1")
	c.has("logs/archive", "stats.messages", "1")

	c.Click(".graph-place", "inner")
	c.lists(".graph-box b", "inner keep archive copy rest")
	c.Screenshots("exchange")
}

func TestExchangesBindingsAndFeedsAreMadeChangedAndDeleted(t *testing.T) {
	c := startConsole(t)
	c.api("PUT logs/archive", "PUT queues/jobs")
	c.open("#/routing")
	c.Click("button", "New exchange")
	c.fillIn("dialog", "name", "events", "unrouted", "reject")
	c.submit("Created the exchange events")
	c.See("h1", "events")
	c.Click("button", "New binding")
	c.fillIn("dialog", "binding", "keep", "to-kind", "log", "to", "archive", "pattern", "order.*", "transform",
		"{id: value.id}")
	c.Screenshots("binding")
	c.submit("Created the binding keep")
	c.Click("button", "Publish")
	c.fillIn("dialog", "route", "order.paid", "body", `{"id":7,"more":1}`)
	c.submit("Published to log archive")
	c.has("logs/archive/messages", "messages.#.value", `[{"id":7}]`)

	c.Click(".graph-link", "keep")
	c.fillIn("dialog", "pattern", "", "to-kind", "queue", "to", "jobs")
	c.submit("Saved the binding")
	c.has("exchanges/events/bindings/keep", "[to,pattern,transform]", `[{"queue":"jobs"},null,"{id: value.id}"]`)
	c.Click(".graph-link", "to the queue jobs")
	c.Click("dialog button", "Delete")
	c.confirm("pass nothing more to the queue jobs", "Deleted the binding")
	c.Click("button", "Delete the exchange")
	c.confirm("0 bindings", "Deleted the exchange")
	c.See(".empty", "No routes yet")

	c.Go("#/feeds")
	c.Click("button", "New feed")
	c.fillIn("dialog", "name", "work", "log", "archive", "to", "jobs")
	c.submit("Created the feed work")
	c.See(".feeds td.number", "1")
	c.FitsPhone()
	c.Click("button", "Pause work")
	c.See(".feed", "paused")
	c.Click("button", "Edit work")
	c.fillIn("dialog", "filter", "value.id > 9")
	c.submit("Saved the feed")
	c.has("feeds/work", "[filter,paused]", `["value.id > 9",true]`)
	c.Click("button", "Delete work")
	c.confirm("1 message that it has moved", "Deleted the feed")
	c.has("feeds", "items", "[]")
}

func TestPreparedTransactionsAreCommittedAndRolledBack(t *testing.T) {
	const ops = `"prepare":true,"ops":[{"op":"publish","queue":"jobs","messages":[{"text":"a"},{"text":"b"}]}]}`
	c := startConsole(t)
	c.api("PUT queues/jobs", `POST transactions {"id":"first",`+ops, `POST transactions {"id":"second",`+ops)
	c.open("#/transactions")
	c.Click("button", "Commit")
	c.confirm("publish 2 to queue jobs", "Committed first")
	c.lists("td b", "second")
	c.FitsPhone()
	c.Click("button", "Roll back")
	c.confirm("publish 2 to queue jobs", "Rolled back second")
	c.See(".empty", "Nothing is prepared")
	c.has("queues/jobs", "stats.ready", "2")
	c.Fill(".search", "second")
	c.See("td", "rolled back")
}
