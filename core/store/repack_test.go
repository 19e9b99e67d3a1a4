package store

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/tandem-mq/tandem/core"
)

// stretchHolders is an engine whose keys each hold a stretch of a batch.
type stretchHolders struct {
	// seen counts the keys that a round has looked at.
	seen int
	// beforeRepoint, if set, runs once between a plan and its transaction.
	beforeRepoint func()
}

func holdStretch(tx *Tx, n int, id BatchID, first, count int) {
	tx.Put(bodyKey(n), core.AppendUvarints(AppendBatchID(nil, id), uint64(first), uint64(count)))
	tx.Retain(id)
}

func decodeStretch(value []byte) (id BatchID, first, count int) {
	d := core.Decode(value)
	return BatchID(d.Uint()), int(d.Int()), int(d.Int())
}

func (h *stretchHolders) Owns(key string) bool {
	h.seen++
	return KeyResource(key) == testResource
}

func (*stretchHolders) Records(_ string, value []byte, visit func(first, count int)) error {
	_, first, count := decodeStretch(value)
	visit(first, count)
	return nil
}

func (h *stretchHolders) Lock([]string) (func(), error) {
	if act := h.beforeRepoint; act != nil {
		h.beforeRepoint = nil
		act()
	}
	return func() {}, nil
}

func (*stretchHolders) Repoint(tx *Tx, key string, move *Move) {
	id, first, count := decodeStretch(tx.Get(key))
	if first, kept := move.Record(first, count); id == move.From && kept {
		tx.Release(id)
		holdStretch(tx, int(KeyNumber(key, 0)), move.To, first, count)
	}
}

type repackRig struct {
	*rig
	holders stretchHolders
}

func newRepackRig(t *testing.T, segmentBytes int64) *repackRig {
	r := &repackRig{rig: newRig(t, func(o *Options) { o.SegmentBytes = segmentBytes })}
	r.do(func(tx *Tx) { tx.AddHolders(&r.holders) })
	return r
}

func numberedBody(record, size int) string { return fmt.Sprintf("%*d", size, record) }

func addNumbered(tx *Tx, records, size int) (id BatchID) {
	var packer Packer
	for i := range records {
		id = packer.Add(tx, record(numberedBody(i, size)), 0).Batch
	}
	return id
}

// held returns a key's batch, and the number of the first record that it holds.
func (r *repackRig) held(n int) (BatchID, string) {
	r.t.Helper()
	s := r.Snapshot()
	defer s.Close()
	value, err := s.Get(bodyKey(n))
	id, first, _ := decodeStretch(value)
	batch, fault := s.Batch(id)
	r.must(err, fault)
	return id, strings.TrimSpace(string(batch.Record(first).Body))
}

func (r *repackRig) segmentBytes() (total int) {
	for _, data := range r.disk.Files() {
		total += len(data)
	}
	return total
}

func TestAThinBatchInAThinSegmentStaysWithinTwiceItsLiveBytes(t *testing.T) {
	const segmentBytes, batches, records, size = 200_000, 200, 100, 100
	for _, live := range [][2]int{{55, 55}, {76, 55}, {55, 75}, {76, 75}} {
		r := newRepackRig(t, segmentBytes)
		for n := range batches {
			r.do(func(tx *Tx) { holdStretch(tx, n, addNumbered(tx, records, size), 0, live[0]) })
		}
		r.do(func(tx *Tx) {
			for n := range batches {
				if n%20 >= live[1]/5 {
					release(n)(tx)
				}
			}
		})
		r.must(r.Repack(), r.Reclaim())
		liveBytes := batches * live[1] / 100 * live[0] * record(numberedBody(0, size)).Size(0)
		if got := r.segmentBytes(); got > 2*liveBytes+segmentBytes {
			t.Errorf("with %d%% of each batch and %d%% of the batches live, %d bytes keep %d",
				live[0], live[1], liveBytes, got)
		}
	}
}

func TestRepackingReadsOnlyTheKeysNearWhatChanged(t *testing.T) {
	const batches = 20 * zoneHolders
	r := newRepackRig(t, 16<<10)
	r.do(func(tx *Tx) {
		for n := range batches {
			holdStretch(tx, n, addNumbered(tx, 2, 100), 0, 2)
			tx.Put(plainKey(n), nil)
		}
	})
	r.must(r.Repack())
	if r.holders.seen != batches {
		t.Fatalf("the first round looks at %d keys", r.holders.seen)
	}
	r.holders.seen = 0
	r.must(r.Repack())
	if r.holders.seen != 0 {
		t.Fatalf("an idle round looks at %d keys", r.holders.seen)
	}

	// A key far away takes a batch over from its first holder.
	const from, to = batches / 2, 3
	id, _ := r.held(from)
	r.do(func(tx *Tx) {
		release(from)(tx)
		release(to)(tx)
		holdStretch(tx, to, id, 1, 1)
		tx.NoteDeadRecords(id)
	})
	r.must(r.Repack())
	if now, body := r.held(to); now == id || body != "1" || r.holders.seen > 3*zoneHolders {
		t.Fatalf("batch %d became %d with record %s, after a look at %d keys", id, now, body, r.holders.seen)
	}
}

func TestHoldersOfSeveralTransactionsGetOneCopy(t *testing.T) {
	const holders = 2*maxRepointed + 1
	r := newRepackRig(t, 16<<10)
	var old BatchID
	r.do(func(tx *Tx) {
		old = addNumbered(tx, 250, 1000)
		for n := range holders {
			holdStretch(tx, n, old, 100+n%2*100, 1)
		}
	})
	r.must(r.Repack())
	first, _ := r.held(0)
	for n := range holders {
		if id, body := r.held(n); id != first || id == old || body != fmt.Sprint(100+n%2*100) {
			t.Fatalf("key %d holds record %s of batch %d, and the first key batch %d", n, body, id, first)
		}
	}
}

func TestAHolderThatComesDuringARoundKeepsItsRecord(t *testing.T) {
	r := newRepackRig(t, 16<<10)
	var old BatchID
	r.do(func(tx *Tx) {
		old = addNumbered(tx, 100, 1000)
		holdStretch(tx, 1, old, 10, 1)
	})
	r.holders.beforeRepoint = func() { r.do(func(tx *Tx) { holdStretch(tx, 2, old, 20, 1) }) }
	r.must(r.Repack(), r.Repack())
	for n, want := range map[int]string{1: "10", 2: "20"} {
		if id, body := r.held(n); id == old || body != want {
			t.Errorf("key %d holds record %s of batch %d", n, body, id)
		}
	}
}

func TestRepackingPassesOverWhatItCannotRead(t *testing.T) {
	r := newRepackRig(t, 1<<20)
	var ids []BatchID
	for n := range 4 {
		r.do(func(tx *Tx) {
			ids = append(ids, addNumbered(tx, 200, 1000))
			holdStretch(tx, n, ids[n], 7, 1)
		})
	}
	// Batch 0 is damaged, the read of batch 1 fails once, and batch 2 has a holder that no engine knows.
	r.flip(bytes.Index(r.firstSegment(), []byte(numberedBody(5, 1000))))
	r.disk.FailRead(2)
	r.do(func(tx *Tx) {
		tx.Put(Key(testResource+1, 0, bodyTable), AppendBatchID(nil, ids[2]))
		tx.Retain(ids[2])
	})
	if err := r.Repack(); !IsDamage(err) {
		t.Fatalf("the round gives %v", err)
	}
	r.must(r.Repack())
	for n := 1; n < len(ids); n++ {
		if id, body := r.held(n); (id == ids[n]) != (n == 2) || body != "7" {
			t.Errorf("key %d holds record %s of batch %d, and held batch %d", n, body, id, ids[n])
		}
	}
}

func TestCandidatesAndZonesAreBoundedAndMissNothing(t *testing.T) {
	var s candidates
	var z zones
	for id := BatchID(1); id <= 3*maxCandidates; id++ {
		s.add(id)
		z = z.add(zone{start: bodyKey(int(id)), held: idRange{id, id}})
	}
	list := s.list()
	if len(s.ids) > maxCandidates || len(z) > maxZones {
		t.Fatalf("there are %d candidates and %d zones", len(s.ids), len(z))
	}
	for id := BatchID(1); id <= 3*maxCandidates; id += 101 {
		_, listed := slices.BinarySearch(list.ids, id)
		if !listed && !list.overflow.has(id) || !z[z.find(bodyKey(int(id)))].held.has(id) {
			t.Fatalf("batch %d is missed", id)
		}
	}
}
