package journal_test

import (
	"strings"
	"testing"

	"github.com/tandem-mq/tandem/core/store/internal/journal"
)

func TestASegmentLongerThanOneReadIsScannedWhole(t *testing.T) {
	r := newRig(t)
	var texts []string
	var starts []int
	for i, kib := range []int{300, 300, 1500, 1, 700, 1} {
		texts = append(texts, strings.Repeat(string(rune('a'+i)), kib<<10))
		from, _ := r.add(texts[i])
		starts = append(starts, from)
	}
	r.with(1, r.segment(1)).expect(texts...)
	// The entry that proves this to be damage lies several reads further on.
	r.with(1, flipped(r.segment(1), starts[2]+100)).expectDamage(journal.Start(), 1, starts[2])
}
