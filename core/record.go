package core

import "encoding/binary"

// Record is one encoded message, the same on the wire and on disk:
//
//	uvarint  len(body)<<3 | hasFields<<2 | kind
//	uvarint  len(fields), then the fields    only with hasFields
//	body
//
// It holds no offset, seq or time, so records are stored and served exactly as they
// arrived, and two sequences of records can be joined by concatenation.
type Record struct {
	Kind   BodyKind
	Fields Fields
	Body   []byte
}

const (
	kindMask  = 0b011
	hasFields = 0b100
	headBits  = 3
)

// AppendRecord appends r's encoding to dst.
func AppendRecord(dst []byte, r Record) []byte {
	head := uint64(len(r.Body))<<headBits | uint64(r.Kind&kindMask)
	if len(r.Fields) == 0 {
		dst = binary.AppendUvarint(dst, head)
	} else {
		dst = binary.AppendUvarint(dst, head|hasFields)
		dst = AppendSized(dst, r.Fields)
	}
	return append(dst, r.Body...)
}

// NextRecord splits the first record off data. ok is false if data does not start with a whole one.
func NextRecord(data []byte) (r Record, rest []byte, ok bool) {
	head, n := binary.Uvarint(data)
	if n <= 0 {
		return Record{}, nil, false
	}
	rest = data[n:]
	if head&hasFields != 0 {
		r.Fields, rest, ok = cutSized(rest)
		if !ok {
			return Record{}, nil, false
		}
	}
	size := head >> headBits
	if size > uint64(len(rest)) {
		return Record{}, nil, false
	}
	r.Kind = BodyKind(head & kindMask)
	r.Body = rest[:size:size]
	return r, rest[size:], true
}

// recordSize is the length of the record that data starts with, if that is whole. It builds no Record, which is most
// of what [NextRecord] costs.
func recordSize(data []byte) (size int, ok bool) {
	head, size := binary.Uvarint(data)
	if size <= 0 {
		return 0, false
	}
	content := head >> headBits
	if head&hasFields != 0 {
		fields, n := binary.Uvarint(data[size:])
		if n <= 0 || fields > uint64(len(data)) {
			return 0, false
		}
		size += n
		content += fields
	}
	return size + int(content), content <= uint64(len(data)-size)
}

// Fields is the encoded fields of a record. Each is a tag byte, a uvarint length and a value.
type Fields []byte

// AppendField appends a text field.
func AppendField[T ~string | ~[]byte](dst Fields, field Field, value T) Fields {
	return AppendSized(append(dst, byte(field)), value)
}

// AppendNumber appends a numeric field.
func AppendNumber(dst Fields, field Field, value int64) Fields {
	var scratch [binary.MaxVarintLen64]byte
	return AppendField(dst, field, binary.AppendVarint(scratch[:0], value))
}

// AppendHeader appends one header.
func AppendHeader[T ~string | ~[]byte](dst Fields, name, value T) Fields {
	var scratch [binary.MaxVarintLen64]byte
	prefix := binary.AppendUvarint(scratch[:0], uint64(len(name)))

	dst = append(dst, byte(FieldHeader))
	dst = binary.AppendUvarint(dst, uint64(len(prefix)+len(name)+len(value)))
	dst = append(dst, prefix...)
	dst = append(dst, name...)
	return append(dst, value...)
}

// SplitHeader splits the value of a FieldHeader.
func SplitHeader(field []byte) (name, value []byte, ok bool) { return cutSized(field) }

// All yields each field in order, and stops early at one that is cut short.
func (f Fields) All(yield func(Field, []byte) bool) {
	for len(f) > 0 {
		value, rest, ok := cutSized(f[1:])
		if !ok || !yield(Field(f[0]), value) {
			return
		}
		f = rest
	}
}

// Get returns a text field, or nil if it is absent.
func (f Fields) Get(want Field) []byte {
	for field, value := range f.All {
		if field == want {
			return value
		}
	}
	return nil
}

// Number returns a numeric field and whether it is present.
func (f Fields) Number(want Field) (int64, bool) {
	value, n := binary.Varint(f.Get(want))
	return value, n > 0
}
