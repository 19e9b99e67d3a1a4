package web_test

import (
	"fmt"
	"sync"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/tandem-mq/tandem/web/webtest"
)

func TestAnEmptyOverviewLeadsOnAndThenFollowsTheServer(t *testing.T) {
	c := startConsole(t)
	c.open("")
	c.See(`.hero a[href="#/compare"]`, "Compare")
	c.See(".health", "Healthy")
	c.Wait(`document.querySelector('.nodes').hidden && !document.querySelector('.leaderless').textContent`)
	c.FitsPhone()
	c.Screenshots("welcome")
	c.Click(".welcome button", "New log")
	c.fillIn("dialog", "name", "orders", "partitions", "3")
	c.submit("Created the log orders")
	c.has("logs/orders", "partitions", "3")

	c.api("PUT queues/a", "PUT queues/b", "PUT queues/c", "POST queues/b/batch "+numbered(2),
		"POST queues/c/batch "+numbered(1))
	c.Go("#/")
	c.Click(".mode.queue th button", "Depth")
	c.lists(".mode.queue .named", "b c a")
	c.Do(chromedp.Reload())
	c.lists(".mode.queue .named", "b c a")
	c.FitsPhone()

	// A refresh that moves a row leaves the focus on it.
	webtest.Eval[any](c.Page, `document.querySelector('a[title="a"]').focus()`)
	c.api("POST queues/a/batch " + numbered(5))
	c.lists(".mode.queue .named", "a b c")
	c.Press("\r")
	c.See("h1", "a")
	c.Wait(`document.querySelector('.chart .line')?.getAttribute('d')?.includes('M')`)
}

// manyQueues makes the queues q.0000 and so on, each with a binding of the exchange hub.
func (c *console) manyQueues(count int) {
	const workers = 50
	c.api("PUT exchanges/hub")
	var all sync.WaitGroup
	for worker := range workers {
		all.Go(func() {
			for i := worker; i < count; i += workers {
				c.api(
					fmt.Sprintf("PUT queues/q.%04d", i),
					fmt.Sprintf(`PUT exchanges/hub/bindings/b%04d {"to":{"queue":"q.%04[1]d"},"pattern":"r.%04[1]d"}`,
						i),
				)
			}
		})
	}
	all.Wait()
}

func TestFiveThousandQueuesAreFoundInEveryList(t *testing.T) {
	const small = `document.querySelectorAll('*').length < 2000`
	c := startConsole(t)
	c.manyQueues(5000)
	c.api("POST queues/q.3210/batch " + numbered(1))
	c.open("")
	c.See(".mode.queue", "1–20 of 5,000")
	c.Wait(small)
	c.Screenshots("many-queues")
	c.Click(".mode.queue button", "Next")
	c.See(".named", "q.0020")
	c.Click(".mode.queue th button", "Depth")
	c.See(".mode.queue tbody tr:first-child", "q.3210")
	c.Fill(".mode.queue .search", "4999")
	c.lists(".named", "q.4999")

	c.Go("#/routing")
	c.See(".routes", "1–30 of 5,000")
	c.Wait(small)
	c.Click("button", "Try a message")
	c.fillIn(".trial", "exchange", "hub", "route", "r.4500")
	c.Press("\r")
	c.lists(".graph-box.on-path b", "hub b4500 q.4500")
	c.Fill(".routes .search", "q.4321")
	c.lists(".graph-box b", "hub b4321 q.4321")
	c.Click("button", "New binding")
	c.fillIn("dialog", "to", "q.499")
	c.Wait(`document.querySelector('dialog [name=to]').list.options[9]?.value === 'q.4999'`)
	c.Click("dialog button", "Cancel")
	c.Gone("dialog", "")

	c.Press("/")
	c.Fill(".jump input", "q.123")
	c.See(".jump", "q.1237")
	c.Screenshots("jump")
	c.Press(kb.ArrowDown + "\r")
	c.See("h1", "q.1231")
}
