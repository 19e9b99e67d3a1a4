package web_test

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/browser"
	"github.com/chromedp/chromedp"
)

func TestEveryDigitOfALargeNumberIsShownPublishedAndCopied(t *testing.T) {
	const body = `{"id":9007199254740993,  "price":1.10,"note":"it's $HOME"}`
	c := startConsole(t)
	c.api("PUT logs/orders")
	c.open("#/logs/orders")
	c.Click("button", "Publish")
	c.fillIn("dialog", "body", `{"id":`)
	c.Click("dialog .primary", "")
	c.See("dialog .verdict", "The body is not JSON")
	c.Click("dialog summary", "")
	c.fillIn("dialog", "body", body, "key", "alice", "headers", "region: eu")
	command := c.copied("dialog button", "Copy as curl")
	c.submit("Published at offset 0")
	if output, err := exec.CommandContext(t.Context(), "sh", "-c", command).CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", command, err, output)
	}
	one := `["alice",{"region":"eu"},` + body + `]`
	c.has("logs/orders/messages", "messages.#.[key,headers,value]", "["+one+","+one+"]")

	c.lists(".message-preview", body+" "+body)
	c.Click("button.message-cells", "")
	c.lists(".body pre", "{\n  \"id\": 9007199254740993,\n  \"price\": 1.10,\n  \"note\": \"it's $HOME\"\n}")
	c.Click("button", "As stored")
	c.lists(".body pre", body)
}

func TestMarkupInAMessageStaysText(t *testing.T) {
	markup := func(place string) string { return "<img src=x onerror=alert(1)><b id=injected>" + place + "</b>" }
	c := startConsole(t)
	c.api(
		"PUT queues/jobs",
		fmt.Sprintf(`POST queues/jobs/batch [{"text":%q,"key":%q,"headers":{"trace":%q}},{"value":{%[1]q:%[1]q}}]`,
			markup("body"), markup("key"), markup("header")),
	)
	c.kill("jobs", 2, markup("reason"))
	c.open("#/queues/jobs?open=1")
	for _, place := range []string{"body", "key", "header", "reason"} {
		c.See(".message-details", markup(place))
	}
	c.Wait(`!document.querySelector('main img, #injected')`)
	c.Click(`button[aria-expanded="false"]`, "")
	c.See(".json-string", markup("body"))
	c.Wait(`!document.querySelector('main img, #injected')`)
}

func TestBinaryAndHugeBodiesLeaveThePagesWhole(t *testing.T) {
	const size = 4 << 20
	every := make([]byte, 256)
	for i := range every {
		every[i] = byte(i)
	}
	blob := bytes.Repeat(every, size/len(every))
	binary := base64.StdEncoding.EncodeToString(blob)
	c := startConsole(t)
	c.api("PUT logs/big", "PUT queues/big", "PUT exchanges/big", `PUT exchanges/big/bindings/l {"to":{"log":"big"}}`,
		`PUT exchanges/big/bindings/q {"to":{"queue":"big"}}`)
	bodies := []string{
		`"base64":"` + binary + `"`,
		`"text":"` + strings.Repeat("x", size) + `"`,
		`"value":[` + strings.Repeat(`"a",`, size/4-1) + `10]`,
		`"tombstone":true`,
	}
	for _, body := range bodies {
		c.api(`POST exchanges/big/batch [{` + body + `}]`)
	}
	c.open("#/logs/big")
	c.lists(".message-id", "0:3 0:2 0:1 0:0")
	summaries := map[string]string{
		"0:0": "Binary, 4 MiB. Only the start", "0:1": "Text, 4 MiB", "0:2": "JSON, 4 MiB", "0:3": "A tombstone",
	}
	for id, want := range summaries {
		c.Click(".message-id", id)
		c.See(".message-details", want)
		c.Wait("document.body.textContent.length < 200000")
		c.FitsPhone()
	}
	c.Go("#/queues/big?open=1")
	c.See("pre", "00f0  f0 f1 f2 f3 f4 f5 f6 f7 f8 f9 fa fb fc fd fe ff")
	c.Screenshots("binary")

	folder := t.TempDir()
	if _, err := chromedp.CallBrowser(c.Context(), browser.SetDownloadBehavior, browser.SetDownloadBehaviorParams{
		Behavior: "allow", DownloadPath: folder, BrowserContextID: chromedp.FromContext(c.Context()).BrowserContextID,
	}); err != nil {
		t.Fatal(err)
	}
	c.Click("button", "Download")
	c.Until("the whole body in a file", func() bool {
		saved, _ := os.ReadFile(filepath.Join(folder, "big-1.bin"))
		return bytes.Equal(saved, blob)
	})
}

func TestBinaryKeysAndTypedHeadersAreShownAsText(t *testing.T) {
	const markup = "<b id=injected>"
	c := startConsole(t)
	c.api("PUT logs/a~40b", fmt.Sprintf(`POST logs/a~40b/batch [{"value":1,"key_base64":"AP8=","timestamp":1000,
		"typed_headers":[{"name":%q,"value":%[1]q},{"name":"__proto__","type":"uint64","value":18446744073709551615},
			{"name_base64":"/g==","value":null}],
		"properties":{"protocol":"amqp","values":[{"name":"app_id","value":"shop"}]}}]`, markup))
	c.open("#/logs/a~40b")
	c.See(".message-key", "binary 00 ff")
	c.Click("button.message-cells", "")
	for _, text := range []string{
		markup, "1970-01-01T00:00:01.000Z", "__proto__", "uint64 18446744073709551615", "binary fe",
		"Properties (amqp)",
	} {
		c.See(".message-details", text)
	}
	c.Wait(`!document.querySelector('#injected')`)
}
