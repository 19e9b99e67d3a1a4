package apitest

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/coder/websocket"
)

func liveHeap() int64 {
	// The second collection empties the pools.
	runtime.GC()
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

// It is not parallel, because the heap is the whole process's.
func TestAClientThatStopsReadingHarmsNoOther(t *testing.T) {
	const megabytes, settled, slack = 200, 60, 40 << 20
	c := start(t).dial(overREST)
	c.do("logs.put", "a", "")
	stalled, err := c.connect(nil)
	c.must(err)
	c.must(stalled.Write(t.Context(), websocket.MessageText, []byte(`{"ref":1,"op":"subscribe","log":"a"}`)))
	keen := c.subscribe(`{"log":"a"}`)

	body, before := strings.Repeat("x", 1<<20), int64(0)
	for i := range megabytes {
		c.curl("POST /v1/logs/a/messages", body, "Content-Type: text/plain").ok()
		keen.next().shows("messages.0.offset", fmt.Sprint(i))
		switch i {
		case settled / 2:
			c.wire(c.server.HTTPURL(), "GET /v1/logs/a/messages HTTP/1.1\r\nHost: localhost\r\n\r\n")
			c.wire(c.server.NATSURL(),
				"CONNECT {\"headers\":true}\r\nSUB in 1\r\n"+strings.Repeat("PUB tandem.logs.next.a in 0\r\n\r\n", 4))
		case settled:
			before = liveHeap() // caches and socket buffers are full by now
		}
	}
	// In a cluster the heap also has three JetStreams' caches, which empty by the machine's clock.
	if grown := liveHeap() - before; grown > slack && !*throughFollower {
		t.Errorf("the heap grew by %d MiB while %d MiB were published", grown>>20, megabytes-settled)
	}
	c.request(c.nats(), "tandem.logs.get.a", "", nil).shows("stats.messages", fmt.Sprint(megabytes))

	// The stalled one has lost nothing.
	for i := -1; i < settled/2; i++ {
		_, frame, err := stalled.Read(t.Context())
		c.must(err)
		if i >= 0 {
			reply{t: t, json: string(frame)}.shows("messages.0.offset", fmt.Sprint(i))
		}
	}
}
