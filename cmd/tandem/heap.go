package main

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// garbageBytes is the size of the live heap up to which Go's default, GOGC=100, is kept.
const garbageBytes = 48 << 20

// gcPercent returns the GOGC value for a live heap of that size. A small heap may double between collections, a large
// one may grow by half, and a very large one by a fifth. The extra collections are cheap, because a large heap is
// mostly buffers, which have no pointers to trace.
func gcPercent(live uint64) int {
	garbage := min(max(garbageBytes, live/2), 2*garbageBytes)
	return int(min(100, max(20, 100*garbage/max(live, 1))))
}

// paceCollector sets the GC percentage now and after each collection, unless the GOGC variable is set.
//
// Writing 3 million keys twice to a compacted log peaks at 155 MiB with it and 211 MiB without, for 4% more CPU time.
// It makes no measurable difference to "tandem bench", whose heap is small.
func paceCollector() {
	if os.Getenv("GOGC") != "" {
		return
	}
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	debug.SetGCPercent(gcPercent(live[0].Value.Uint64()))
	// The cleanup runs after the next collection. Its object holds a pointer, because the runtime packs tiny objects
	// without pointers together, and may never free them.
	runtime.AddCleanup(new(*byte), func(struct{}) { paceCollector() }, struct{}{})
}
