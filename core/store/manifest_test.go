package store

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/dgraph-io/badger/v4"

	"github.com/tandem-mq/tandem/core/store/internal/kv"
	"github.com/tandem-mq/tandem/core/store/internal/schema"
)

// history is a closed store whose three runs have each put one key, and left one table.
type history struct {
	*rig
	// logs has each run's write-ahead log, and manifests the MANIFEST from before that was flushed.
	logs, manifests [3][]byte
}

var threeRuns = map[int]string{0: "run 0", 1: "run 1", 2: "run 2"}

// newHistory checkpoints by hand, into a Badger that does not compact. Each run ends a segment.
func newHistory(t *testing.T) *history {
	h := &history{rig: newRig(t, smallSegments, func(o *Options) { o.FS = Disk{} })}
	dir := t.TempDir()
	var markers []uint64
	// The store's own checkpoints would unlink segments.
	h.checkpointMu.Lock()
	unlock := sync.OnceFunc(h.checkpointMu.Unlock)
	defer unlock()
	for run := range 3 {
		h.do(func(tx *Tx) {
			put(run, threeRuns[run])(tx)
			publish(run, strings.Repeat("x", 16<<10))(tx)
		})
		h.do(release(run))
		db, err := badger.Open(kv.Options(dir, slog.New(slog.DiscardHandler)).WithNumCompactors(0))
		h.must(err)
		h.mu.Lock()
		changes := h.staged.Top.Copy()
		reached := h.synced
		h.mu.Unlock()
		for earlier := range run {
			changes.Delete(plainKey(earlier))
		}
		s := &kv.State{DB: db, Dir: dir, Markers: markers}
		h.must(s.Save(changes, reached))
		markers = s.Markers
		h.logs[run] = h.head(dir, "00001.mem")
		h.manifests[run] = h.head(dir, "MANIFEST")
		h.must(db.Close())
	}
	h.mu.Lock()
	h.fail(errors.New("killed"))
	h.mu.Unlock()
	unlock()
	h.kill()
	h.must(os.RemoveAll(h.stateDir()), os.CopyFS(h.stateDir(), os.DirFS(dir)))
	return h
}

// head leaves out most of the zeros at the end of a write-ahead log.
func (h *history) head(dir, name string) []byte {
	file, err := os.Open(filepath.Join(dir, name))
	h.must(err)
	data, err := io.ReadAll(io.LimitReader(file, 8<<10))
	h.must(err, file.Close())
	return data
}

// change writes Badger's files, and removes those that are given as nil.
func (h *history) change(files map[string][]byte) {
	for name, data := range files {
		if path := filepath.Join(h.stateDir(), name); data == nil {
			h.must(os.Remove(path))
		} else {
			h.must(os.WriteFile(path, data, 0o600))
		}
	}
}

func (h *history) files() map[string][]byte {
	entries, err := os.ReadDir(h.stateDir())
	h.must(err)
	files := map[string][]byte{}
	for _, entry := range entries {
		files[entry.Name()] = h.head(h.stateDir(), entry.Name())
	}
	delete(files, "LOCK")
	return files
}

type fileChanges = map[string][]byte

func TestBadgerThatWouldForgetCheckpointsIsRefusedUntouchedAndSalvaged(t *testing.T) {
	for name, harm := range map[string]func(h *history) fileChanges{
		"MANIFEST cut within its first table": func(h *history) fileChanges {
			cut := h.manifests[1][:len(h.manifests[1])-4]
			return fileChanges{"MANIFEST": cut, "000003.sst": nil, "00001.mem": h.logs[2]}
		},
		"MANIFEST cut before its first table": func(h *history) fileChanges {
			return fileChanges{"MANIFEST": h.manifests[0], "000003.sst": nil, "00001.mem": h.logs[2]}
		},
		"MANIFEST rolled back, with a later log": func(h *history) fileChanges {
			return fileChanges{"MANIFEST": h.manifests[1], "000003.sst": nil, "00001.mem": h.logs[2]}
		},
		"MANIFEST rolled back after a stop": func(h *history) fileChanges {
			return fileChanges{"MANIFEST": h.manifests[2]}
		},
		"MANIFEST deleted": func(h *history) fileChanges {
			return fileChanges{"MANIFEST": nil, "000003.sst": nil, "00001.mem": h.logs[2]}
		},
		"the first log deleted before any flush": func(h *history) fileChanges {
			return fileChanges{"MANIFEST": h.manifests[0], "000001.sst": nil, "000002.sst": nil, "000003.sst": nil,
				"00002.mem": h.logs[1], "00003.mem": h.logs[2]}
		},
	} {
		for _, wholeJournal := range []bool{true, false} {
			t.Run(fmt.Sprintf("%s, whole journal %v", name, wholeJournal), func(t *testing.T) {
				h := newHistory(t)
				h.change(harm(h))
				before := h.files()
				want := maps.Clone(threeRuns)
				if !wholeJournal {
					h.must(os.Remove(h.segments.Path(1)))
					if before["000001.sst"] == nil {
						delete(want, 0)
					}
				}
				v, err := Examine(t.Context(), h.options.Dir, nil)
				h.must(err)
				got, err := contents(v.Snapshot(), plainTable)
				h.must(err, v.Close())
				if !maps.Equal(got, want) || v.Faults == nil || (v.Unknown == nil) != wholeJournal {
					t.Errorf("the check has %v, the faults %q and the unknown %q", got, v.Faults, v.Unknown)
				}
				s, err := Open(h.options)
				if err == nil {
					h.Store = s
				}
				if !IsDamage(err) || !maps.EqualFunc(before, h.files(), bytes.Equal) {
					t.Errorf("Open gives %v; it should find damage and leave Badger's files alone", err)
				}
			})
		}
	}
}

func TestBadgerThatLosesNothingWithItsUnlistedTablesStarts(t *testing.T) {
	for name, crash := range map[string]func(h *history) fileChanges{
		"in the first flush": func(h *history) fileChanges {
			return fileChanges{
				"MANIFEST":   h.manifests[0],
				"000002.sst": nil,
				"000003.sst": nil,
				"00001.mem":  h.logs[0],
				"00002.mem":  h.logs[1],
			}
		},
		"in a later flush": func(h *history) fileChanges {
			return fileChanges{"MANIFEST": h.manifests[2], "00001.mem": h.logs[2]}
		},
		"while a flush is listed": func(h *history) fileChanges {
			whole := h.files()["MANIFEST"]
			return fileChanges{"MANIFEST": whole[:len(whole)-4], "00001.mem": h.logs[2]}
		},
		"in a compaction": func(h *history) fileChanges {
			return fileChanges{"000004.sst": h.files()["000003.sst"], "000005.sst": h.files()["000002.sst"][:40]}
		},
		"before the input of a shrink is deleted": func(h *history) fileChanges {
			db, err := badger.Open(kv.Options(h.stateDir(), slog.New(slog.DiscardHandler)).WithNumCompactors(0))
			h.must(err)
			key := []byte(Key(schema.LocalResource, 0, schema.TableShrink))
			h.must(db.Update(func(txn *badger.Txn) error { return txn.Set(key, nil) }), db.Close())
			input := h.files()["000004.sst"]
			h.editState(func(s *kv.State) { h.must(s.DB.DropPrefix(key)) })
			return fileChanges{"000004.sst": input}
		},
		"with a log deleted between two others": func(h *history) fileChanges {
			return fileChanges{"MANIFEST": h.manifests[0], "000001.sst": nil, "000002.sst": nil, "000003.sst": nil,
				"00001.mem": h.logs[0], "00003.mem": h.logs[2]}
		},
	} {
		t.Run(name, func(t *testing.T) {
			h := newHistory(t)
			h.change(crash(h))
			v, err := Examine(t.Context(), h.options.Dir, nil)
			h.must(err)
			h.must(v.Close())
			if v.Faults != nil || v.Unknown != nil {
				t.Errorf("the check has the faults %q and the unknown %q", v.Faults, v.Unknown)
			}
			h.open()
			h.expect(plainTable, threeRuns)
		})
	}
}
