package core

import "encoding/binary"

// HeaderType says what the value of a [FieldTypedHeader] is. The numbers are part of the format.
type HeaderType uint8

// The types of a header's value.
const (
	HeaderText  HeaderType = iota // UTF-8
	HeaderBytes                   // any bytes
	HeaderNull                    // no value
)

// AppendTypedHeader appends a header that a [FieldHeader] cannot hold: one that is not text, has no name, or has the
// name of an earlier one.
func AppendTypedHeader[T ~string | ~[]byte](dst Fields, name T, valueType HeaderType, value T) Fields {
	var scratch [binary.MaxVarintLen64]byte
	prefix := binary.AppendUvarint(scratch[:0], uint64(len(name)))

	dst = append(dst, byte(FieldTypedHeader))
	dst = binary.AppendUvarint(dst, uint64(len(prefix)+len(name)+1+len(value)))
	dst = append(dst, prefix...)
	dst = append(dst, name...)
	dst = append(dst, byte(valueType))
	return append(dst, value...)
}

// SplitTypedHeader splits the value of a FieldTypedHeader.
func SplitTypedHeader(field []byte) (name []byte, valueType HeaderType, value []byte, ok bool) {
	name, rest, ok := cutSized(field)
	if !ok || len(rest) == 0 {
		return nil, 0, nil, false
	}
	return name, HeaderType(rest[0]), rest[1:], true
}
