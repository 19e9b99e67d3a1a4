package web_test

import (
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/tandem-mq/tandem/server/servertest"
	"github.com/tandem-mq/tandem/web/webtest"
)

func TestALostConnectionIsShownAndMendsItself(t *testing.T) {
	c := startConsole(t)
	c.api("PUT logs/orders", "POST logs/orders/messages before")
	c.open("#/logs/orders")
	c.AllowNetworkErrors()
	c.lists(".message-preview", "before")
	if err := c.server.Close(); err != nil {
		t.Fatal(err)
	}
	c.See(".lost", "Connection lost")
	c.Screenshots("lost")
	c.Click("button", "Publish")
	c.fillIn("dialog", "format", "text", "body", "after")
	c.Click("dialog .primary", "")
	c.See("dialog .verdict", "no connection")

	c.server.Restart()
	c.Gone(".lost", "Connection lost")
	c.submit("Published at offset 1")
	c.lists(".message-preview", "after before")
}

func TestTheThemeFollowsTheSystemUntilOneIsChosen(t *testing.T) {
	webtest.Need(t)
	t.Parallel()
	page := webtest.Open(t, servertest.Start(t).HTTPURL())
	background := func() string { return webtest.Eval[string](page, "getComputedStyle(document.body).backgroundColor") }
	light := background()
	page.Prefer("dark")
	page.Until("a dark page", func() bool { return background() != light })
	page.Click("button", "Theme")
	page.Do(chromedp.Reload())
	page.Until("a light page", func() bool { return background() == light })
}
