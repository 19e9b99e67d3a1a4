package web_test

import (
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync/atomic"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/tandem-mq/tandem/web/webtest"
)

func TestBehindABareProxyThePageSaysWhatToSet(t *testing.T) {
	c := startConsole(t)
	target, err := url.Parse(c.server.HTTPURL())
	if err != nil {
		t.Fatal(err)
	}
	var passHost, passUpgrade atomic.Bool
	proxy := httptest.NewServer(&httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		r.SetURL(target)
		if passHost.Load() {
			r.Out.Host = r.In.Host
		}
		if !passUpgrade.Load() {
			r.Out.Header.Del("Upgrade")
		}
	}})
	t.Cleanup(proxy.Close)
	c.Page = webtest.Open(t, "about:blank")
	c.AllowNetworkErrors()
	visit := func() { c.Do(chromedp.Navigate(proxy.URL)) }

	visit()
	c.See(".lost", "--allow-origin "+proxy.URL)
	passHost.Store(true)
	visit()
	c.See(".lost", "its WebSocket does not open")
	passUpgrade.Store(true)
	c.See(".connection", "Live")
}
