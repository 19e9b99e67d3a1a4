package campaign

import (
	"slices"
	"strconv"
	"time"

	"github.com/tidwall/gjson"
)

func logOperations() []operation {
	return []operation{
		{"logs.read", 6, on("logs", read)},
		{"logs.lookup", 12, on("logs", lookUp)},
		{"logs.truncate", 4, on("logs", (*client).truncate)},
	}
}

func read(c *client, log *resource) *request {
	key := log.key()
	sent := fields{"name": log.name, "from": "earliest", "max": 1 + c.random.IntN(20)}
	return &request{fields: sent, apply: checking(func(m *model, answer gjson.Result) {
		log, start := m.resources[key], map[int]span{}
		for partition := range log.partitions() {
			start[partition] = span{}
		}
		log.checkPage(answer.Get("messages").Array(), start)
	})}
}

func lookUp(c *client, log *resource) *request {
	if !log.is("index_keys") {
		return nil
	}
	key, wanted := log.key(), oneOf(c.random, "k1", "k2", "k3")
	// isNewest reports whether no later message with the key is certain to be there.
	isNewest := func(m *model, offset int64) bool {
		return !slices.ContainsFunc(m.resources[key].entries, func(e entry) bool {
			return e.key == wanted && e.position > offset && !e.states.may(gone) && !m.resources[key].hides(&e)
		})
	}
	return &request{
		fields:    fields{"name": log.name, "key": wanted},
		refusable: func(m *model, kind string) bool { return kind == "not_found" && isNewest(m, -1) },
		apply: checking(func(m *model, answer gjson.Result) {
			if e := m.resources[key].recognize(answer); e.key != wanted || !isNewest(m, e.position) {
				fail("a lookup of %s in %s gives %v at %v, which is not its newest message", wanted, key, e.message,
					e.place)
			}
		}),
	}
}

// truncate takes nothing that a feed has yet to move, which would fail the feed.
func (c *client) truncate(log *resource) *request {
	key, partition := log.key(), c.random.IntN(log.partitions())
	if c.model.hasPausedFeed(log) {
		return nil
	}
	before := map[int]int64{partition: max(0, log.end(partition)-c.random.Int64N(6))}
	sent := fields{"name": log.name, "partition": partition, "before": strconv.FormatInt(before[partition], 10)}
	if c.oneIn(4) {
		sent = fields{"name": log.name, "before": "latest"}
		for partition := range log.partitions() {
			before[partition] = log.end(partition)
		}
	}
	return &request{op: "logs.truncate", fields: sent, apply: func(m *model, _ outcome) {
		for partition, offset := range before {
			m.resources[key].truncate(partition, min(offset, m.resources[key].stable(partition)))
		}
	}}
}

func (m *model) hasPausedFeed(log *resource) bool {
	isPausedOnIt := func(feed *resource) bool { return feed.source() == log.key() && feed.is("paused") }
	return slices.ContainsFunc(m.all("feeds"), isPausedOnIt)
}

// Each group has this one member. Its session may run out, and it may have left.
const member = "worker"

var commitRefusals = refusals("stale_commit", "not_found")

func groupOperations() []operation {
	return []operation{
		{"groups.poll", 20, on("logs", poll)},
		{"groups.commit", 10, on("groups", commit)},
		{"groups.seek", 3, on("groups", seek)},
		{"groups.heartbeat", 1, on("groups", attend)},
		{"groups.leave", 1, on("groups", attend)},
	}
}

func poll(c *client, log *resource) *request {
	name, key := log.name, keyOf("groups", log.name, "readers")
	sent := fields{
		"name":    name,
		"group":   "readers",
		"member":  member,
		"max":     1 + c.random.IntN(5),
		"session": time.Minute,
	}
	var committed map[int]span
	if group := c.model.resources[key]; group != nil && group.cursor != "" && c.oneIn(2) {
		sent["commit"], committed = group.cursor, group.read
	}
	return &request{fields: sent, inSteps: true,
		refusable: func(m *model, kind string) bool {
			return committed != nil && (kind == "stale_commit" || whilePrepared(m, kind))
		},
		apply: func(m *model, o outcome) {
			log, group := m.resources[keyOf("logs", name, "")], m.resources[key]
			if group == nil {
				group = m.create("groups", name, "readers", nil)
				group.seek(log, "earliest")
			}
			group.commit(committed)
			if !o.Exists() {
				return
			}
			start := map[int]span{}
			for partition := range log.partitions() {
				start[partition] = group.offsets[partition]
			}
			group.cursor, group.read = o.Get("next").Str, log.checkPage(o.Get("messages").Array(), start)
		},
	}
}

// drawCommit returns the fields of a commit and its effect, or nil.
func (c *client) drawCommit(group *resource) (fields, effect) {
	key, sent, to := group.key(), fields{"group": group.part, "member": member}, group.read
	switch {
	case group.isKafkaGroup():
		return nil, nil
	case c.oneIn(4):
		log := c.model.resources[group.source()]
		partition := c.random.IntN(log.partitions())
		offset := log.stable(partition)
		sent["offsets"], to = map[int]int64{partition: offset}, map[int]span{partition: {offset, offset}}
	case group.cursor == "":
		return nil, nil
	default:
		sent["cursor"] = group.cursor
	}
	return sent, func(m *model, _ outcome) { m.resources[key].commit(to) }
}

func commit(c *client, group *resource) *request {
	sent, apply := c.drawCommit(group)
	if sent == nil {
		return nil
	}
	return &request{fields: sent.with(group.address()), apply: apply, refusable: anyOf(commitRefusals, whilePrepared)}
}

func seek(c *client, group *resource) *request {
	key, to := group.key(), oneOf(c.random, "earliest", "earliest", "latest")
	return &request{
		fields:    group.address().with(fields{"to": to}),
		refusable: whilePrepared,
		apply: func(m *model, _ outcome) {
			group := m.resources[key]
			group.seek(m.resources[group.source()], to)
		},
	}
}

// attend is for what changes a group's members, and none of its offsets.
func attend(_ *client, group *resource) *request {
	return &request{fields: group.address().with(fields{"member": member}), apply: noEffect, refusable: commitRefusals}
}
