package apitest

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"
)

// feedShows waits until the feed "f" has these stats.
func (c *caller) feedShows(stats string) (feed reply) {
	c.Helper()
	c.eventually("the feed shows "+stats, func() bool {
		feed = c.do("feeds.get", "f", "")
		if feed.at("stats.state").Str == "failed" {
			feed.has(with("", "stats", stats))
		}
		return covers(feed.at("stats"), gjson.Parse(stats))
	})
	return feed
}

func (c *caller) feedWaits() {
	c.Helper()
	c.eventually("the feed waits",
		func() bool { return strings.Contains(c.do("feeds.get", "f", "").at("stats.waiting").Str, "no room") })
}

func TestAFeedFollowsItsLogAndKeepsItsProgress(t *testing.T) {
	const settings = `{"log":"a","to":{"queue":"q"},"filter":"value % 2 == 0","transform":"value * 10"}`
	anyProtocol(t, func(c *caller) {
		c.queue("", 0)
		c.makeAll("logs", "a")
		c.fill("logs", "a", 0, 4)
		made := c.do("feeds.put", "f", settings).
			hasStatus(201).
			has(`{"name":"f","from":"earliest","until":null,"paused":false}`)
		c.feedShows(`{"state":"running","moved":2,"passed":4,"lag":0,"error":null}`)
		c.do("feeds.put", "f", without(made.json, "name")).hasStatus(200)
		c.do("feeds.patch", "f", `{"paused":true}`).has(`{"filter":"value % 2 == 0"}`)
		c.fill("logs", "a", 4, 4)
		c.restart()
		c.do("feeds.list", "", "").has(`{"items":[{"paused":true,"stats":{"moved":2,"lag":4}}]}`)
		c.do("feeds.put", "f", settings)
		c.feedShows(`{"moved":4}`)
		c.do("logs.batch", "a",
			`{"messages":[{"text":"the filter fails"},{"value":8,"key":"k","id":"m","route":"r","headers":{"h":"v"}}]}`)
		c.feedShows(`{"moved":5,"lag":0}`)
		c.do("feeds.delete", "f", "")
		c.try("feeds.get", "f", "").fails("not_found")
		c.fill("logs", "a", 10, 1)
		c.restart()
		c.contents("queues", "q").
			values(`[0,20,40,60,80]`).
			has(`{"messages":[{},{},{},{},{"key":"k","id":"m","route":"r","headers":{"h":"v"}}]}`)
	})
}

func TestAFeedsRangeIsResolvedOnce(t *testing.T) {
	anyProtocol(t, func(c *caller) {
		c.makeAll("logs", "a", "b")
		var times []string
		for i := range 3 {
			c.clock.Advance(time.Second)
			times = append(times, c.clock.now())
			c.fill("logs", "a", 2*i, 2)
		}
		for bounds, want := range map[string]string{
			`"from":1,"until":3`: `[1,2]`, `"until":"latest"`: counting(0, 6), `"from":"latest","until":"latest"`: `[]`,
			fmt.Sprintf(`"from":%q,"until":%q`, times[1], times[2]): `[2,3]`,
		} {
			c.makeAll("logs", "b")
			settings := `{"log":"a","to":{"log":"b"},` + bounds + `}`
			c.do("feeds.put", "f", settings)
			c.feedShows(`{"state":"done","lag":0}`)
			c.do("feeds.put", "f", settings).has(`{"stats":{"state":"done"}}`)
			changes := []string{`{"from":4}`, `{"until":5}`, `{"until":null}`, `{"log":"b"}`, `{"to":{"queue":"b"}}`}
			for _, change := range changes {
				c.try("feeds.patch", "f", change).fails("conflict", "fixed")
			}
			c.contents("logs", "b").values(want)
			c.try("logs.delete", "a", "").fails("conflict", `feed "f"`).has(`{"error":{"used_by":[{"feed":"f"}]}}`)
			c.do("logs.delete", "b", `{"cascade":true}`)
			c.do("feeds.list", "", "").has(`{"items":[]}`)
		}
	})
}

func TestABadFeedIsRefusedWithItsCause(t *testing.T) {
	anyProtocol(t, func(c *caller) {
		c.makeAll("logs", "a", "b", "c")
		c.fill("logs", "a", 0, 3)
		c.do("feeds.put", "bc", `{"log":"b","to":{"log":"c"}}`)
		c.do("feeds.put", "ca", `{"log":"c","to":{"log":"a"}}`)
		c.queue("", 0)
		for settings, want := range map[string][]string{
			``:                                  {"invalid", "log"},
			`{"log":"a"}`:                       {"invalid", "to", "exactly one"},
			`{"log":"a","to":{"exchange":"x"}}`: {"invalid", "queue, log"},
			`{"log":"a","to":{"log":"a"}}`:      {"invalid", "a -> a"},
			`{"log":"a","to":{"log":"b"}}`:      {"invalid", "a -> b -> c -> a"},
			`{"log":"z","to":{"queue":"q"}}`:    {"not_found", `log "z"`},
			`{"log":"a","to":{"queue":"z"}}`:    {"not_found", `queue "z"`},
			`{"log":"a","to":{"queue":"q"},"filter":"value >"}`:             {"invalid", "filter", "column"},
			`{"log":"a","to":{"queue":"q"},"from":2,"until":1}`:             {"invalid", "before"},
			`{"log":"a","to":{"queue":"q"},"until":4}`:                      {"offset_out_of_range", "until"},
			`{"log":"a","to":{"queue":"q"},"until":"2200-01-01T00:00:00Z"}`: {"invalid", "future"},
		} {
			c.try("feeds.put", "f", settings).fails(want[0], want[1:]...)
		}
		c.try("feeds.patch", "f", `{"paused":true}`).fails("not_found")
	})
}

func TestAFailedTransformStopsAFeedToALogButNotToAQueue(t *testing.T) {
	c := onlyProtocol(t, overREST)
	c.queue("", 0)
	c.makeAll("logs", "a", "b")
	c.do("logs.batch", "a", `[{"value":1},{"value":"two"},{"value":3},{"tombstone":true}]`)
	c.do("feeds.put", "f", `{"log":"a","to":{"queue":"q"},"transform":"value + 1"}`)
	c.feedShows(`{"state":"running","moved":4}`)
	c.contents("queues", "q").has(`{"messages":[{"value":2},{"value":4},{"tombstone":true}]}`)
	c.do("queues.peek", "q", `{"state":"dead"}`).
		has(`{"messages":[{"value":"two","dead":{"reason":"transform_failed"}}]}`)
	c.do("feeds.delete", "f", "")
	c.do("feeds.put", "f", `{"log":"a","to":{"log":"b"},"transform":"value + 1"}`)
	c.feedShows(`{"state":"failed","moved":1,"lag":3}`)
	c.restart()
	if why := c.feedShows(`{"state":"failed"}`).
		at("stats.error").
		Str; !strings.Contains(
		why,
		"offset 1 of partition 0",
	) {
		t.Error(why)
	}
	c.do("feeds.patch", "f", `{"transform":"[value]"}`)
	c.feedShows(`{"state":"running","moved":4,"error":null}`)
	c.contents("logs", "b").has(`{"messages":[{"value":2},{"value":["two"]},{"value":[3]},{"tombstone":true}]}`)
}

func TestAFullQueueMakesAFeedWait(t *testing.T) {
	const count = 30
	c := onlyProtocol(t, overREST)
	c.queue(`{"max_messages":7}`, 0)
	c.makeAll("logs", "a")
	c.fill("logs", "a", 0, count)
	c.do("feeds.put", "f", `{"log":"a","to":{"queue":"q"}}`)
	for done := 0; done < 21; done += 7 {
		c.feedShows(fmt.Sprintf(`{"moved":%d,"lag":%d}`, done+7, count-done-7))
		c.feedWaits()
		c.do("queues.ack", "q", c.contents("queues", "q").values(counting(done, 7)).receipts())
	}
	c.feedShows(`{"moved":28}`)
	c.do("queues.patch", "q", `{"max_messages":null}`)
	c.feedShows(`{"moved":30,"waiting":null}`)
	c.contents("queues", "q").values(counting(21, 9))
}

func TestRetentionThatOvertakesAFeedFailsIt(t *testing.T) {
	for name, paused := range map[string]string{"waiting": "false", "paused": "true"} {
		t.Run(name, func(t *testing.T) {
			c := onlyProtocol(t, overREST)
			c.queue(`{"max_messages":2}`, 0)
			c.do("logs.put", "a", `{"max_age":"1h"}`)
			c.fill("logs", "a", 0, 5)
			c.do("feeds.put", "f", `{"log":"a","to":{"queue":"q"}}`)
			c.feedWaits()
			c.do("feeds.patch", "f", with("", "paused", paused))
			c.clock.Advance(2 * time.Hour)
			c.must(c.server.Tidy())
			if why := c.feedShows(`{"state":"failed","moved":2}`).
				at("stats.error").
				Str; !strings.Contains(
				why,
				"offsets 2 to 4",
			) {
				t.Error(why)
			}
			c.contents("queues", "q").values(`[0,1]`)
		})
	}
}

func TestCompactionMayOvertakeAFeed(t *testing.T) {
	c := onlyProtocol(t, overREST)
	c.queue(`{"max_messages":1}`, 0)
	c.do("logs.put", "a", `{"compact":true}`)
	publish := func(first int) {
		c.do("logs.batch", "a",
			batchOf(3, func(i int) string { return fmt.Sprintf(`{"key":"k%d","value":%d}`, i, first+i) }))
	}
	publish(0)
	c.do("feeds.put", "f", `{"log":"a","to":{"queue":"q"}}`)
	c.feedWaits()
	c.do("queues.purge", "q", `{"state":"all"}`)
	c.feedShows(`{"moved":2}`)
	c.do("queues.patch", "q", `{"max_bytes":1}`)
	c.do("queues.purge", "q", `{"state":"all"}`)
	publish(3)
	publish(6)
	c.must(c.server.Tidy())
	c.contents("logs", "a").values(`[6,7,8]`)
	c.do("queues.put", "q", `{"lease":"1m"}`)
	c.feedShows(`{"state":"running","lag":0}`)
	c.must(c.server.Tidy())
	c.restart()
	// A feed that waits holds no messages, so 2 was superseded before it was moved.
	c.contents("queues", "q").values(`[6,7,8]`)
}

func TestAFeedTakesInNewPartitionsAndLeavesOutWhatSteeredThePublish(t *testing.T) {
	c := onlyProtocol(t, overREST)
	c.captureIntoLog("")
	c.queue("", 0)
	c.do("logs.put", "b", `{"partitions":2}`)
	c.do("feeds.put", "f", `{"log":"l","to":{"log":"b"}}`)
	c.do("exchanges.publish", "x", `{"value":0,"delay":"1h","ttl":"1ms"}`)
	c.feedShows(`{"moved":1}`)
	c.do("logs.patch", "l", `{"partitions":100}`)
	c.do("exchanges.batch", "x", `[{"value":1,"partition":99},{"value":2,"partition":99,"priority":9}]`)
	c.feedShows(`{"moved":3,"lag":0}`)
	c.do("logs.read", "b", `{"partition":1}`).values(`[1,2]`)
	c.do("feeds.delete", "f", "")
	c.do("feeds.put", "f", `{"log":"l","to":{"queue":"q"},"until":"latest"}`)
	c.feedShows(`{"state":"done"}`)
	c.clock.Advance(time.Second)
	c.contents("queues", "q").values(`[2,0,1]`)
}
