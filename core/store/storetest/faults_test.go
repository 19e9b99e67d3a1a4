package storetest

import (
	"strings"
	"testing"

	"github.com/tandem-mq/tandem/core/store/internal/journal"
)

func TestOnlyFaultsThatStrikeAreCounted(t *testing.T) {
	d := NewDisk()
	f := create(t, d, "/j/a", "synced")
	must(t, d.SyncDir("/j"))
	d.FailWrite(2, 0)
	d.FailSync(1)
	must(t, write(f, "x", 0))
	if f.Sync() == nil {
		t.Error("the sync did not fail")
	}
	d.Disarm()
	must(t, write(f, "y", 0))
	cuts := 0
	d.OnPowerCut(func() { cuts++ })
	d.CutPower()
	d.RestorePower()

	f = create(t, d, "/j/b", strings.Repeat("old.", 16*SectorBytes))
	must(t, d.SyncDir("/j"), write(f, strings.Repeat("new.", 16*SectorBytes), 0))
	d.CutPowerUnevenly(1)
	if got, want := d.Struck(), (Strikes{FailedSyncs: 1, PowerCuts: 1, TornWrites: 1}); got != want || cuts != 2 {
		t.Errorf("got %+v and %d calls at a cut, want %+v and 2", got, cuts, want)
	}
}

func TestAFullDiskTakesOnlyWhatNeedsNoSpace(t *testing.T) {
	d := NewDisk()
	f := create(t, d, "/j/a", "synced")
	d.FillAt(1)
	must(t, write(f, "S", 0))
	err := write(f, "ED and more", 4)
	_, free, _ := d.Space("/j")
	text := string(d.Files()["/j/a"])
	if !journal.IsFull(err) || free != 0 || text != "SyncED" || d.Struck().FullWrites != 1 {
		t.Errorf("got %v, %d bytes free, %q and %+v", err, free, text, d.Struck())
	}
	d.Disarm()
	must(t, write(f, "ED and more", 4))
}
