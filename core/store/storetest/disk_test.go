package storetest

import (
	"bytes"
	"errors"
	"testing"

	"github.com/tandem-mq/tandem/core/store/internal/journal"
)

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func write(f journal.File, text string, offset int64) error {
	_, err := f.WriteAt([]byte(text), offset)
	return err
}

// create makes a file that holds synced text.
func create(t *testing.T, d *Disk, path, text string) journal.File {
	t.Helper()
	f, err := d.Open(path, true)
	must(t, err)
	must(t, write(f, text, 0), f.Sync())
	return f
}

func TestPowerCutKeepsOnlyWhatWasSynced(t *testing.T) {
	d := NewDisk()
	f := create(t, d, "/j/kept", "synced")
	create(t, d, "/j/removed", "back")
	must(t, d.SyncDir("/j"), d.Remove("/j/removed"), write(f, "UNSYNCED", 2))
	create(t, d, "/j/unnamed", "gone")
	d.CutPower()
	d.RestorePower()
	files := d.Files()
	if len(files) != 2 || string(files["/j/kept"]) != "synced" || string(files["/j/removed"]) != "back" {
		t.Errorf("files are %q", files)
	}
	if err := f.Sync(); !errors.Is(err, ErrPowerCut) {
		t.Errorf("a file from before the cut gives %v", err)
	}
}

func TestUnevenCutLeavesHoles(t *testing.T) {
	const sectors = 64
	d := NewDisk()
	f := create(t, d, "/j/a", string(make([]byte, sectors*SectorBytes)))
	must(t, d.SyncDir("/j"), write(f, string(bytes.Repeat([]byte{1}, sectors*SectorBytes)), 0))
	d.CutPowerUnevenly(1)
	kept := bytes.Count(d.Files()["/j/a"], []byte{1})
	if kept == 0 || kept == sectors*SectorBytes || kept%SectorBytes != 0 {
		t.Errorf("%d bytes were kept, want some whole sectors", kept)
	}
}

func TestFailedSyncIsNotMadeUpFor(t *testing.T) {
	d := NewDisk()
	f := create(t, d, "/j/a", "old")
	must(t, d.SyncDir("/j"), write(f, "new", 0))
	d.FailSync(1)
	if err := f.Sync(); !errors.Is(err, ErrInjected) {
		t.Fatalf("sync gives %v", err)
	}
	must(t, f.Sync())
	before := string(d.Files()["/j/a"])
	d.CutPower()
	if after := string(d.Files()["/j/a"]); before != "new" || after != "old" {
		t.Errorf("the file holds %q, and %q after a cut", before, after)
	}
}

func TestNthWriteIsShort(t *testing.T) {
	d := NewDisk()
	f := create(t, d, "/j/a", "")
	d.FailWrite(2, 1)
	must(t, write(f, "ab", 0))
	if err := write(f, "cd", 2); !errors.Is(err, ErrInjected) || string(d.Files()["/j/a"]) != "abc" {
		t.Errorf("the write gives %v and leaves %q", err, d.Files())
	}
}
