package logmode

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/store"
)

// It measures the median time under the write lock, and leaves out the sync.
func BenchmarkAppendBatch(b *testing.B) {
	const records = 1000
	r := startRig(b, b.TempDir())
	defer r.stop()
	r.configure(`{}`)
	p := r.log().partitions[0]
	batch := r.batchOf(slices.Repeat([]core.Message{keyed("k", strings.Repeat("x", 10))}, records)...)
	id := r.beginTransaction()
	var held []time.Duration
	for b.Loop() {
		r.locked(func(tx *store.Tx) {
			began := time.Now()
			p.appendBatch(tx, batch, nil, id)
			held = append(held, time.Since(began))
		})
	}
	slices.Sort(held)
	b.ReportMetric(float64(held[len(held)/2])/records, "ns/record")
}
