package brokermode

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/store"
)

func TestABoundedSetCoversAllThatWasAdded(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var bounded, exact store.Spans
		hasOverflowed := false
		for i, drawn := range rapid.SliceOfN(rapid.Int64Range(0, 999), 60, 120).Draw(t, "seqs") {
			first := 1 + drawn*37%1000 // rapid favours small numbers
			last := first + int64(i%4)
			addBounded(&bounded, first, last)
			exact.Add(first, last)
			exact = exact.Tidy()
			hasOverflowed = hasOverflowed || len(exact) > core.PendingRanges

			isTidy := slices.Equal(bounded, slices.Clone(bounded).Tidy())
			if !isTidy || len(bounded) > core.PendingRanges || exact.Without(bounded) != nil {
				t.Fatalf("%v is not a bounded cover of %v", bounded, exact)
			}
			if !hasOverflowed && !slices.Equal(bounded, exact) {
				t.Fatalf("got %v, want %v", bounded, exact)
			}
		}
	})
}
