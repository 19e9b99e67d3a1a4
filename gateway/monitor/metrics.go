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

// Door is the protocol by which a request arrived. Its value is that of the metric label "door".
type Door string

// The protocols.
const (
	REST      Door = "rest"
	WebSocket Door = "websocket"
	NATS      Door = "nats"
	Kafka     Door = "kafka"
)

const (
	namespace = "tandem"
	// maxScrapes is how many scrapes may run at once.
	maxScrapes = 4
)

// Counters are the metrics that the protocols count as things happen. Most others are read at each scrape.
type Counters struct {
	failures *prometheus.CounterVec
	dropped  prometheus.Counter
}

// NewCounters starts at zero.
func NewCounters() *Counters {
	return &Counters{
		failures: prometheus.NewCounterVec(prometheus.CounterOpts{
			Namespace: namespace, Name: "errors_total", Help: "Requests that were answered with an error.",
		}, []string{"door", "kind"}),
		dropped: prometheus.NewCounter(prometheus.CounterOpts{
			Namespace: namespace, Name: "nats_dropped_total", Help: "NATS messages that failed with no sender to tell.",
		}),
	}
}

// CountFailure counts a request that was answered with an error. It does nothing if err is nil.
func (c *Counters) CountFailure(protocol Door, err error) {
	if err != nil {
		c.failures.WithLabelValues(string(protocol), string(core.AsError(err).Kind)).Inc()
	}
}

// CountDrop counts a NATS message that was lost.
func (c *Counters) CountDrop() { c.dropped.Inc() }

// Scrape collects the samples of one Prometheus scrape. Labels are given as alternating names and values.
type Scrape struct {
	Samples []Sample `wire:"Samples"`
}

// Sample is one value of a scrape.
type Sample struct {
	Name      string   `wire:"Name"`
	Help      string   `wire:"Help"`
	IsCounter bool     `wire:"IsCounter"`
	Value     float64  `wire:"Value"`
	Labels    []string `wire:"Labels"`
}

// Gauge reports a value that goes up and down.
func (s *Scrape) Gauge(name, help string, value float64, labels ...string) {
	s.Samples = append(s.Samples, Sample{Name: name, Help: help, Value: value, Labels: labels})
}

// Counter reports a count that only grows.
func (s *Scrape) Counter(name, help string, value int64, labels ...string) {
	sample := Sample{Name: name, Help: help, IsCounter: true, Value: float64(value), Labels: labels}
	s.Samples = append(s.Samples, sample)
}

// collector is an unchecked Prometheus collector: it declares no metrics in advance, since they come and go.
type collector func(*Scrape) error

// Describe implements prometheus.Collector.
func (collector) Describe(chan<- *prometheus.Desc) {}

// Collect implements prometheus.Collector.
func (c collector) Collect(out chan<- prometheus.Metric) {
	var scrape Scrape
	if err := c(&scrape); err != nil {
		out <- prometheus.NewInvalidMetric(prometheus.NewInvalidDesc(err), err)
	}

	// Making each description only once saves about 15% of the CPU time of a scrape of 500 queues.
	descs := map[string]*prometheus.Desc{}
	for _, s := range scrape.Samples {
		var names, values []string
		for i := 0; i+1 < len(s.Labels); i += 2 {
			names = append(names, s.Labels[i])
			values = append(values, s.Labels[i+1])
		}
		if descs[s.Name] == nil {
			descs[s.Name] = prometheus.NewDesc(namespace+"_"+s.Name, s.Help, names, nil)
		}
		kind := prometheus.GaugeValue
		if s.IsCounter {
			kind = prometheus.CounterValue
		}
		out <- prometheus.MustNewConstMetric(descs[s.Name], kind, s.Value, values...)
	}
}

// Metrics returns the handler of the Prometheus endpoint. report adds the metrics that are read at each scrape.
func (c *Counters) Metrics(syncs *Syncs, report func(*Scrape) error) http.Handler {
	// Made at the first scrape, since most servers never get one.
	handler := sync.OnceValue(func() http.Handler {
		registry := prometheus.NewRegistry()
		registry.MustRegister(
			collectors.NewGoCollector(),
			collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
			c.failures, c.dropped, syncs.seconds, syncs.bytes, collector(report),
		)
		options := promhttp.HandlerOpts{MaxRequestsInFlight: maxScrapes, Timeout: time.Minute}
		return promhttp.HandlerFor(registry, options)
	})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { handler().ServeHTTP(w, r) })
}
