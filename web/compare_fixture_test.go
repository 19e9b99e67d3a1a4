package web_test

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"github.com/tandem-mq/tandem/client"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/server"
	"github.com/tandem-mq/tandem/server/servertest"
	"github.com/tandem-mq/tandem/web/webtest"
)

// comparison is a window on the Compare page, and a client to check the server behind it.
type comparison struct {
	*webtest.Page
	t      *testing.T
	ctx    context.Context
	server *servertest.Server
	tandem *client.Client
	// name is that of the run's exchange, log and queue.
	name string
}

// openCompare starts a server of its own. These tests mostly wait for the page's slow consumers, so they run side by
// side.
func openCompare(t *testing.T, options ...func(*server.Config)) *comparison {
	return serverForCompare(t, options...).anotherTab("")
}

func serverForCompare(t *testing.T, options ...func(*server.Config)) *comparison {
	webtest.Need(t)
	t.Parallel()
	c := &comparison{t: t, ctx: t.Context(), server: servertest.Start(t, options...)}
	var err error
	c.tandem, err = client.New(c.server.HTTPURL(), client.WithToken(c.server.Config.Token))
	c.check(err)
	t.Cleanup(c.tandem.Close)
	return c
}

func (c *comparison) anotherTab(query string) *comparison {
	tab := *c
	tab.Page = webtest.Open(c.t, c.server.HTTPURL()+"/#/compare"+query)
	// A browser without a GPU spends most of its time on the animations. Prefer turns them on again.
	_, err := chromedp.Call(
		tab.Context(),
		emulation.SetEmulatedMedia,
		emulation.SetEmulatedMediaParams{
			Features: []*emulation.MediaFeature{{Name: "prefers-reduced-motion", Value: "reduce"}},
		},
	)
	c.check(err)
	tab.awaitNewRun()
	return &tab
}

func (c *comparison) check(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

func (c *comparison) awaitNewRun() {
	c.t.Helper()
	c.Wait(
		fmt.Sprintf(`document.querySelector('[data-state=running] .hub code')?.textContent.replace(/^%s$/, '')`,
			c.name),
	)
	c.name = webtest.Eval[string](c.Page, `document.querySelector('.hub code').textContent`)
}

// press clicks a button, and waits until the run has done what it asks for.
func (c *comparison) press(label string) {
	c.t.Helper()
	c.Click(".compare button", label)
	webtest.Eval[any](c.Page, "new Promise(drawn => requestAnimationFrame(() => drawn(null)))")
	c.See("[data-state=running]", "")
}

// rest pauses the stream and waits until both sides have finished all of it.
func (c *comparison) rest() {
	c.t.Helper()
	c.press("Pause")
	c.awaitDrained()
}

func (c *comparison) awaitDrained() {
	c.t.Helper()
	c.Until("no backlog", func() bool {
		queue := c.queue()
		return queue.Published > 0 && queue.Ready+queue.Leased+queue.Delayed == 0 && c.group("workers").Lag == 0
	})
}

func (c *comparison) log() client.LogInfo {
	c.t.Helper()
	log, err := c.tandem.Log(c.name).Get(c.ctx)
	c.check(err)
	return *log
}

func (c *comparison) queue() api.QueueStats {
	c.t.Helper()
	queue, err := c.tandem.Queue(c.name).Get(c.ctx)
	c.check(err)
	return queue.Stats
}

// group has no name if there is no such group.
func (c *comparison) group(name string) client.GroupInfo {
	c.t.Helper()
	for group, err := range c.tandem.Log(c.name).Groups(c.ctx) {
		c.check(err)
		if group.Name == name {
			return *group
		}
	}
	return client.GroupInfo{}
}

// awaitOwners waits until the main group has that many members, of which that many own a partition.
func (c *comparison) awaitOwners(members, owners int) {
	c.t.Helper()
	c.Until(fmt.Sprintf("%d owners among %d members", owners, members), func() bool {
		group, found := c.group("workers"), map[string]bool{}
		for _, partition := range group.Partitions {
			if partition.Member == nil {
				return false
			}
			found[*partition.Member] = true
		}
		return len(group.Members) == members && len(found) == owners
	})
}

func (c *comparison) lagOf(member string) (lag int64) {
	for _, partition := range c.group("workers").Partitions {
		if partition.Member != nil && *partition.Member == member {
			lag += partition.Lag
		}
	}
	return lag
}

func (c *comparison) peek(state client.State, filter string) (found []client.Delivery) {
	c.t.Helper()
	page, err := c.tandem.Queue(c.name).Peek(c.ctx, client.PeekOptions{State: state, Filter: filter})
	c.check(err)
	for message := range page.All {
		found = append(found, *message)
	}
	return found
}

// shows waits until an element's text is exactly that.
func (c *comparison) shows(selector string, text any) {
	c.t.Helper()
	c.Wait(fmt.Sprintf(`document.querySelector(%q)?.textContent === '%v'`, selector, text))
}

func (c *comparison) number(selector string) int64 {
	c.t.Helper()
	var n int64
	_, err := fmt.Sscan(c.Text(selector), &n)
	c.check(err)
	return n
}

func (c *comparison) showsTiles(selector string, count int64) {
	c.t.Helper()
	c.Wait("document.querySelectorAll('" + selector + "').length === " + strconv.FormatInt(count, 10))
}

// awaitStored waits until the server has an exchange, a log and a queue for each of these runs, and nothing else.
func (c *comparison) awaitStored(runs ...string) {
	c.t.Helper()
	want := slices.Sorted(slices.Values(slices.Repeat(runs, 3)))
	c.Until(fmt.Sprintf("the server to hold only %q", runs), func() bool {
		return slices.Equal(want, c.stored())
	})
}

func (c *comparison) stored() []string {
	return slices.Sorted(slices.Values(slices.Concat(
		namesIn(c, c.tandem.Exchanges(c.ctx), func(exchange *client.ExchangeInfo) string { return exchange.Name }),
		namesIn(c, c.tandem.Logs(c.ctx), func(log *client.LogInfo) string { return log.Name }),
		namesIn(c, c.tandem.Queues(c.ctx), func(queue *client.QueueInfo) string { return queue.Name }))))
}

func namesIn[T any](c *comparison, all iter.Seq2[T, error], nameOf func(T) string) (names []string) {
	for each, err := range all {
		c.check(err)
		names = append(names, nameOf(each))
	}
	return names
}
