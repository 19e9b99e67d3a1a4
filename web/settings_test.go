package web_test

import "testing"

func TestAQueueIsMadeEditedAndDeletedWithWhatUsesIt(t *testing.T) {
	c := startConsole(t)
	c.api(`PUT queues/taken {"lease":"7s"}`)
	c.open("")
	c.Click("button", "New queue")
	c.fillIn("dialog", "name", "taken")
	c.Press("\r")
	c.See("dialog .verdict", "exists already")
	c.has("queues/taken", "lease", `"7s"`)
	c.fillIn("dialog", "name", "jobs", "lease", "5")
	c.Press("\r")
	c.See("dialog .verdict", "unit")
	c.Click("dialog summary", "")
	c.Click(`dialog [name="ordered"]`, "")
	c.fillIn("dialog", "lease", "5s", "backoff.max", "1m", "max_bytes", "1MiB", "max_messages", "9007199254740993",
		"ttl", "1h")
	c.submit("Created the queue jobs")
	const shown = "[lease,ordered,backoff,max_bytes,max_messages,ttl,max_attempts]"
	c.has("queues/jobs", shown, `["5s",true,{"min":"1s","max":"1m"},1048576,9007199254740993,"1h",10]`)

	c.Click(".tabs button", "Settings")
	c.See(".settings", "9007199254740993")
	c.Screenshots("settings")
	c.Click("button", "Edit")
	c.api(`PATCH queues/jobs {"max_attempts":3}`)
	c.fillIn("dialog", "ttl", "", "backoff.min", "2s")
	c.submit("Saved the queue jobs")
	c.has("queues/jobs", shown, `["5s",true,{"min":"2s","max":"1m"},1048576,9007199254740993,null,3]`)

	c.api("POST queues/jobs/batch "+numbered(3), "PUT exchanges/events",
		`PUT exchanges/events/bindings/work {"to":{"queue":"jobs"}}`)
	c.Click("button", "Delete the queue")
	c.See("dialog .verdict", "deletes 3 messages")
	c.Click("dialog .primary", "")
	c.See("dialog .verdict", "binding work of events")
	c.Screenshots("cascade")
	c.has("queues/jobs", "stats.ready", "3")
	c.confirm("deletes 3 messages", "Deleted the queue jobs")
	c.has("exchanges/events", "stats.bindings", "0")
	c.lists(".mode.queue .named", "taken")
}

func TestASettingThatDeletesMessagesSaysHowManyFirst(t *testing.T) {
	c := startConsole(t)
	c.api("PUT logs/orders", "POST logs/orders/batch "+numbered(12))
	c.open("#/logs/orders")
	c.Click("button", "Edit")
	c.fillIn("dialog", "max_age", "1ms")
	c.Press("\r")
	c.See("dialog .verdict", "deletes 12 messages now")
	c.has("logs/orders", "max_age", "null")
	c.submit("Saved the log")
	c.has("logs/orders", "max_age", `"1ms"`)
}
