package monitor

import (
	"net/http"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/tandem-mq/tandem/core"
)

// Door is where a request came in.
type Door string

// The three doors.
const (
	REST      Door = "rest"
	WebSocket Door = "websocket"
	NATS      Door = "nats"
)

const (
	namespace = "tandem"
	// scrapes is how many may run at once.
	scrapes = 4
)

// counters are the metrics that are pushed, where all others are read at a scrape.
type counters struct {
	failures *prometheus.CounterVec
	dropped  prometheus.Counter
}

func newCounters() counters {
	return counters{
		failures: prometheus.NewCounterVec(prometheus.CounterOpts{
			Namespace: namespace, Name: "errors_total", Help: "Requests that were answered with an error.",
		}, []string{"door", "kind"}),
		dropped: prometheus.NewCounter(prometheus.CounterOpts{
			Namespace: namespace, Name: "nats_dropped_total", Help: "NATS messages that failed with no sender to tell.",
		}),
	}
}

// CountFailure does nothing with nil.
func (c counters) CountFailure(door Door, err error) {
	if err != nil {
		c.failures.WithLabelValues(string(door), string(core.AsError(err).Kind)).Inc()
	}
}

// CountDrop counts a NATS message that was lost.
func (c counters) CountDrop() { c.dropped.Inc() }

// Scrape takes the metrics of one request for them. Labels come as names and values in turn.
type Scrape struct {
	out   chan<- prometheus.Metric
	descs map[string]*prometheus.Desc
}

// Gauge reports a value that goes up and down.
func (s *Scrape) Gauge(name, help string, value float64, labels ...string) {
	s.report(prometheus.GaugeValue, name, help, value, labels)
}

// Counter reports a count that only grows.
func (s *Scrape) Counter(name, help string, value int64, labels ...string) {
	s.report(prometheus.CounterValue, name, help, float64(value), labels)
}

func (s *Scrape) report(kind prometheus.ValueType, name, help string, value float64, labels []string) {
	var names, values []string
	for i := 0; i < len(labels); i += 2 {
		names, values = append(names, labels[i]), append(values, labels[i+1])
	}
	if s.descs[name] == nil {
		s.descs[name] = prometheus.NewDesc(namespace+"_"+name, help, names, nil)
	}
	s.out <- prometheus.MustNewConstMetric(s.descs[name], kind, value, values...)
}

// collector describes nothing beforehand, which the library allows for metrics that come and go.
type collector func(*Scrape) error

func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(out chan<- prometheus.Metric) {
	if err := c(&Scrape{out: out, descs: map[string]*prometheus.Desc{}}); err != nil {
		out <- prometheus.NewInvalidMetric(prometheus.NewInvalidDesc(err), err)
	}
}

// Metrics serves Prometheus. Of logs, groups, queues, exchanges and feeds, at most
// names of each get series of their own. also adds what the rest of the server knows.
func (m *Monitor) Metrics(syncs *Syncs, names int, also func(*Scrape)) http.Handler {
	// Made at the first scrape, since most servers never get one.
	handler := sync.OnceValue(func() http.Handler {
		registry := prometheus.NewRegistry()
		registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
			m.failures, m.dropped, syncs.seconds, syncs.bytes, collector(func(s *Scrape) error {
				also(s)
				return m.report(s, names)
			}))
		return promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: scrapes, Timeout: time.Minute})
	})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { handler().ServeHTTP(w, r) })
}
