package store

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/store/internal/backup"
	"github.com/tandem-mq/tandem/core/store/internal/kv"
	"github.com/tandem-mq/tandem/core/store/internal/schema"
)

func (r *rig) backup() []byte {
	r.t.Helper()
	var out bytes.Buffer
	_, err := r.Backup(context.Background(), &out)
	r.must(err)
	return out.Bytes()
}

// smallBackup has keys, a shared batch and a compressed one.
func smallBackup(t testing.TB) []byte {
	r := startRig(t, t.TempDir())
	defer r.kill()
	r.do(put(1, "value"))
	r.do(publish(1, "plain"))
	r.do(func(tx *Tx) {
		id := tx.Add(r.Pack(record(strings.Repeat("packed", 50)).Data, 1, true))
		hold(tx, 2, id)
		hold(tx, 3, id)
	})
	return r.backup()
}

func verify(data []byte) error {
	reader, err := ReadBackup(bytes.NewReader(data))
	if err != nil {
		return err
	}
	return reader.Verify()
}

func restore(data []byte, dir string) error {
	reader, err := ReadBackup(bytes.NewReader(data))
	if err != nil {
		return err
	}
	return reader.Restore(context.Background(), dir, nil)
}

func TestARestoredStoreHasWhatWasLiveAndGoesOn(t *testing.T) {
	r := newRig(t, smallSegments)
	bodies := map[int]string{}
	values := map[int]string{}
	for n := range 40 {
		bodies[n] = strings.Repeat(string(rune('a'+n)), 2000)
		values[n] = strings.Repeat("v", n*1000)
		r.do(publish(n, bodies[n]))
		r.do(put(n, values[n]))
	}
	r.must(r.Checkpoint())
	// The sweeper is kept waiting, so the backup has a marker and the keys that it covers.
	r.reclaimMu.Lock()
	r.do(func(tx *Tx) { tx.Drop(bodyKey(0), bodyKey(10)) })
	data := r.backup()
	r.reclaimMu.Unlock()
	for n := range 10 {
		delete(bodies, n)
	}
	dir := filepath.Join(t.TempDir(), "new", "data")
	r.must(restore(data, dir))

	restored := startRig(t, dir, func(o *Options) { o.FS = Disk{} })
	defer restored.kill()
	bodies[99] = "later"
	restored.do(publish(99, "later"))
	restored.must(restored.Reclaim())
	restored.expect(bodyTable, bodies)
	restored.expect(plainTable, values)
	if err := restore(data, dir); !errors.Is(err, core.Conflict) {
		t.Errorf("a restore over a data folder gives %v", err)
	}
}

func TestNoChangeToABackupGoesUnnoticed(t *testing.T) {
	data := smallBackup(t)
	if err := verify(data); err != nil {
		t.Fatal(err)
	}
	for at := range data {
		flipped := bytes.Clone(data)
		flipped[at] ^= 1 << (at % 8)
		if verify(flipped) == nil || verify(data[:at]) == nil {
			t.Fatalf("a flip or a cut at byte %d passes", at)
		}
	}
	var newer bytes.Buffer
	_, _ = backup.NewWriter(&newer, NewestFormat+1)
	parent := t.TempDir()
	for words, bad := range map[string][]byte{
		"cut off":             data[:len(data)-1],
		"more bytes follow":   append(bytes.Clone(data), 0),
		"newer Tandem":        newer.Bytes(),
		"not a Tandem backup": []byte("hello"),
	} {
		for _, dir := range []string{parent, filepath.Join(parent, "a", "b")} {
			err := restore(bad, dir)
			if left, _ := os.ReadDir(parent); err == nil || !strings.Contains(err.Error(), words) || len(left) > 0 {
				t.Fatalf("got %v and left %v, want %q and nothing", err, left, words)
			}
		}
	}
}

// stallBackup returns once a backup waits for its reader. finish reads the rest.
func (r *rig) stallBackup() (finish func() error) {
	reader, writer := io.Pipe()
	go func() {
		_, err := r.Backup(context.Background(), writer)
		_ = writer.CloseWithError(err)
	}()
	first := make([]byte, 1)
	_, err := reader.Read(first)
	r.must(err)
	return func() error {
		backup, err := ReadBackup(io.MultiReader(bytes.NewReader(first), reader))
		if err != nil {
			return err
		}
		return backup.Verify()
	}
}

func TestABackupKeepsItsSegmentsUnlessTheDiskIsLow(t *testing.T) {
	r := newRig(t, smallSegments)
	for n := range 8 {
		r.do(publish(n, strings.Repeat("x", 200<<10)))
	}
	patient := r.stallBackup()
	unlucky := r.stallBackup()
	_, err := r.Backup(t.Context(), io.Discard)
	r.expectKind(err, core.Busy)
	for n := range 8 {
		r.do(release(n))
	}
	r.must(r.Reclaim(), patient())

	r.disk.SetSpace(1<<30, 1<<30-50<<20)
	r.updateSpace()
	r.expectKind(unlucky(), core.DiskFull)
	r.must(r.Checkpoint())
	if len(r.disk.Files()) > 1 {
		t.Errorf("%d segments are left", len(r.disk.Files()))
	}
}

// reframe makes a backup with sound checksums of a list of frames: a kind, a length of two bytes, and that much.
func reframe(frames []byte) []byte {
	var out bytes.Buffer
	w, _ := backup.NewWriter(&out, FormatVersion)
	for len(frames) >= 3 {
		end := min(3+int(binary.BigEndian.Uint16(frames[1:])), len(frames))
		_ = w.Write(backup.Kind(frames[0]), frames[3:end])
		frames = frames[end:]
	}
	return out.Bytes()
}

// FuzzBackupReader tries its input as a file, and as the contents of frames, which gets it past the checksums.
func FuzzBackupReader(f *testing.F) {
	data := smallBackup(f)
	var frames []byte
	for r, err := backup.NewReader(bytes.NewReader(data), FormatVersion); err == nil; {
		var kind backup.Kind
		var payload []byte
		kind, payload, err = r.Next()
		if err == nil {
			frames = append(binary.BigEndian.AppendUint16(append(frames, byte(kind)), uint16(len(payload))), payload...)
		}
	}
	if !bytes.Equal(reframe(frames), data) {
		f.Fatal("the seed is not the backup")
	}
	f.Add(data)
	f.Add(frames)
	f.Fuzz(func(t *testing.T, input []byte) {
		for _, data := range [][]byte{input, reframe(input)} {
			references := map[BatchID]int{}
			reader, err := ReadBackup(bytes.NewReader(data))
			if err == nil {
				err = reader.read(func(pairs []kv.Pair) error {
					for _, p := range pairs {
						newEntry().logChange(p.Key, p.Value)
						if schema.IsHolder(p.Key) {
							references[HeldBatch(p.Value)]++
						}
					}
					return nil
				}, func(id BatchID, l schema.Location, _ []byte) error {
					references[id] -= l.Refs
					return nil
				})
			}
			if err != nil && !errors.Is(err, core.Damaged) && !errors.Is(err, core.Invalid) {
				t.Fatalf("refused without a kind: %v", err)
			}
			for id, count := range references {
				if err == nil && count != 0 {
					t.Fatalf("accepted with %d references too many to batch %d", count, id)
				}
			}
		}
	})
}

func TestNoPartOfAnUnfinishedRestorePassesForADataFolder(t *testing.T) {
	r := newRig(t, smallSegments)
	r.do(publish(1, "one"))
	reader, err := ReadBackup(bytes.NewReader(r.backup()))
	r.must(err)
	dir := t.TempDir()
	r.must(reader.Restore(context.Background(), dir, func(*Store) error {
		for _, folder := range []string{dir, filepath.Join(dir, schema.UnfinishedDir)} {
			_, opening := Open(Options{Dir: folder})
			_, checking := Examine(context.Background(), folder, nil)
			for _, err := range []error{opening, checking} {
				if err == nil || !strings.Contains(err.Error(), "has not finished") {
					t.Errorf("%s gives %v", folder, err)
				}
			}
		}
		return nil
	}))
}
