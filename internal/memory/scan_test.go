package memory

import (
	"testing"

	"github.com/tandem-mq/tandem/core"
)

func TestAScanCoversTheLargestRecordThatAnyLogTakes(t *testing.T) {
	limits := core.DefaultLimits()
	b := New(DefaultBytes, int64(limits.InFlightBytes))
	for _, step := range []struct{ expected, want int }{{0, 4 << 20}, {8 << 20, 8 << 20}, {5 << 20, 8 << 20}} {
		b.ExpectRecords(step.expected)
		scan := b.Reservation(Messages, nil).BeginScan(&limits)
		if scan.Bytes() != step.want+core.BatchBytes {
			t.Errorf("%d bytes are reserved after records of %d", scan.Bytes(), step.expected)
		}
		scan.Release()
	}
}
