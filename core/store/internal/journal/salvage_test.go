package journal_test

import (
	"slices"
	"testing"

	"github.com/tandem-mq/tandem/core/store/internal/journal"
)

// expectCombed has Comb give nothing that was not written and, unless it has lost the salt, each entry that is whole.
func (r *rig) expectCombed(texts []string, isWhole func(i int) bool) {
	r.t.Helper()
	r.folder = journal.NewFolder(r.disk, "/journal")
	combed := r.folder.Salvage(1, int64(len(r.segment(1))))
	for _, e := range combed.Entries {
		text := texts[e.At.Index-1]
		if string(e.Changes) != text || slices.ContainsFunc(e.Batches, func(b journal.Batch) bool { return string(b.Data) != text }) {
			r.t.Fatalf("entry %d was combed as %q", e.At.Index, e.Changes)
		}
	}
	for i := range texts {
		found := slices.ContainsFunc(combed.Entries, func(e journal.SalvagedEntry) bool { return int(e.At.Index) == i+1 && len(e.Batches) == 1 })
		if isWhole(i) && !found && (combed.FirstIndex != 0 || isWhole(0)) {
			r.t.Fatalf("entry %d is whole and was not found", i+1)
		}
	}
}

func TestAFlippedBitCostsCombOneEntryAtMost(t *testing.T) {
	r := newRig(t)
	texts := []string{"first", "second", "third"}
	var starts, ends []int
	for _, text := range texts {
		from, to := r.add(text)
		starts, ends = append(starts, from), append(ends, to)
	}
	for at := range ends[2] {
		r.with(1, flipped(r.segment(1), at)).expectCombed(texts, func(i int) bool { return at < starts[i] || at >= ends[i] })
	}
}
