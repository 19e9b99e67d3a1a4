package journal_test

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/tandem-mq/tandem/core/store/internal/journal"
	"github.com/tandem-mq/tandem/core/store/storetest"
)

func TestTornLastEntryAtEveryLength(t *testing.T) {
	for _, startsSegment := range []bool{false, true} {
		r := newRig(t)
		r.add("first")
		at := r.writer.End()
		if startsSegment {
			at = r.writer.NextSegment()
		}
		from, to := r.addAt(at, strings.Repeat("torn", 30))
		whole := r.segment(at.Segment)
		for end := from; end < to; end++ {
			// The file ends there, or goes on with the zeros that were written ahead.
			for _, zeros := range []int{0, len(whole) - end} {
				crashed := r.with(at.Segment, slices.Concat(whole[:end], make([]byte, zeros)))
				if got, want := crashed.expect("first"), len(bytes.TrimRight(whole[from:end], "\x00")); got != want {
					t.Fatalf("%d torn bytes were reported, want %d", got, want)
				}
				crashed.disk.CutPower()
				if torn := crashed.expect("first"); torn != 0 {
					t.Fatalf("%d bytes of the torn entry are back", torn)
				}
				crashed.add("short")
				crashed.expect("first", "short")
			}
		}
	}
}

func TestTornSegmentHeaderAtEveryLength(t *testing.T) {
	r := newRig(t)
	empty := r.with(1, nil)
	empty.folder = r.folder
	r.add("first")
	r.addAt(r.writer.NextSegment(), "second")
	for end := range journal.SegmentHeaderBytes + 1 {
		empty.with(1, r.segment(1)[:end]).expect()
		for _, header := range [][]byte{r.segment(2)[:end], make([]byte, end)} {
			crashed := r.with(2, header)
			crashed.expect("first")
			crashed.addAt(crashed.writer.NextSegment(), "again")
			crashed.expect("first", "again")
		}
	}
}

func TestPowerCutAtEveryCallAndAgainDuringRecovery(t *testing.T) {
	var texts []string
	for i := range 6 {
		texts = append(texts, strings.Repeat(fmt.Sprint(i), 700))
	}
	for nth := 1; ; nth++ {
		for seed := range uint64(24) {
			r := newRig(t)
			r.disk.CutPowerAt(nth, seed)
			confirmed := 0
			for at := r.writer.End(); confirmed < len(texts) && r.tryAppend(at, texts[confirmed]) == nil; {
				confirmed++
				at = r.writer.End()
				if confirmed%2 == 0 {
					at = r.writer.NextSegment()
				}
			}
			if confirmed == len(texts) {
				return
			}
			r.disk.CutPowerAt(1+int(seed%6), seed)
			_, _, _ = r.recover(journal.Start())
			r.disk.CutPowerUnevenly(seed)
			got, _, err := r.recover(journal.Start())
			if err != nil || len(got) < confirmed || len(got) > confirmed+1 || !slices.Equal(got, texts[:len(got)]) {
				t.Fatalf("cut at call %d, seed %d: %d confirmed, recovered %.4q with error %v",
					nth, seed, confirmed, got, err)
			}
		}
	}
}

func TestEntryRecoveredAfterAFailedSyncBecomesDurable(t *testing.T) {
	r := newRig(t)
	r.add("first")
	doubtful := strings.Repeat("x", 3*storetest.SectorBytes)
	r.disk.FailSync(1)
	if err := r.tryAppend(r.writer.End(), doubtful); !errors.Is(err, storetest.ErrInjected) {
		t.Fatalf("append gives %v", err)
	}
	r.expect("first", doubtful)
	r.disk.CutPower()
	r.expect("first", doubtful)
}

func TestFailedWriteOfZerosDoesNotFailTheEntry(t *testing.T) {
	r := newRig(t)
	r.disk.FailWrite(2, 10)
	r.add("first")
	r.add("second")
	r.disk.CutPower()
	r.expect("first", "second")
}

func TestZerosStopAtTheSegmentsBound(t *testing.T) {
	r := newRig(t)
	r.add("first")
	if size := len(r.segment(1)); size != segmentBytes {
		t.Errorf("the segment has %d bytes, want %d", size, segmentBytes)
	}
}

func TestEntriesInsideABodyAreNotMistakenForEntries(t *testing.T) {
	r := newRig(t)
	r.add("first")
	from, to := r.add("second")
	ownCopy := r.segment(1)[:to]

	// Another journal's third entry, at just the offset that it had there.
	const bodyStart = journal.EntryHeaderBytes + journal.BatchHeaderBytes
	other := newRig(t)
	other.add("first")
	other.add(strings.Repeat("y", to-from))
	otherFrom, otherTo := other.add("foreign")
	foreign := slices.Concat(make([]byte, otherFrom-to-bodyStart), other.segment(1)[otherFrom:otherTo])

	body := string(slices.Concat(foreign, ownCopy))
	from, to = r.add(body)
	whole := r.segment(1)
	if !bytes.Equal(whole[otherFrom:otherTo], other.segment(1)[otherFrom:otherTo]) {
		t.Fatal("the foreign entry is not at its own offset")
	}
	r.with(1, whole).expect("first", "second", body)
	r.with(1, whole[:to-1]).expect("first", "second")
	clear(whole[from : from+journal.EntryHeaderBytes])
	r.with(1, whole).expect("first", "second")
}
