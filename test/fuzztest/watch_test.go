package fuzztest

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/http"
	"runtime"
	"runtime/metrics"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// memoryBudget is what a server with default settings may use beyond what its resources need at rest.
const memoryBudget = 512 << 20

// liveHeap is as of the last garbage collection.
func liveHeap() int64 {
	sample := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(sample)
	return int64(sample[0].Value.Uint64())
}

func heapAtRest() int64 {
	runtime.GC()
	return liveHeap()
}

// reservation is the server's own count of its memory.
type reservation struct{ reserved, budget float64 }

func (c *client) reservation(ctx context.Context) (r reservation, err error) {
	a, err := c.call(ctx, http.MethodGet, "/metrics", "", adminSecret)
	gauges := map[string]*float64{
		"tandem_memory_reserved_bytes": &r.reserved,
		"tandem_memory_budget_bytes":   &r.budget,
	}
	for name, into := range gauges {
		if _, rest, found := strings.Cut(a.json, "\n"+name+" "); found && err == nil {
			number, _, _ := strings.Cut(rest, "\n")
			*into, err = strconv.ParseFloat(number, 64)
		}
	}
	return r, err
}

// watcher is a second client, which looks at the server's memory and times a small request while the fuzzer works.
type watcher struct {
	// current is the fuzzer's last request.
	current atomic.Pointer[request]
	stop    func()

	// The rest may be read after stop.
	peak   int64
	peakAt *request
	stalls map[string]stall
	err    error
}

// stall is the longest that the small request waited during one operation.
type stall struct {
	waited  time.Duration
	request string
}

func watch(c *client, stalls map[string]stall) *watcher {
	w := &watcher{stalls: stalls}
	done := make(chan struct{})
	var running sync.WaitGroup
	every := func(pause time.Duration, look func()) {
		running.Go(func() {
			for {
				select {
				case <-done:
					return
				case <-time.After(pause):
					look()
				}
			}
		})
	}
	every(2*time.Millisecond, w.lookAtHeap)
	every(100*time.Millisecond, func() { w.lookAtReservation(c) })
	every(20*time.Millisecond, func() { w.timeSmallRequest(c) })
	w.stop = sync.OnceFunc(func() {
		close(done)
		running.Wait()
	})
	return w
}

func (w *watcher) lookAtHeap() {
	if heap := liveHeap(); heap > w.peak {
		w.peak, w.peakAt = heap, w.current.Load()
	}
}

func (w *watcher) lookAtReservation(c *client) {
	r, err := c.reservation(context.Background())
	if r.reserved > r.budget {
		err = fmt.Errorf("%.0f bytes are reserved of a budget of %.0f, during %s", r.reserved, r.budget,
			w.current.Load())
	}
	w.err = cmp.Or(w.err, err)
}

// timeSmallRequest asks for a log that does not exist, which takes the write lock and does nothing else.
func (w *watcher) timeSmallRequest(c *client) {
	before, began := w.current.Load(), time.Now()
	_, _ = c.call(context.Background(), http.MethodGet, "/v1/logs/none", "",
		adminSecret) // the fuzzer notices a server that is gone
	waited := time.Since(began)
	if before != nil && waited > w.stalls[before.op.Name].waited {
		w.stalls[before.op.Name] = stall{waited, before.String()}
	}
}

func reportStalls(t *testing.T, stalls map[string]stall) {
	const shown = 8
	names := slices.SortedFunc(maps.Keys(stalls),
		func(a, b string) int { return cmp.Compare(stalls[b].waited, stalls[a].waited) })
	t.Log("another client's small request waited longest during or just after:")
	for _, name := range names[:min(len(names), shown)] {
		t.Logf("%8v  %s", stalls[name].waited.Round(time.Millisecond), stalls[name].request)
	}
}
