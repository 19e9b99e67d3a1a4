package webtest

import (
	"context"
	"encoding/json"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
)

// timeout is generous, since the machine may be busy with other tests.
const timeout = 60 * time.Second

// Page is a browser window. A console error or warning, an exception or a violation of the Content Security Policy
// in it fails its test.
type Page struct {
	t       testing.TB
	ctx     context.Context
	close   func()
	offline atomic.Bool
}

// Open shows a URL in a new window, as wide as a desktop's and in the light theme. It closes with the test.
func Open(t testing.TB, url string) *Page {
	t.Helper()
	ctx, cancel := chromedp.NewContext(Need(t), chromedp.WithNewBrowserContext())
	p := &Page{t: t, ctx: ctx}
	console, watched := chromedp.Console(ctx), make(chan struct{})
	go func() {
		defer close(watched)
		for message, err := range console {
			if err != nil {
				return
			}
			bad := message.IsException() || message.Type == "error" || message.Type == "warning"
			if bad && (message.Source != "network" || !p.offline.Load()) {
				t.Errorf("the console has: %s (%s:%d)", message.Text, message.URL, message.Line+1)
			}
		}
	}()
	p.close = func() {
		cancel()
		<-watched
	}
	t.Cleanup(p.close)
	focused := emulation.SetFocusEmulationEnabledParams{Enabled: true}
	_, err := chromedp.Call(ctx, emulation.SetFocusEmulationEnabled, focused)
	p.must(err)
	p.Resize(Desktop)
	p.Prefer("light")
	p.Do(chromedp.Navigate(url))
	return p
}

// Close closes the window, as a visitor would.
func (p *Page) Close() { p.close() }

// AllowNetworkErrors is for a test that stops its server: a browser logs each failed attempt to connect.
func (p *Page) AllowNetworkErrors() { p.offline.Store(true) }

// Context returns the window's chromedp context, for actions that Page has no method for.
func (p *Page) Context() context.Context { return p.ctx }

func (p *Page) must(err error) {
	p.t.Helper()
	if err != nil {
		p.t.Fatal(err)
	}
}

// Do runs chromedp's actions.
func (p *Page) Do(actions ...chromedp.Action[chromedp.Void]) {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(p.ctx, timeout)
	defer cancel()
	p.must(chromedp.Do(ctx, actions...))
}

// Eval returns the value of a JavaScript expression, or of the promise that it gives.
func Eval[T any](p *Page, expression string) T {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(p.ctx, timeout)
	defer cancel()
	value, err := chromedp.Run(ctx, chromedp.Evaluate[T](expression, chromedp.EvalAwaitPromise))
	if err != nil {
		p.t.Fatalf("%s: %v", expression, err)
	}
	return value
}

// Go moves to a view, such as "#/queues/jobs", as a link would.
func (p *Page) Go(hash string) {
	p.t.Helper()
	Eval[any](p, fmt.Sprintf(`new Promise(moved => {
		if (location.hash === %[1]s) return moved(null)
		addEventListener('hashchange', () => moved(null), {once: true})
		location.hash = %[1]s
	})`, quote(hash)))
}

// Until waits for a condition, in the page or on the server. If it never holds, the test fails with the page's text.
func (p *Page) Until(what string, holds func() bool) {
	p.t.Helper()
	// Asking less often as the wait grows leaves a busy machine to the browser.
	began := time.Now()
	for !holds() {
		if time.Since(began) > timeout {
			text := Eval[string](p, "document.body.innerText")
			p.t.Fatalf("waited in vain for %s; the page says:\n%.4000s", what, text)
		}
		time.Sleep(10*time.Millisecond + min(time.Since(began)/8, 100*time.Millisecond))
	}
}

// Wait waits until a JavaScript expression is true.
func (p *Page) Wait(expression string) {
	p.t.Helper()
	p.Until(expression, func() bool { p.t.Helper(); return Eval[bool](p, "Boolean("+expression+")") })
}

// find is an expression for the first visible element that matches a selector and has the text in it or in its label.
func find(selector, text string) string {
	return fmt.Sprintf(`[...document.querySelectorAll(%s)]
		.find(e => e.checkVisibility() && (e.textContent + (e.ariaLabel ?? '')).includes(%s))`,
		quote(selector), quote(text))
}

// See waits for a visible element that matches the selector and contains the text.
func (p *Page) See(selector, text string) {
	p.t.Helper()
	p.Wait(find(selector, text))
}

// Gone waits until no visible element matches the selector and contains the text.
func (p *Page) Gone(selector, text string) {
	p.t.Helper()
	p.Wait("!" + find(selector, text))
}

// Text waits for a visible element and returns its text.
func (p *Page) Text(selector string) string {
	p.t.Helper()
	p.See(selector, "")
	return Eval[string](p, find(selector, "")+".textContent")
}

// Click clicks the element that [Page.See] would find, once it is enabled, at rest and not covered.
func (p *Page) Click(selector, text string) {
	p.t.Helper()
	var at []float64
	p.Until(fmt.Sprintf("%s with %q to take a click", selector, text), func() bool {
		at = Eval[[]float64](p, `(async e => {
			if (!e || e.disabled || e.ariaDisabled === 'true') return null
			e.scrollIntoView({block: 'center', inline: 'nearest'})
			const middle = () => {
				const box = e.getBoundingClientRect()
				return [box.x + box.width / 2, box.y + box.height / 2]
			}
			const at = middle()
			await new Promise(requestAnimationFrame)
			return String(at) === String(middle()) && e.contains(document.elementFromPoint(...at)) ? at : null
		})(`+find(selector, text)+`)`)
		return at != nil
	})
	p.Do(chromedp.MouseClickXY(at[0], at[1]))
}

// Fill replaces the text of a field, or chooses the option of a select that has that value.
func (p *Page) Fill(selector, text string) {
	p.t.Helper()
	p.See(selector, "")
	typed := Eval[bool](p, fmt.Sprintf(`((e, text) => {
		e.focus()
		if (e.select && text) return e.select(), true
		e.value = text
		for (const type of ['input', 'change']) e.dispatchEvent(new Event(type, {bubbles: true}))
		return false
	})(%s, %s)`, find(selector, ""), quote(text)))
	if typed {
		_, err := chromedp.Call(p.ctx, input.InsertText, input.InsertTextParams{Text: text})
		p.must(err)
	}
}

// Press types keys into whatever has the focus. Package kb of chromedp names the special ones.
func (p *Page) Press(keys string) {
	p.t.Helper()
	p.Do(chromedp.KeyEvent(keys))
}

func quote(text string) []byte {
	quoted, _ := json.Marshal(text) // marshalling a string cannot fail
	return quoted
}
