package api

import (
	"encoding/base64"
	"encoding/binary"

	"github.com/tandem-mq/tandem/core"
)

// Receipt stands for one delivery of one queue message. In JSON it is an opaque string.
type Receipt struct {
	// Queue is the queue's id, which a later queue of the same name does not share.
	Queue uint64
	Seq   int64
	// Delivery counts from 1 and, unlike the attempt, never goes back.
	Delivery uint32
}

const (
	receiptPrefix   = 'r'
	maxReceiptBytes = 3*binary.MaxVarintLen64 + 2
)

// checksum makes a mistyped receipt invalid, where it could otherwise have been another message's.
func (r Receipt) checksum() uint16 {
	const odd = 0x9e3779b97f4a7c15
	hash := r.Queue * odd
	hash = (hash + uint64(r.Seq)) * odd
	hash = (hash + uint64(r.Delivery)) * odd
	return uint16(hash >> 48)
}

// AppendText appends the receipt's text, which is safe in URLs and NATS subjects.
func (r Receipt) AppendText(dst []byte) ([]byte, error) { return r.appendTo(dst), nil }

func (r Receipt) appendTo(dst []byte) []byte {
	var scratch [maxReceiptBytes]byte
	raw := core.AppendUvarints(scratch[:0], r.Queue, uint64(r.Seq), uint64(r.Delivery))
	raw = binary.BigEndian.AppendUint16(raw, r.checksum())
	return base64.RawURLEncoding.AppendEncode(append(dst, receiptPrefix), raw)
}

// String returns the receipt's text.
func (r Receipt) String() string { return string(r.appendTo(nil)) }

// MarshalText returns the receipt's text.
func (r Receipt) MarshalText() ([]byte, error) { return r.AppendText(make([]byte, 0, 32)) }

// UnmarshalText refuses text that no server made.
func (r *Receipt) UnmarshalText(text []byte) error {
	var scratch [maxReceiptBytes]byte
	if len(text) > 1 && text[0] == receiptPrefix && base64.RawURLEncoding.DecodedLen(len(text)-1) <= len(scratch) {
		n, err := base64.RawURLEncoding.Decode(scratch[:], text[1:])
		d := core.Decode(scratch[:n])
		*r = Receipt{Queue: d.Uint(), Seq: d.Int(), Delivery: uint32(d.Uint())}
		checksum := binary.BigEndian.Uint16(d.Take(2))
		if err == nil && d.OK() && checksum == r.checksum() {
			return nil
		}
	}
	return core.Errorf(core.Invalid, "%s is not a receipt; pass the \"receipt\" of a received message unchanged",
		core.Quote(text))
}
