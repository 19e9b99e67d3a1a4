package recordbatch

import (
	"encoding/binary"
	"math/bits"
)

// reader takes varints and byte strings from the front of some bytes. Once one is malformed, it has nothing left.
type reader struct {
	rest   []byte
	failed bool
}

func (r *reader) fail() {
	r.rest = nil
	r.failed = true
}

func (r *reader) varint() int64 {
	value, end := varintAt(r.rest, 0)
	if end > len(r.rest) {
		r.fail()
		return 0
	}
	r.rest = r.rest[end:]
	return value
}

// varintAt reads the varint at a position, and returns the position after it. That is beyond the data if the varint is
// malformed, or if the position already was.
func varintAt(data []byte, at int) (value int64, end int) {
	// Nearly all of a record's varints have one or two bytes.
	if at+1 < len(data) {
		first, second := int64(data[at]), int64(data[at+1])
		if first < 0x80 {
			return first>>1 ^ -(first & 1), at + 1
		}
		if second < 0x80 {
			return (first&0x7f|second<<7)>>1 ^ -(first & 1), at + 2
		}
	}
	value, n := binary.Varint(data[min(at, len(data)):])
	if n <= 0 {
		return 0, len(data) + 1
	}
	return value, at + n
}

// nullableAt is varintAt for a byte string, which is nil for null.
func nullableAt(data []byte, at int) (value []byte, end int) {
	length, at := varintAt(data, at)
	if length == none {
		return nil, at
	}
	if at > len(data) || uint64(length) > uint64(len(data)-at) {
		return nil, len(data) + 1
	}
	end = at + int(length)
	return data[at:end], end
}

func (r *reader) take(length int64) []byte {
	if uint64(length) > uint64(len(r.rest)) {
		r.fail()
		return nil
	}
	taken := r.rest[:length]
	r.rest = r.rest[length:]
	return taken
}

// nullable returns nil for null, and an empty slice that is not nil for the empty string.
func (r *reader) nullable() []byte {
	length := r.varint()
	if length == none {
		return nil
	}
	return r.take(length)
}

// wireRecord is one of Kafka's records. It points into its batch.
type wireRecord struct {
	timeDelta, offsetDelta int64
	key, value             []byte
	// headers is the encoding of headerCount headers. Neither has been checked.
	headers     []byte
	headerCount int64
}

// record reads the next record, and reports whether it was whole.
func (r *reader) record(into *wireRecord) bool {
	data, end := nullableAt(r.rest, 0)
	at := 1 // after the attributes
	into.timeDelta, at = varintAt(data, at)
	into.offsetDelta, at = varintAt(data, at)
	into.key, at = nullableAt(data, at)
	into.value, at = nullableAt(data, at)
	into.headerCount, at = varintAt(data, at)
	if at > len(data) {
		r.fail()
		return false
	}
	into.headers = data[at:]
	r.rest = r.rest[end:]
	return true
}

// isBare reports whether the record has neither a key nor headers.
func (r *wireRecord) isBare() bool { return r.key == nil && r.headerCount == 0 }

func appendNullable(dst, value []byte) []byte {
	if value == nil {
		return binary.AppendVarint(dst, none)
	}
	return append(binary.AppendVarint(dst, int64(len(value))), value...)
}

// nullableSize is what appendNullable adds. Null and the empty string both take one byte.
func nullableSize(value []byte) int { return varintSize(int64(len(value))) + len(value) }

func varintSize(value int64) int { return uvarintSize(uint64(value<<1 ^ value>>63)) }

func uvarintSize(value uint64) int { return (bits.Len64(value|1) + 6) / 7 }
