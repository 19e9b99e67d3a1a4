package logmode

import (
	"context"
	"errors"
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
	"github.com/tandem-mq/tandem/internal/protoapi"
)

// batchOf takes keys of any length, as Kafka's protocol does.
func (r *rig) batchOf(messages ...core.Message) *core.Batch {
	var batch core.Batch
	for _, message := range messages {
		record, _, _ := core.NextRecord(message.AppendRecord(nil))
		batch.Append(record)
		if message.Key != nil {
			batch.Uses |= 1 << core.FieldKey
		}
	}
	return &batch
}

func (r *rig) locked(do func(*store.Tx)) {
	r.must(r.store.Do(func(tx *store.Tx) error {
		do(tx)
		return nil
	}))
}

func (r *rig) beginTransaction() (id TransactionID) {
	r.locked(func(tx *store.Tx) { id = tx.NewID() })
	return id
}

func (r *rig) appendIn(id TransactionID, partition int, messages ...core.Message) {
	l, batch := r.log(), r.batchOf(messages...)
	r.locked(func(tx *store.Tx) { l.partitions[partition].appendBatch(tx, batch, nil, id) })
}

func (r *rig) endTransaction(id TransactionID, commit bool) {
	r.locked(func(tx *store.Tx) { r.engine.EndTransaction(tx, id, commit) })
}

func (r *rig) openTransactions() (open []TransactionID) {
	r.locked(func(*store.Tx) { open = r.engine.OpenTransactions() })
	return open
}

// fetchToEnd reads a partition as a Kafka client does, in small pages.
func (r *rig) fetchToEnd(partition int, offset int64) (all []api.Delivery, endsInGap bool) {
	for {
		answer, err := r.engine.Fetch(context.Background(), &protoapi.FetchRequest{
			Logs:       []protoapi.LogRef{{Name: logName}},
			Partitions: []protoapi.FetchPartition{{Partition: partition, Offset: offset, MaxBytes: 3000}},
			MaxBytes:   3000,
		}, func(string) error { return nil })
		r.must(err)
		all = append(all, deliveries(answer.Messages)...)
		if endsInGap := answer.Results[0].EndsInGap; endsInGap || answer.Len() == 0 {
			return all, endsInGap
		}
		offset = all[len(all)-1].Offset + 1
	}
}

// interleave gives a transaction that many spans in partition 0, each followed by a plain message.
func (r *rig) interleave(id TransactionID, spans int) {
	p, own, plain := r.log().partitions[0], r.batchOf(keyed("k", "own")), r.batchOf(keyed("k", "plain"))
	r.locked(func(tx *store.Tx) {
		for i := range spans {
			p.appendBatch(tx, own, nil, id)
			p.appendBatch(tx, plain, nil, 0)
			if i%3 == 0 {
				p.closeIndexEntry(tx)
			}
		}
	})
}

func TestAHugeAbortGoesOnAfterARestart(t *testing.T) {
	t.Parallel()
	const spans = 7 * removalEntries
	r := newRig(t, `{}`)
	id := r.beginTransaction()
	r.interleave(id, spans)
	r.restart()
	r.endTransaction(id, false)
	var taken []*claim
	r.locked(func(*store.Tx) { taken = r.engine.aborts.take() })
	_, err := r.log().removeAborted(taken)
	r.must(err)
	if left := r.describe().Stats.Messages; left <= spans || left == 2*spans {
		t.Fatalf("one step left %d messages", left)
	}
	r.wantTexts(api.Earliest)

	r.restart()
	if open := r.openTransactions(); len(open) > 0 {
		t.Errorf("%v are open", open)
	}
	r.must(errors.Join(r.engine.RemoveAborted(), r.store.Repack(), r.store.Reclaim()))
	r.wantTexts(api.Earliest, slices.Repeat([]string{"plain"}, spans)...)
	plain := keyed("k", "plain")
	bytes := int64(spans * len(plain.AppendRecord(nil)))
	if stats := r.describe().Stats; stats.Messages != spans || stats.Bytes != bytes {
		t.Errorf("the stats are %+v", stats)
	}
	if left := r.keysIn(tableClaims) + r.keysIn(tableClaimSpans); left > 0 {
		t.Errorf("%d keys are left", left)
	}
}

func TestAnAbortNeedsNoRoomOnTheDisk(t *testing.T) {
	r := newRig(t, `{}`)
	id := r.beginTransaction()
	r.interleave(id, 3)
	const capacity = 10 << 30
	r.disk.SetSpace(capacity, capacity-core.MinFreeBytes/5)
	r.restart()
	r.wantKind(r.store.AdmitRewrite(), core.DiskFull, true)
	r.endTransaction(id, false)
	r.must(r.engine.RemoveAborted())
	r.wantTexts(api.Earliest, "plain", "plain", "plain")
}

func TestATransactionOutlivesOneOfItsLogs(t *testing.T) {
	r := newRig(t, `{}`)
	edit := r.edit(`{}`)
	edit.Name, edit.Patch = "other", false
	_, err := underLock(r, r.engine.Put, edit)
	r.must(err)
	other, err := r.engine.lockAndFind("other")
	r.must(err)

	both, alone, aborted := r.beginTransaction(), r.beginTransaction(), r.beginTransaction()
	r.appendIn(both, 0, keyed("a", "1"))
	batch := r.batchOf(keyed("b", "2"))
	r.locked(func(tx *store.Tx) {
		for _, id := range []TransactionID{both, alone, aborted} {
			other.partitions[0].appendBatch(tx, batch, nil, id)
		}
		r.engine.EndTransaction(tx, aborted, false)
		other.Delete(tx)
	})
	if open := r.openTransactions(); !slices.Equal(open, []TransactionID{both}) {
		t.Errorf("%v are open, want only %v", open, both)
	}
	r.endTransaction(both, true)
	r.must(errors.Join(r.engine.RemoveAborted(), r.store.Reclaim()))
	r.wantTexts(api.Earliest, "1")
	r.locked(func(tx *store.Tx) {
		tx.Scan(store.ResourcePrefix(other.ID), "", func(key string, _ []byte) bool {
			t.Errorf("the deleted log has the key %q", key)
			return true
		})
	})
}

func TestGroupsAndFeedsStopAtTheStableOffset(t *testing.T) {
	r := newRig(t, `{}`)
	id := r.beginTransaction()
	r.publish(keyed("a", "before"))
	r.appendIn(id, 0, keyed("a", "inside"))
	r.publish(keyed("a", "after"))

	l, latest, err := r.engine.Resolve(logName, "until", api.Latest)
	r.must(err)
	if latest[0] != 1 {
		t.Errorf("latest is %d", latest[0])
	}
	_, _, err = r.engine.Resolve(logName, "until", api.AtOffset(2))
	r.wantKind(err, core.OffsetOutOfRange, true)

	poll := &api.PollRequest{}
	poll.Name, poll.Group, poll.Member = logName, "g", "m"
	poller, err := r.engine.Join(poll, false)
	r.must(err)
	defer poller.Close()
	want := func(polled int, readable int64) *Haul {
		t.Helper()
		answer, err := poller.Read(t.Context(), 0)
		r.must(err)
		haul, err := l.Pull(Progress{}, 0)
		r.must(err)
		r.locked(func(*store.Tx) {
			counts, _ := l.Counts()
			got := []int64{haul.Next[0], l.Lag(Progress{}), counts.Backlog}
			if answer.Len() != polled || !slices.Equal(got, []int64{readable, readable, readable}) {
				t.Errorf("polled %d, and the feed's position, its lag and the group's are %v", answer.Len(), got)
			}
		})
		return haul
	}
	haul := want(1, 1)
	commit := &api.CommitRequest{Offsets: map[int]int64{0: 2}}
	commit.Name, commit.Group, commit.Member = logName, "g", "m"
	_, err = underLock(r, r.engine.Commit, commit)
	r.wantKind(err, core.OffsetOutOfRange, true)

	r.endTransaction(id, true)
	select {
	case <-haul.Changed:
	default:
		t.Error("the commit woke no reader")
	}
	want(2, 3)
}

// Each transaction begins before the last has ended, as under Kafka Streams.
func TestKeysMakeProgressThoughATransactionIsAlwaysOpen(t *testing.T) {
	r := newRig(t, `{"compact":true,"keys_per_partition":true,"tombstone_age":"0s"}`)
	last := r.beginTransaction()
	r.appendIn(last, 0, keyed("a", "0"), core.Message{Key: []byte("b"), Kind: core.Tombstone})
	for n := 1; n < 4; n++ {
		r.clock.Advance(time.Second)
		next := r.beginTransaction()
		r.appendIn(next, 0, keyed("a", strconv.Itoa(n)))
		r.endTransaction(last, true)
		last = next
		if n == 2 && r.valueOf("a") != "1" {
			t.Errorf("the lookup gives %q", r.valueOf("a"))
		}
		r.must(r.engine.Compact())
		r.wantTexts(api.Earliest, strconv.Itoa(n-1))
	}
}

func TestTransactionsStayWholeWhileAllRunsAtOnce(t *testing.T) {
	t.Parallel()
	const writers, rounds = 3, 60
	r := newRig(t, `{"partitions":2,"compact":true}`)
	var done atomic.Bool
	var background, writing sync.WaitGroup
	readAll := func() error {
		all, err := r.read(api.ReadRequest{Max: 7})
		if slices.ContainsFunc(all, func(d api.Delivery) bool { return string(d.Body) == "aborted" }) {
			return errors.New("an aborted message was read")
		}
		return err
	}
	lookUp := func() error {
		if r.valueOf("0") == "aborted" {
			return errors.New("an aborted message was looked up")
		}
		return nil
	}
	for _, work := range []func() error{r.engine.Compact, r.engine.RemoveAborted, r.store.Repack, readAll, lookUp} {
		background.Go(func() {
			for !done.Load() && !t.Failed() {
				if err := work(); err != nil {
					t.Error(err)
				}
				r.beginTransaction() // its sync keeps the loop from spinning
			}
		})
	}
	for writer := range writers {
		writing.Go(func() {
			for n := range rounds {
				id, commit, text := r.beginTransaction(), n%2 == 0, "aborted"
				if commit {
					text = strconv.Itoa(n)
				}
				r.appendIn(id, n/2%2, keyed(strconv.Itoa(writer), text))
				r.clock.Advance(time.Millisecond)
				r.endTransaction(id, commit)
			}
		})
	}
	writing.Wait()
	done.Store(true)
	background.Wait()
	r.must(errors.Join(r.engine.RemoveAborted(), r.engine.Compact()))
	r.wantTexts(api.Earliest, slices.Repeat([]string{strconv.Itoa(rounds - 2)}, writers)...)
}

func TestKeysOfAnyLengthAreIndexed(t *testing.T) {
	t.Parallel()
	for _, perPartition := range []string{"false", "true"} {
		r := newRig(t, `{"compact":true,"tombstone_age":"0s","keys_per_partition":`+perPartition+`}`)
		start := strings.Repeat("\xff\x00", plainKeyBytes/2)
		keys := []string{start, start + "a", start + "b", strings.Repeat(start, 80)}
		for i, key := range keys {
			r.appendIn(0, 0, keyed(key, "old"), keyed(key, strconv.Itoa(i)))
		}
		for i, key := range keys {
			if got := r.valueOf(key); got != strconv.Itoa(i) {
				t.Errorf("key %d has %q", i, got)
			}
		}
		r.appendIn(0, 0, core.Message{Key: []byte(keys[3]), Kind: core.Tombstone})
		r.must(r.engine.Compact())
		r.wantTexts(api.Earliest, "0", "1", "2")
		if indexed := r.keysIn(tableKeys); indexed != 3 {
			t.Errorf("the index has %d keys", indexed)
		}
	}
}
