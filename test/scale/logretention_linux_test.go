package scale

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/tandem-mq/tandem/client"
	"github.com/tandem-mq/tandem/core/api"
)

func BenchmarkLogRetention(b *testing.B) {
	const messages, bodyBytes, maxBytes, folderGoal = 5_000_000, 1000, 100 * megabyte, 400
	server := startProcess(b)
	log := server.createLog("clicks", client.LogSettings{Partitions: new(4), MaxBytes: new(api.Size(maxBytes))})
	var peak atomic.Int64
	defer watch(100*time.Millisecond, &peak, server.folderBytes)()
	began := time.Now()
	load{count: messages, bodyBytes: bodyBytes, perBatch: 1000}.publish(b, log.Target)
	note("writing 5 GB", "%v", time.Since(began).Round(time.Second))

	ended := time.Now()
	took := await(b, "the folder has shrunk", func() bool { return server.folderBytes() < folderGoal*megabyte })
	time.Sleep(time.Minute - time.Since(ended))
	note("data folder at its largest", "%.0f MB", float64(peak.Load())/megabyte)
	goal(b, "time until the folder is under 400 MB", took.Seconds(), 60, "s")
	goal(b, "data folder a minute after the last write", float64(server.folderBytes())/megabyte, folderGoal, "MB")

	// A small folder proves nothing unless the newest 100 MB are still in it.
	kept := replay(b, log, func(d *client.Delivery) {
		if numberOf(d) < messages-2*maxBytes/bodyBytes {
			b.Fatalf("message %d is old, and still there", numberOf(d))
		}
	})
	if kept*bodyBytes < 0.99*maxBytes || kept*bodyBytes > maxBytes {
		b.Fatalf("%d messages are left, which is not 100 MB", kept)
	}
}
