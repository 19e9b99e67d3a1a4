package store

import (
	"bytes"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/store/internal/journal"
)

// threeEntries returns where the middle one starts and ends.
func (r *rig) threeEntries() (from, to int) {
	r.do(publish(1, "first"))
	from = r.end()
	r.do(publish(2, "middle"))
	to = r.end()
	r.do(publish(3, "last"))
	return from, to
}

// The journal's own tests try every length.
func TestTornLastEntryIsCutOffWholeAndLogged(t *testing.T) {
	var log bytes.Buffer
	r := newRig(t, func(o *Options) { o.Logger = slog.New(slog.NewTextHandler(&log, nil)) })
	from, to := r.threeEntries()
	r.kill()
	r.disk.SetFile(r.segments.Path(1), r.firstSegment()[:to-1])
	r.open()
	r.expect(bodyTable, map[int]string{1: "first"})
	if !strings.Contains(log.String(), fmt.Sprintf("000000000001.seg offset=%d", from)) {
		t.Errorf("the log says %s", &log)
	}
}

// The journal's own tests try every position.
func TestFlippedByteBeforeACheckpointRefusesToOpen(t *testing.T) {
	r := newRig(t)
	from, to := r.threeEntries()
	r.kill()
	for at := from; at < to; at += 13 {
		r.flip(at)
		r.expectRefusal(fmt.Sprintf("%s is damaged at byte %d", r.segments.Path(1), from))
		r.flip(at)
	}
	r.open()
	r.expect(bodyTable, map[int]string{1: "first", 2: "middle", 3: "last"})
}

func TestFlippedByteAfterACheckpointIsNeverServed(t *testing.T) {
	r := newRig(t, smallSegments)
	from, to := r.threeEntries()
	batchFrom := from + journal.EntryHeaderBytes
	batchTo := batchFrom + journal.BatchHeaderBytes + len(record("middle").Data)
	r.must(r.Close())
	r.flip(batchFrom)
	r.open()
	r.flip(batchFrom)
	for at := from; at < to; at++ {
		r.flip(at)
		r.cache = newBatchCache()
		wantText := fmt.Sprintf("damaged at byte %d", batchFrom)
		if at < batchFrom || at >= batchTo { // Badger holds what the rest of the entry said
			r.expect(bodyTable, map[int]string{1: "first", 2: "middle", 3: "last"})
		} else if got, err := r.read(bodyTable); len(got) != 1 || !strings.Contains(fmt.Sprint(err), wantText) {
			t.Fatalf("with byte %d flipped, read %v with error %v", at, got, err)
		} else {
			r.expectKind(err, core.Damaged)
		}
		r.flip(at)
	}
}

func TestMissingSegmentRefusesToOpenBeforeATornTailIsCut(t *testing.T) {
	r := newRig(t, smallSegments)
	r.do(publish(1, strings.Repeat("x", 16<<10)))
	r.do(publish(2, "in the second segment"))
	r.must(r.Checkpoint())
	r.disk.FailWrite(1, 10)
	r.expectKind(r.stage(publish(3, "torn")).Wait(), core.OutcomeUnknown)
	r.kill()
	r.must(r.disk.Remove(r.segments.Path(1)))
	r.expectRefusal("000000000001.seg is missing, and it holds messages")
}

func TestDamagedBadgerTableRefusesToOpen(t *testing.T) {
	r := newRig(t)
	r.do(put(1, "a value to damage"))
	r.must(r.Close())
	tables, err := filepath.Glob(filepath.Join(r.stateDir(), "*.sst"))
	r.must(err)
	data, err := os.ReadFile(tables[0])
	r.must(err, os.WriteFile(tables[0], bytes.Replace(data, []byte("damage"), []byte("damagf"), 1), 0o600))
	r.expectRefusal("checksum")
}
