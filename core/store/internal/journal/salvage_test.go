package journal_test

import (
	"slices"
	"testing"

	"github.com/tandem-mq/tandem/core/store/internal/journal"
)

// expectSalvaged checks that Salvage returns nothing that was not written. Unless the salt is lost, it must also return
// each entry that is whole.
func (r *rig) expectSalvaged(texts []string, isWhole func(i int) bool) {
	r.t.Helper()
	r.folder = journal.NewFolder(r.disk, "/journal")
	salvaged := r.folder.Salvage(1, int64(len(r.segment(1))))
	for _, e := range salvaged.Entries {
		text := texts[e.At.Index-1]
		differs := func(b journal.Batch) bool { return string(b.Data) != text }
		if string(e.Changes) != text || slices.ContainsFunc(e.Batches, differs) {
			r.t.Fatalf("entry %d was salvaged as %q", e.At.Index, e.Changes)
		}
	}
	for i := range texts {
		found := slices.ContainsFunc(salvaged.Entries, func(e journal.SalvagedEntry) bool {
			return int(e.At.Index) == i+1 && len(e.Batches) == 1
		})
		if isWhole(i) && !found && (salvaged.FirstIndex != 0 || isWhole(0)) {
			r.t.Fatalf("entry %d is whole and was not found", i+1)
		}
	}
}

func TestAFlippedBitCostsASalvageOneEntryAtMost(t *testing.T) {
	r := newRig(t)
	texts := []string{"first", "second", "third"}
	var starts, ends []int
	for _, text := range texts {
		from, to := r.add(text)
		starts = append(starts, from)
		ends = append(ends, to)
	}
	for at := range ends[2] {
		damaged := r.with(1, flipped(r.segment(1), at))
		damaged.expectSalvaged(texts, func(i int) bool { return at < starts[i] || at >= ends[i] })
	}
}
