package logmode

import (
	"errors"
	"slices"
	"testing"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/internal/protoapi"
)

// Many producers' aborts share a sync. If their removals did not, readers would fall behind for as long as they go on.
func TestManyAbortsInOnePartitionShareTheirSyncs(t *testing.T) {
	t.Parallel()
	const count = 200
	r := newRig(t, `{}`)
	p, own, plain := r.log().partitions[0], r.batchOf(keyed("k", "own")), r.batchOf(keyed("k", "plain"))
	r.locked(func(tx *store.Tx) {
		ids := make([]TransactionID, count)
		for i := range ids {
			ids[i] = tx.NewID()
			p.appendBatch(tx, own, nil, ids[i])
			if i%2 == 0 {
				p.appendBatch(tx, plain, nil, 0)
			}
		}
		p.closeIndexEntry(tx)
		for _, id := range ids {
			p.appendBatch(tx, own, nil, id)
			r.engine.EndTransaction(tx, id, false)
		}
	})

	before := r.disk.Syncs()
	r.must(r.engine.RemoveAborted())
	if syncs := r.disk.Syncs() - before; syncs > count/10 {
		t.Errorf("removing %d transactions took %d syncs", count, syncs)
	}
	r.must(errors.Join(r.store.Repack(), r.store.Reclaim()))
	r.restart()
	r.wantTexts(api.Earliest, slices.Repeat([]string{"plain"}, count/2)...)
	if stats := r.describe().Stats; stats.Messages != count/2 || stats.Bytes != int64(count/2*len(plain.Data)) {
		t.Errorf("the stats are %+v", stats)
	}
}

// oneTransaction takes every batch for its own.
type oneTransaction TransactionID

func (id oneTransaction) TransactionOf(
	*store.Tx, string, string, store.ResourceID, *protoapi.ProduceBatch,
) (TransactionID, error) {
	return TransactionID(id), nil
}

func TestTransactionsWaitWhileTooManyAbortsDo(t *testing.T) {
	r := newRig(t, `{}`)
	transaction := oneTransaction(r.beginTransaction())
	produce := func(producer int64) *core.Error {
		batch := producedTexts(1, "x")
		batch.Producer.ID = producer
		request := &protoapi.ProduceRequest{Batches: []protoapi.ProduceBatch{batch}}
		answer, ticket, err := r.engine.Produce(producingToken{}, request, transaction, nil)
		r.must(errors.Join(err, ticket.Wait()))
		return answer.Results[0].Err
	}
	const inTransaction, plain = 7, -1

	r.locked(func(*store.Tx) { r.engine.aborts.claims = make([]*claim, maxAbortedClaims) })
	if err := produce(inTransaction); err == nil || err.Kind != core.Busy {
		t.Errorf("a transaction's batch gets the error %v", err)
	}
	if err := produce(plain); err != nil {
		t.Error(err)
	}
	r.locked(func(*store.Tx) { r.engine.aborts.claims = nil })
	if err := produce(inTransaction); err != nil {
		t.Error(err)
	}
}
