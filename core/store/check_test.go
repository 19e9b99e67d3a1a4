package store

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestACheckOffersABatchThatHasLostOneOfItsHolders(t *testing.T) {
	r := newRig(t, smallSegments, func(o *Options) { o.FS = Disk{} })
	r.do(publish(0, strings.Repeat("x", 20<<10)))
	var shared BatchID
	r.do(func(tx *Tx) {
		shared = new(Packer).Add(tx, record("shared"), 0).Batch
		hold(tx, 1, shared)
		hold(tx, 2, shared)
		publish(3, "whole")(tx)
	})
	// The count stays at two, as when damage takes the key.
	r.do(func(tx *Tx) { tx.Delete(bodyKey(2)) })
	// Without its first segment, the journal cannot make up for Badger.
	r.must(r.Close(), os.Remove(r.segments.Path(1)), os.Remove(filepath.Join(r.stateDir(), "MANIFEST")))

	v, err := Examine(t.Context(), r.options.Dir, nil)
	r.must(err)
	defer func() { r.must(v.Close()) }()
	if got := v.Unplaced(); len(got) != 1 || got[0].ID != shared {
		t.Errorf("unplaced are %+v, want batch %d alone; unknown is %q", got, shared, v.Unknown)
	}
}
