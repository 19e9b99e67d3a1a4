package core

import "encoding/binary"

// AppendSized appends data's length as a uvarint, and then data.
func AppendSized[T ~string | ~[]byte](dst []byte, data T) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(data))), data...)
}

// AppendUvarints appends each number as a uvarint.
func AppendUvarints(dst []byte, numbers ...uint64) []byte {
	for _, number := range numbers {
		dst = binary.AppendUvarint(dst, number)
	}
	return dst
}

// cutSized splits off what [AppendSized] wrote. ok is false if it is cut short.
func cutSized(data []byte) (value, rest []byte, ok bool) {
	size, n := binary.Uvarint(data)
	if n <= 0 || size > uint64(len(data)-n) {
		return nil, nil, false
	}
	end := n + int(size)
	return data[n:end:end], data[end:], true
}

// Decoder reads a sequence of encoded values. Once one is cut short, every read
// returns zero, so a caller needs to check [Decoder.OK] only once, at the end.
type Decoder struct {
	rest   []byte
	failed bool
}

// Decode starts reading data.
func Decode(data []byte) Decoder { return Decoder{rest: data} }

// Uint reads a uvarint.
func (d *Decoder) Uint() uint64 {
	value, n := binary.Uvarint(d.rest)
	if n <= 0 {
		d.Fail()
		return 0
	}
	d.rest = d.rest[n:]
	return value
}

// Int reads a uvarint that must fit a non-negative int64.
func (d *Decoder) Int() int64 {
	value := int64(d.Uint())
	if value < 0 {
		d.Fail()
		return 0
	}
	return value
}

// Count reads the number of items that follow, each of at least one byte.
func (d *Decoder) Count() int {
	count := d.Uint()
	if count > uint64(len(d.rest)) {
		d.Fail()
		return 0
	}
	return int(count)
}

// Take reads n bytes. If there are fewer it fails and returns n zeros, so that the caller may still index them.
func (d *Decoder) Take(n int) []byte {
	if n > len(d.rest) {
		d.Fail()
		return make([]byte, n)
	}
	value := d.rest[:n:n]
	d.rest = d.rest[n:]
	return value
}

// Skip passes over n bytes.
func (d *Decoder) Skip(n int) {
	if n > len(d.rest) {
		d.Fail()
	} else {
		d.rest = d.rest[n:]
	}
}

// Sized reads what [AppendSized] wrote. The result shares the input's memory.
func (d *Decoder) Sized() []byte { return d.Take(d.Count()) }

// Rest reads all that is left.
func (d *Decoder) Rest() []byte { return d.Take(len(d.rest)) }

// More reports whether anything is left to read.
func (d *Decoder) More() bool { return len(d.rest) > 0 }

// Fail marks the input as malformed.
func (d *Decoder) Fail() {
	d.rest = nil
	d.failed = true
}

// OK reports whether the input was read to its end without a failure.
func (d *Decoder) OK() bool { return !d.failed && len(d.rest) == 0 }
