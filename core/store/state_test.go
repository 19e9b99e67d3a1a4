package store

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/store/internal/kv"
)

func TestOlderBadgerCatchesUpFromTheJournal(t *testing.T) {
	r := newRig(t)
	r.do(func(tx *Tx) {
		put(1, "deleted later")(tx)
		publish(1, "released later")(tx)
	})
	r.must(r.Close())
	older := r.saveState(t)
	r.open()
	r.do(func(tx *Tx) {
		tx.Delete(plainKey(1))
		release(1)(tx)
	})
	r.do(func(tx *Tx) {
		put(2, "")(tx)
		publish(2, "kept")(tx)
	})
	for _, setBack := range []func(){older, func() { r.must(os.RemoveAll(r.stateDir())) }} {
		r.must(r.Close())
		setBack()
		r.open()
		r.expect(plainTable, map[int]string{2: ""})
		r.expect(bodyTable, map[int]string{2: "kept"})
	}
}

func TestOlderBadgerIsRefusedOnceItsPartOfTheJournalIsGone(t *testing.T) {
	r := newRig(t, smallSegments)
	r.do(publish(1, strings.Repeat("x", 16<<10)))
	r.must(r.Close())
	older := r.saveState(t)
	r.open()
	r.do(release(1))
	r.must(r.Reclaim(), r.Close())
	older()
	r.expectRefusal("000000000001.seg is missing")
	r.must(os.RemoveAll(r.stateDir()))
	r.expectRefusal("000000000001.seg is missing")
}

func TestBadgerThatDropsTheEndOfItsLogCatchesUp(t *testing.T) {
	r := newRig(t)
	want := map[int]string{1: "first", 2: "to be damaged", 3: "last"}
	for n := 1; n <= 3; n++ {
		r.do(put(n, want[n]))
		r.must(r.Checkpoint())
	}
	path := filepath.Join(r.stateDir(), "00001.mem")
	log, err := os.ReadFile(path)
	r.must(err, r.Close(), os.RemoveAll(r.stateDir()), os.Mkdir(r.stateDir(), 0o700))
	r.must(os.WriteFile(path, bytes.Replace(log[:4096], []byte("damaged"), []byte("damagee"), 1), 0o600))
	r.editState(func(s *kv.State) {
		if s.Saved.Position.Index != 2 {
			t.Errorf("Badger came back at entry %d, want 2", s.Saved.Position.Index)
		}
	})
	r.open()
	r.expect(plainTable, want)
}

func TestBadgerThatLosesACheckpointButNotTheNextCatchesUp(t *testing.T) {
	r := newRig(t)
	r.do(put(1, "deleted in the lost checkpoint"))
	r.must(r.Checkpoint())
	r.do(func(tx *Tx) { tx.Delete(plainKey(1)) })
	r.do(put(2, "in the next"))
	r.kill()
	r.editState(func(s *kv.State) {
		next := kv.NewOverlay()
		next.Set(plainKey(2), kv.Change{Value: []byte("in the next")})
		s.Markers[0]++ // the lost checkpoint's
		r.must(s.Save(next, r.synced))
	})
	r.open()
	r.expect(plainTable, map[int]string{2: "in the next"})
}

// cutCheckpoint stores one entry that is larger than a Badger transaction, and gets only part of it into Badger.
func (r *rig) cutCheckpoint() (want map[int]string) {
	want = map[int]string{}
	r.do(put(0, "deleted"))
	r.must(r.Checkpoint())
	r.do(func(tx *Tx) {
		tx.Delete(plainKey(0))
		for n := 1; n <= 12; n++ {
			want[n] = strings.Repeat(fmt.Sprint(n%10), 256<<10)
			put(n, want[n])(tx)
		}
	})
	r.kill()
	r.editState(func(s *kv.State) {
		r.staged.Top.Set("!badger!", kv.Change{}) // sorts last, and Badger refuses it
		err := s.Save(r.staged.Top, r.synced)
		inBadger := &Snapshot{view: s.NewView()}
		defer inBadger.view.Base.Discard()
		if got, _ := contents(inBadger, plainTable); err == nil || got[1] == "" || len(got) == len(want) {
			r.t.Fatalf("the checkpoint was not cut between transactions: %d keys, error %v", len(got), err)
		}
	})
	return want
}

func TestCheckpointCutBetweenTransactionsIsReplayed(t *testing.T) {
	r := newRig(t)
	want := r.cutCheckpoint()
	r.open()
	r.expect(plainTable, want)
}

func TestEntryThatACutCheckpointHoldsIsNotTakenForTorn(t *testing.T) {
	r := newRig(t)
	r.cutCheckpoint()
	r.flip(r.end() - 1)
	r.expectRefusal("entry 2 is missing or fails its checksum")
}

func TestEntryWithMoreKeysThanABadgerTransaction(t *testing.T) {
	r := newRig(t)
	want := map[int]string{}
	r.do(func(tx *Tx) {
		for n := range int(r.state.DB.MaxBatchCount()) + 100 {
			want[n] = fmt.Sprint(n)
			put(n, want[n])(tx)
		}
	})
	r.restart()
	if r.overlayBytes != 0 {
		t.Error("the entry was replayed, so the checkpoint did not finish")
	}
	r.expect(plainTable, want)
}

func TestReplayOfMoreThanAnOverlayCheckpointsOnTheWay(t *testing.T) {
	r := newRig(t)
	r.must(r.Close())
	empty := r.saveState(t)
	r.open()
	want := map[int]string{}
	value := strings.Repeat("v", core.ValueBytes)
	for n := range core.OverlayBytes/core.ValueBytes + 2 {
		want[n] = value
		r.do(put(n, value))
	}
	r.kill()
	empty()
	r.open()
	r.do(func(*Tx) {
		if kept := r.staged.Top.Len() + r.staged.Frozen.Len(); kept > 2 {
			t.Errorf("%d values are in memory, want at most 2", kept)
		}
	})
	r.expect(plainTable, want)
}

func TestEmptyBadgerFilesDoNotStopOpen(t *testing.T) {
	r := newRig(t)
	r.do(put(1, "kept"))
	r.must(r.Close())
	names := []string{"00007.mem", "00008.mem", "00009.mem", "000007.vlog", "000008.vlog", "000009.sst", "DISCARD"}
	for _, name := range names {
		r.must(os.WriteFile(filepath.Join(r.stateDir(), name), nil, 0o600))
	}
	r.open()
	r.expect(plainTable, map[int]string{1: "kept"})
}
