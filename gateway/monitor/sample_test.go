package monitor

import (
	"slices"
	"testing"

	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
)

func TestAHistoryNeedsReadingsOnlyOfWhatHasChanged(t *testing.T) {
	k := &kindHistory{byID: map[store.ResourceID]*series{}}
	sample := func(step int32, readings ...reading) { k.record(readings, step, step, 1) }
	sample(0, reading{id: 1}, reading{id: 2, Counts: api.Counts{Backlog: 100}})
	sample(1, reading{id: 1, Counts: api.Counts{Backlog: 5}, flow: api.Flow{In: 5}})
	sample(2)
	sample(3, reading{id: 2, deleted: true})
	for _, c := range []struct {
		of          *series
		in, backlog []float32
	}{
		{k.byID[1], []float32{0, 5, 0, 0}, []float32{0, 5, 5, 5}},
		{&k.sum, []float32{0, 5, 0, 0}, []float32{100, 105, 105, 5}},
	} {
		rows := make([]values, 4)
		c.of.addTo(rows, 3)
		if !slices.Equal(columnOf(rows, columnIn), c.in) || !slices.Equal(columnOf(rows, columnBacklog), c.backlog) {
			t.Errorf("got %v, want rates %v and backlogs %v", rows, c.in, c.backlog)
		}
	}
	sample(2 + historySteps)
	if _, _, pending := k.revisits.First(); pending || k.points != 1 {
		t.Errorf("a quiet resource keeps %d points; a revisit is pending: %t", k.points, pending)
	}
}
