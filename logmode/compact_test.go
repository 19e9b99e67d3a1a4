package logmode

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
)

func TestSwitchingCompactionOffFreesItsLists(t *testing.T) {
	r := newRig(t, `{"compact":true}`)
	r.publish(keyed("a", "1"), keyed("a", "2"), core.Message{Key: []byte("b"), Kind: core.Tombstone})
	r.configure(`{"compact":false}`)
	r.must(errors.Join(r.engine.Compact(), r.store.Reclaim()))
	if left := r.keysIn(tableSuperseded) + r.keysIn(tableTombstones); left > 0 {
		t.Errorf("%d keys are left", left)
	}
	r.wantTexts(api.Earliest, "1", "2", "")
	r.configure(`{"compact":true}`)
	r.must(r.engine.Compact())
	r.wantTexts(api.Earliest, "2", "")
}

// The model's logs are too small to need more than one step of anything.
func TestWorkOfManyStepsEndsRight(t *testing.T) {
	t.Parallel()
	const keys, perBatch = 3 * core.SweepKeys, 16
	r := newRig(t, `{"partitions":2,"tombstone_age":"0s"}`)
	write := func(message func(key int) core.Message) {
		for first := 0; first < keys; first += perBatch {
			var batch []core.Message
			for key := range perBatch {
				batch = append(batch, message(first+key))
			}
			r.publish(batch...)
		}
	}
	write(func(key int) core.Message { return keyed(strconv.Itoa(key), "old") })
	write(func(key int) core.Message {
		if key%4 == 0 {
			return keyed(strconv.Itoa(key), "new")
		}
		return core.Message{Key: []byte(strconv.Itoa(key)), Kind: core.Tombstone}
	})
	r.configure(`{"compact":true}`)
	r.must(r.engine.Compact())
	r.wantTexts(api.Earliest, strings.Fields(strings.Repeat("new ", keys/4))...)
	if indexed := r.keysIn(tableKeys); indexed != keys/4 {
		t.Errorf("the index has %d keys, want %d", indexed, keys/4)
	}

	write(func(key int) core.Message { return keyed(strconv.Itoa(key), "again") })
	_, err := r.truncate(api.Latest, nil)
	r.must(errors.Join(err, r.engine.Compact()))
	if indexed := r.keysIn(tableKeys); indexed != 0 {
		t.Errorf("the index of an empty log has %d keys", indexed)
	}
}

// Each writer has keys of its own, so it knows what a lookup must return whatever else is going on.
func TestNoNewestValueIsLostWhileAllRunsAtOnce(t *testing.T) {
	t.Parallel()
	const writers, keysEach, writes = 3, 8, 300
	r := newRig(t, `{"partitions":3,"compact":true,"tombstone_age":"0s"}`)
	var done atomic.Bool
	var background, writing sync.WaitGroup
	repeat := func(work func() error) {
		background.Go(func() {
			for !done.Load() {
				if err := work(); err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	repeat(r.engine.Compact)
	repeat(func() error {
		_, err := r.read(api.ReadRequest{Max: 7})
		return err
	})
	repeat(func() error {
		changes := []string{`{"compact":false,"compression":"zstd"}`, `{"compact":true,"compression":"none"}`}
		for _, settings := range changes {
			if _, err := underLock(r, r.engine.Put, r.edit(settings)); err != nil {
				return err
			}
		}
		return r.store.Reclaim()
	})
	var newest [writers * keysEach]string
	for writer := range writers {
		writing.Go(func() {
			random := rand.New(rand.NewPCG(1, uint64(writer)))
			for n := 0; n < writes && !t.Failed(); n++ {
				key := writer*keysEach + random.IntN(keysEach)
				if got := r.valueOf(strconv.Itoa(key)); got != newest[key] {
					t.Errorf("key %d has %.20q, want %.20q", key, got, newest[key])
				}
				message := keyed(strconv.Itoa(key), fmt.Sprint(n, strings.Repeat(" ", random.IntN(1000))))
				if random.IntN(4) == 0 {
					message.Kind, message.Body = core.Tombstone, nil
				}
				r.publish(message)
				newest[key] = string(message.Body)
			}
		})
	}
	writing.Wait()
	done.Store(true)
	background.Wait()

	r.must(r.engine.Compact())
	all, err := r.read(api.ReadRequest{})
	r.must(err)
	var left [writers * keysEach]string
	for _, d := range all {
		key, _ := strconv.Atoi(string(d.Key))
		left[key] += string(d.Body)
	}
	if left != newest || r.describe().Stats.Messages != int64(len(all)) {
		t.Errorf("the log holds %.20q, want %.20q", left, newest)
	}
}

// valueOf is empty for a key that is deleted or unknown.
func (r *rig) valueOf(key string) string {
	found, err := r.lookup(key)
	if errors.Is(err, core.NotFound) {
		return ""
	}
	r.must(err)
	return string(deliveries(found.Messages)[0].Body)
}

// Two changes of settings that share a sync must not look like one.
func TestARoundStopsWhenCompactionIsSwitchedOff(t *testing.T) {
	r := newRig(t, `{"compact":true}`)
	r.publish(keyed("a", "1"), keyed("a", "2"))
	l, other, off := r.log(), r.edit(`{"max_age":"1h"}`), r.edit(`{"compact":false}`)
	var round worklist
	var version uint64
	r.must(r.store.Do(func(tx *store.Tx) error {
		_, first := r.engine.Put(tx, other)
		round, version = l.keyIndex.superseded, l.settingsVersion
		_, second := r.engine.Put(tx, off)
		return errors.Join(first, second)
	}))
	rule := compactionRule{version: version, listedBy: never, storedBy: never}
	r.must(l.drainWorklist(&l.keyIndex.superseded, round, rule))
	r.wantTexts(api.Earliest, "1", "2")
}

func TestATombstoneWaitsForAnOlderMessageThatATransactionHides(t *testing.T) {
	r := newRig(t, `{"partitions":2,"compact":true,"tombstone_age":"0s"}`)
	id := r.beginTransaction()
	r.appendIn(id, 1, keyed("a", "deleted"))
	r.clock.Advance(time.Second)
	r.appendIn(0, 0, core.Message{Key: []byte("a"), Kind: core.Tombstone})
	r.must(r.engine.Compact())
	r.wantTexts(api.Earliest, "")
	r.endTransaction(id, true)
	r.must(r.engine.Compact())
	r.wantTexts(api.Earliest)
}

func TestManyYoungMessagesGoWhenTheyAreOldEnough(t *testing.T) {
	t.Parallel()
	const count = 3 * core.SweepKeys
	r := newRig(t, `{"compact":true,"compact_after":"1h","tombstone_age":"0s"}`)
	r.publish(slices.Repeat([]core.Message{keyed("a", "old")}, count)...)
	r.clock.Advance(time.Minute)
	r.publish(core.Message{Key: []byte("a"), Kind: core.Tombstone})
	for _, step := range []struct {
		wait time.Duration
		left int64
	}{{0, count + 1}, {58 * time.Minute, count + 1}, {time.Minute, 1}, {time.Minute, 0}} {
		r.restart()
		r.clock.Advance(step.wait)
		r.must(r.engine.Compact())
		if left := r.describe().Stats.Messages; left != step.left {
			t.Fatalf("%+v: %d messages are left", step, left)
		}
	}
	if waiting := r.keysIn(tableWaiting); waiting > 0 {
		t.Errorf("%d are still waiting", waiting)
	}
}

// A lookup's backfill may share a journal entry with the start of a round.
func TestARoundRemovesWhatWasSupersededInItsOwnEntry(t *testing.T) {
	r := newRig(t, `{"partitions":2,"compact":true,"tombstone_age":"0s"}`)
	id, deleted := r.beginTransaction(), keyed("a", "deleted")
	r.appendIn(id, 1, deleted)
	entry := keyEntry{address{1, 0}, r.clock.Wall().UnixNano()}
	r.clock.Advance(time.Second)
	r.appendIn(0, 0, tombstoneOfA())
	r.endTransaction(id, true)

	l := r.log()
	var round compactionRound
	r.locked(func(tx *store.Tx) {
		l.keyIndex.backfill(tx, r.batchOf(deleted).Record(0), entry)
		l.partitions[1].staged.unindexedFrom = 1
		l.partitions[1].touch(tx)
		round = l.beginRound(tx)
	})
	r.must(l.runRound(round))
	r.wantTexts(api.Earliest)
}
