package webtest

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
)

// Screen is a window's size.
type Screen struct {
	Name          string
	Width, Height int64
}

// The two sizes that every page must suit.
var (
	Desktop = Screen{"desktop", 1360, 860}
	Phone   = Screen{"phone", 390, 844}
)

// Resize changes the window's size.
func (p *Page) Resize(screen Screen) {
	p.t.Helper()
	p.Do(chromedp.EmulateViewport(screen.Width, screen.Height))
	p.Wait(fmt.Sprintf("innerWidth === %d", screen.Width))
}

// Prefer sets the system's theme: "light" or "dark".
func (p *Page) Prefer(theme string) {
	p.t.Helper()
	features := []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: theme}}
	_, err := chromedp.Call(p.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: features})
	p.must(err)
}

// FitsPhone fails the test if the page has to be scrolled sideways on a phone.
func (p *Page) FitsPhone() {
	p.t.Helper()
	p.Resize(Phone)
	p.Wait("document.documentElement.scrollWidth <= innerWidth")
	p.Resize(Desktop)
}

// Screenshots saves NAME-SCREEN-THEME.png for both sizes and both themes, if TANDEM_TEST_SCREENSHOTS names a folder.
func (p *Page) Screenshots(name string) {
	p.t.Helper()
	folder := os.Getenv("TANDEM_TEST_SCREENSHOTS")
	if folder == "" {
		return
	}
	p.must(os.MkdirAll(folder, 0o750))
	for _, screen := range []Screen{Phone, Desktop} {
		p.Resize(screen)
		// A window as tall as the page keeps fixed bars at its edges. A dialog is shown as it is seen.
		screen.Height = Eval[int64](p, `document.querySelector('dialog[open]')
			? innerHeight : Math.min(document.documentElement.scrollHeight, 4000)`)
		p.Resize(screen)
		for _, theme := range []string{"dark", "light"} {
			p.Prefer(theme)
			Eval[any](p, `new Promise(settled => setTimeout(settled, 250, null))`)
			picture, err := chromedp.Run(p.ctx, chromedp.CaptureScreenshot())
			p.must(err)
			p.must(os.WriteFile(filepath.Join(folder, name+"-"+screen.Name+"-"+theme+".png"), picture, 0o600))
		}
	}
	p.Resize(Desktop)
}
