package producers

import (
	"slices"
	"strconv"
	"testing"

	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/internal/protoapi"
	"github.com/tandem-mq/tandem/internal/reason"
)

// begin opens a transaction that has one record, with the text of its id, in each of the logs.
func (r *rig) begin(id string, logs ...string) protoapi.TransactionalProducer {
	r.Helper()
	from := r.init(id)
	for _, log := range logs {
		r.must(r.add(from, log, 0))
		r.must(r.produce(from, log, 0, id))
	}
	return from
}

func (r *rig) wantTexts(log string, want ...string) {
	r.Helper()
	if got := r.texts(log); !slices.Equal(got, want) {
		r.Fatalf("log %q shows %q, want %q", log, got, want)
	}
}

// exhaust takes a transactional id to its last epoch.
func (r *rig) exhaust(id string) protoapi.TransactionalProducer {
	r.init(id)
	r.locked(func(tx *store.Tx) { r.find(tx, id).Settings.Epoch = lastEpoch - 1 })
	return r.init(id)
}

func TestAfterTheLastEpochComesANewProducerID(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	old := r.exhaust("p")
	next, err := r.tryInit("p", &old.Producer)
	r.must(err)
	if old.Producer.Epoch != lastEpoch || next.Producer.Epoch != 0 || next.Producer.ID == old.Producer.ID {
		t.Fatalf("after %+v comes %+v", old, next)
	}

	r.restart()
	if again, err := r.tryInit("p", &old.Producer); err != nil || again != next {
		t.Fatalf("the repeated request gets %+v and the error %v", again, err)
	}
	r.want(r.add(old, "a", 0), reason.WrongProducerID)
}

func TestATimeoutFencesTheLastEpochToo(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	from := r.exhaust("p")
	r.must(r.add(from, "a", 0))
	r.clock.Advance(timeout)
	r.want(r.finish(from, true), reason.ProducerFenced)
	from.Producer.Epoch++
	r.want(r.add(from, "a", 0), reason.ProducerFenced)
	if next := r.init("p"); next.Producer.Epoch != 0 {
		t.Fatalf("the next producer is %+v", next)
	}
}

func TestATransactionThatTheCoordinatorHasLostIsAbortedAtTheStart(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.begin("lost", "a")
	kept := r.begin("kept", "a")
	r.locked(func(tx *store.Tx) { r.producers.Remove(tx, r.find(tx, "lost").Definition) })
	r.restart()
	r.must(r.finish(kept, true))
	r.wantTexts("a", "kept")
}

func TestATransactionEndsInTheLogsThatAreLeft(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	from := r.begin("p", "a", "b")
	r.locked(func(tx *store.Tx) {
		l, _ := r.logs.Find("a")
		l.Delete(tx)
	})
	r.createLog("a", 1)
	r.restart()
	r.want(r.produce(from, "a", 1, "late"), reason.TransactionState)
	r.must(r.finish(from, true))
	r.wantTexts("a")
	r.wantTexts("b", "p")
}

func TestARestoreFencesEveryProducer(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	open := r.begin("open", "a")
	done := r.begin("done", "a")
	r.must(r.finish(done, true))
	r.locked(func(tx *store.Tx) {
		tx.BeginEra()
		r.Fork(tx)
	})
	r.restart()

	r.want(r.finish(open, true), reason.WrongProducerID)
	r.want(r.finish(done, true), reason.WrongProducerID)
	r.wantTexts("a", "done")
	// The clock has stood still, and the history that the restore has lost may have used many ids.
	next, err := r.tryInit("open", &open.Producer)
	if err != nil || next.Producer.ID < done.Producer.ID+1<<50 {
		t.Fatalf("after %+v comes %+v, with the error %v", done, next, err)
	}
}

func TestATokenHasOnlySoManyTransactionalIDs(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	initAs := func(tx *store.Tx, caller token, id string) error {
		_, err := r.Init(tx, caller, &protoapi.InitProducerRequest{TransactionalID: id, Timeout: timeout}, anyToken)
		return err
	}
	r.must(r.store.Do(func(tx *store.Tx) (err error) {
		for i := 0; err == nil && i < maxTokenIDs; i++ {
			err = initAs(tx, owner, strconv.Itoa(i))
		}
		return err
	}))

	_, err := r.tryInit("one more", nil)
	r.want(err, reason.TransactionLimit)
	r.init("0")
	r.must(r.store.Do(func(tx *store.Tx) error { return initAs(tx, "other", "one more") }))

	r.clock.Advance(idExpiry)
	for range maxTokenIDs/1000 + 1 {
		r.tick()
	}
	if r.producers.Len()+len(r.byToken)+len(r.byProducerID) != 0 {
		t.Fatalf("%d ids of %d tokens are left after they have expired", r.producers.Len(), len(r.byToken))
	}
}

func TestATransactionHasOnlySoManyPartitions(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	const width = 1024
	all := make([]int32, width)
	for i := range all {
		all[i] = int32(i)
	}
	from := r.init("p")
	for i := range maxParts / width {
		r.createLog("wide"+strconv.Itoa(i), width)
		r.must(r.add(from, "wide"+strconv.Itoa(i), all...))
	}
	r.restart()
	r.must(r.add(from, "wide0", 5))
	r.want(r.add(from, "a", 0), reason.TransactionLimit)
	r.must(r.finish(from, true))
	r.must(r.add(from, "a", 0))
}
