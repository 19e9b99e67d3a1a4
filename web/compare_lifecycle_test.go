package web_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/chromedp"

	"github.com/tandem-mq/tandem/client"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/clocktest"
	"github.com/tandem-mq/tandem/server"
	"github.com/tandem-mq/tandem/web/webtest"
)

// stoppedClock keeps the idle timeout from doing the page's work.
func stoppedClock(config *server.Config) { config.Clock = clocktest.New() }

func TestCompareCleansUpWhenLeftOrClosedAndTabsKeepApart(t *testing.T) {
	first := openCompare(t, stoppedClock)
	second := first.anotherTab("?scenario=add")
	first.awaitStored(first.name, second.name)
	second.Until("the scenario in the address", func() bool { return second.queue().Consumers == 3 })
	if log := first.log(); log.MaxBytes == nil || first.queue().Consumers != 2 {
		t.Errorf("the first tab has the log %+v and the queue %+v", log, first.queue())
	}

	first.Go("#/")
	first.awaitStored(second.name)
	// On a busy machine a closing tab may end before its requests are out, so it gets several tries.
	for try := 1; !second.closesCleanly(); try++ {
		if try == 5 {
			t.Fatalf("closed tabs left %q", first.stored())
		}
		t.Logf("the tab of %s left something", second.name)
		second = first.anotherTab("")
	}
}

// closesCleanly closes only the tab. Page.Close would end its whole profile, as if the browser were killed.
func (c *comparison) closesCleanly() bool {
	_, err := chromedp.Call(c.Context(), page.Close, cdp.Empty{})
	c.check(err)
	deadline := time.Now().Add(10 * time.Second)
	for tick := time.Tick(20 * time.Millisecond); time.Now().Before(deadline); <-tick {
		if !slices.Contains(c.stored(), c.name) {
			return true
		}
	}
	return false
}

func TestTheServerCleansUpAfterABrowserThatCouldNot(t *testing.T) {
	clock := clocktest.New()
	c := openCompare(t, func(config *server.Config) { config.Clock = clock })
	// Like a browser that is killed, it sends nothing more, and its sockets just close.
	webtest.Eval[any](c.Page, `fetch = () => new Promise(() => {}); WebSocket.prototype.send = () => {}; null`)
	c.Close()
	c.Page = webtest.Open(t, "about:blank")
	c.awaitStored(c.name)
	c.Until("the idle timeouts", func() bool {
		clock.Advance(20 * time.Second)
		return len(c.stored()) == 0
	})
}

func TestCompareGivesUpItsRunInAHiddenTab(t *testing.T) {
	c := openCompare(t)
	setHidden := func(hidden bool) {
		webtest.Eval[bool](
			c.Page,
			fmt.Sprintf(`Object.defineProperty(document, 'hidden', {value: %t, configurable: true})
			document.dispatchEvent(new Event('visibilitychange'))`, hidden),
		)
	}
	// Only the wait of minutes is held back, for the test to end it.
	webtest.Eval[any](
		c.Page,
		`const wait = setTimeout; setTimeout = (act, ms) => ms > 60000 ? (window.minutesPass = act, 0) : wait(act, ms); null`,
	)
	setHidden(true)
	c.awaitDrained()
	webtest.Eval[any](c.Page, "minutesPass(), null")
	c.awaitStored()
	setHidden(false)
	c.awaitNewRun()
	c.awaitStored(c.name)
}

func TestCompareStartsAfreshAfterALostConnectionOrADeletion(t *testing.T) {
	c := openCompare(t, stoppedClock)
	c.AllowNetworkErrors()
	c.check(c.server.Close())
	c.See("[data-state=stopped]", "")
	c.Screenshots("compare-lost")
	c.server.Restart()
	c.tandem.Close()
	c.awaitNewRun()
	c.awaitStored(c.name)

	c.check(c.tandem.Queue(c.name).DeleteCascade(c.ctx))
	c.See("[role=alert]", "A part of this run was deleted")
	c.awaitStored()
	c.Click("button", "Start again")
	c.awaitNewRun()
	c.Click("button", "Start over")
	c.awaitNewRun()
	c.awaitStored(c.name)
}

func TestCompareSaysWhatATokenLacksAndRunsWithJustThat(t *testing.T) {
	c := serverForCompare(t, stoppedClock, func(config *server.Config) { config.Token = "the-admins-long-secret" })
	c.Page = webtest.Open(t, c.server.HTTPURL()+"/#/compare")
	c.See(".sign-in", "Sign in") // a token that is set before the first refusal would be cleared by it
	signIn := func(name string, allow api.Allow) {
		token, err := c.tandem.Token(name).Put(c.ctx, client.TokenSettings{Allow: allow})
		c.check(err)
		webtest.Eval[any](c.Page,
			fmt.Sprintf("import('/ui/api/token.js').then(token => token.setToken(%q) ?? null)", token.Secret))
		c.Do(chromedp.Reload())
	}
	own := []string{"compare.*"}
	// The builder gets part of the way, and must take away what it made.
	grants := map[string]api.Allow{"viewer": {View: []string{"#"}}, "builder": {Manage: own, Consume: own}}
	for name, allow := range grants {
		signIn(name, allow)
		c.See("[role=alert]", "needs manage, publish and consume on compare.*")
		c.See(".guide", "Which one do you need?")
		c.awaitStored()
	}
	c.Screenshots("compare-forbidden")

	signIn("visitor", api.Allow{Manage: own, Publish: own, Consume: own})
	c.awaitNewRun()
	c.Until("an ack", func() bool { return c.queue().Acked > 0 })
	c.Do(chromedp.Reload())
	c.awaitNewRun()
	c.awaitStored(c.name)
}
