package store

import (
	"bytes"
	"slices"
	"testing"

	"github.com/tandem-mq/tandem/core"
)

// Records come back from the journal as they went in, whether a packer picked them or they were compressed.
func FuzzStoredBatch(f *testing.F) {
	message := core.Message{
		Key:     []byte("k"),
		Headers: map[string]string{"a": "b"},
		Kind:    core.JSON,
		Body:    []byte("[1]"),
	}
	keyed := message.AppendRecord(nil)
	f.Add(slices.Concat(keyed, record("").Data, record("plain").Data), uint64(0b101))
	f.Add(bytes.Repeat(keyed, 70), ^uint64(2))
	r := startRig(f, f.TempDir())
	f.Cleanup(r.kill)
	limits := new(core.DefaultLimits())
	f.Fuzz(func(t *testing.T, data []byte, picks uint64) {
		source, err := core.ParseBatch(data, limits)
		if err != nil || source.Len() == 0 {
			return
		}
		r.t = t
		type copyOf struct {
			record int
			at     Slot
		}
		var copies []copyOf
		packed := r.Pack(data, source.Len(), true)
		r.do(func(tx *Tx) {
			var packer Packer
			whole := tx.Add(packed)
			for i := range source.Len() {
				copies = append(copies, copyOf{i, Slot{whole, i}})
				if picks>>(i%64)&1 != 0 {
					copies = append(copies, copyOf{i, packer.Add(tx, &source, i)})
				}
			}
			for _, c := range copies {
				tx.Retain(c.at.Batch)
			}
		})
		snapshot := r.Snapshot()
		defer snapshot.Close()
		for _, c := range copies {
			stored, err := snapshot.Batch(c.at.Batch)
			r.must(err)
			got := stored.Slice(c.at.Record, c.at.Record+1)
			want := source.Slice(c.record, c.record+1)
			if !bytes.Equal(got, want) {
				t.Fatalf("record %d is %q, want %q", c.record, got, want)
			}
		}
		r.do(func(tx *Tx) {
			for _, c := range copies {
				tx.Release(c.at.Batch)
			}
		})
	})
}
