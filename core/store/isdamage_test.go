package store

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/store/internal/salvage"
	"github.com/tandem-mq/tandem/core/store/internal/schema"
)

func TestAFailedWriterBlamesTheFilesOnlyForMarkedDamage(t *testing.T) {
	for name, test := range map[string]struct {
		change  func(*Tx)
		damaged bool
	}{
		"a panic":          {change: func(*Tx) { panic("a bug") }},
		"an unknown error": {change: func(tx *Tx) { tx.Must(errors.New("this is damaged, or so it says")) }},
		"a value too long": {change: func(tx *Tx) { tx.Put(plainKey(1), make([]byte, core.ValueBytes+1)) }},
		"a miscount":       {change: func(tx *Tx) { tx.Release(7) }},
		"an engine's find": {change: func(tx *Tx) { tx.Must(Damagef("a record is damaged")) }, damaged: true},
		"a bad location": {change: func(tx *Tx) {
			tx.Put(schema.BatchKey(7), []byte{0xff})
			tx.Holds(7)
		}, damaged: true},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			refusal := r.Do(func(tx *Tx) error {
				test.change(tx)
				return nil
			})
			if refusal == nil {
				t.Fatal("the store has not failed")
			}
			if err := r.Close(); err == nil || IsDamage(err) != test.damaged {
				t.Errorf("damage is %v for: %v", IsDamage(err), err)
			}
		})
	}
}

func TestAFailedSyncIsNoDamage(t *testing.T) {
	r := newRig(t)
	r.disk.FailSync(1)
	r.expectKind(r.stage(put(1, "one")).Wait(), core.OutcomeUnknown)
	if err := r.Close(); err == nil || IsDamage(err) {
		t.Errorf("closing gave %v", err)
	}
}

func TestAFollowerThatLacksABatchOfTheLeaderIsDamaged(t *testing.T) {
	r := newRig(t, func(o *Options) { o.Member = true })
	ticket, err := r.Apply((&effects{refs: []reference{{id: 7, delta: -1}}}).encode(nil), Applied{Cluster: 1, Seq: 1})
	r.must(err)
	r.expectKind(ticket.Wait(), core.OutcomeUnknown)
	if err := r.Close(); !IsDamage(err) {
		t.Errorf("closing gave %v", err)
	}
}

// unreadable is a disk whose files cannot be opened while it has a fault.
type unreadable struct {
	FS
	fault error
}

func (d *unreadable) Open(path string, create bool) (File, error) {
	if d.fault != nil {
		return nil, d.fault
	}
	return d.FS.Open(path, create)
}

func TestAFailedReadIsDamageOnlyIfTheBytesAreLost(t *testing.T) {
	disk := &unreadable{}
	noted := false
	r := newRig(t, func(o *Options) { disk.FS, o.FS, o.OnDamage = o.FS, disk, func() { noted = true } })
	r.do(publish(1, "one"))
	snapshot := r.Snapshot()
	defer snapshot.Close()
	for fault, damaged := range map[error]bool{
		&fs.PathError{Op: "open", Err: syscall.EMFILE}: false,
		&fs.PathError{Op: "read", Err: syscall.ENOMEM}: false,
		errors.New("something new"):                    false,
		&fs.PathError{Op: "open", Err: syscall.ENOENT}: true,
		&fs.PathError{Op: "read", Err: syscall.EIO}:    true,
	} {
		disk.fault = fault
		noted = false
		if _, err := snapshot.Batch(1); err == nil || noted != damaged || errors.Is(err, core.Damaged) != damaged {
			t.Errorf("%v: noted is %v, and the read gave %v", fault, noted, err)
		}
	}
	disk.fault = nil
	r.expect(bodyTable, map[int]string{1: "one"})
}

// closedMember returns the folder of a store that has joined a cluster and holds a message.
func closedMember(t *testing.T) Options {
	r := newRig(t, smallSegments, func(o *Options) { o.Member, o.FS = true, Disk{} })
	r.must(r.Join(Applied{Cluster: 1, Seq: 1}))
	r.do(publish(1, "one"))
	r.must(r.Close())
	return r.options
}

func TestAMemberThatDamageKeepsFromOpeningIsReplaceable(t *testing.T) {
	rewrite := func(change func([]byte) []byte) func(string) error {
		return func(path string) error {
			data, err := os.ReadFile(path)
			if err != nil {
				return err
			}
			return os.WriteFile(path, change(data), 0o600)
		}
	}
	flip := func(at int) func(string) error {
		return rewrite(func(data []byte) []byte {
			data[(at+len(data))%len(data)] ^= 0x10
			return data
		})
	}
	cut := rewrite(func(data []byte) []byte { return data[:10] })
	// To Badger this is one more record, of four bytes.
	extend := rewrite(func(data []byte) []byte { return append(data, "\x00\x00\x00\x04junkjunk"...) })
	for name, harm := range map[string]func(string) error{
		"state/*.sst, a block":       flip(10),
		"state/*.sst, the index":     flip(-30),
		"state/*.sst, cut":           cut,
		"state/*.sst, gone":          os.Remove,
		"state/MANIFEST, the start":  flip(0),
		"state/MANIFEST, the end":    flip(-1),
		"state/MANIFEST, gone":       os.Remove,
		"state/KEYREGISTRY, the end": flip(-1),
		"state/KEYREGISTRY, cut":     cut,
		"state/KEYREGISTRY, longer":  extend,
		"state/*.vlog, the start":    flip(0),
		"journal/*.seg, the start":   flip(0),
		"journal/*.seg, cut":         cut,
		"journal/*.seg, gone":        os.Remove,
	} {
		t.Run(name, func(t *testing.T) {
			options := closedMember(t)
			pattern, _, _ := strings.Cut(name, ",")
			files, _ := filepath.Glob(filepath.Join(options.Dir, schema.ShardDir, pattern))
			if err := harm(files[0]); err != nil {
				t.Fatal(err)
			}
			if _, err := Open(options); !errors.Is(err, ErrReplaceable) {
				t.Errorf("Open gives %v", err)
			}
		})
	}
}

func TestAMemberThatAnUnknownFaultKeepsFromOpeningIsNotReplaceable(t *testing.T) {
	options := closedMember(t)
	options.FS = &unreadable{FS: Disk{}, fault: errors.New("something new")}
	if _, err := Open(options); err == nil || errors.Is(err, ErrReplaceable) {
		t.Errorf("Open gives %v", err)
	}
}

func TestAHomeDeletesNothingAfterAFailedStep(t *testing.T) {
	enter := func(h *Home) error {
		_, err := EnterHome(h.root, "another")
		return err
	}
	receive := func(h *Home) error {
		_, err := h.Receive(t.Context(), bytes.NewReader(make([]byte, 2*appliedBytes)))
		return err
	}
	replace := func(h *Home) error {
		// No file can take the name of a folder.
		format := filepath.Join(h.root, schema.FormatFile)
		if err := errors.Join(os.Remove(format), os.Mkdir(format, 0o700)); err != nil {
			t.Fatal(err)
		}
		return h.Replace(true)
	}
	for name, test := range map[string]struct {
		act  func(*Home) error
		kept string
	}{
		"entering under another name": {enter, "cluster/incoming"},
		"receiving what is no store":  {receive, "cluster/incoming"},
		"replacing without a format":  {replace, "cluster/set-aside"},
		"setting no store aside":      {(*Home).SetAside, "cluster/set-aside"},
		"taking no store back":        {(*Home).TakeBack, "shard-0"},
		"discarding no store":         {(*Home).Discard, "cluster/incoming"},
	} {
		t.Run(name, func(t *testing.T) {
			h, err := EnterHome(t.TempDir(), "one")
			if err != nil {
				t.Fatal(err)
			}
			kept := filepath.Join(h.root, test.kept, "precious")
			if err := errors.Join(h.Close(), os.RemoveAll(h.shard()), os.MkdirAll(kept, 0o700)); err != nil {
				t.Fatal(err)
			}
			if test.act(h) == nil {
				t.Error("it has not failed")
			}
			if _, err := os.Stat(kept); err != nil {
				t.Error(err)
			}
		})
	}
}

func TestEveryFlippedByteOfATableIsFoundBeforeBadgerMeetsIt(t *testing.T) {
	dir := filepath.Join(closedMember(t).Dir, schema.ShardDir, schema.StateDir)
	tables, _ := filepath.Glob(filepath.Join(dir, "*.sst"))
	sound, err := os.ReadFile(tables[0])
	err = errors.Join(err, salvage.CheckTables(dir))
	if err != nil {
		t.Fatal(err)
	}
	for at := range sound {
		flipped := bytes.Clone(sound)
		flipped[at] ^= 0x01
		if err := os.WriteFile(tables[0], flipped, 0o600); err != nil {
			t.Fatal(err)
		}
		if err := salvage.CheckTables(dir); !IsDamage(err) {
			t.Errorf("with byte %d of %d flipped: %v", at, len(sound), err)
		}
	}
}
