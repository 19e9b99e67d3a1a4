package campaign

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/tidwall/gjson"

	"github.com/tandem-mq/tandem/core"
)

// operation is a row of the table that the clients draw from.
type operation struct {
	// name is that of the server's operation, or a few words for anything else.
	name   string
	weight int
	// draw returns nil if the client has nothing that it could be done to.
	draw func(c *client) *request
}

const (
	noMembers      = "the model has Kafka's groups without their members; the pipeline in test/e2e has those"
	onlyWhileEmpty = "it needs a share group without members, and the model does not know when one has expired"
)

// excused has the server's operations that are never drawn, and why.
var excused = map[string]string{
	"cluster.remove": "a lone server has no node to remove",

	"coordinated.join":               noMembers,
	"coordinated.sync":               noMembers,
	"coordinated.heartbeat":          noMembers,
	"coordinated.leave":              noMembers,
	"coordinated.consumer_heartbeat": noMembers,
	"coordinated.describe":           noMembers,
	"shares.describe":                noMembers,
	"shares.disconnect":              "no request causes it; it runs whenever a client with a share session hangs up",
	"shares.seek":                    onlyWhileEmpty,
	"shares.delete_offsets":          onlyWhileEmpty,
	"shares.delete":                  onlyWhileEmpty,
	"shares.offsets":                 "the audit sees the same state in the group's queue",
	"shares.list":                    "the audit sees the same state in the list of queues",
	"coordinated.list":               "the audit sees the same state in each log's list of groups",
	"producers.list_transactions":    "the audit sees the same state by describing the transactions",
	"producers.describe":             "a batch that is sent again tests the same state",
	"group_configs.get":              "a share group's first fetch tests the same state",
}

var operations = slices.Concat(
	resourceOperations(),
	publishOperations(),
	logOperations(),
	groupOperations(),
	queueOperations(),
	transactionOperations(),
	nativeOperations(),
	topicOperations(),
	producerOperations(),
	offsetOperations(),
	shareOperations(),
	[]operation{
		{"time passes", 25, passTime},
		{"background work", 10, tidy},
		{"tokens.self", 2, showToken},
		{"node.get", 1, looking(nil, "version")},
		{"cluster.get", 1, looking(nil, "leader")},
		{"activity.list", 1, looking(fields{"kind": "queues"}, "items")},
		{"activity.history", 1, looking(fields{"kind": "logs"}, "")},
	},
)

func weighted[T any](intN func(int) int, choices []T, weight func(T) int) T {
	total := 0
	for _, choice := range choices {
		total += weight(choice)
	}
	left := intN(total)
	return choices[slices.IndexFunc(choices, func(choice T) bool {
		left -= weight(choice)
		return left < 0
	})]
}

// draw returns one request, or a few to be sent at the same time.
func (c *client) draw() []*request {
	if r := c.resendUnanswered(); r != nil {
		return []*request{r}
	}
	if r := c.keepUp(); r != nil {
		return []*request{r}
	}
	if target := oneOf(c.random, c.model.all("logs", "queues")...); target != nil && c.oneIn(12) {
		return c.burst(target)
	}
	for {
		op := weighted(c.random.IntN, operations, func(op operation) int { return op.weight })
		if r := op.draw(c); r != nil {
			r.op = cmp.Or(r.op, op.name)
			return []*request{r}
		}
	}
}

// keepUp makes sure that a client has something to work on, and not ever more.
func (c *client) keepUp() *request {
	const mostMessages = 30
	if role := oneOf(c.random, roles...); c.model.resources[role.key(c)] == nil {
		return role.put(c)
	}
	for _, r := range c.model.all("logs", "queues") {
		switch {
		case len(r.entries) <= mostMessages || c.oneIn(2):
		case r.kind == "logs":
			return c.truncate(r)
		default:
			return c.purge(r, "all")
		}
	}
	return nil
}

func noEffect(*model, outcome) {}

func passTime(c *client) *request {
	d := oneOf(c.random, 100*time.Millisecond, time.Second, time.Second, short+time.Second)
	return &request{fields: fields{"by": d}, apply: noEffect, send: func() gjson.Result {
		c.world.clock.advance(d)
		return gjson.Parse("{}")
	}}
}

// tidy has retention, compaction, repacking, a checkpoint and the copying of sparse segments run beside the other
// clients.
func tidy(c *client) *request {
	return &request{apply: noEffect, send: func() gjson.Result {
		kind, err := "unavailable", c.world.server.Tidy()
		if err == nil {
			return gjson.Parse("{}")
		} else if errors.Is(err, core.DiskFull) {
			kind = "disk_full"
		}
		return gjson.Parse(fields{"error": fields{"kind": kind, "description": err.Error()}}.String())
	}}
}

// looking is for an operation whose answer is not stored anywhere.
func looking(sent fields, wanted string) func(*client) *request {
	return func(*client) *request {
		return &request{fields: sent, apply: func(_ *model, o outcome) {
			if o.Exists() && wanted != "" && !o.Get(wanted).Exists() {
				fail("%s lacks %q", o.Raw, wanted)
			}
		}}
	}
}

// checking makes an effect of a check that needs the answer.
func checking(verify func(m *model, answer gjson.Result)) effect {
	return func(m *model, o outcome) {
		if o.Exists() {
			verify(m, o.Result)
		}
	}
}
