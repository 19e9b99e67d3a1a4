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
	if len(r.rest) > 0 && r.rest[0] < 0x80 {
		zigzag := int64(r.rest[0])
		r.rest = r.rest[1:]
		return zigzag>>1 ^ -(zigzag & 1)
	}
	value, n := binary.Varint(r.rest)
	if n <= 0 {
		r.fail()
		return 0
	}
	r.rest = r.rest[n:]
	return value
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
	fields := reader{rest: r.take(r.varint())}
	fields.take(1) // the attributes
	into.timeDelta = fields.varint()
	into.offsetDelta = fields.varint()
	into.key = fields.nullable()
	into.value = fields.nullable()
	into.headerCount = fields.varint()
	into.headers = fields.rest
	return !fields.failed
}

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
