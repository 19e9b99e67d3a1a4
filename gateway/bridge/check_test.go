package bridge

import (
	"io"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/clocktest"
	"github.com/tandem-mq/tandem/core/store"
)

func TestASalvageMovesAFeedBackToTheEndOfItsLog(t *testing.T) {
	withFeed := func(dir string, prepare func(testBridge), act func(*store.Tx, *feed)) {
		b := testBridge{t: t}
		s, err := store.Open(store.Options{Dir: dir, Clock: clocktest.New()})
		b.must(err)
		defer func() { b.must(s.Close()) }()
		b.Bridge, err = Open(s, core.DefaultLimits())
		b.must(err)
		defer b.Close()
		prepare(b)
		b.must(s.Do(func(tx *store.Tx) error {
			f, err := b.feeds.Find("f")
			if err == nil {
				act(tx, f)
			}
			return err
		}))
	}
	damaged, salvaged := t.TempDir(), t.TempDir()
	b := testBridge{t: t}
	withFeed(damaged, func(b testBridge) {
		putAll(b, b.Logs.Put, `{"name":"from","partitions":2}`, `{"name":"to"}`)
		_, err := b.PutFeed(requestOf[api.FeedEdit](b, `{"name":"f","log":"from","to":{"log":"to"},"paused":true}`))
		b.must(err)
	}, func(tx *store.Tx, f *feed) {
		// This is the feed's state after losing the entries that gave the log its messages and a third partition.
		f.progress.Next = []int64{0, 5, 1}
		f.saveProgress(tx)
	})
	b.must(os.Remove(filepath.Join(damaged, "FORMAT")))

	found, err := Inspect(t.Context(), damaged, nil)
	b.must(err)
	defer func() { b.must(found.Close()) }()
	b.must(found.Salvage(t.Context(), salvaged, io.Discard))
	withFeed(salvaged, func(testBridge) {}, func(_ *store.Tx, f *feed) {
		if !slices.Equal(f.progress.Next, []int64{0, 0}) || f.progress.Until != nil || len(found.Changes) != 1 {
			t.Errorf("the feed stands at %+v, and the changes are %q", f.progress, found.Changes)
		}
	})
}

// salvageAfter opens a folder, lets damage change it, and returns the findings and a bridge on its salvage.
func salvageAfter(t *testing.T, clock core.Clock, damage func(testBridge)) (Findings, testBridge) {
	open := func(dir string) (testBridge, func()) {
		b := testBridge{t: t}
		s, err := store.Open(store.Options{Dir: dir, Clock: clock})
		b.must(err)
		b.Bridge, err = Open(s, core.DefaultLimits())
		b.must(err)
		return b, func() {
			b.Close()
			b.must(s.Close())
		}
	}
	damaged, salvaged := t.TempDir(), t.TempDir()
	b, closeDamaged := open(damaged)
	damage(b)
	closeDamaged()
	found, err := Inspect(t.Context(), damaged, nil)
	b.must(err)
	b.must(found.Salvage(t.Context(), salvaged, io.Discard))
	b.must(found.Close())
	b, closeSalvaged := open(salvaged)
	t.Cleanup(closeSalvaged)
	return found.Findings, b
}

func TestASalvageDropsAPreparedTransactionThatHasLostItsPlan(t *testing.T) {
	found, b := salvageAfter(t, clocktest.New(), func(b testBridge) {
		putAll(b, b.Logs.Put, `{"name":"a"}`)
		done, err := b.Transact(requestOf[api.TransactionRequest](b,
			`{"id":"t","prepare":true,"ops":[{"op":"publish","log":"a","messages":[{"value":1}]}]}`))
		b.must(err)
		b.must(done.Ticket.Wait())
		b.must(b.Store.Do(func(tx *store.Tx) error {
			prepared, _ := b.prepared.Get("t")
			tx.Delete(store.Key(prepared.ID, 0, tablePlan))
			return nil
		}))
	})
	if b.prepared.Len() != 0 || !slices.Equal(found.Changes, []string{`transaction "t" is dropped: its plan is lost`}) {
		t.Errorf("%d are prepared, and the changes are %q", b.prepared.Len(), found.Changes)
	}
}

func TestACheckDoesNotCallItsListCompleteIfDefinitionsHaveVanished(t *testing.T) {
	found, _ := salvageAfter(t, clocktest.New(), func(b testBridge) {
		b.must(b.Store.Do(func(tx *store.Tx) error {
			tx.Put(store.Key(tx.NewID(), 0, tableProgress), []byte("{}"))
			return nil
		}))
	})
	if len(found.Changes) != 1 || len(found.Unknown) != 1 {
		t.Errorf("the changes are %q, and unknown is %q", found.Changes, found.Unknown)
	}
}

func TestASalvageLeavesTheNextMessageOfAKeyReadyWhateverTheClockSays(t *testing.T) {
	clock := clocktest.New()
	_, b := salvageAfter(t, clock, func(b testBridge) {
		putAll(b, b.Queues.Put, `{"name":"q","ordered":true}`)
		done, err := b.Publish(api.QueueMode, requestOf[api.BatchRequest](b,
			`{"name":"q","messages":[{"key":"k","value":1},{"key":"k","value":2}]}`))
		b.must(err)
		b.must(done.Ticket.Wait())
		b.must(b.Store.Do(func(tx *store.Tx) error {
			const readyTable, firstSeq = 0x91, 1
			q, err := b.Queues.Find("q")
			tx.Delete(store.Key(q.ID, 0, readyTable, 0, 0, firstSeq))
			return err
		}))
		clock.Jump(-24 * time.Hour)
	})
	answer, err := b.Queues.Receive(&api.ReceiveRequest{Target: api.Target{Name: "q"}}).Finish(t.Context())
	if err != nil || answer.Len() != 1 || answer.Runs[0].First != 2 {
		t.Errorf("got %+v: %v", answer, err)
	}
}
