package monitor

import (
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

// Syncs measures the journal's writes. It is separate from Monitor because it must exist before the store opens.
type Syncs struct {
	// average is a moving average over the last few dozen writes, in nanoseconds.
	average atomic.Int64
	seconds prometheus.Histogram
	bytes   prometheus.Counter
}

// NewSyncs returns a Syncs with no observations.
func NewSyncs() *Syncs {
	return &Syncs{
		seconds: prometheus.NewHistogram(prometheus.HistogramOpts{
			Namespace: namespace, Name: "sync_seconds", Help: "How long a write to the journal took, with its sync.",
			Buckets: prometheus.ExponentialBuckets(0.0001, 2, 17),
		}),
		bytes: prometheus.NewCounter(prometheus.CounterOpts{
			Namespace: namespace, Name: "journal_bytes_total", Help: "Bytes written to the journal.",
		}),
	}
}

// Observe records one write. It serves as the store's OnSync, and only one goroutine may call it.
func (s *Syncs) Observe(took time.Duration, bytes int) {
	const inertia = 16
	s.seconds.Observe(took.Seconds())
	s.bytes.Add(float64(bytes))
	if average := s.average.Load(); average != 0 {
		took = time.Duration(average) + (took-time.Duration(average))/inertia
	}
	s.average.Store(int64(took))
}

// Average is how long the recent writes took.
func (s *Syncs) Average() time.Duration { return time.Duration(s.average.Load()) }
