package journal_test

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/tandem-mq/tandem/core/store/internal/journal"
)

func TestFlippedByteAtEveryPositionOfAMiddleEntry(t *testing.T) {
	followers := map[string]func(*rig){
		"an entry": func(r *rig) { r.add("last") },
		"a torn entry": func(r *rig) {
			r.disk.FailWrite(1, journal.EntryHeaderBytes)
			_ = r.tryAppend(r.writer.End(), "last")
		},
		"a segment": func(r *rig) { r.addAt(r.writer.NextSegment(), "last") },
		"an empty segment": func(r *rig) {
			r.disk.FailWrite(2, 0)
			_ = r.tryAppend(r.writer.NextSegment(), "last")
		},
		"a segment without a header": func(r *rig) { r.disk.SetFile(r.folder.Path(2), nil) },
	}
	for name, follow := range followers {
		t.Run("followed by "+name, func(t *testing.T) {
			r := newRig(t)
			r.add("first")
			from, to := r.add("the middle entry")
			follow(r)
			for at := from; at < to; at++ {
				r.with(1, flipped(r.segment(1), at)).expectDamage(journal.Start(), 1, from)
			}
		})
	}
}

func TestFlippedByteAtEveryPositionOfASegmentHeader(t *testing.T) {
	r := newRig(t)
	r.add("first")
	r.addAt(r.writer.NextSegment(), "second")
	for segment := uint64(1); segment <= 2; segment++ {
		for at := range journal.SegmentHeaderBytes {
			r.with(segment, flipped(r.segment(segment), at)).expectDamage(journal.Start(), segment, 0)
		}
	}
}

func TestEntryLostWholeFromAFinishedSegment(t *testing.T) {
	r := newRig(t)
	r.add("first")
	from, _ := r.add("lost")
	r.addAt(r.writer.NextSegment(), "last")
	r.disk.SetFile(r.folder.Path(1), r.segment(1)[:from])
	for _, next := range [][]byte{r.segment(2), r.segment(2)[:journal.SegmentHeaderBytes]} {
		r.with(2, next).expectDamage(journal.Start(), 1, from)
	}
}

func TestMissingSegmentIsRefused(t *testing.T) {
	for missing := uint64(1); missing <= 2; missing++ {
		r := newRig(t)
		r.add("first")
		r.addAt(r.writer.NextSegment(), "second")
		r.addAt(r.writer.NextSegment(), "third")
		if err := r.folder.Remove(missing); err != nil {
			t.Fatal(err)
		}
		_, _, err := r.recover(journal.Start())
		if err == nil || !strings.Contains(err.Error(), r.folder.Path(missing)+" is missing") {
			t.Errorf("without segment %d, recovery gives %v", missing, err)
		}
	}
}

func TestPositionThatDoesNotFitTheJournalIsRefused(t *testing.T) {
	r := newRig(t)
	r.add("first")
	at := r.writer.End()
	from, _ := r.add("second")
	r.with(1, r.segment(1)[:from-1]).expectDamage(at, 1, from-1)
	at.Index++
	r.expectDamage(at, 1, from)
}

func TestReadBatchVerifiesEveryByte(t *testing.T) {
	const text = "the batch"
	r := newRig(t)
	from, _ := r.add(text)
	from += journal.EntryHeaderBytes
	whole := r.segment(1)
	read := func(id uint64, segment []byte) (string, bool) {
		r.disk.SetFile(r.folder.Path(1), segment)
		data, err := r.folder.ReadBatch(id, 1, int64(from), len(text))
		_, damaged := errors.AsType[*journal.DamageError](err)
		return string(data), damaged
	}
	if got, _ := read(1, whole); got != text {
		t.Fatalf("read %q", got)
	}
	if got, damaged := read(2, whole); !damaged {
		t.Errorf("batch 1 was served for batch 2: %q", got)
	}
	for at := from; at < from+journal.BatchHeaderBytes+len(text); at++ {
		for _, segment := range [][]byte{flipped(whole, at), whole[:at]} {
			if got, damaged := read(1, segment); !damaged || got != "" {
				t.Fatalf("with damage at byte %d, read %q", at, got)
			}
		}
	}
}

// FuzzReplay writes a patch over a journal and cuts it short. A patch, rather
// than a whole file, gets past the checksums to every stage of the reader.
func FuzzReplay(f *testing.F) {
	texts := []string{"first", "", strings.Repeat("third", 20), "fourth"}
	sound := newRig(f)
	var starts, ends []int
	for _, text := range texts {
		from, to := sound.add(text)
		starts = append(starts, from)
		ends = append(ends, to)
		f.Add([]byte("\xf7TDE\x02\x00\x00\x00\x00\x00\x00\x00\xff\xff\xff\xff"), uint16(from), uint16(segmentBytes))
		f.Add([]byte{}, uint16(0), uint16(to-1))
	}
	whole := sound.segment(1)
	f.Fuzz(func(t *testing.T, patch []byte, at, size uint16) {
		data := slices.Clone(whole)
		copy(data[int(at)%(ends[len(ends)-1]+1):], patch)
		data = data[:min(int(size), len(data))]
		r := sound.with(1, data)
		r.t = t
		r.expectSalvaged(texts, func(i int) bool {
			return ends[i] <= len(data) && slices.Equal(data[starts[i]:ends[i]], whole[starts[i]:ends[i]])
		})
		got, _, err := r.recover(journal.Start())
		if _, damaged := errors.AsType[*journal.DamageError](err); damaged {
			return
		}
		if err != nil || len(got) > len(texts) || !slices.Equal(got, texts[:len(got)]) {
			t.Fatalf("recovered %q with error %v", got, err)
		}
		for i := len(got); i < len(texts); i++ {
			if ends[i] <= len(data) && slices.Equal(data[starts[i]:ends[i]], whole[starts[i]:ends[i]]) {
				t.Fatalf("entry %d is whole and was cut off", i+1)
			}
		}
		r.add("next")
		r.expect(append(got, "next")...)
	})
}
