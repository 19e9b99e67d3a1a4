package web_test

import (
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/tandem-mq/tandem/server/servertest"
	"github.com/tandem-mq/tandem/web/webtest"
)

func TestALostConnectionIsShownAndMendsItself(t *testing.T) {
	webtest.Need(t)
	server := servertest.Start(t)
	page := webtest.Open(t, server.HTTPURL())
	page.AllowNetworkErrors()
	page.See(".connection", "Live")
	if err := server.Close(); err != nil {
		t.Fatal(err)
	}
	page.See(".lost", "Connection lost")
	page.Screenshots("lost")
	server.Restart()
	page.Gone(".lost", "Connection lost")
	page.See(".connection", "Live")
}

func TestTheThemeFollowsTheSystemUntilOneIsChosen(t *testing.T) {
	webtest.Need(t)
	page := webtest.Open(t, servertest.Start(t).HTTPURL())
	background := func() string { return webtest.Eval[string](page, "getComputedStyle(document.body).backgroundColor") }
	light := background()
	page.Prefer("dark")
	page.Until("a dark page", func() bool { return background() != light })
	page.Click("button", "Theme")
	page.Do(chromedp.Reload())
	page.Until("a light page", func() bool { return background() == light })
}

func TestBodiesAndLargeNumbersPassThroughTheScriptsUnchanged(t *testing.T) {
	webtest.Need(t)
	page := webtest.Open(t, servertest.Start(t).HTTPURL())
	const answer = `{"max":9223372036854775807,"rate":0.30000000000000004,"messages":[{"headers":{"value":"a\\\"}","__proto__":"b"},` +
		`"value":{"id": 9007199254740993, "s":"]}\"\\", "n":[1.50e0]}},{"value":null},{"value":"\u0041"},{"text":"","tombstone":true}],"next":null}`
	got := webtest.Eval[string](page, "import('/ui/api/json.js').then(json => json.encode(json.parse(String.raw`"+answer+"`)))")
	if got != answer {
		t.Errorf("got  %s\nwant %s", got, answer)
	}
}
