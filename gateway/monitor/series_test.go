package monitor

import (
	"math"
	"testing"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/store"
)

func TestManyBusySeriesStayWithinTheBoundAndKeepTheirTotals(t *testing.T) {
	const resources, steps = 5000, 60
	k := kindHistory{byID: map[store.ResourceID]*series{}}
	readings := make([]reading, resources)
	for step := range int32(steps) {
		for i := range readings {
			readings[i].id = store.ResourceID(i)
			readings[i].flow.In += int64(step % 7)
		}
		k.record(readings, step, step, 1)
		if k.points > core.HistoryPoints+2*resources {
			t.Fatalf("step %d keeps %d points", step, k.points)
		}
	}
	rows := make([]values, steps)
	total := 0.0
	k.byID[0].addTo(rows, steps-1)
	for _, row := range rows {
		total += float64(row[columnIn])
	}
	if want := float64(readings[0].flow.In); math.Abs(total-want) > 0.01 || rows[steps-1][columnIn] != (steps-1)%7 {
		t.Errorf("the rates add up to %v of %v messages, and end with %v", total, want, rows[steps-1][columnIn])
	}
	for i := range readings {
		readings[i].deleted = i > 0
	}
	k.record(readings, steps, steps, 1)
	if len(k.byID) != 1 {
		t.Errorf("%d series outlive their resources", len(k.byID)-1)
	}
}
