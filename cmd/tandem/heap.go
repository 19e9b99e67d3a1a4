package main

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// garbageBytes is the heap up to which Go's own pace is kept.
const garbageBytes = 48 << 20

// gcPercent lets a small heap double between collections and a large one grow by
// half, or under overload by as little as a fifth. A large heap is mostly buffers, which hold no pointers to trace.
func gcPercent(live uint64) int {
	garbage := min(max(garbageBytes, live/2), 2*garbageBytes)
	return int(min(100, max(20, 100*garbage/max(live, 1))))
}

// paceCollector sets the pace now and after each collection, unless GOGC has chosen one.
func paceCollector() {
	if os.Getenv("GOGC") != "" {
		return
	}
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	debug.SetGCPercent(gcPercent(live[0].Value.Uint64()))
	// A pointer, since smaller things share their memory and may never be collected.
	runtime.AddCleanup(new(*byte), func(struct{}) { paceCollector() }, struct{}{})
}
