package apitest

import (
	"strings"
	"testing"
)

func TestAFailedExpressionShowsNoMessageToATokenThatMayNotRead(t *testing.T) {
	const card = "4111-1111"
	admin := onlyProtocol(t, overREST, withToken)
	admin.do("logs.put", "a", "")
	admin.do("logs.put", "b", "")
	admin.do("exchanges.put", "x", "")
	admin.do("bindings.put", "x", `{"binding":"b","to":{"log":"b"},"filter":"int(value.card) > 0"}`)
	admin.do("feeds.put", "f", `{"log":"a","to":{"log":"b"},"transform":"int(value.card)"}`)
	admin.do("exchanges.publish", "x", `{"value":{"card":"`+card+`"}}`)
	admin.do("logs.publish", "a", `{"value":{"card":"`+card+`"}}`)
	admin.eventually("the feed fails",
		func() bool { return admin.do("feeds.get", "f", "").at("stats.state").Str == "failed" })
	viewer, reader := admin.withNew(
		"viewer",
		allowOn("#", "view", "manage", "publish"),
	), admin.withNew(
		"reader",
		allowOn("#", "consume"),
	)
	asks := [][3]string{
		{"bindings.get", "x", `{"binding":"b"}`}, {"bindings.list", "x"}, {"feeds.get", "f"}, {"feeds.list"},
	}
	for _, ask := range asks {
		if seen := viewer.do(
			ask[0],
			ask[1],
			ask[2],
		).json; strings.Contains(seen, card) ||
			!strings.Contains(seen, "may consume") {
			t.Errorf("%s shows the viewer %s", ask[0], seen)
		}
		if seen := reader.do(ask[0], ask[1], ask[2]).json; !strings.Contains(seen, card) {
			t.Errorf("%s shows the reader %s", ask[0], seen)
		}
	}
}

func TestCountingByAFilterIsReading(t *testing.T) {
	admin := onlyProtocol(t, overREST, withToken)
	admin.queue("", 3)
	keeper, reader := admin.withNew(
		"keeper",
		allowOn("q", "manage"),
	), admin.withNew(
		"reader",
		allowOn("q", "manage", "consume"),
	)
	const guess = `{"filter":"value > 1","dry_run":true}`
	keeper.try("queues.purge", "q", with(guess, "state", `"ready"`)).fails("forbidden", "filter", "consume")
	keeper.try("queues.redrive", "q", guess).fails("forbidden", "filter", "consume")
	reader.do("queues.purge", "q", with(guess, "state", `"ready"`)).has(`{"done":2}`)
	keeper.do("queues.purge", "q", `{"state":"ready"}`).has(`{"done":3}`)
}

func TestATryShowsOnlyTheBindingsThatTheTokenMayView(t *testing.T) {
	admin := onlyProtocol(t, overREST, withToken)
	admin.do("logs.put", "a", "")
	admin.do("exchanges.put", "front", "")
	admin.do("exchanges.put", "back", "")
	admin.do("bindings.put", "front", `{"binding":"on","to":{"exchange":"back"}}`)
	admin.do("bindings.put", "back", `{"binding":"sign","to":{"log":"a"},"transform":"'the-shared-key'"}`)
	const try = `{"message":{"value":1}}`
	admin.do("exchanges.try", "front", try).shows("bindings.#.binding", `["on","sign"]`)
	admin.withNew("front", allowOn("front", "view")).
		do("exchanges.try", "front", try).
		shows("bindings.#.binding", `["on"]`)
}
