package scale

import (
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tandem-mq/tandem/client"
	"github.com/tandem-mq/tandem/core/api"
)

// The log keeps 100 MB of the 3 GB that pass, so all other growth is the replicated stream's.
func BenchmarkClusterDiskWithANodeDown(b *testing.B) {
	const thirds, messages, bodyBytes, maxBytes, streamGoal = 3, 1_000_000, 1000, 100 * megabyte, 500
	nodes := startCluster(b)
	leader := nodes.settle()
	log := leader.createLog("clicks", client.LogSettings{MaxBytes: new(api.Size(maxBytes))})
	absent := nodes.but(leader)[0]
	absent.kill()

	began := time.Now()
	for third := range thirds {
		var peak atomic.Int64
		stop := watch(100*time.Millisecond, &peak, func() (most int64) {
			for _, node := range nodes.but(absent) {
				most = max(most, bytesUnder(filepath.Join(node.data, "cluster")))
			}
			return most
		})
		load{first: third * messages, count: messages, bodyBytes: bodyBytes, perBatch: 1000}.publish(b, log.Target)
		stop()
		goal(b, "cluster folder at its largest, over the next GB",
			float64(leader.measured("folder", peak.Load()))/megabyte, streamGoal, "MB")
	}
	note("writing 3 GB", "%v", time.Since(began).Round(time.Second))
	note("the leader's peak memory", "%.0f MB", float64(leader.peakMemory())/megabyte)

	began = time.Now()
	absent.start()
	nodes.settle()
	note("time until the absent node is ready", "%.1f s", time.Since(began).Seconds())

	// It has all that the log keeps if it can lead. Each leader that stops hands over to one of the other two.
	for turns := 0; nodes.settle() != absent; turns++ {
		if turns == 30 {
			b.Fatal("the restored node never leads")
		}
		nodes.settle().restart()
	}
	next := thirds*messages - int(describe(b, absent.Log("clicks")).Stats.Messages)
	kept := replay(b, absent.Log("clicks"), func(d *client.Delivery) {
		next++
		if numberOf(d) != next-1 {
			b.Fatalf("message %d is where %d was due", numberOf(d), next-1)
		}
	})
	if kept*bodyBytes < 0.9*maxBytes {
		b.Fatalf("%d messages are left, which is not 100 MB", kept)
	}
}
