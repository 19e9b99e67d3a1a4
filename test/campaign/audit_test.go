package campaign

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/tandem-mq/tandem/core"
)

// view is all that the server shows of one client's resources.
type view struct {
	// described and messages are by resource key. A log or a queue that answers "damaged" has no messages.
	described map[string]gjson.Result
	messages  map[string][]gjson.Result
	// transactions has the states of the latest ones and of all that are prepared.
	transactions map[string]string
	// producers is by transactional id. ended has those whose transactions were then ended, and whether by a commit.
	producers map[string]gjson.Result
	ended     map[string]bool
	// offsets has what Kafka's clients see of their group's offsets, and shared the queue of each log's share group.
	offsets map[string]gjson.Result
	shared  map[string]sharedView
	at      moment
}

// audit compares the server with the client's models, and keeps the one that it agrees with.
func (c *client) audit() {
	c.model, c.doubts = c.decide(c.look()), nil
}

// decide returns the model that agrees with the view, and leaves the client's own as they are.
func (c *client) decide(v *view) (agreed *model) {
	var failures []error
	for i, candidate := range append([]*model{c.model}, c.doubts...) {
		m := candidate.clone()
		switch err := catch(func() { m.audit(v) }); {
		case err != nil:
			failures = append(failures, fmt.Errorf("model %d of %d: %w", i+1, 1+len(c.doubts), err))
		case agreed == nil:
			agreed = m
		default:
			agreed.merge(m)
		}
	}
	if agreed == nil {
		panic(violation{errors.Join(failures...)})
	}
	return agreed
}

// listed returns the client's own items of a list.
func (c *client) listed(kind string) []gjson.Result {
	items := c.ask(kind+".list", fields{"after": c.name, "max": len(rolesOf(kind)) + 2}).Get("items").Array()
	return slices.DeleteFunc(items, func(item gjson.Result) bool { return !c.owns(item.Get("name").Str) })
}

func (c *client) look() *view {
	v := &view{
		described:    map[string]gjson.Result{},
		messages:     map[string][]gjson.Result{},
		transactions: map[string]string{},
		offsets:      map[string]gjson.Result{},
		shared:       map[string]sharedView{},
	}
	c.lookAtProducers(v)
	c.awaitFeeds(true)
	for _, kind := range []string{"logs", "queues", "exchanges", "feeds", "tokens"} {
		for _, item := range c.listed(kind) {
			name := item.Get("name").Str
			if log, _, isShared := strings.Cut(name, shareMark); isShared {
				messages, isReadable := c.contents(kind, name)
				v.shared[keyOf("logs", log, "")] = sharedView{messages, isReadable}
				continue
			}
			v.described[keyOf(kind, name, "")] = item
			if kind == "logs" || kind == "queues" {
				c.lookInto(v, kind, name)
			}
			if parts := map[string]string{"logs": "groups", "exchanges": "bindings"}[kind]; parts != "" {
				for _, part := range c.ask(parts+".list", fields{"name": name}).Get("items").Array() {
					v.described[keyOf(parts, name, part.Get("name").Str)] = part
				}
			}
		}
	}
	c.lookAtOffsets(v)
	for _, id := range c.asked {
		v.transactions[id] = c.ask("transactions.get", fields{"name": id}, "not_found").Get("state").Str
	}
	for _, id := range c.ask("transactions.list", nil).Get("items.#.id").Array() {
		if c.owns(id.Str) {
			v.transactions[id.Str] = "prepared"
		}
	}
	v.at = c.world.clock.now()
	return v
}

// lookInto adds the messages of a log or a queue to the view, and then its description.
func (c *client) lookInto(v *view, kind, name string) {
	key := keyOf(kind, name, "")
	// No timer may move a message from one page to another.
	c.world.clock.whileStill(func() {
		if messages, readable := c.contents(kind, name); readable {
			v.messages[key] = messages
		}
		v.described[key] = c.ask(kind+".get", fields{"name": name})
	})
}

func (c *client) contents(kind, name string) (messages []gjson.Result, readable bool) {
	op, cursor, sent := "queues.peek", "after", fields{"name": name, "max": 1000}
	if kind == "logs" {
		op, cursor = "logs.read", "from"
	}
	var named []string
	if c.world.isDamaged {
		named = []string{"damaged"}
	}
	for {
		page := c.ask(op, sent, named...)
		messages, sent[cursor] = append(messages, page.Get("messages").Array()...), page.Get("next").Str
		if sent[cursor] == "" || kind == "logs" && !page.Get("more").Bool() {
			return messages, !page.Get("error").Exists()
		}
	}
}

// awaitFeeds returns when the client's feeds have nothing left to move.
func (c *client) awaitFeeds(hasRoom bool) {
	for deadline := time.Now().Add(patience); ; time.Sleep(200 * time.Microsecond) {
		feeds := c.listed("feeds")
		i := slices.IndexFunc(feeds, func(feed gjson.Result) bool {
			return feed.Get("stats.lag").Int() > 0 && !feed.Get("paused").Bool() &&
				feed.Get("stats.state").Str == "running"
		})
		switch {
		case i < 0:
			return
		case time.Now().After(deadline):
			fail("a feed stands still: %s", feeds[i].Raw)
		case feeds[i].Get("stats.waiting").Str == "":
		case hasRoom:
			c.world.clock.advance(time.Second) // the server reads the free space once a second
		default:
			fail("%w", errInterrupted)
		}
	}
}

// followFeeds learns where the feeds have put the messages of the last operation.
func (c *client) followFeeds() {
	destinations := c.model.runFeeds(c.world.clock.now())
	if destinations == nil {
		return
	}
	c.awaitFeeds(false)
	for _, r := range destinations {
		v := &view{described: map[string]gjson.Result{}, messages: map[string][]gjson.Result{}}
		c.lookInto(v, r.kind, r.name)
		if c.world.isPowerOff() {
			fail("%w", errInterrupted)
		}
		c.model.elapse(c.world.clock.now())
		r.auditMessages(v)
	}
}

func (m *model) audit(v *view) {
	m.auditProducers(v)
	have, want := slices.Sorted(maps.Keys(v.described)), slices.Sorted(maps.Keys(m.resources))
	if !slices.Equal(have, want) {
		fail("lost or back: the server has %v, and should have %v", have, want)
	}
	for _, id := range m.prepared() {
		m.auditTransaction(id, v.transactions[id], v.at)
	}
	for id, state := range v.transactions {
		m.auditTransaction(id, state, v.at)
	}
	// The feeds' sources come first, since their offsets decide what is moved.
	m.elapse(v.at)
	for _, feed := range m.all("feeds") {
		m.resources[feed.source()].auditMessages(v)
	}
	m.runFeeds(v.at)
	for _, key := range want {
		r, described := m.resources[key], v.described[key]
		r.auditSettings(described)
		switch stats := described.Get("stats"); r.kind {
		case "logs":
			r.auditMessages(v)
			r.auditShared(v)
		case "queues":
			r.auditMessages(v)
		case "groups":
			r.auditGroup(described)
			r.auditOffsets(v.offsets[key])
		case "feeds":
			if stats.Get("moved").Int() != r.moved || stats.Get("state").Str != "running" {
				fail("lost or doubled: %v should be running and have moved %d messages, and says %s", r, r.moved,
					stats.Raw)
			}
		}
	}
}

func (r *resource) auditMessages(v *view) {
	shown, readable := v.messages[r.key()]
	described := v.described[r.key()]
	switch {
	case !readable:
	case r.kind == "logs":
		r.auditLog(shown, described)
	default:
		r.auditQueue(shown, described.Get("stats"))
	}
}

func (r *resource) auditSettings(described gjson.Result) {
	created := described.Get("created").Str
	if !described.Exists() || !agrees(r.settings, described) || r.created != "" && r.created != created {
		fail("altered: %v is %s, and should be %v, created %s", r, described.Raw, r.settings, r.created)
	}
	r.created = created
}

// agrees compares the settings that were given with those that are shown.
func agrees(given any, shown gjson.Result) bool {
	switch given := given.(type) {
	case nil:
		return shown.Type == gjson.Null
	case time.Duration:
		d, err := core.ParseDuration(shown.Str)
		return err == nil && d == given
	case fields:
		for name, value := range given {
			if !agrees(value, shown.Get(name)) {
				return false
			}
		}
		return true
	}
	return fmt.Sprint(given) == fmt.Sprint(shown.Value())
}
