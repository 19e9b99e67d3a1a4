package scale

import (
	"fmt"
	"testing"
	"time"

	"github.com/tandem-mq/tandem/client"
)

const distinctKeys = 5_000_000

func BenchmarkLogCompaction(b *testing.B) {
	b.Run("live", func(b *testing.B) { compactKeys(b, true) })
	b.Run("backfill", func(b *testing.B) { compactKeys(b, false) })
}

// scatteredKey visits every key once in each round of distinctKeys messages, in
// another order each round, so that old values die all over the log at once.
func scatteredKey(n int) int {
	// Both steps are coprime to distinctKeys.
	return n * [...]int{1_234_567, 3_090_169}[n/distinctKeys] % distinctKeys
}

// compactKeys writes every key twice, and turns compaction on before or after that.
func compactKeys(b *testing.B, fromTheStart bool) {
	server := startProcess(b)
	log := server.createLog("accounts", client.LogSettings{Compact: &fromTheStart})
	began := time.Now()
	load{count: 2 * distinctKeys, bodyBytes: 100, perBatch: 1000, shape: func(n int, message *client.Message) {
		message.Key = fmt.Appendf(message.Key[:0], "account-%08d", scatteredKey(n))
	}}.publish(b, log.Target)
	note("writing 5 million keys twice", "%v", time.Since(began).Round(time.Second))
	_, err := log.Patch(b.Context(), client.LogSettings{Compact: new(true)})
	must(b, err)
	took := await(b, "each key has one message", func() bool { return describe(b, log).Stats.Messages <= distinctKeys })
	note("compaction ended after the last write", "%v", took.Round(time.Second))

	left := replay(b, log, func(d *client.Delivery) {
		if d.Offset < distinctKeys || numberOf(d) != int(d.Offset) {
			b.Fatalf("offset %d holds message %d after compaction", d.Offset, numberOf(d))
		}
	})
	if left != distinctKeys {
		b.Fatalf("%d messages are left of %d keys", left, distinctKeys)
	}
	goal(b, "memory to write and compact 5 million keys", float64(server.peakMemory())/megabyte, memoryGoal, "MB")
}
