package web_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/chromedp/chromedp/kb"

	"github.com/tandem-mq/tandem/client"
	"github.com/tandem-mq/tandem/server/servertest"
	"github.com/tandem-mq/tandem/web/webtest"
)

func TestCompareDrawsAndMeasuresWhatTheServerHas(t *testing.T) {
	c := openCompare(t)
	c.Prefer("dark")
	c.Wait("document.getAnimations().length > 0")
	c.rest()
	log, queue := c.log().Stats, c.queue()
	if log.Messages != queue.Published || queue.Acked != queue.Published {
		t.Fatalf("the log has %d messages, and the queue acked %d of %d", log.Messages, queue.Acked, queue.Published)
	}
	c.shows(".hub b", log.Messages)
	c.showsTiles(".tapes .tile.read", log.Messages)
	c.showsTiles(".side.queue .tile", 0)
	c.shows(".acked .total", queue.Acked)
	c.shows(".log [data-figure=bytes]", fmt.Sprintf("%d B", log.Bytes))
	c.shows(".queue [data-figure=bytes]", "0 B")
	c.See(".tapes", fmt.Sprintf("Partition 3 keeps %d message", log.Partitions[3].Latest))
	for _, side := range []string{".log", ".queue"} {
		c.shows(side+" [data-figure=backlog]", 0)
		c.See(side+" [data-figure=throughput]", "/s")
		c.See(side+" [data-figure=p99]", "s")
	}

	// Anybody may publish here, and what is no order must not stop the page.
	_, err := c.tandem.Exchange(c.name).
		Publish(c.ctx, &client.Message{Kind: client.JSON, Body: []byte(`{"number":"<img src=x>"}`)})
	c.check(err)
	c.shows(".tapes .tile.poison.read", "!")
	c.FitsPhone()
}

func TestCompareMeasuresRatesAndRanksOverItsWindows(t *testing.T) {
	webtest.Need(t)
	got := webtest.Eval[string](
		webtest.Open(t, servertest.Start(t).HTTPURL()),
		`import('/ui/compare/run/meter.js').then(({ Meter }) => {
		const meter = new Meter(0)
		meter.finish(9999, 1000)
		for (let waited = 200; waited > 0; waited--) meter.finish(waited, 20000)
		for (let replayed = 0; replayed < 24; replayed++) meter.finish(null, 39000)
		return JSON.stringify([meter.read(40000), meter.read(80000)])
	})`,
	)
	const want = `[{"throughput":2,"p50":100,"p99":198,"redeliveries":0},{"throughput":0,"p50":null,"p99":null,"redeliveries":0}]`
	if got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestCompareAddsConsumersBeyondThePartitions(t *testing.T) {
	c := openCompare(t)
	c.press("Add a consumer")
	c.awaitOwners(3, 3)
	c.Until("three consumers of the queue", func() bool { return c.queue().Consumers == 3 })

	c.press("Add too many")
	c.awaitOwners(5, 4)
	c.Until("five leases at once", func() bool { return c.queue().Leased == 5 })
	c.See(".log .seat", "no partition")
	if moving := webtest.Eval[int](c.Page, "document.getAnimations().length"); moving > 0 {
		t.Errorf("%d things move for a visitor who prefers none to", moving)
	}
	c.FitsPhone()
	c.Screenshots("compare-crowd")

	c.press("Remove C, D and E")
	c.awaitOwners(2, 2)
	c.Until("two consumers of the queue", func() bool { return c.queue().Consumers == 2 })
}

func TestCompareCrashesAConsumer(t *testing.T) {
	c := openCompare(t)
	c.awaitOwners(2, 2)
	c.press("Crash one")
	for _, side := range []string{".log", ".queue"} {
		c.See(side+" .seat[data-name=B]", "crashed")
	}
	c.press("Pause")
	c.Screenshots("compare-crash")
	c.awaitOwners(1, 1)
	c.awaitDrained()
	if queue := c.queue(); queue.Consumers != 1 || queue.Acked != queue.Published {
		t.Errorf("after the crash the queue has %+v", queue)
	}
	for _, side := range []string{".log", ".queue"} {
		c.Until("a redelivery in "+side, func() bool { return c.number(side+" [data-figure=redeliveries]") > 0 })
	}

	c.press("Restart B")
	c.awaitOwners(2, 2)
	c.Until("two consumers of the queue", func() bool { return c.queue().Consumers == 2 })
}

func TestCompareSlowsAConsumer(t *testing.T) {
	c := openCompare(t)
	c.awaitOwners(2, 2)
	c.press("Pause")
	c.press("Slow one down")
	for _, partition := range c.group("workers").Partitions {
		for range 2 {
			_, err := c.tandem.Exchange(c.name).Publish(c.ctx, &client.Message{
				Kind: client.JSON, Body: []byte(`{"number":0,"total":0,"sent":1e9}`), Partition: &partition.Partition,
			})
			c.check(err)
		}
	}
	c.Until("a backlog in B's partitions alone",
		func() bool { return c.lagOf("A") == 0 && c.queue().Ready == 0 && c.lagOf("B") > 0 })
	c.Screenshots("compare-slow")
	c.press("Speed B up")
	c.Gone(".seat", "slow")
	c.awaitDrained()
}

func TestCompareSendsPoison(t *testing.T) {
	c := openCompare(t)
	c.press("Send poison")
	c.Until("a dead letter", func() bool { return c.queue().Dead == 1 })
	if dead := c.peek(client.Dead, "")[0]; dead.Attempt != 3 ||
		dead.Standing.Dead.Detail != "the body is not an order" {
		t.Errorf("it died at attempt %d: %+v", dead.Attempt, dead.Standing.Dead)
	}
	c.shows(".dead .tile", "!")
	c.See(".log .seat", "stuck")
	c.Until("a cursor that stands before the poison, with orders behind it", func() bool {
		stuck := c.group("workers").Partitions[1]
		page, err := c.tandem.Log(c.name).
			Read(c.ctx, client.ReadOptions{Partition: new(1), From: client.AtOffset(stuck.Committed)})
		c.check(err)
		for next := range page.All {
			return next.Kind == client.Text && stuck.Lag > 1
		}
		return false
	})
	c.Screenshots("compare-poison")

	c.press("Skip it and purge it")
	c.rest()
	if queue := c.queue(); queue.Dead != 0 || queue.Purged != 1 {
		t.Errorf("after the purge the queue has %+v", queue)
	}
}

func TestCompareJoinsLate(t *testing.T) {
	c := openCompare(t)
	c.rest()
	c.press("Join late")
	c.shows(".log [data-name=L] .seat-tally", fmt.Sprintf("%d done", c.log().Stats.Messages))
	c.shows(".queue [data-name=L] .seat-tally", "0 done")
	late := c.group("latecomers")
	if late.Lag != 0 || !slices.Equal(late.Members, []string{"L"}) || c.queue().Consumers != 3 {
		t.Errorf("the late group is %+v, and the queue %+v", late, c.queue())
	}
	c.Screenshots("compare-late")

	c.press("Remove L")
	c.Until("L to be gone", func() bool { return c.group("latecomers").Name == "" && c.queue().Consumers == 2 })
}

func TestCompareReplaysByKeyboard(t *testing.T) {
	c := openCompare(t)
	c.rest()
	kept, acked, before := c.log().Stats.Messages, c.queue().Acked, c.number(".log [data-figure=redeliveries]")
	webtest.Eval[any](c.Page, `document.querySelector('.choices :last-child[aria-pressed]').previousSibling.focus()`)
	c.Press(kb.Enter)
	c.Until("every order to be read again",
		func() bool { return c.number(".log [data-figure=redeliveries]") >= before+kept })
	c.awaitDrained()
	if queue := c.queue(); queue.Acked != acked || c.log().Stats.Messages != kept {
		t.Errorf("the replay changed the queue to %+v, or the log", queue)
	}
	c.Wait(
		`location.hash === '#/compare?scenario=replay' && document.querySelector('.picker [role=status]').textContent.includes('one seek')`,
	)

	c.Press(kb.Tab + kb.Tab + kb.Enter)
	c.Wait(
		`location.hash === '#/compare' && document.activeElement.textContent === 'Replay' && document.activeElement.ariaPressed === 'false'`,
	)
}

func TestCompareFiltersByContent(t *testing.T) {
	c := openCompare(t)
	c.press("Pause")
	c.press("Filter")
	c.Until("only small orders in the queue, and no lag in the log", func() bool {
		return len(c.peek(client.AllStates, "value.total >= 100")) == 0 && c.group("workers").Lag == 0
	})
	left := c.queue()
	if left.Ready < 6 || left.Leased != 0 || left.Consumers != 2 {
		t.Fatalf("the filtered queue has %+v", left)
	}
	c.showsTiles(".ready .tile.small", left.Ready)
	c.Screenshots("compare-filter")

	c.press("Take every order")
	c.awaitDrained()
}
