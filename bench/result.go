package bench

import (
	"math"
	"slices"
	"time"
)

// Result is what one workload measured.
type Result struct {
	Workload string  `json:"workload"`
	Messages int     `json:"messages"`
	Seconds  float64 `json:"seconds"`
	// Rate is messages a second, and Megabytes is 1,000,000 body bytes a second.
	Rate      float64 `json:"messages_per_second"`
	Megabytes float64 `json:"megabytes_per_second"`
	// P50 and P99 are the milliseconds that one publish call took; in a replay, one read;
	// at a steady rate, the time from when a message was due to when it arrived.
	P50 float64 `json:"p50_ms"`
	P99 float64 `json:"p99_ms"`
}

func newResult(workload string, sent *verifier, elapsed time.Duration, calls []time.Duration) Result {
	slices.Sort(calls)
	percentile := func(share float64) float64 {
		rank := int(math.Ceil(share * float64(len(calls))))
		return float64(calls[rank-1]) / float64(time.Millisecond)
	}
	rate := float64(sent.total) / elapsed.Seconds()
	return Result{
		Workload: workload, Messages: sent.total, Seconds: elapsed.Seconds(),
		Rate: rate, Megabytes: rate * float64(sent.size) / 1e6, P50: percentile(0.50), P99: percentile(0.99),
	}
}
