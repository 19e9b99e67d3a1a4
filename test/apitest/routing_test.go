package apitest

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/tandem-mq/tandem/core"
)

// plainBinding is a binding whose expressions are arithmetic on a body that is a number.
type plainBinding struct {
	kind, to, pattern string
	// multipleOf filters and add transforms, unless they are 0.
	multipleOf, add int
	keyed, fallback bool
}

func (b plainBinding) settings() string {
	settings := fmt.Sprintf(`{"to":{%q:%q},"pattern":%q,"fallback":%v}`, b.kind, b.to, b.pattern, b.fallback)
	if b.multipleOf > 0 {
		settings = with(settings, "filter", fmt.Sprintf(`"value %% %d == 0"`, b.multipleOf))
	}
	if b.add > 0 {
		settings = with(settings, "transform", fmt.Sprintf(`"value + %d"`, b.add))
	}
	if b.keyed {
		settings = with(settings, "key", `"value"`)
	}
	return settings
}

type plainMessage struct {
	route, key string
	value      int
}

// plainRouter is the rules of routing with no trie, cache or sharing.
type plainRouter struct {
	bindings map[string]map[string]plainBinding
	stored   map[string][]plainMessage
	// answers has the "routed" of each id.
	answers map[string][]string
}

// pass stores a message and returns its places.
func (r *plainRouter) pass(exchange string, m plainMessage, reached map[string]bool) (places []string) {
	taken := false
	for _, fallback := range []bool{false, true} {
		for _, name := range slices.Sorted(maps.Keys(r.bindings[exchange])) {
			b := r.bindings[exchange][name]
			pattern, _ := core.ParsePattern(b.pattern)
			if b.fallback == fallback && pattern.Match(m.route) && m.value%max(1, b.multipleOf) == 0 {
				taken, places = true, append(places, r.follow(b, m, reached)...)
			}
		}
		if taken {
			break
		}
	}
	return places
}

func (r *plainRouter) follow(b plainBinding, m plainMessage, reached map[string]bool) []string {
	if reached[b.to] {
		return nil
	}
	reached[b.to] = true
	if b.keyed && m.key == "" {
		m.key = fmt.Sprint(m.value)
	}
	m.value += b.add
	if b.kind == "exchange" {
		return r.pass(b.to, m, reached)
	}
	r.stored[b.to] = append(r.stored[b.to], m)
	if b.kind == "log" {
		return []string{fmt.Sprintf(`{"log":%q,"partition":0,"offset":%d}`, b.to, len(r.stored[b.to])-1)}
	}
	return []string{fmt.Sprintf(`{"queue":%q,"seq":%d}`, b.to, len(r.stored[b.to]))}
}

func (r *plainRouter) publish(id string, m plainMessage) (result string) {
	places, repeats := r.answers[id]
	if !repeats {
		places = r.pass("x0", m, map[string]bool{})
		if len(places) > 0 {
			r.answers[id] = places
		}
	}
	return plainResult(repeats, places)
}

// plainResult sorts the places, which come in no promised order.
func plainResult(duplicate bool, places []string) string {
	return fmt.Sprint(duplicate, slices.Sorted(slices.Values(places)))
}

func plainResults(answer reply) (results []string) {
	for _, result := range answer.at("results").Array() {
		var places []string
		for _, place := range result.Get("routed").Array() {
			places = append(places, place.Raw)
		}
		results = append(results, plainResult(result.Get("duplicate").Bool(), places))
	}
	return results
}

func TestRoutingAgreesWithAPlainModel(t *testing.T) {
	for seed := range uint64(3) {
		t.Run(fmt.Sprint(seed),
			func(t *testing.T) { checkRouting(onlyProtocol(t, overSocket), rand.New(rand.NewPCG(seed, 0))) })
	}
}

func checkRouting(c *caller, random *rand.Rand) {
	const steps, room = 150, 40
	pick := func(from ...string) string { return from[random.IntN(len(from))] }
	kinds := map[byte]string{'x': "exchange", 'q': "queue", 'l': "log"}
	model := plainRouter{
		bindings: map[string]map[string]plainBinding{"x0": {}, "x1": {}, "x2": {}},
		stored:   map[string][]plainMessage{},
		answers:  map[string][]string{},
	}
	c.makeAll("exchanges", "x0", "x1", "x2")
	c.makeAll("queues", "q0")
	c.makeAll("logs", "l0")
	c.do("queues.put", "q1", fmt.Sprintf(`{"max_messages":%d}`, room))
	c.do("logs.put", "l1", `{"compression":"zstd"}`)
	for step := range steps {
		exchange, name := pick("x0", "x0", "x1", "x2"), pick("a", "b", "c", "d", "e")
		b := plainBinding{
			to: pick("x1", "x2", "q0", "q1", "l0", "l1"), pattern: pick("#", "#", "a.*", "#.b", "a", "", "*.>"),
			multipleOf: random.IntN(3), add: random.IntN(3), keyed: random.IntN(3) == 0, fallback: random.IntN(4) == 0,
		}
		b.kind = kinds[b.to[0]]
		if b.kind != "exchange" || b.to > exchange {
			c.bind(exchange, name, b.settings())
			model.bindings[exchange][name] = b
		} else if _, exists := model.bindings[exchange][name]; exists {
			c.do("bindings.delete", exchange, bindingNamed(name, ""))
			delete(model.bindings[exchange], name)
		}
		next := plainRouter{
			bindings: model.bindings,
			stored:   maps.Clone(model.stored),
			answers:  maps.Clone(model.answers),
		}
		var results []string
		got := c.try("exchanges.batch", "x0", batchOf(1+random.IntN(8), func(int) string {
			id, m := fmt.Sprint(
				random.IntN(20+8*step),
			), plainMessage{
				route: pick("", "a", "b", "a.b", "a.a.b"),
				key:   pick("", "", "k"),
				value: random.IntN(1000),
			}
			results = append(results, next.publish(id, m))
			// The header makes a batch large enough to be compressed.
			message := fmt.Sprintf(`{"id":%q,"route":%q,"value":%d,"headers":{"h":"%0200d"}}`, id, m.route, m.value, 0)
			if m.key != "" {
				message = with(message, "key", quoted(m.key))
			}
			return message
		}))
		if len(next.stored["q1"]) > room {
			got.fails("queue_full", "q1")
		} else {
			model = next
			if !slices.Equal(plainResults(got.ok()), results) {
				c.Fatalf("step %d:\nwant %v\n got %v", step, results, plainResults(got))
			}
		}
		if step == steps/2 {
			c.restart()
		}
	}
	for name, want := range model.stored {
		var got []plainMessage
		for _, m := range c.contents(kinds[name[0]]+"s", name).at("messages").Array() {
			got = append(got,
				plainMessage{route: m.Get("route").Str, key: m.Get("key").Str, value: int(m.Get("value").Int())})
		}
		if !slices.Equal(got, want) {
			c.Errorf("%s holds\n%v, want\n%v", name, got, want)
		}
	}
}

func TestAPublishSeesBindingsBeforeOrAfterAChangeAndNeverBetween(t *testing.T) {
	const rounds, each = 60, 40
	c := onlyProtocol(t, overSocket)
	publisher := c.dial(overNATS)
	c.fanOut("", "a", "b")
	c.do("bindings.patch", "x", bindingNamed("a", `{"fallback":true}`))
	var answers []func() reply
	for round := range rounds {
		for i := range 3 {
			answers = append(answers, publisher.begin("exchanges.batch", "x", batchOf(each, func(n int) string {
				return fmt.Sprintf(`{"value":%d,"route":"r.%d"}`, (3*round+i)*each+n, n)
			})))
		}
		// Whatever stands between these, each message has exactly one way to go.
		changes := []func() reply{
			c.begin("exchanges.put", "y", ""),
			c.begin("bindings.put", "y", bindingNamed("b", `{"to":{"queue":"b"},"key":"value"}`)),
			c.begin("bindings.put", "x", bindingNamed("b", `{"to":{"exchange":"y"},"pattern":"r.*"}`)),
			c.begin("exchanges.delete", "y", `{"cascade":true}`),
		}
		c.subscribe(`{"exchange":"x","filter":"value < 0"}`).send(`{"ref":2,"op":"unsubscribe","sub":1}`)
		for _, change := range changes {
			change().ok()
		}
	}
	want := map[string][]string{}
	for i, answer := range answers {
		got := answer().ok()
		queue := got.at("results.0.routed.0.queue").Str
		got.shows("results.#.routed.#.queue", listOf(each, func(int) string { return `["` + queue + `"]` }))
		want[queue] = append(want[queue], strings.Trim(counting(i*each, each), "[]"))
	}
	for queue, values := range want {
		c.contents("queues", queue).values("[" + strings.Join(values, ",") + "]")
	}
}
