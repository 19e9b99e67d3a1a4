package store

import (
	"runtime"
	"testing"
)

func TestAHolderThatMovesJustAsAScanBeginsIsFound(t *testing.T) {
	const batches, from, to = 4 * zoneHolders, 3 * zoneHolders, 3
	r := newRepackRig(t, 16<<10)
	r.do(func(tx *Tx) {
		for n := range batches {
			holdStretch(tx, n, addNumbered(tx, 2, 100), 0, 2)
		}
	})
	r.must(r.Repack())
	id, _ := r.held(from)

	// The scan's transaction clears the zone's recent range, and then waits for the entry that the move joins.
	hold, _ := r.holdSync(t, put(1, "held"))
	r.stage(func(tx *Tx) { tx.Put(bodyKey(0), tx.Get(bodyKey(0))) })
	var marked markedBatches
	done := make(chan error)
	go func() {
		var err error
		round := repackRound{store: r.Store, holders: []Holders{&r.holders}}
		marked, err = round.mark(&candidateList{ids: []BatchID{id}})
		done <- err
	}()
	for begun := false; !begun; runtime.Gosched() {
		r.stage(func(*Tx) { begun = r.zones[r.zones.find(bodyKey(0))].recent.isEmpty() })
	}
	r.stage(func(tx *Tx) {
		release(from)(tx)
		release(to)(tx)
		holdStretch(tx, to, id, 1, 1)
	})
	hold.Release()
	r.must(<-done)
	if len(marked) != 1 || !marked[0].hasDeadRecords() {
		t.Fatal("the batch is passed over, though half of it is dead")
	}
}
