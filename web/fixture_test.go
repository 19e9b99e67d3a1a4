package web_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/tandem-mq/tandem/server"
	"github.com/tandem-mq/tandem/server/servertest"
	"github.com/tandem-mq/tandem/web/webtest"
)

// console is a server, and the dashboard on it once open has been called.
type console struct {
	*webtest.Page
	t      testing.TB
	server *servertest.Server
	token  string
}

func startConsole(t *testing.T, options ...func(*server.Config)) *console {
	t.Helper()
	webtest.Need(t)
	t.Parallel()
	return &console{t: t, server: servertest.Start(t, options...)}
}

func (c *console) open(hash string) {
	c.t.Helper()
	c.Page = webtest.Open(c.t, c.server.HTTPURL()+"/"+hash)
}

func (c *console) try(method, path, body string) (status int, answer gjson.Result) {
	c.t.Helper()
	request, err := http.NewRequestWithContext(c.t.Context(), method, c.server.HTTPURL()+"/v1/"+path,
		strings.NewReader(body))
	if err != nil {
		c.t.Fatal(err)
	}
	if c.token != "" {
		request.Header.Set("Authorization", "Bearer "+c.token)
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		c.t.Fatal(err)
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		c.t.Fatal(err)
	}
	return response.StatusCode, gjson.ParseBytes(text)
}

// api makes a call that must succeed. A line is "METHOD path body".
func (c *console) api(lines ...string) (last gjson.Result) {
	c.t.Helper()
	for _, line := range lines {
		method, rest, _ := strings.Cut(line, " ")
		path, body, _ := strings.Cut(rest, " ")
		var status int
		status, last = c.try(method, path, body)
		if status >= http.StatusMultipleChoices {
			c.t.Fatalf("%.200s: %s", line, last.Raw)
		}
	}
	return last
}

// has checks a part of what the server says at a path, picked in gjson's syntax.
func (c *console) has(path, part, want string) {
	c.t.Helper()
	if _, answer := c.try(http.MethodGet, path, ""); answer.Get(part).Raw != want {
		c.t.Errorf("%s has %s = %.300s, want %.300s", path, part, answer.Get(part).Raw, want)
	}
}

// numbered is a batch of the messages {"n":1} and so on.
func numbered(count int) string {
	var lines strings.Builder
	for n := range count {
		fmt.Fprintf(&lines, "{\"value\":{\"n\":%d}}\n", n+1)
	}
	return lines.String()
}

// kill rejects the first messages of a queue.
func (c *console) kill(queue string, count int, reason string) {
	c.t.Helper()
	receipts := c.api(fmt.Sprintf(`POST queues/%s/receive {"max":%d}`, queue, count)).Get("messages.#.receipt").Raw
	c.api(fmt.Sprintf(`POST queues/%s/nack {"receipts":%s,"dead":true,"reason":%q}`, queue, receipts, reason))
}

// fillIn takes pairs of a field's name and its text.
func (c *console) fillIn(scope string, pairs ...string) {
	c.t.Helper()
	for i := 0; i < len(pairs); i += 2 {
		c.Fill(fmt.Sprintf(`%s [name=%q]`, scope, pairs[i]), pairs[i+1])
	}
}

// submit presses the dialog's main button, and waits until the page reports the outcome.
func (c *console) submit(outcome string) {
	c.t.Helper()
	c.Click("dialog .primary", "")
	c.See(".toast", outcome)
	c.Gone("dialog", "")
}

// confirm does so once the dialog has said what the effect will be.
func (c *console) confirm(effect, outcome string) {
	c.t.Helper()
	c.See("dialog .verdict", effect)
	c.submit(outcome)
}

// lists waits until the elements that match have just these texts, which are joined by spaces.
func (c *console) lists(selector, want string) {
	c.t.Helper()
	c.Wait(fmt.Sprintf(`[...document.querySelectorAll(%q)].map(e => e.textContent).join(' ') === %q`, selector, want))
}

// copied presses a button, and returns what it hands to the clipboard, which all windows would share.
func (c *console) copied(selector, label string) string {
	c.t.Helper()
	webtest.Eval[any](c.Page,
		`(navigator.clipboard.writeText = async text => { window.copied = text }, window.copied = null)`)
	c.Click(selector, label)
	c.Wait("window.copied")
	return webtest.Eval[string](c.Page, "window.copied")
}

// pressDisabled presses a button that is off, and sees it say why and open nothing.
func (c *console) pressDisabled(label, why string) {
	c.t.Helper()
	const off = `button[aria-disabled="true"]`
	c.See(off, label)
	webtest.Eval[any](c.Page, fmt.Sprintf(`document.querySelector('.toast').textContent = '',
		[...document.querySelectorAll(%q)].find(e => (e.textContent + e.ariaLabel).includes(%q)).focus()`, off, label))
	c.Press("\r")
	c.See(".toast", why)
	c.Gone("dialog", "")
}
