package store

import (
	"errors"
	"fmt"
	"maps"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/store/internal/schema"
	"github.com/tandem-mq/tandem/core/store/storetest"
)

// fill publishes bodies of 1 KB, an entry each.
func (r *rig) fill(count int) map[int]string {
	bodies := map[int]string{}
	for n := range count {
		bodies[n] = strings.Repeat(fmt.Sprintf("%04d", n), 250)
		r.do(publish(n, bodies[n]))
	}
	return bodies
}

// thin releases all bodies but one of each so many, or with 0 all.
func (r *rig) thin(bodies map[int]string, keepEvery int) {
	r.do(func(tx *Tx) {
		for n := range bodies {
			if keepEvery == 0 || n%keepEvery != 0 {
				release(n)(tx)
				delete(bodies, n)
			}
		}
	})
}

func (r *rig) expectSegments(most int) {
	r.t.Helper()
	if count := len(r.disk.Files()); count > most {
		r.t.Fatalf("%d segments are left, want at most %d", count, most)
	}
}

func (r *rig) expectFirstSegment(present bool) {
	r.t.Helper()
	if (r.firstSegment() != nil) != present {
		r.t.Fatalf("the first segment's presence is %v", !present)
	}
}

func TestSegmentGoesWithItsLastReferenceAndACheckpoint(t *testing.T) {
	r := newRig(t, smallSegments)
	body := strings.Repeat("x", 16<<10)
	r.do(func(tx *Tx) {
		publish(1, body)(tx)
		hold(tx, 2, 1)
	})
	r.do(release(1))
	r.must(r.Checkpoint())
	r.expect(bodyTable, map[int]string{2: body})

	held, ticket := r.holdSync(t, release(2))
	checkpointed := make(chan error)
	go func() { checkpointed <- r.Checkpoint() }()
	r.expectFirstSegment(true)
	held.Release()
	r.must(ticket.Wait(), <-checkpointed)
	r.expectFirstSegment(false)

	s := r.Snapshot()
	_, err := s.Batch(1)
	s.Close()
	if !errors.Is(err, ErrGone) {
		t.Errorf("a released batch that was read before gives %v", err)
	}

	// The power cut undoes the unlink. Reclaim waits for the sweep that follows a start, whose snapshot holds the
	// segment.
	r.crash()
	r.must(r.Reclaim())
	r.expectFirstSegment(false)
}

func TestBatchThatNothingRetainsIsNotWritten(t *testing.T) {
	r := newRig(t)
	r.do(func(tx *Tx) {
		publish(1, "short-lived")(tx)
		release(1)(tx)
	})
	if strings.Contains(string(r.firstSegment()), "short-lived") {
		t.Error("the batch is in the journal")
	}
}

func TestLiveBatchesAreCopiedOutOfMostlyDeadSegments(t *testing.T) {
	r := newRig(t, smallSegments)
	want := r.fill(100)
	zipped := r.Pack(record(strings.Repeat("z", 9000)).Data, 1, true)
	if zipped.Bytes() > 100 {
		t.Errorf("the compressed batch has %d bytes", zipped.Bytes())
	}
	r.do(func(tx *Tx) { hold(tx, 100, tx.Add(zipped)) })
	want[100] = strings.Repeat("z", 9000)
	r.must(r.Reclaim())
	r.expectFirstSegment(true)

	r.thin(want, 10)
	r.must(r.Reclaim())
	r.expectFirstSegment(false)
	r.expectSegments(2)
	syncs := r.disk.Syncs()
	r.must(r.Reclaim())
	if r.disk.Syncs() != syncs {
		t.Error("what was just copied is copied again")
	}
	r.crash()
	r.expect(bodyTable, want)
}

func TestCurrentSegmentIsEndedEarlyOnceItIsWorthIt(t *testing.T) {
	r := newRig(t)
	for _, size := range []int{1000, core.SegmentBytes / earlyEndShare} {
		r.expectFirstSegment(true)
		r.do(publish(1, strings.Repeat("x", size)))
		r.do(release(1))
		r.must(r.Reclaim())
	}
	r.expectFirstSegment(false)
	r.expectSegments(1)
}

func TestSpaceComesBackByItself(t *testing.T) {
	r := newRig(t, smallSegments)
	want := r.fill(40)
	r.thin(want, 10)
	for giveUp := time.Now().Add(time.Minute); r.firstSegment() != nil && time.Now().Before(giveUp); runtime.Gosched() {
		r.clock.Advance(time.Second)
	}
	r.expectFirstSegment(false)
	r.expect(bodyTable, want)
}

func TestSnapshotPinsSegmentsThroughLaterCheckpoints(t *testing.T) {
	r := newRig(t, smallSegments)
	bodies := r.fill(40)
	then := maps.Clone(bodies)
	s := r.Snapshot()
	r.must(r.Checkpoint())
	r.thin(bodies, 10)
	r.must(r.Reclaim())
	r.thin(bodies, 0)
	r.must(r.Reclaim())
	r.expectIn(s, bodyTable, then)
	s.Close()
	r.must(r.Checkpoint())
	r.expectSegments(1)
}

func TestDropIsFinishedAfterAPowerCutAtAnyStep(t *testing.T) {
	const keys = 2*core.SweepKeys + 10
	// Each of the sweeper's three entries takes a write and a sync.
	for _, nth := range []int{1, 3, 6} {
		r := newRig(t)
		r.do(func(tx *Tx) {
			publish(0, "shared with a survivor")(tx)
			for n := 1; n < keys; n++ {
				publish(n, strings.Repeat("x", 300))(tx)
			}
			hold(tx, keys, 1)
		})
		r.reclaimMu.Lock()
		r.do(func(tx *Tx) {
			tx.Drop(bodyKey(0), bodyKey(100))
			tx.Drop(bodyKey(50), bodyKey(keys))
		})
		r.disk.CutPowerAt(nth, uint64(nth))
		r.reclaimMu.Unlock()
		<-r.Failed()
		r.crash()
		r.must(r.Reclaim())
		r.expect(bodyTable, map[int]string{keys: "shared with a survivor"})
		r.expectFirstSegment(false)
	}
}

func TestDropResourceSparesItsNeighbours(t *testing.T) {
	r := newRig(t)
	r.do(func(tx *Tx) {
		put(1, "kept")(tx)
		for _, id := range []ResourceID{testResource - 1, testResource + 1} {
			tx.Put(Key(id, 0, 0), nil)
			tx.Put(Key(id, 1<<16-1, 0x7f)+"\xff", nil)
			tx.DropResource(id)
		}
	})
	r.must(r.Reclaim())
	var left []string
	r.do(func(tx *Tx) {
		tx.Scan("", Key(schema.ShardResource, 0, schema.TableSweep), func(key string, _ []byte) bool {
			left = append(left, key)
			return true
		})
	})
	if len(left) != 1 || left[0] != plainKey(1) {
		t.Errorf("the keys %q are left", left)
	}
}

// sparseFirstSegment leaves one live batch in a first segment that is full.
func (r *rig) sparseFirstSegment() {
	r.do(publish(1, "live"))
	r.do(publish(2, strings.Repeat("x", 16<<10)))
	r.do(release(2))
}

func TestCopyIsTriedAgainAfterAPassingFault(t *testing.T) {
	r := newRig(t, smallSegments)
	r.sparseFirstSegment()
	r.disk.FailRead(1)
	if err := r.Reclaim(); !errors.Is(err, storetest.ErrInjected) {
		t.Fatalf("Reclaim gives %v", err)
	}
	r.must(r.Reclaim())
	r.expectFirstSegment(false)
	r.expect(bodyTable, map[int]string{1: "live"})
}

func TestDamagedBatchIsNotCopiedAndKeepsItsSegment(t *testing.T) {
	r := newRig(t, smallSegments)
	r.sparseFirstSegment()
	r.flip(strings.Index(string(r.firstSegment()), "live"))
	if err := r.Reclaim(); err == nil || !strings.Contains(err.Error(), "keeps its space") {
		t.Fatalf("Reclaim gives %v", err)
	}
	r.must(r.Reclaim())
	_, err := r.read(bodyTable)
	r.expectKind(err, core.Damaged)
	r.do(release(1))
	r.must(r.Reclaim())
	r.expectFirstSegment(false)
}
