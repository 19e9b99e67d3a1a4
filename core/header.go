package core

import (
	"encoding/binary"
	"unicode/utf8"
)

// A record's headers are one ordered list, kept in two kinds of field. A header is a FieldHeader if it is text and has
// a UTF-8 name that is neither empty nor that of an earlier header. Any other is a FieldTypedHeader. So a message with
// ordinary headers is stored as it always was, and a reader that knows only FieldHeader finds each name once.
//
// Where headers must be a map of strings, each name has the last of its values that can be said as text.

// Header is a header of any type, or one item of a table, of an array or of [Properties].
type Header struct {
	// Name may be any bytes. It is empty in an array.
	Name string
	Type HeaderType
	// Value is encoded as Type says. [NewHeader] and [Header.Decode] convert it from and to a Go value.
	Value []byte
}

// Properties are what the protocol that brought a message says about it, beyond the message's other fields.
type Properties struct {
	// Protocol is a plain name, such as "amqp".
	Protocol string
	Values   []Header
}

// AppendTypedHeader appends a header that a [FieldHeader] cannot hold: one that is not text, has no name, or has the
// name of an earlier one.
func AppendTypedHeader[T ~string | ~[]byte](dst Fields, name T, valueType HeaderType, value T) Fields {
	return appendItem(append(dst, byte(FieldTypedHeader)), name, valueType, value)
}

// appendItem appends a size, and then what SplitTypedHeader splits.
func appendItem[N, V ~string | ~[]byte](dst []byte, name N, valueType HeaderType, value V) []byte {
	var scratch [binary.MaxVarintLen64]byte
	prefix := binary.AppendUvarint(scratch[:0], uint64(len(name)))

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

// SplitAnyHeader splits a field of either kind of header. ok is false for any other field.
func SplitAnyHeader(field Field, data []byte) (name []byte, valueType HeaderType, value []byte, ok bool) {
	switch field {
	case FieldHeader:
		name, value, ok = SplitHeader(data)
		return name, HeaderText, value, ok
	case FieldTypedHeader:
		return SplitTypedHeader(data)
	}
	return nil, 0, nil, false
}

// Headers yields every header in order. The values share the fields' memory.
func (f Fields) Headers(yield func(Header) bool) {
	for field, data := range f.All {
		name, valueType, value, ok := SplitAnyHeader(field, data)
		if ok && !yield(Header{Name: string(name), Type: valueType, Value: value}) {
			return
		}
	}
}

// TextHeaders yields the headers as a map of strings has them: each name once, with the last of its values that can be
// said as text. It leaves out names that are empty or not UTF-8.
func (f Fields) TextHeaders(yield func(name, text []byte) bool) {
	// Only a name that a typed header has can occur twice. last has the place of its final text.
	var last map[string]int
	place := 0
	for field, data := range f.All {
		place++
		name, _, ok := headerAsText(field, data)
		if !ok || field == FieldHeader && last[string(name)] == 0 {
			continue
		}
		if last == nil {
			last = map[string]int{}
		}
		last[string(name)] = place
	}

	place = 0
	for field, data := range f.All {
		place++
		name, text, ok := headerAsText(field, data)
		if ok && last[string(name)] <= place && !yield(name, text) {
			return
		}
	}
}

func headerAsText(field Field, data []byte) (name, text []byte, ok bool) {
	name, valueType, value, ok := SplitAnyHeader(field, data)
	if !ok || field == FieldHeader {
		return name, value, ok
	}
	text, ok = Header{Type: valueType, Value: value}.Text()
	return name, text, ok && len(name) > 0 && utf8.Valid(name)
}

// WithHeaders returns a copy of the fields that has these headers before its own. It drops those of its own that only
// say as text what the list says, so that a message that was read in both forms can be published again as it is.
func (f Fields) WithHeaders(headers []Header) Fields {
	seen := map[string]bool{}
	var listed Fields
	for _, header := range headers {
		listed = header.appendField(listed, seen)
	}
	said := map[string][]byte{}
	for name, text := range listed.TextHeaders {
		said[string(name)] = text
	}

	var others Fields
	for field, data := range f.All {
		name, valueType, value, isHeader := SplitAnyHeader(field, data)
		text, isSaid := said[string(name)]
		switch {
		case !isHeader:
			others = AppendField(others, field, data)
		case field == FieldTypedHeader || !isSaid || string(text) != string(value):
			listed = Header{Name: string(name), Type: valueType, Value: value}.appendField(listed, seen)
		}
	}
	return append(others, listed...)
}

// appendField appends the header as the kind of field that it needs. seen has the names of the earlier headers.
func (h Header) appendField(dst Fields, seen map[string]bool) Fields {
	isPlain := h.Type == HeaderText && h.Name != "" && !seen[h.Name] && utf8.ValidString(h.Name)
	seen[h.Name] = true
	if isPlain {
		return AppendHeader(dst, []byte(h.Name), h.Value)
	}
	return appendItem(append(dst, byte(FieldTypedHeader)), h.Name, h.Type, h.Value)
}

// Items yields what a table or an array holds, and stops early at an item that is cut short.
func (h Header) Items(yield func(Header) bool) {
	for rest := h.Value; len(rest) > 0; {
		item, after, ok := nextItem(rest)
		if !ok || !yield(item) {
			return
		}
		rest = after
	}
}

func nextItem(data []byte) (item Header, rest []byte, ok bool) {
	encoded, rest, _ := cutSized(data)
	name, valueType, value, ok := SplitTypedHeader(encoded)
	return Header{Name: string(name), Type: valueType, Value: value}, rest, ok
}

// AppendItem appends the header to the value of a table or an array.
func (h Header) AppendItem(dst []byte) []byte { return appendItem(dst, h.Name, h.Type, h.Value) }

// AppendField appends the properties as a [FieldProperties].
func (p *Properties) AppendField(dst Fields) Fields {
	data := AppendSized(nil, p.Protocol)
	for _, value := range p.Values {
		data = value.AppendItem(data)
	}
	return AppendField(dst, FieldProperties, data)
}

// SplitProperties returns the value of a FieldProperties as a table that is named for the protocol.
func SplitProperties(field []byte) (table Header, ok bool) {
	protocol, items, ok := cutSized(field)
	return Header{Name: string(protocol), Type: HeaderTable, Value: items}, ok
}
