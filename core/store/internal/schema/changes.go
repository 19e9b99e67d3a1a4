package schema

import (
	"bytes"
	"errors"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/store/internal/journal"
)

// A journal entry's changes are a sequence of these operations, each followed by its operands.
const (
	OpPut      = 1 // sized key, sized value
	OpDelete   = 2 // sized key
	OpCounters = 3 // the last stamp, the last batch id
	OpApplied  = 4 // an Applied
)

// ReplayChanges passes each change to set, with nil for a deletion, and updates the counters in reached.
func ReplayChanges(changes []byte, reached *Progress, set func(key string, value []byte)) error {
	d := core.Decode(changes)
	for d.More() {
		switch d.Uint() {
		case OpPut:
			set(string(d.Sized()), bytes.Clone(d.Sized()))
		case OpDelete:
			set(string(d.Sized()), nil)
		case OpCounters:
			reached.Stamp = d.Int()
			reached.LastBatch = d.Uint()
		case OpApplied:
			reached.Applied = DecodeApplied(&d)
		default:
			d.Fail()
		}
	}
	if !d.OK() {
		return errors.New("an entry passes its checksum but holds changes that this build cannot read")
	}
	return nil
}

// Progress is a position in the journal, with the counters that replay needs to continue from there.
type Progress struct {
	Position journal.Position
	// Stamp is the highest time ever given out, in Unix nanoseconds.
	Stamp     int64
	LastBatch BatchID
	Applied   Applied
}

// Applied is a store's position in its cluster's journal. It is zero for a store that belongs to no cluster.
type Applied struct {
	// Cluster identifies the cluster's journal.
	Cluster uint64 `json:"Cluster"`
	// Seq is the sequence number of the last entry's last message, and Epoch that of the leader who wrote it.
	Seq   uint64 `json:"Seq"`
	Epoch uint64 `json:"Epoch"`
	// Sum is a checksum of all messages so far.
	Sum uint32 `json:"Sum"`
}

// AppendApplied appends the stored form of a.
func AppendApplied(dst []byte, a Applied) []byte {
	return core.AppendUvarints(dst, a.Cluster, a.Seq, a.Epoch, uint64(a.Sum))
}

// DecodeApplied reads what AppendApplied wrote.
func DecodeApplied(d *core.Decoder) Applied {
	return Applied{Cluster: d.Uint(), Seq: d.Uint(), Epoch: d.Uint(), Sum: uint32(d.Uint())}
}
