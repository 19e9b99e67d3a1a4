// Package webtest drives the dashboard in a real Chromium.
//
// All tests of a package share one browser, so its TestMain must call [Main].
// TANDEM_TEST_CHROMIUM names the browser if it is not on PATH. Without one the
// tests skip, unless TANDEM_TEST_BROWSER=required. With TANDEM_TEST_SCREENSHOTS
// set to a folder, [Page.Screenshots] saves pictures there.
package webtest

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"sync"
	"testing"

	"github.com/chromedp/chromedp"
)

var errNoBrowser = errors.New(
	"no chromium or google-chrome is on PATH; install one, or name it in TANDEM_TEST_CHROMIUM")

var closeBrowser = func() {}

// Main runs a package's tests, and then closes the browser if they started it.
func Main(m *testing.M) {
	m.Run()
	closeBrowser()
}

func findBrowser() (string, error) {
	if named := os.Getenv("TANDEM_TEST_CHROMIUM"); named != "" {
		return exec.LookPath(named)
	}
	for _, name := range []string{"chromium", "chromium-browser", "google-chrome", "google-chrome-stable"} {
		if path, err := exec.LookPath(name); err == nil {
			return path, nil
		}
	}
	return "", errNoBrowser
}

var startBrowser = sync.OnceValues(func() (context.Context, error) {
	path, err := findBrowser()
	if err != nil {
		return nil, err
	}
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(path), chromedp.DisableGPU,
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		// Each window would start processes for an address bar that nobody sees, at more cost than a test's.
		chromedp.Flag("disable-features", "Translate,WebUIOmniboxPopup,WebUIOmniboxAimPopup,"+
			"InitialWebUI,PreloadTopChromeWebUI,SpareRendererForSitePerProcess"),
		// The browser's own services then ask for no host at all.
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0), chromedp.StartTimeout(timeout))
	allocator, release := chromedp.NewExecAllocator(context.Background(), options...)
	browser, stop := chromedp.NewContext(allocator)
	closeBrowser = func() {
		stop()
		release()
	}
	return browser, chromedp.Do(browser)
})

// Need skips the test under -short or without a browser. [Open] does so too; call this before a costly setup.
func Need(t testing.TB) context.Context {
	t.Helper()
	if testing.Short() {
		t.Skip("browser tests do not run under -short")
	}
	browser, err := startBrowser()
	if errors.Is(err, errNoBrowser) && os.Getenv("TANDEM_TEST_BROWSER") != "required" {
		t.Skip(err)
	} else if err != nil {
		t.Fatalf("start the browser: %v", err)
	}
	return browser
}
