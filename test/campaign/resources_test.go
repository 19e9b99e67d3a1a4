package campaign

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"
)

const (
	// A short time passes within a few operations, and a long one never.
	short = 2 * time.Second
	long  = 1000 * time.Hour
)

// role is a resource that each client may have.
type role struct {
	kind, name, part string
	// fixed draws the settings that stay as long as it does. It returns nil if they need something that is missing.
	fixed func(c *client) fields
	// choices has the values of the settings that may change.
	choices map[string][]any
}

func always(settings fields) func(*client) fields { return func(*client) fields { return settings } }

var (
	compressions = []any{"none", "zstd"}
	leases       = []any{short, time.Hour, time.Hour}
	seldom       = []any{false, false, false, false, true}
	filters      = []any{nil, nil, onlyRed}
	transforms   = []any{nil, nil, nil, transform}
	routing      = map[string][]any{"pattern": {nil, nil, "a.*", "#.x"}, "filter": filters, "transform": transforms}
	moving       = map[string][]any{"paused": seldom, "filter": filters, "transform": transforms}
	allowing     = map[string][]any{"allow": {fields{"view": []string{"#"}}, fields{"view": []string{"a.*", "b"}}}}
)

// roles keep what feeds move predictable: their source has no retention, and their destinations have no limits.
var roles = []role{
	{
		"logs",
		"plain",
		"",
		always(fields{"dedup_window": long}),
		map[string][]any{"partitions": {1, 1, 2, 3}, "compression": compressions},
	},
	{"logs", "copy", "", always(fields{"dedup_window": long}), map[string][]any{"partitions": {1, 2}}},
	{"logs", "keyed", "", func(c *client) fields {
		return fields{
			"partitions": oneOf(c.random, 1, 2), "index_keys": true, "dedup_window": long,
			"keys_per_partition": oneOf[any](c.random, nil, true),
		}
	}, map[string][]any{
		"compact": {true, true, true, false}, "tombstone_age": {short, long}, "compression": compressions,
	}},
	{"logs", "brief", "", always(fields{"partitions": 1, "dedup_window": short}),
		map[string][]any{"max_age": {nil, 3 * short, long}, "max_bytes": {nil, 3000}}},
	{
		"queues",
		"work",
		"",
		always(fields{"max_attempts": 3, "dedup_window": long}),
		map[string][]any{"lease": leases, "paused": seldom},
	},
	{
		"queues",
		"ordered",
		"",
		always(fields{"max_attempts": 2, "ordered": true, "dedup_window": long}),
		map[string][]any{"lease": leases},
	},
	{"queues", "brief", "", func(c *client) fields {
		return fields{
			"max_attempts": 1,
			"ttl":          3 * short,
			"on_expiry":    oneOf(c.random, "dead", "drop"),
			"dedup_window": short,
		}
	}, map[string][]any{"lease": leases, "dead_ttl": {nil, 3 * short}, "max_messages": {nil, 8}}},
	{
		"exchanges",
		"events",
		"",
		always(fields{"dedup_window": long}),
		map[string][]any{"unrouted": {"count", "count", "reject"}},
	},
	{"bindings", "events", "first", bindingSettings, routing},
	{"bindings", "events", "second", bindingSettings, routing},
	{"bindings", "events", "third", bindingSettings, routing},
	{"feeds", "work", "", feedSettings("queues", "work"), moving},
	{"feeds", "copy", "", feedSettings("logs", "copy"), moving},
	{"tokens", "reader", "", always(fields{}), allowing},
}

func bindingSettings(c *client) fields {
	to := oneOf(c.random, c.model.all("logs", "queues")...)
	if to == nil || len(c.model.all("exchanges")) == 0 {
		return nil
	}
	return fields{"to": fields{singular(to.kind): to.name}}
}

func feedSettings(kind, name string) func(*client) fields {
	return func(c *client) fields {
		if c.model.resources[keyOf("logs", c.own("plain"), "")] == nil ||
			c.model.resources[keyOf(kind, c.own(name), "")] == nil {
			return nil
		}
		return fields{
			"log":  c.own("plain"),
			"to":   fields{singular(kind): c.own(name)},
			"from": oneOf(c.random, "earliest", "latest"),
		}
	}
}

func rolesOf(kind string) []role {
	return slices.DeleteFunc(slices.Clone(roles), func(r role) bool { return r.kind != kind })
}

func (r role) key(c *client) string { return keyOf(r.kind, c.own(r.name), r.part) }

func resourceOperations() (all []operation) {
	for _, kind := range []string{"logs", "queues", "exchanges", "bindings", "feeds", "tokens"} {
		all = append(
			all,
			operation{kind + ".put", 2, func(c *client) *request { return oneOf(c.random, rolesOf(kind)...).put(c) }},
			operation{
				kind + ".patch",
				3,
				func(c *client) *request { return oneOf(c.random, rolesOf(kind)...).patch(c) },
			},
		)
	}
	for _, kind := range []string{"logs", "queues", "exchanges", "bindings", "feeds", "tokens", "groups"} {
		all = append(all,
			operation{kind + ".get", 1, on(kind, describe)},
			operation{kind + ".list", 1, on(kind, list)},
			operation{kind + ".delete", 1, on(kind, remove)})
	}
	return all
}

// on draws one of the client's resources of a kind for an operation.
func on(kind string, draw func(c *client, r *resource) *request) func(*client) *request {
	return func(c *client) *request {
		if r := oneOf(c.random, c.model.all(kind)...); r != nil {
			return draw(c, r)
		}
		return nil
	}
}

func (r role) drawChoices(c *client) fields {
	drawn := fields{}
	for _, name := range slices.Sorted(maps.Keys(r.choices)) {
		drawn[name] = oneOf(c.random, r.choices[name]...)
	}
	if partitions, given := drawn["partitions"].(int); given && c.model.resources[r.key(c)] != nil {
		drawn["partitions"] = max(partitions, c.model.resources[r.key(c)].partitions())
	}
	return drawn
}

func (r role) put(c *client) *request {
	settings := r.fixed(c)
	if existing := c.model.resources[r.key(c)]; existing != nil {
		settings = existing.settings
	}
	if settings == nil {
		return nil
	}
	return r.edit(c, "put", settings.with(r.drawChoices(c)))
}

func (r role) patch(c *client) *request {
	if c.model.resources[r.key(c)] == nil {
		return nil
	}
	name := oneOf(c.random, slices.Sorted(maps.Keys(r.choices))...)
	return r.edit(c, "patch", fields{name: r.drawChoices(c)[name]})
}

func (r role) edit(c *client, verb string, settings fields) *request {
	named := resource{kind: r.kind, name: c.own(r.name), part: r.part}
	return &request{op: r.kind + "." + verb, fields: named.address().with(settings), apply: func(m *model, o outcome) {
		edited := m.resources[named.key()]
		if edited == nil {
			edited = m.create(named.kind, named.name, named.part, settings)
			edited.secret = o.Get("secret").Str
			if source := m.resources[edited.source()]; settings["from"] == "latest" {
				for partition := range source.partitions() {
					edited.passed[partition] = source.stable(partition)
				}
			}
		}
		edited.settings = edited.settings.with(settings)
		if o.Exists() {
			edited.auditSettings(o.Result)
		}
	}}
}

func describe(_ *client, r *resource) *request {
	key := r.key()
	return &request{
		fields: r.address(),
		apply:  checking(func(m *model, answer gjson.Result) { m.resources[key].auditSettings(answer) }),
	}
}

func list(_ *client, r *resource) *request {
	key, sent, name := r.key(), fields{}, r.name
	if r.part != "" {
		sent, name = fields{"name": r.name}, r.part
	}
	return &request{fields: sent, apply: checking(func(m *model, answer gjson.Result) {
		m.resources[key].auditSettings(answer.Get(`items.#(name=="` + name + `")`))
	})}
}

func remove(c *client, r *resource) *request {
	key, sent := r.key(), r.address()
	if r.kind == "logs" || r.kind == "queues" || r.kind == "exchanges" {
		sent["cascade"] = true
	}
	return &request{fields: sent, refusable: whilePrepared, apply: func(m *model, o outcome) {
		if secret := m.resources[key].secret; secret != "" && o.Exists() {
			c.revoked = secret
		}
		m.remove(key)
	}}
}

// showToken tries a token's secret, or one that has been revoked.
func showToken(c *client) *request {
	secret, name := c.revoked, ""
	if token := oneOf(
		c.random,
		c.model.all("tokens")...); token != nil && token.secret == secret ||
		token != nil && c.oneIn(2) {
		secret, name = token.secret, token.name
	}
	if secret == "" {
		return nil
	}
	return &request{
		send: func() gjson.Result {
			conn := dialREST(c.world.server, secret)
			defer conn.close()
			return conn.call("tokens.self", nil)
		},
		refusable: func(_ *model, kind string) bool { return name == "" && kind == "unauthorized" },
		apply: checking(func(_ *model, answer gjson.Result) {
			if answer.Get("name").Str != name {
				fail("the secret of token %q, where none means a revoked one, is taken for %s", name, answer.Raw)
			}
		}),
	}
}

// owns reports whether a name on the server is one of the client's.
func (c *client) owns(name string) bool { return strings.HasPrefix(name, c.name) }
