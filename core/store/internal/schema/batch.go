package schema

import (
	"encoding/binary"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/store/internal/damage"
)

// BatchID is the number behind store.BatchID.
type BatchID = uint64

// AppendBatchID starts the value of a key in a table that [HoldsBatch].
func AppendBatchID(dst []byte, id BatchID) []byte { return binary.AppendUvarint(dst, id) }

// HeldBatch reads what AppendBatchID wrote.
func HeldBatch(value []byte) BatchID {
	d := core.Decode(value)
	return d.Uint()
}

// Location says where a batch is stored and how many references it has. It is the value of the batch's key.
type Location struct {
	Segment uint64
	// Offset is where the batch's header starts in the segment.
	Offset int64
	// Bytes is the length in the segment, without the header.
	Bytes    int
	Records  int
	Encoding Encoding
	Refs     int
}

// BatchKey is the key that holds a batch's location.
func BatchKey(id BatchID) string {
	return Key(LocalResource, 0, TableBatch, id)
}

// Encode returns the stored form.
func (l Location) Encode() []byte {
	return core.AppendUvarints(make([]byte, 0, 16),
		l.Segment, uint64(l.Offset), uint64(l.Bytes), uint64(l.Records), uint64(l.Encoding), uint64(l.Refs))
}

// DecodeLocation reads what Encode wrote. id is only for the error.
func DecodeLocation(id BatchID, value []byte) (Location, error) {
	d := core.Decode(value)
	l := Location{
		Segment:  d.Uint(),
		Offset:   d.Int(),
		Bytes:    int(d.Int()),
		Records:  int(d.Int()),
		Encoding: Encoding(d.Uint()),
		Refs:     int(d.Int()),
	}
	if !d.OK() {
		return Location{}, damage.Errorf("the location of batch %d is damaged", id)
	}
	return l, nil
}

// Usage counts the live batches of one segment, and their bytes.
type Usage struct{ Batches, Bytes int64 }

// Encode returns the stored form.
func (u *Usage) Encode() []byte {
	return core.AppendUvarints(nil, uint64(u.Batches), uint64(u.Bytes))
}

// Decode reads what Encode wrote, and reports whether that was well-formed.
func (u *Usage) Decode(value []byte) bool {
	d := core.Decode(value)
	u.Batches = d.Int()
	u.Bytes = d.Int()
	return d.OK()
}
