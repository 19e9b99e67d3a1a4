package store

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/store/internal/schema"
)

func TestNothingIsAnsweredOrShownBeforeTheSync(t *testing.T) {
	r := newRig(t)
	r.do(put(1, "old"))
	reported := false
	held, written := r.holdSync(t, func(tx *Tx) {
		put(1, "new")(tx)
		publish(1, "body")(tx)
		tx.OnDurable(func() { reported = true })
	})
	refused, err := r.Update(func(tx *Tx) error {
		return fmt.Errorf("saw %s, reported %v", tx.Get(plainKey(1)), reported)
	})
	if err.Error() != "saw new, reported false" {
		t.Errorf("the next writer %v", err)
	}
	if written.Done() || refused.Done() {
		t.Error("a ticket is done before the sync")
	}
	early := r.Snapshot()
	defer early.Close()

	held.Release()
	r.must(written.Wait(), refused.Wait())
	if !reported {
		t.Error("OnDurable has not run by the time of the answer")
	}
	r.expect(plainTable, map[int]string{1: "new"})
	r.expect(bodyTable, map[int]string{1: "body"})
	r.expectIn(early, plainTable, map[int]string{1: "old"})
	if _, err := early.Batch(1); !errors.Is(err, ErrGone) {
		t.Errorf("a snapshot from before the sync reads the batch: %v", err)
	}
}

func TestWritersDuringOneSyncShareTheNext(t *testing.T) {
	const writers = 100
	r := newRig(t)
	before := r.disk.Syncs()
	held, _ := r.holdSync(t, put(1, "first"))
	var packer Packer
	var tickets []Ticket
	for n := range writers {
		tickets = append(tickets, r.stage(func(tx *Tx) { hold(tx, n, packer.Add(tx, record(fmt.Sprint(n)), 0).Batch) }))
	}
	held.Release()
	for _, ticket := range tickets {
		r.must(ticket.Wait())
	}
	if syncs := r.disk.Syncs() - before; syncs != 2 {
		t.Errorf("%d syncs, want 2", syncs)
	}
	r.crash()
	s := r.Snapshot()
	defer s.Close()
	batch, err := s.Batch(1)
	r.must(err)
	if batch.Len() != writers || string(batch.Record(42).Body) != "42" {
		t.Errorf("the shared batch has %d records: %q", batch.Len(), batch.Data)
	}
}

func TestFailedWriteOrSyncStopsAllWriting(t *testing.T) {
	faults := map[string]func(*rig){
		"write":       func(r *rig) { r.disk.FailWrite(1, 0) },
		"short write": func(r *rig) { r.disk.FailWrite(1, 33) },
		"late write":  func(r *rig) { r.disk.FailWrite(1, 1<<20) },
		"sync":        func(r *rig) { r.disk.FailSync(1) },
	}
	for name, fault := range faults {
		// The larger size fills its segment, so the fault hits the next one's header.
		for _, size := range []int{10, 16 << 10} {
			t.Run(fmt.Sprint(name, "/", size), func(t *testing.T) {
				r := newRig(t, smallSegments)
				want := map[int]string{1: strings.Repeat("c", size)}
				r.do(publish(1, want[1]))
				fault(r)
				doubtful := strings.Repeat("d", 2000)
				r.expectKind(r.stage(publish(2, doubtful)).Wait(), core.OutcomeUnknown)
				<-r.Failed()
				r.expectKind(r.Do(func(*Tx) error { return errors.New("a writer ran") }), core.Unavailable)
				r.expect(bodyTable, want)
				if err := r.Close(); err == nil || !strings.Contains(err.Error(), "injected disk fault") {
					t.Errorf("Close gives %v", err)
				}

				// Either outcome is right, but the one that a restart shows must last.
				r.open()
				if got, _ := r.read(bodyTable); len(got) == 2 {
					want[2] = doubtful
				}
				want[3] = "later"
				r.do(publish(3, want[3]))
				r.crash()
				r.expect(bodyTable, want)
			})
		}
	}
}

func TestFailedSyncAnswersEveryoneWhoWaits(t *testing.T) {
	r := newRig(t)
	held, syncing := r.holdSync(t, put(1, "syncing"))
	staged := r.stage(publish(1, strings.Repeat("x", core.StagedBytes)))
	waiting := make(chan error)
	go func() { waiting <- r.Do(func(*Tx) error { return errors.New("a writer got past a full entry") }) }()
	go func() { waiting <- r.Checkpoint() }()
	go func() {
		deadline := r.Patience(Forever)
		_, err := deadline.Await(t.Context(), nil)
		waiting <- err
	}()
	r.disk.FailSync(1)
	held.Release()
	r.expectKind(syncing.Wait(), core.OutcomeUnknown)
	r.expectKind(staged.Wait(), core.OutcomeUnknown)
	for range 3 {
		r.expectKind(<-waiting, core.Unavailable)
	}
}

func TestBrokenWriterLeavesNoHalfChange(t *testing.T) {
	mistakes := map[string]func(*Tx){
		"panic":      func(*Tx) { panic("bug") },
		"huge value": func(tx *Tx) { tx.Put(plainKey(3), make([]byte, core.ValueBytes+1)) },
		"huge key":   func(tx *Tx) { tx.Delete(plainKey(3) + strings.Repeat("k", schema.MaxKeyBytes)) },
		"empty key":  func(tx *Tx) { tx.Put("", nil) },
		"double release": func(tx *Tx) {
			tx.Release(1)
			tx.Release(1)
		},
		"unknown batch": func(tx *Tx) { tx.Retain(99) },
	}
	for name, mistake := range mistakes {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.do(publish(1, "confirmed"))
			err := r.Do(func(tx *Tx) error {
				put(2, "half")(tx)
				mistake(tx)
				return nil
			})
			if err == nil {
				t.Fatal("the change was confirmed")
			}
			<-r.Failed()
			r.crash()
			r.must(r.Checkpoint())
			r.expect(plainTable, nil)
			r.expect(bodyTable, map[int]string{1: "confirmed"})
		})
	}
}

func TestTicketOfATransactionThatStagesNothingCompletes(t *testing.T) {
	r := newRig(t)
	var ticket Ticket
	r.do(func(tx *Tx) { ticket = tx.Ticket() })
	if !ticket.Done() {
		t.Error("the ticket waits for some later writer")
	}
}

func TestFullOverlayHoldsWritersUntilACheckpoint(t *testing.T) {
	r := newRig(t)
	value := make([]byte, core.ValueBytes)
	r.checkpointMu.Lock()
	r.do(func(tx *Tx) {
		for n := range core.OverlayBytes / len(value) {
			tx.Put(plainKey(n), value)
		}
	})
	asking := make(chan struct{})
	answered := make(chan error)
	go func() {
		close(asking)
		answered <- r.Do(func(*Tx) error {
			if r.overlayBytes > 0 {
				return errors.New("a writer got past a full overlay")
			}
			return nil
		})
	}()
	<-asking
	_, err := r.Inspect(func(*Tx) error { return nil })
	r.checkpointMu.Unlock()
	r.must(err, <-answered)
}

func TestCloseUnderLoadKeepsAllThatItAccepted(t *testing.T) {
	r := newRig(t, smallSegments, func(o *Options) { o.CheckpointBytes = 2 << 10 })
	want := map[int]string{}
	busy := make(chan struct{})
	var callers sync.WaitGroup
	untilClosed := func(call func() error) {
		callers.Go(func() {
			var err error
			for err == nil {
				err = call()
			}
			if !errors.Is(err, core.Unavailable) {
				t.Errorf("a caller got %v", err)
			}
		})
	}
	next := 0
	for range 4 {
		untilClosed(func() error {
			return r.Do(func(tx *Tx) error {
				next++
				want[next] = strings.Repeat(fmt.Sprint(next), 50)
				publish(next, want[next])(tx)
				if next%4 != 1 {
					release(next - 1)(tx)
					delete(want, next-1)
				}
				if next == 1000 {
					close(busy)
				}
				return nil
			})
		})
	}
	untilClosed(r.Reclaim)
	untilClosed(func() error {
		_, err := r.Inspect(func(*Tx) error { return nil })
		r.clock.Advance(time.Second)
		return err
	})
	<-busy
	r.must(r.Close())
	callers.Wait()
	r.must(r.Close())
	r.expectKind(r.Reclaim(), core.Unavailable)
	r.open()
	r.expect(bodyTable, want)
}

func TestStampsAndIDsNeverGoBack(t *testing.T) {
	r := newRig(t)
	var last [3]int64
	reclaimed := func() {
		r.must(r.Reclaim())
		r.crash()
	}
	for round, interrupt := range []func(){func() {}, r.crash, r.restart, reclaimed, func() {}} {
		var next [3]int64
		r.do(func(tx *Tx) {
			publish(1, "body")(tx)
			next = [3]int64{tx.HighestTime(), int64(tx.NewID()), int64(HeldBatch(tx.Get(bodyKey(1))))}
		})
		r.do(release(1))
		if next[0] < last[0] || next[1] <= last[1] || next[2] <= last[2] {
			t.Fatalf("round %d: stamp, resource id and batch id went from %d to %d", round, last, next)
		}
		last = next
		r.clock.Jump(-time.Hour)
		interrupt()
	}
}
