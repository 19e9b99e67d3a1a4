package web_test

import (
	"testing"

	"github.com/chromedp/chromedp"
)

func TestADeadMessageIsFoundFromTheOverviewAndRedriven(t *testing.T) {
	c := startConsole(t)
	c.api("PUT queues/jobs", "POST queues/jobs/batch "+numbered(4))
	c.kill("jobs", 3, "the printer is on fire")
	c.open("")
	c.Click(".mode.queue a.danger", "3")
	c.lists(".message-id", "1 2 3")
	c.Click("button.message-cells", `{"n":2}`)
	c.See(".message-details", "A consumer gave up on it.")
	c.See(".message-details", "the printer is on fire")
	c.FitsPhone()

	c.Click("input", "Select seq 2")
	c.Click("button", "Redrive selected")
	c.See("dialog .verdict", "1 dead message ready again")
	c.Screenshots("redrive")
	c.has("queues/jobs", "stats.dead", "3")
	c.submit("Redrove 1 message")
	c.has("queues/jobs/messages?state=ready", "messages.#.seq", "[2,4]")
	c.lists(".message-id", "1 3")

	c.Click("button", "Redrive all")
	c.confirm("2 dead messages", "Redrove 2 messages")
	c.See(".empty", "No dead messages")
	c.has("queues/jobs", "stats.[ready,leased,dead]", "[4,0,0]")
}

func TestABulkActionWithNothingChosenDoesNothing(t *testing.T) {
	c := startConsole(t)
	c.api("PUT queues/jobs", "POST queues/jobs/batch "+numbered(5))
	c.kill("jobs", 2, "no")
	c.open("#/queues/jobs")
	c.Click("input", "Select seq 1")
	c.Click("input", "Select seq 1")
	for _, label := range []string{"Purge selected", "Redrive selected"} {
		c.pressDisabled(label, "Select some messages first.")
	}

	// Nor does a selection whose messages have gone meanwhile stand for all of them.
	c.Click("input", "Select seq 1")
	c.api(`POST queues/jobs/purge {"state":"dead","seqs":[1]}`)
	c.Click("button", "Purge selected")
	c.See("dialog .verdict", "There is no such message now.")
	c.See(`dialog .primary[aria-disabled="true"]`, "Purge")
	c.has("queues/jobs", "stats.[ready,dead,purged]", "[3,1,1]")
}

func TestAQueueIsSearchedPagedPurgedAndPaused(t *testing.T) {
	c := startConsole(t)
	c.api("PUT queues/jobs", "POST queues/jobs/batch "+numbered(52))
	c.open("#/queues/jobs")
	c.See(".summary", "No consumer")
	c.Click("button", "Next")
	c.lists(".message-id", "51 52")
	c.Do(chromedp.Reload())
	c.lists(".message-id", "51 52")

	c.fillIn("form", "filter", "value.n >")
	c.Press("\r")
	c.See(".problem", "column")
	c.fillIn("form", "filter", "value.n % 20 == 0")
	c.Press("\r")
	c.lists(".message-id", "20 40")
	c.Click("button", "Purge matching")
	c.See("dialog .verdict", "deletes 2 messages")
	c.Press("\r") // the focus is on Cancel
	c.Gone("dialog", "")
	c.has("queues/jobs", "stats.[ready,leased]", "[52,0]")
	c.Click("button", "Purge matching")
	c.confirm("deletes 2 messages", "Purged 2 messages")
	c.has("queues/jobs", "stats.ready", "50")

	c.Click("button", "Pause")
	c.See(".summary", "Paused")
	c.has("queues/jobs", "paused", "true")
	c.Click("button", "Resume")
	c.Gone(".summary", "Paused")
	c.has("queues/jobs", "paused", "false")

	c.api("DELETE queues/jobs")
	c.See(".empty", "There is no queue jobs")
}
