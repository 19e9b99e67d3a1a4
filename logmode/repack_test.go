package logmode

import (
	"crypto/rand"
	"testing"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
)

func TestDuplicatesThatWereCompressedWithANewMessageGiveTheirSpaceBack(t *testing.T) {
	r := newRig(t, `{"compression":"zstd"}`)
	// Too little is not worth a round.
	var first string
	for len(first) < segmentBytes {
		first += rand.Text()
	}
	r.publish(keyed("a", first))
	r.must(r.store.Repack()) // the round after a start looks at every batch
	var data []byte
	for range 100 {
		message := keyed("a", rand.Text())
		data = message.AppendRecord(data)
	}
	batch, err := core.ParseBatch(data, r.engine.limits)
	r.must(err)
	l, packed := r.log(), r.engine.Pack(logName, store.Cargo{Batch: &batch})
	r.must(r.store.Do(func(tx *store.Tx) error {
		checked, err := l.Check(tx, nil, store.Cargo{Batch: &batch, Picked: []int{7}}, packed)
		if err == nil {
			checked.Apply(tx)
		}
		return err
	}))
	r.must(r.store.Repack())
	snapshot := r.store.Snapshot()
	defer snapshot.Close()
	if use, err := snapshot.Use(packed.records[7].batch.id); err != nil || use.References != 0 {
		t.Fatalf("the batch was not repacked: %+v, %v", use, err)
	}
	r.wantTexts(api.Earliest, first, string(batch.Record(7).Body))
}
