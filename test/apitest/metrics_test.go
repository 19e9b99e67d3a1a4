package apitest

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/prometheus/client_golang/prometheus/testutil/promlint"

	"github.com/tandem-mq/tandem/server"
)

func TestMetricsShowWhatAnOperatorAlertsOn(t *testing.T) {
	c := onlyProtocol(t, overREST)
	c.queue(`{"max_messages":4,"overflow":"drop_oldest"}`, 4)
	c.fill("queues", "q", 4, 1)
	c.do("queues.nack", "q", with(c.do("queues.receive", "q", "").receipts(), "dead", "true"))
	c.do("queues.ack", "q", c.do("queues.receive", "q", "").receipts())
	c.do("logs.put", "a", "")
	c.fill("logs", "a", 0, 7)
	c.do("groups.poll", "a", `{"group":"g","member":"m","max":2}`)
	c.do("groups.commit", "a", `{"group":"g","member":"m","offsets":{"0":2}}`)
	c.do("exchanges.put", "x", "")
	c.fill("exchanges", "x", 0, 3)
	c.do("feeds.put", "f", `{"log":"a","to":{"queue":"q"},"paused":true}`)
	c.do("transactions.run", "",
		`{"id":"t","prepare":true,"ops":[{"op":"publish","log":"a","messages":[{"value":1}]}]}`)
	c.dial(overSocket).try("logs.get", "missing", "").fails("not_found")
	conn := c.nats()
	c.must(conn.Publish("tandem.logs.publish.missing", nil))
	c.request(conn, "tandem.logs.list", "", nil).ok()
	c.clock.Advance(20 * time.Second)
	for series, want := range map[string]string{
		`queue_messages{queue="q",state="ready"}`: "2", `queue_messages{queue="q",state="dead"}`: "1",
		`queue_oldest_seconds{queue="q"}`:  "20",
		`queue_published_total{queue="q"}`: "5", `queue_acked_total{queue="q"}`: "1",
		`queue_dropped_total{queue="q"}`: "1",
		`log_published_total{log="a"}`:   "7", `log_read_total{log="a"}`: "2", `group_lag{group="g",log="a"}`: "5",
		`exchange_unrouted_total{exchange="x"}`: "3", `feed_lag{feed="f"}`: "7",
		`prepared_oldest_seconds`: "20", `disk_full`: "0",
		`errors_total{door="websocket",kind="not_found"}`: "1", `nats_dropped_total`: "1",
		`requests_total{operation="queues.receive"}`: "2",
	} {
		if got := c.metric("tandem_" + series); got != want {
			t.Errorf("%s is %q, want %s", series, got, want)
		}
	}
	if syncs := c.metric("tandem_sync_seconds_count"); syncs == "" || syncs == "0" {
		t.Errorf("%q syncs are counted", syncs)
	}
	problems, err := promlint.New(strings.NewReader(c.curl("GET /metrics", "").json)).Lint()
	c.must(err)
	if len(problems) > 0 {
		t.Errorf("Prometheus's linter finds %v", problems)
	}
}

func TestMetricsHaveABoundedNumberOfSeries(t *testing.T) {
	c := onlyProtocol(t, overREST, func(config *server.Config) { config.MetricsNames = 2 })
	c.do("queues.put", "a-temporary", `{"idle_timeout":"1h"}`)
	series := 0
	for i := range 6 {
		name := fmt.Sprint("n", i)
		for _, kind := range []string{"logs", "queues", "exchanges"} {
			c.do(kind+".put", name, "")
		}
		c.fill("queues", name, 0, 1)
		c.do("groups.poll", "n0", with(`{"member":"m"}`, "group", quoted(name)))
		c.do("feeds.put", name, `{"log":"n0","to":{"queue":"n0"}}`)
		count := strings.Count(c.curl("GET /metrics", "").json, "\ntandem_")
		if i >= 2 && count != series {
			t.Fatalf("%d names have %d series, and one fewer had %d", i+1, count, series)
		}
		series = count
	}
	if c.metric(`tandem_queues_messages{state="ready"}`) != "6" ||
		c.metric(`tandem_metrics_omitted{kind="queues"}`) != "5" ||
		c.metric(`tandem_queue_bytes{queue="n1"}`) == "" {
		t.Errorf("the sums or the chosen names are wrong in\n%s", c.curl("GET /metrics", "").json)
	}
}

func TestTraceContextTravelsWithMessages(t *testing.T) {
	const (
		parent = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01"
		own    = "00-11111111111111111111111111111111-2222222222222222-00"
	)
	c := onlyProtocol(t, overREST)
	c.queue("", 0)
	c.do("exchanges.put", "x", "")
	c.do("bindings.put", "x", `{"binding":"b","to":{"queue":"q"},"transform":"value + 1"}`)
	traced := []string{"Traceparent: " + parent, "Tracestate: vendor=1"}
	c.curl("POST /v1/exchanges/x/messages", "1", traced...).ok()
	c.curl("POST /v1/queues/q/batch", `[{"value":1,"key":"k"},{"value":1,"headers":{"traceparent":"`+own+`"}}]`, traced...).
		ok()
	c.curl("POST /v1/transactions", `{"ops":[{"op":"publish","queue":"q","messages":[{"value":1}]}]}`, traced...).ok()
	conn := c.nats()
	for subject, body := range map[string]string{"publish": "1", "batch": `[{"value":1}]`} {
		c.request(conn, "tandem.queues."+subject+".q", body, nats.Header{"traceparent": {parent}}).ok()
	}
	c.curl("POST /v1/queues/q/messages", "1", "Traceparent: not one").ok()
	c.do("queues.peek", "q", "").
		shows("messages.#.headers.traceparent", `["`+strings.Join([]string{parent, parent, own, parent, parent, parent}, `","`)+`"]`).
		shows("messages.#.headers.tracestate", `["vendor=1","vendor=1","vendor=1"]`).
		shows("messages.1.key", `"k"`).
		shows("messages.#", "7")
	delivered, err := conn.Request("tandem.queues.next.q", nil, maxWait)
	c.must(err)
	if delivered.Header.Get("traceparent") != parent {
		t.Errorf("NATS delivers the headers %v", delivered.Header)
	}
}
