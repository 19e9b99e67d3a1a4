package topology_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/tandem-mq/tandem/client"
	"github.com/tandem-mq/tandem/server/servertest"
	"github.com/tandem-mq/tandem/topology"
)

// shop gives every setting of every kind but a queue's idle_timeout, and names things before it declares them.
const shop = `feeds:
  copy: {log: orders, to: {log: "007"}, from: 2001-02-03T04:05:06Z, until: latest, paused: true,
    filter: 'key != "é"', transform: "{id: value.id}"}
exchanges:
  events:
    subjects: ["shop.*", "null"]
    ack: true
    unrouted: reject
    dedup_window: 0s
    bindings:
      big:
        to: {queue: billing}
        pattern: order.#
        filter: |
          value.total > 100
            && key != "😀 #1"
        key: value.id
        transform: value
      "true": {to: {exchange: rest}, pattern: "", fallback: true}
  rest:
    bindings:
      out: {to: {subject: seen.all}, pattern: "*"}
queues:
  billing: {lease: 2m, max_attempts: 0, backoff: {min: 10ms, max: 20ms}, ttl: 7d, on_expiry: drop,
    dead_ttl: 1h, ordered: true,
    exclusive: true, max_messages: 5, max_bytes: 1MB, overflow: drop_oldest, paused: true, dedup_window: 1m}
  slow: {backoff: {min: 10m}}
  plain:
logs:
  orders: {partitions: 4, max_age: 36h, max_bytes: 1GiB, compact: true, tombstone_age: 1h,
    compression: zstd, dedup_window: 1s}
  "007": {index_keys: true, keys_per_partition: true, max_partition_bytes: 1MB, compact_after: 1m,
    max_batch_bytes: 1KB, use_append_time: true,
    kafka_config: {segment.ms: 1000, preallocate: true, leader.replication.throttled.replicas: "*"}}
`

type site struct {
	*client.Client
	t *testing.T
	// writes lists the requests that change something.
	writes []string
}

func (s *site) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.Method != http.MethodGet {
		body, _ := r.GetBody()
		text, _ := io.ReadAll(body)
		s.writes = append(s.writes, fmt.Sprintf("%s %s %s", r.Method, r.URL.Path, text))
	}
	return http.DefaultTransport.RoundTrip(r)
}

func newSite(t *testing.T) *site {
	s := &site{t: t}
	s.Client = must(client.New(servertest.Start(t).HTTPURL(), client.WithTransport(s)))
	return s
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func (s *site) live() *topology.Topology { return must(topology.Fetch(s.t.Context(), s.Client)) }

// try returns the changes that it made.
func (s *site) try(file string, prune bool) (made []string, err error) {
	declared, err := topology.Parse(strings.NewReader(file))
	if err != nil {
		return nil, err
	}
	plan, err := topology.NewPlan(declared, s.live(), prune)
	if err != nil {
		return nil, err
	}
	record := func(c topology.Change) { made = append(made, fmt.Sprint(c.Action, " ", c.ID)) }
	err = plan.Apply(s.t.Context(), s.Client, record)
	return made, err
}

func (s *site) expect(file string, prune bool, want ...string) {
	s.t.Helper()
	if made, err := s.try(file, prune); err != nil || !slices.Equal(made, want) {
		s.t.Fatalf("%s\nmade %q, %v; want %q", file, made, err, want)
	}
}

func TestAnExportAppliesBackWithNoDifference(t *testing.T) {
	first, second := newSite(t), newSite(t)
	must(first.try(shop, false))
	big := must(first.Exchange("events").Binding("big").Get(t.Context()))
	billing := must(first.Queue("billing").Get(t.Context()))
	if *billing.MaxBytes != 1e6 || *billing.MaxAttempts != 0 || *big.Pattern != "order.#" {
		t.Fatalf("got %+v and %+v", billing, big)
	}
	asYAML, asJSON := string(must(first.live().YAML())), string(must(first.live().JSON()))
	first.writes = nil
	for _, file := range []string{shop, asYAML, asJSON} {
		first.expect(file, true)
	}
	if first.writes != nil {
		t.Errorf("with no difference it sent %q", first.writes)
	}
	second.expect(string(must(second.live().YAML())), true)
	must(second.try(asYAML, false))
	second.expect(shop, true)
}

func TestAFileIsTheSameHoweverItWasSaved(t *testing.T) {
	export := func(file string) string {
		parsed, err := topology.Parse(strings.NewReader(file))
		if err != nil {
			t.Fatalf("%q: %v", file, err)
		}
		return string(must(parsed.JSON()))
	}
	want := export(shop)
	escaper := strings.NewReplacer("😀", `\ud83d\ude00`, "  ", "\t", "&&", `\u0026&`)
	escaped := escaper.Replace(strings.ReplaceAll(want, "  &&", `\u0020\u0020&&`))
	for _, text := range []string{
		shop,
		"```yaml\n---\n" + shop + "```\n",
		strings.Replace(shop, "\nlogs:", "\n\n---\nlogs:", 1),
		want,
		"// made in May\n" + escaped,
	} {
		for _, end := range []string{"\n", "\r\n", "\r"} {
			text := strings.ReplaceAll(strings.TrimSpace(text), "\n", end)
			little := must(binary.Append(nil, binary.LittleEndian, utf16.Encode([]rune("\ufeff"+text))))
			big := must(binary.Append(nil, binary.BigEndian, utf16.Encode([]rune(text))))
			for _, saved := range []string{text, "\ufeff" + text, string(little), string(big)} {
				if got := export(saved); got != want {
					t.Fatalf("%q gives %s", saved, got)
				}
			}
		}
	}
	merged := export("x-base: &base {lease: 1m, ttl: 1h}\n" +
		"queues:\n- {name: a, <<: *base, lease: 2m, stats: {ready: 1}}\n- b")
	if merged != export("queues: {a: {lease: 2m, ttl: 1h}, b: }") {
		t.Errorf("a list with a merge gives %s", merged)
	}
}

func TestABadFileChangesNothingAndNamesItsLines(t *testing.T) {
	s := newSite(t)
	must(s.try("logs: {l: {partitions: 2, index_keys: true}}\nqueues: {q: }\n"+
		"feeds: {f: {log: l, to: {queue: q}, paused: true}}", false))
	must(s.Log("l").Publish(t.Context(), &client.Message{}))
	must(s.Queue("q").Publish(t.Context(), &client.Message{}))
	s.writes = nil
	const binding = "exchanges:\n  x:\n    bindings:\n      b:\n        to: {queue: q}\n        "
	for _, c := range [][2]string{
		{"", "the file is empty"}, {"# nothing\n", "the file is empty"},
		{"queus: {}", `line 1: unknown section "queus"; did you mean "queues"`},
		{
			"queues:\n  a:\n    backoff:\n      mn: 1s\n    leese: 1s",
			`line 4: queue a: unknown setting "mn"; did you mean "min"? Known: min, max` + "\n" +
				`line 5: queue a: unknown setting "leese"; did you mean "lease"`,
		},
		{"{\"logs\": {\n\"a\": {\n\"partitons\": 2}}}", `line 3: log a: unknown setting "partitons"`},
		{"{\"logs\": {\n\"a\": {\"compact\": true]}}", "line 2"},
		{"queues:\n  a:\n    lease: 30", `line 3: queue a: lease: the duration "30" has no unit`},
		{"queues:\n  a:\n    overflow: drop", `line 3: queue a: overflow: unknown value "drop"`},
		{"queues:\n  a:\n  a:", `line 3: "a" is given twice, here and on line 2`},
		{"queues: [a]\n---\nqueues: [a]", "line 3: queue a is declared twice"},
		{"queues:\n  a/b:", `line 2: queue: "a/b" is not a valid name`},
		{"queues:\n  a:\n    ttl:\u00a01h\n    lease: 1m", "line 3: the line has a no-break space"},
		{"My topology\n\nqueues:\n  a:", "if line 1 is a title"},
		{"queues:\n\ta:", "indent with spaces"},
		{"queues:\n  caf\xe9:", "line 2: the text at column 6 is not UTF-8"},
		{"queues: &a {<<: *a}", "aliases repeat too much"},
		{
			"exchanges:\n  x:\n    subjects: tandem.a",
			"line 3: exchange x: subjects: the subject \"tandem.a\" is reserved",
		},
		{binding + "filter: value.a >", "line 6: binding x/b: filter: "},
		{binding + "filter: ! value.paid", "line 6: binding x/b: filter: it takes a single value"},
		{binding + "filter: !value.paid", "line 6: binding x/b: filter: it takes a single value"},
		{binding + "transform: {id: value.id}", "line 6: binding x/b: transform: it takes a single value"},
		{binding + "pattern: *.paid", "put quotes around a value that starts with a symbol"},
		{
			"logs: [new]\nfeeds:\n  g: {log: nw, to: {queue: q}}",
			`line 3: feed g: log: unknown log "nw"; did you mean "new"`,
		},
		{
			"logs: [new]\nfeeds:\n  g: {log: new, to: {queue: q}, from: 24h}",
			`line 3: feed g: from: "24h" is not a position`,
		},
		{
			"logs: [a, b]\nfeeds:\n  g: {log: a, to: {log: b}}\n  h: {log: b, to: {log: a}}",
			"line 4: feed h: to: this would close a cycle (b -> a -> b)",
		},
		{"logs:\n  new:\n  l: {partitions: 1}", "line 3: log l: partitions: it has 2, and a log cannot shrink"},
		{"logs:\n  l: {partitions: 3, index_keys: true}", "growing would move its keys"},
		{"queues:\n  q:\n    ordered: true", "line 3: queue q: ordered: it has messages"},
		{"feeds:\n  f:\n    log: l\n    to: {queue: q}\n    from: latest", "line 5: feed f: from: that was fixed"},
	} {
		if _, err := s.try(c[0], false); err == nil || !strings.Contains(err.Error(), c[1]) {
			t.Errorf("%q:\n got %v\nwant %s", c[0], err, c[1])
		}
	}
	if _, err := s.try(binding, true); err == nil || !strings.Contains(err.Error(), "--prune would delete it") {
		t.Errorf("pruning what a binding names gives %v", err)
	}
	if s.writes != nil {
		t.Errorf("it sent %q", s.writes)
	}
}

func TestASettingLeftOutReturnsToItsDefaultButForPartitionsAndPauses(t *testing.T) {
	s := newSite(t)
	must(s.try("logs: {l: {partitions: 3}}\nqueues: {q: {paused: true}, r: {ttl: 1h}}\n"+
		"feeds: {f: {log: l, to: {queue: q}, from: latest, paused: true}}", false))
	const bare = "logs: [l]\nqueues: [q, r]\nfeeds: {f: {log: l, to: {queue: q}}}"
	s.expect(bare, false, "update queue r")
	s.expect(bare, false)
}

func TestPruningSparesWhatIsTemporaryAndLeavesNoGap(t *testing.T) {
	s := newSite(t)
	must(s.try(`
logs: [old]
queues: [q, gone]
exchanges:
  a: {bindings: {down: {to: {exchange: b}}, before: {to: {queue: q}}}}
  b:`, false))
	reply := s.Queue("reply")
	must(reply.Put(t.Context(), client.QueueSettings{IdleTimeout: new(client.Duration(time.Hour))}))
	must(s.Exchange("a").Binding("tap").Put(t.Context(), client.BindingSettings{To: reply.Destination()}))
	must(s.Feed("tail").Put(t.Context(), client.FeedSettings{Log: "old", To: reply.Destination()}))
	if export := must(s.live().YAML()); bytes.Contains(export, []byte("reply")) {
		t.Errorf("the export has something temporary:\n%s", export)
	}
	s.expect("queues: [q]", false)
	s.expect(`
queues: [q]
exchanges:
  a: {bindings: {after: {to: {queue: q}}}}
  b: {bindings: {up: {to: {exchange: a}}}}`, true,
		"create binding a/after", "delete binding a/down", "create binding b/up",
		"delete feed tail", "delete binding a/before", "delete queue gone", "delete log old")
	must(s.Exchange("a").Binding("tap").Get(t.Context()))
}

func TestAnExchangeCapturesOnlyOnceItHasItsBindings(t *testing.T) {
	s := newSite(t)
	must(s.try("queues: [q]\nexchanges: {new: {subjects: [a.b], bindings: {b: {to: {queue: q}}}}}", false))
	first := slices.IndexFunc(s.writes, func(request string) bool { return strings.Contains(request, "a.b") })
	if first != len(s.writes)-1 {
		t.Errorf("the requests are %q", s.writes)
	}
}
