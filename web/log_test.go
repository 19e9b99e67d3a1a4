package web_test

import (
	"testing"
	"time"

	"github.com/chromedp/chromedp"
)

func TestALogIsTailedPausedAndBrowsed(t *testing.T) {
	c := startConsole(t)
	c.api(`PUT logs/orders {"partitions":2}`, `POST logs/orders/messages?partition=0 {"n":1}`,
		`POST logs/orders/messages?partition=1&key=k {"n":2}`)
	c.open("#/logs/orders")
	c.lists(".message-id", "1:0 0:0")
	c.api(`POST logs/orders/messages?partition=0 {"n":3}`)
	c.lists(".message-id", "0:1 1:0 0:0")
	c.See(".list-bar", "Live")

	c.Click("button", "Pause")
	c.api(`POST logs/orders/messages?partition=0 {"n":4}`)
	c.See(".stats div", "Messages4")
	c.lists(".message-id", "0:1 1:0 0:0")
	c.Click("button", "Resume")
	c.lists(".message-id", "0:2 0:1 1:0 0:0")

	c.fillIn("form", "filter", "value.n % 2 == 0")
	c.Press("\r")
	c.lists(".message-id", "0:2 1:0")
	c.Click("button", "Browse")
	c.lists(".message-id", "1:0 0:2")
	c.fillIn("form", "filter", "", "from", c.api("GET logs/orders/messages").Get("messages.2.time").Str)
	c.Press("\r")
	c.lists(".message-id", "0:1 0:2")
	c.fillIn("form", "from", "2", "partition", "0")
	c.lists(".message-id", "0:2")
	c.Do(chromedp.Reload())
	c.lists(".message-id", "0:2")
	c.fillIn("form", "from", "9")
	c.Press("\r")
	c.See(".problem", "use one from 0 to 3")
	c.fillIn("form", "partition", "", "from", "1h ago", "key", "k")
	c.Press("\r")
	c.lists(".message-id", "1:0")
	c.FitsPhone()
}

func TestATailThatCannotKeepUpShowsTheNewestAndSaysThatItSamples(t *testing.T) {
	c := startConsole(t)
	c.api("PUT logs/clicks")
	c.open("#/logs/clicks")
	c.See(".empty", "Waiting for messages")
	for range 5 {
		c.api("POST logs/clicks/batch " + numbered(10_000))
	}
	c.See(".message:first-child .message-id", "0:49999")
	c.See(".list-bar", "Sampled")
	c.Wait(`document.querySelectorAll('.message').length === 100`)
}

func TestAGroupIsSoughtAndALogReplayedAndTruncated(t *testing.T) {
	c := startConsole(t)
	c.api("PUT logs/orders", "PUT queues/again", "POST logs/orders/batch "+numbered(10),
		`POST logs/orders/groups/billing/poll {"member":"a","session":"10m"}`,
		`POST logs/orders/groups/billing/commit {"member":"a","offsets":{"0":7}}`)
	c.open("#/logs/orders?tab=groups")
	c.See(".group", "3 messages behind")
	c.FitsPhone()
	c.Click("button", "Seek")
	c.fillIn("dialog", "to", "latest")
	c.Press("\r")
	c.See("dialog .verdict", "skip 3 messages")
	c.fillIn("dialog", "to", "2")
	c.Press("\r")
	c.See("dialog .verdict", "read 5 messages again")
	c.Screenshots("seek")
	c.has("logs/orders/groups/billing", "lag", "3")
	c.submit("It has 8 messages to read")
	c.has("logs/orders/groups/billing", "partitions.0.committed", "2")
	c.Click("button", "Delete the group billing")
	c.confirm("8 messages unread", "Deleted the group")
	c.See(".empty", "No groups")

	c.Click(".tabs button", "Partitions")
	c.Click("button", "Truncate")
	c.fillIn("dialog", "before", time.Now().Add(-time.Hour).Format(time.RFC3339))
	c.Press("\r")
	c.See("dialog .verdict", "No message lies before")
	c.fillIn("dialog", "before", "4")
	c.Press("\r")
	c.confirm("deletes 4 messages", "Deleted 4 messages")
	c.has("logs/orders", "stats.messages", "6")
	c.Screenshots("partitions")

	c.Click("button", "Replay")
	c.fillIn("dialog", "to", "again", "filter", "value.n > 7")
	c.submit("Created the feed")
	c.See(".feed", "done")
	c.has("queues/again/messages", "messages.#.value.n", "[8,9,10]")
}
