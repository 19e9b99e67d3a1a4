package expr

import (
	"bytes"
	"encoding/binary"
	"io"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/internal/memory"
)

// body is a message's JSON body, decoded no further than expressions have asked.
// If an object has a name twice, the last one counts, as it will for most consumers.
type body struct {
	data []byte // nil unless the body is JSON

	// fields are the top-level fields that have been found, once indexed is set.
	fields   []topField
	indexed  bool
	unread   []byte // the rest of the object, if indexing stopped early
	searches int    // calls of mayContain for this message

	// root and err are the result of decoding all of the body, once decoded is set.
	root    any
	decoded bool
	err     error

	work int // the cost of decoding, over all messages

	// memory is the reservation to fill before making large values. reserved is set if this message filled it.
	memory   *memory.Reservation
	reserved bool
	size     int // of the message, in bytes
}

const (
	decodedGrowth = 48       // decoded JSON takes up to this many times its text in memory
	smallText     = 64 << 10 // text up to this size is decoded without a reservation
)

// topField is a top-level field of a body, with its value's text.
type topField struct {
	name, text []byte
	value      any // nil until it is decoded
}

func (b *body) reset(record core.Record) {
	if b.reserved {
		b.memory.Release()
	}
	clear(b.fields)
	*b = body{
		fields: b.fields[:0],
		work:   b.work,
		memory: b.memory,
		size:   len(record.Body) + len(record.Fields),
	}
	if record.Kind == core.JSON {
		b.data = record.Body
	}
}

func (b *body) value() any {
	if !b.decoded && b.data != nil {
		b.decoded = true
		b.root, b.err = b.decode(b.data)
	}
	if b.err != nil {
		fail("cannot read the body: %v", b.err)
	}
	return b.root
}

func (b *body) decode(text []byte) (any, error) {
	if len(text) > smallText {
		b.reserve()
	}
	return decode(text, b.addWork)
}

// reserve waits for as much memory as the message's values may take. It does nothing if the reservation holds
// some already, so that Inputs that share one do not wait for each other.
func (b *body) reserve() {
	if b.memory != nil && b.memory.Bytes() == 0 {
		b.memory.AwaitUpToCeiling(decodedGrowth*b.size + baseBudget)
		b.reserved = true
	}
}

func (b *body) addWork(cost int) { b.work += cost }

func (b *body) isObject() bool {
	s := core.Scan(b.data, maxDepth)
	// Leading white space is passed over once, and not for each field.
	b.work += len(b.data) - s.Left()
	b.data = b.data[len(b.data)-s.Left():]
	return s.Peek() == '{'
}

// field returns a top-level field. ok is false if only the whole value can tell.
func (b *body) field(name []byte) (value any, ok bool) {
	if b.decoded || !b.isObject() {
		return nil, false
	}

	needsIndex := !b.indexed || b.unread != nil && b.mayContain(b.unread, name)
	if needsIndex {
		if ok := b.index(name); !ok {
			return nil, false
		}
	}

	b.work += len(b.fields)
	for i := len(b.fields) - 1; i >= 0; i-- {
		if field := &b.fields[i]; bytes.Equal(field.name, name) {
			var err error
			if field.value == nil {
				field.value, err = b.decode(field.text)
			}
			return field.value, err == nil
		}
	}
	return nil, true
}

// index lists the top-level fields, and reports whether it could. The first call stops after want, if that name
// cannot occur again. A second call goes to the end, so a third is never needed.
func (b *body) index(want []byte) bool {
	mayStop := !b.indexed
	clear(b.fields)
	b.fields = b.fields[:0]
	b.indexed = true
	b.unread = nil

	// The callback returns io.EOF to stop the scan.
	s := core.Scan(b.data, maxDepth-1)
	err := s.Object(func(name []byte) error {
		text, err := s.Value()
		if err != nil {
			return err
		}
		if len(b.fields) == maxIndexedFields {
			return io.EOF
		}
		b.fields = append(b.fields, topField{name: name, text: text})
		if mayStop && bytes.Equal(name, want) {
			mayStop = false
			if rest := b.data[len(b.data)-s.Left():]; !b.mayContain(rest, want) {
				b.unread = rest
				return io.EOF
			}
		}
		return nil
	})
	b.work += len(b.data) - s.Left()
	return err == nil || b.unread != nil
}

// mayContain is false if JSON text cannot contain the name, even spelled with
// escapes. It is much faster than a scan or bytes.Contains: eight places at a
// time, it looks for the name's first byte with a quote at the right distance.
func (b *body) mayContain(text, name []byte) bool {
	const ones, highs = 0x0101010101010101, 0x8080808080808080
	b.searches++
	b.work += len(text) / 4
	if b.searches > maxSearches || len(name) == 0 || len(name) > maxSearchedName || bytes.IndexByte(text, '\\') >= 0 {
		return true
	}

	first := ones * uint64(name[0])
	ahead := text[min(len(name), len(text)):]
	for ; len(text) > 8 && len(ahead) > 8; text, ahead = text[8:], ahead[8:] {
		misses := (binary.LittleEndian.Uint64(text) ^ first) | (binary.LittleEndian.Uint64(ahead) ^ ones*'"')
		// The subtraction sets a high bit if one of the bytes is zero.
		if (misses-ones)&^misses&highs != 0 && bytes.Contains(text[:len(name)+8], name) {
			return true
		}
	}
	return bytes.Contains(text, name)
}
