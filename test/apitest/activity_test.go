package apitest

import (
	"fmt"
	"testing"
	"time"
)

// sample moves the clock on by one step of the history, and waits for that step's sample.
func (c *caller) sample() {
	c.Helper()
	c.clock.Advance(2 * time.Second)
	c.eventually("the step is sampled", func() bool {
		return c.do("activity.history", "", `{"kind":"logs"}`).at("end").Str == c.clock.now()
	})
}

func TestActivityHasRatesAndHistory(t *testing.T) {
	anyProtocol(t, func(c *caller) {
		c.do("logs.put", "orders", `{"partitions":2}`)
		c.do("queues.put", "jobs", "")
		c.do("queues.put", "quiet", "")
		c.fill("logs", "orders", 0, 12)
		c.fill("queues", "jobs", 0, 30)
		c.do("groups.poll", "orders", `{"group":"g","member":"m","max":6}`)
		c.sample()
		c.do("queues.ack", "jobs", c.do("queues.receive", "jobs", `{"max":6}`).receipts())
		c.do("queues.nack", "jobs", with(c.do("queues.receive", "jobs", "").receipts(), "dead", "true"))
		c.sample()
		c.sample()

		c.do("activity.list", "", `{"kind":"logs"}`).
			has(`{"total":1,"items":[{"name":"orders","in":2,"out":1,"backlog":12,"messages":12,"groups":1,"partitions":2,"consumers":1}]}`)
		c.do("activity.list", "", `{"kind":"queues"}`).has(`{"total":2,"sums":{"in":5,"ready":23,"dead":1},
			"items":[{"name":"jobs","in":5,"out":1,"backlog":23,"messages":24,"consumers":1,"paused":false},
				{"name":"quiet","in":0,"oldest":null}]}`).
			shows("items.0.trend.27", "15")
		c.do("activity.history", "", `{"kind":"queues","name":"jobs"}`).
			has(`{"step_ms":2000,"in":[0,15,0,0],"out":[0,0,3,0],"ready":[0,30,23,23],"dead":[0,0,1,1]}`)

		// The sum remembers a deleted queue; a name made again starts afresh.
		c.do("queues.delete", "jobs", "")
		c.do("queues.put", "jobs", "")
		c.sample()
		c.do("activity.history", "", `{"kind":"queues"}`).has(`{"backlog":[0,30,23,23,0]}`)
		c.do("activity.history", "", `{"kind":"queues","name":"jobs"}`).has(`{"backlog":[0,0,0,0,0]}`)

		c.clock.Advance(time.Hour)
		c.sample()
		c.do("activity.history", "", `{"kind":"logs","name":"orders"}`).shows("in.#", "450").shows("backlog.0", "12")
		c.try("activity.history", "", `{"kind":"logs","name":"jobs"}`).fails("not_found", "jobs")
		c.try("activity.list", "", "").fails("invalid", "kind", "queues")
	})
}

func TestActivityIsSearchedSortedAndPaged(t *testing.T) {
	c := onlyProtocol(t, overSocket)
	const count = 1200 // more than one hold of the write lock covers
	var last func() reply
	for i := range count {
		last = c.begin("queues.put", fmt.Sprintf("Q%04d", i), "")
	}
	last().ok()
	for i, name := range []string{"Q1100", "Q0007", "Q0600"} {
		c.fill("queues", name, 0, i+1)
		c.clock.Advance(time.Millisecond)
	}
	list := func(fields string) reply { return c.try("activity.list", "", with(fields, "kind", `"queues"`)) }
	list(
		`{"sort":"ready","desc":true,"max":4}`,
	).has(`{"total":1200,"matched":1200,"sums":{"ready":6}}`).
		shows("items.#.name", `["Q0600","Q0007","Q1100","Q0000"]`)
	list(`{"sort":"oldest","desc":true,"max":3}`).shows("items.#.name", `["Q1100","Q0007","Q0600"]`)
	list(
		`{"search":"q119","desc":true,"skip":8}`,
	).has(`{"total":1200,"matched":10}`).
		shows("items.#.name", `["Q1191","Q1190"]`)
	list(`{"skip":5000}`).has(`{"items":[]}`)
	list(`{"sort":"redy"}`).fails("invalid", `"ready"`)
}

func TestNodeShowsItsHealth(t *testing.T) {
	anyProtocol(t, func(c *caller) {
		c.do("logs.put", "orders", "")
		node := c.do("node.get", "", "").has(`{"state":"ok"}`).shows("started", quoted(c.clock.now()))
		for _, field := range []string{"memory", "disk.total", "disk.free", "disk.min_free"} {
			if node.at(field).Float() <= 0 {
				c.Errorf("%s is not positive in %s", field, node.json)
			}
		}
	})
}
