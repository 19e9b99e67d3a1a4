package campaign

import (
	"fmt"
	"slices"

	"github.com/tidwall/gjson"
)

// publication is messages for one log, queue or exchange.
type publication struct {
	kind, name string
	batchID    string
	messages   []outgoing
}

// routed is a message as it reaches a log or a queue.
type routed struct {
	to string
	outgoing
}

func publishOperations() (all []operation) {
	for _, kind := range []string{"logs", "queues", "exchanges"} {
		all = append(
			all,
			operation{
				kind + ".publish",
				20,
				on(kind, func(c *client, r *resource) *request { return c.publish(c.newPublication(r, 1)) }),
			},
			operation{kind + ".batch", 20, on(kind, func(c *client, r *resource) *request {
				return c.publish(c.newPublication(r, 2+c.random.IntN(5)))
			})},
		)
	}
	return append(all,
		operation{"a publish again", 25, republish},
		operation{"exchanges.try", 1, on("exchanges", try)})
}

func (c *client) newPublication(target *resource, count int) publication {
	p, withIDs := publication{kind: target.kind, name: target.name}, c.oneIn(2)
	if !withIDs && count > 1 && c.oneIn(2) {
		p.batchID = c.newID()
	}
	for range count {
		p.messages = append(p.messages, c.newMessage(target, withIDs))
	}
	return p
}

func (p publication) target() string { return keyOf(p.kind, p.name, "") }

// route says where each message goes, by the bindings of today.
func (p publication) route(m *model) [][]routed {
	takes := map[any][]string{nil: {"a.x", "a.y", "b.x"}, "a.*": {"a.x", "a.y"}, "#.x": {"a.x", "b.x"}}
	routes := make([][]routed, len(p.messages))
	for i, o := range p.messages {
		if p.kind != "exchanges" {
			routes[i] = []routed{{p.target(), o}}
			continue
		}
		for _, binding := range m.all("bindings") {
			changed, passes := o.through(binding.settings)
			reached := slices.ContainsFunc(routes[i], func(r routed) bool { return r.to == binding.destination() })
			if passes && !reached && slices.Contains(takes[binding.settings["pattern"]], o.route) {
				routes[i] = append(routes[i], routed{binding.destination(), outgoing{changed, o.delay, o.ttl}})
			}
		}
	}
	return routes
}

func hasUnrouted(routes [][]routed) bool {
	return slices.ContainsFunc(routes, func(to []routed) bool { return to == nil })
}

// idOf is what the target remembers a message's result by, or "".
func (p publication) idOf(message int) string {
	if p.batchID != "" {
		return fmt.Sprint(p.batchID, message)
	}
	return p.messages[message].id
}

// parsePlaces reads a message's result, by destination.
func (p publication) parsePlaces(result gjson.Result) map[string]place {
	if p.kind != "exchanges" {
		return map[string]place{p.target(): parsePlace(result)}
	}
	places := map[string]place{}
	for _, to := range result.Get("routed").Array() {
		if log := to.Get("log"); log.Exists() {
			places[keyOf("logs", log.Str, "")] = parsePlace(to)
		} else {
			places[keyOf("queues", to.Get("queue").Str, "")] = parsePlace(to)
		}
	}
	return places
}

// effect takes the answer of a single publish, a batch or a transaction's op.
func (p publication) effect(routes [][]routed) effect {
	return func(m *model, o outcome) {
		ids, results := m.resources[p.target()].ids, []gjson.Result{o.Result}
		if batch := o.Get("results"); batch.Exists() {
			results = batch.Array()
		}
		for i, message := range p.messages {
			first, isKnown := ids[p.idOf(i)]
			places, result := map[string]place{}, ""
			if o.Exists() {
				places = p.parsePlaces(results[i])
				result = fmt.Sprint(places)
				if results[i].Get("duplicate").Bool() != isKnown || first != "" && first != result ||
					!isKnown && len(places) != len(routes[i]) {
					fail("lost or doubled: %v to %s got %s; stored before: %v %s; it leads to %v",
						message, p.target(), results[i].Raw, isKnown, first, routes[i])
				}
			}
			if isKnown {
				continue
			}
			for _, r := range routes[i] {
				at, answered := places[r.to]
				if !answered {
					at = nowhere
				}
				m.resources[r.to].store(r.outgoing, at, sequence{origin: p.messages[0].uid}, o.sent)
			}
			if p.idOf(i) != "" {
				ids[p.idOf(i)] = result
			}
		}
	}
}

// publishRefusals are those that the settings of the destinations allow.
func publishRefusals(routes [][]routed) func(*model, string) bool {
	return func(m *model, kind string) bool {
		isBounded := func(r routed) bool { return m.resources[r.to].settings["max_messages"] != nil }
		return kind == "unroutable" && hasUnrouted(routes) ||
			kind == "queue_full" && slices.ContainsFunc(slices.Concat(routes...), isBounded)
	}
}

func (c *client) publish(p publication) *request {
	routes := p.route(c.model)
	window, _ := c.model.resources[p.target()].duration("dedup_window")
	if window == long && p.idOf(0) != "" && !hasUnrouted(routes) {
		c.published = keepLast(c.published, 6, p)
	}
	r := &request{
		op:        p.kind + ".batch",
		fields:    fields{"name": p.name},
		apply:     p.effect(routes),
		refusable: publishRefusals(routes),
	}
	if len(p.messages) == 1 {
		r.op, r.fields["message"] = p.kind+".publish", p.messages[0]
	} else {
		r.fields["messages"] = p.messages
	}
	if p.batchID != "" {
		r.fields["id"] = p.batchID
	}
	return r
}

// republish repeats a publish that had ids, whether it was confirmed, refused or never answered.
func republish(c *client) *request {
	p := oneOf(c.random, c.published...)
	target := c.model.resources[p.target()]
	// A log that was made anew through Kafka remembers ids only briefly.
	if target == nil || target.settings["dedup_window"] != long {
		return nil
	}
	if p.batchID == "" && len(p.messages) < 6 && c.oneIn(3) {
		p.messages = append(slices.Clone(p.messages), c.newMessage(target, true))
	}
	if hasUnrouted(p.route(c.model)) {
		return nil
	}
	return c.publish(p)
}

// burst publishes to one log or queue through several protocols at once, and may receive from the queue meanwhile.
func (c *client) burst(target *resource) []*request {
	requests := []*request{c.publish(c.newPublication(target, 1)), c.publish(c.newPublication(target, 3))}
	if target.kind == "queues" {
		return append(requests, c.receive(target.name, nil))
	}
	return append(requests, c.publish(c.newPublication(target, 2)))
}

func try(c *client, exchange *resource) *request {
	p := c.newPublication(exchange, 1)
	want := len(p.route(c.model)[0])
	return &request{
		fields: fields{"name": p.name, "message": p.messages[0]},
		apply: checking(func(_ *model, answer gjson.Result) {
			if int(answer.Get("destinations.#").Int()) != want {
				fail("%v should lead to %d destinations, and a trial says %s", p.messages[0], want, answer.Raw)
			}
		}),
	}
}
