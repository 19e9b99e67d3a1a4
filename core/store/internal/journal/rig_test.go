package journal_test

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/tandem-mq/tandem/core/store/internal/journal"
	"github.com/tandem-mq/tandem/core/store/storetest"
)

const segmentBytes = 8 << 10

// rig is a journal on a lying disk. Each entry holds its text as one batch and as its changes.
type rig struct {
	t      testing.TB
	disk   *storetest.Disk
	folder *journal.Folder
	writer *journal.Writer
}

func newRig(t testing.TB) *rig {
	r := &rig{t: t, disk: storetest.NewDisk()}
	r.expect()
	return r
}

// with returns a copy, not yet recovered, in which one segment holds data.
func (r *rig) with(segment uint64, data []byte) *rig {
	other := &rig{t: r.t, disk: storetest.NewDisk()}
	for path, data := range r.disk.Files() {
		other.disk.SetFile(path, data)
	}
	other.disk.SetFile(r.folder.Path(segment), data)
	return other
}

func (r *rig) segment(number uint64) []byte { return r.disk.Files()[r.folder.Path(number)] }

func (r *rig) tryAppend(at journal.Position, text string) error {
	var frame journal.Frame
	frame.Reset()
	frame.BeginBatch(at.Index)
	frame.Write([]byte(text))
	frame.EndBatch()
	return r.writer.Append(at, &frame, []byte(text))
}

// add returns where the entry starts and ends.
func (r *rig) add(text string) (from, to int) { return r.addAt(r.writer.End(), text) }

func (r *rig) addAt(at journal.Position, text string) (from, to int) {
	r.t.Helper()
	if err := r.tryAppend(at, text); err != nil {
		r.t.Fatal(err)
	}
	return int(at.Offset), int(r.writer.End().Offset)
}

func (r *rig) recover(from journal.Position) (texts []string, torn int, err error) {
	r.disk.RestorePower()
	r.folder = journal.NewFolder(r.disk, "/journal")
	tail, err := r.folder.Replay(from, func(e *journal.Entry) error {
		for batch := range e.Batches {
			if !bytes.Equal(batch.Data, e.Changes) {
				return fmt.Errorf("entry %d was served with the batch %q and the changes %q",
					e.At.Index, batch.Data, e.Changes)
			}
		}
		texts = append(texts, string(e.Changes))
		return nil
	})
	if err != nil {
		return nil, 0, err
	}
	r.writer, err = tail.Resume(segmentBytes)
	return texts, tail.Torn, err
}

// expect recovers exactly these entries, and returns the length of what was cut off.
func (r *rig) expect(want ...string) int {
	r.t.Helper()
	got, torn, err := r.recover(journal.Start())
	if err != nil || !slices.Equal(got, want) {
		r.t.Fatalf("recovered %.40q with error %v, want %.40q", got, err, want)
	}
	return torn
}

// expectDamage has recovery name that place and change nothing.
func (r *rig) expectDamage(from journal.Position, segment uint64, offset int) {
	r.t.Helper()
	before := r.disk.Files()
	_, _, err := r.recover(from)
	damage, ok := errors.AsType[*journal.DamageError](err)
	if !ok || damage.Path != r.folder.Path(segment) || damage.Offset != int64(offset) {
		r.t.Fatalf("recovery gives %v, want damage at byte %d of segment %d", err, offset, segment)
	}
	if !maps.EqualFunc(before, r.disk.Files(), bytes.Equal) {
		r.t.Fatal("a refused recovery changed files")
	}
}

func flipped(data []byte, at int) []byte {
	data = bytes.Clone(data)
	data[at] ^= 1 << (at % 8)
	return data
}
