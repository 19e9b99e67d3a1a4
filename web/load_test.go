package web_test

import (
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/performance"
	"github.com/chromedp/chromedp"

	"github.com/tandem-mq/tandem/server/servertest"
	"github.com/tandem-mq/tandem/web/webtest"
)

const watchedFor = 20 * time.Second

func startMeasured(b *testing.B) *console {
	b.Helper()
	webtest.Need(b)
	return &console{t: b, server: servertest.Start(b)}
}

func (c *console) metrics() map[string]float64 {
	c.t.Helper()
	answer, err := chromedp.Call(c.Context(), performance.GetMetrics, struct{}{})
	if err != nil {
		c.t.Fatal(err)
	}
	byName := map[string]float64{}
	for _, metric := range answer.Metrics {
		byName[metric.Name] = metric.Value
	}
	return byName
}

// reportPage reports what an open page costs the browser while something else goes on.
func (c *console) reportPage(b *testing.B, meanwhile func()) {
	b.Helper()
	if _, err := chromedp.Call(c.Context(), performance.Enable, performance.EnableParams{}); err != nil {
		b.Fatal(err)
	}
	webtest.Eval[any](c.Page, `(window.stall = 0, (function frame(last) {
		requestAnimationFrame(() => {
			const now = performance.now()
			stall = Math.max(stall, now - last)
			setTimeout(frame, 0, now)
		})
	})(performance.now()), null)`)
	before, began := c.metrics(), time.Now()
	meanwhile()
	after := c.metrics()
	b.ReportMetric(100*(after["ThreadTime"]-before["ThreadTime"])/time.Since(began).Seconds(), "%-of-main-thread")
	b.ReportMetric(webtest.Eval[float64](c.Page, "stall"), "ms-longest-frame")
	b.ReportMetric(after["JSHeapUsedSize"]/1e6, "MB-heap")
	b.ReportMetric(0, "ns/op")
}

func BenchmarkFiveThousandQueues(b *testing.B) {
	c := startMeasured(b)
	c.manyQueues(5000)
	for _, view := range []struct{ name, hash string }{{"Overview", "#/"}, {"Routing", "#/routing"}} {
		b.Run(view.name, func(b *testing.B) {
			c := &console{t: b, server: c.server}
			c.open(view.hash)
			c.See(".card-foot", "of 5,000")
			b.ReportMetric(webtest.Eval[float64](c.Page, "performance.now()"), "ms-to-first-rows")
			c.reportPage(b, func() { time.Sleep(watchedFor) })
		})
	}
}

func BenchmarkTailOfFiftyThousandASecond(b *testing.B) {
	const perSecond, perBatch = 50_000, 2500
	c := startMeasured(b)
	c.api(`PUT logs/clicks {"partitions":4,"max_bytes":"100MB"}`)
	c.open("#/logs/clicks")
	c.See(".empty", "Waiting for messages")
	publish := "POST logs/clicks/batch " + strings.Repeat(`{"value":{"page":"/`+strings.Repeat("x", 88)+`"}}`+"\n",
		perBatch)
	c.reportPage(b, func() {
		began, sent := time.Now(), 0
		for ; time.Since(began) < watchedFor; sent += perBatch {
			time.Sleep(time.Until(began.Add(time.Duration(sent) * time.Second / perSecond)))
			c.api(publish)
		}
		b.ReportMetric(float64(sent)/time.Since(began).Seconds(), "published/s")
	})
	c.See(".list-bar", "Sampled")
	c.Screenshots("sampled")
}
