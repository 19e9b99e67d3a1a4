package brokermode

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/tandem-mq/tandem/core"
)

// BenchmarkRoutingAmongManyBindings times routing alone, since a sync would hide
// it. Each publish is one message to one binding, picked at random among all.
func BenchmarkRoutingAmongManyBindings(b *testing.B) {
	const publishes, slice = 20_000, 1000
	type side struct {
		*rig
		batches []core.Batch
		spent   time.Duration
	}
	var sides []*side
	for _, bindings := range []int{10, 10_000} {
		s, random := &side{rig: newRig(b)}, rand.New(rand.NewPCG(1, 2))
		s.bindMany(bindings, func(i int) string {
			pattern := fmt.Sprintf([]string{"order.c%05d.*.*", "*.c%05d.#", "#.c%05d.*.paid", "order.c%05d.>"}[i%4], i)
			return fmt.Sprintf(`{"to":{"queue":"q%d"},"pattern":%q}`, i, pattern)
		})
		for range publishes {
			s.batches = append(s.batches, routedBatch(1, func(int) string {
				return fmt.Sprintf("order.c%05d.s%03d.paid", random.IntN(bindings), random.IntN(1000))
			}))
		}
		sides = append(sides, s)
	}
	for b.Loop() {
		for from := 0; from < publishes; from += slice {
			for _, s := range sides {
				start := time.Now()
				for _, batch := range s.batches[from : from+slice] {
					if route, err := s.Route("x", batch); err != nil || len(route.Legs) != 1 {
						b.Fatalf("got %v, %v", route, err)
					}
				}
				s.spent += time.Since(start)
			}
		}
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(sides[0].spent)/float64(b.N*publishes), "ns/among-10")
	b.ReportMetric(float64(sides[1].spent)/float64(b.N*publishes), "ns/among-10000")
	b.ReportMetric(float64(sides[1].spent)/float64(sides[0].spent), "ratio(goal<=2)")
}
