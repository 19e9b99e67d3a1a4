package core

import (
	"encoding/binary"
	"math"
	"strconv"
	"unicode/utf8"
)

// HeaderType says what the value of a [FieldTypedHeader] is. The numbers are part of the format.
type HeaderType uint8

// The types of a header's value. Numbers are big-endian, in as many bytes as their type says.
const (
	HeaderText  HeaderType = iota // UTF-8
	HeaderBytes                   // any bytes
	HeaderNull                    // no value
	HeaderBool                    // one byte, 0 or 1
	HeaderInt8
	HeaderInt16
	HeaderInt32
	HeaderInt64
	HeaderUint8
	HeaderUint16
	HeaderUint32
	HeaderUint64
	HeaderFloat32
	HeaderFloat64
	HeaderDecimal     // a number as JSON writes it, whose digits are kept: 12.50 has a scale of 2
	HeaderUnixSeconds // a time, as an int64
	HeaderUnixMillis  // a time, as an int64
	HeaderRawText     // what its protocol calls a string, although it is not UTF-8
	HeaderTable       // items in order, each a uvarint size and then the value of a FieldTypedHeader
	HeaderArray       // the same, with empty names
	headerTypeEnd
)

// valueClass groups the types that are handled alike.
type valueClass uint8

const (
	unknownClass valueClass = iota
	stringClass
	nullClass
	boolClass
	signedClass
	unsignedClass
	floatClass
	decimalClass
	nestedClass
)

// headerTypes describes every type, so that any byte may index it.
var headerTypes = [256]struct {
	// name is the type's name in JSON.
	name  string
	class valueClass
	// width is the size of a value, or 0 if that varies.
	width int
}{
	HeaderText:        {"text", stringClass, 0},
	HeaderBytes:       {"bytes", stringClass, 0},
	HeaderNull:        {"null", nullClass, 0},
	HeaderBool:        {"bool", boolClass, 1},
	HeaderInt8:        {"int8", signedClass, 1},
	HeaderInt16:       {"int16", signedClass, 2},
	HeaderInt32:       {"int32", signedClass, 4},
	HeaderInt64:       {"int64", signedClass, 8},
	HeaderUint8:       {"uint8", unsignedClass, 1},
	HeaderUint16:      {"uint16", unsignedClass, 2},
	HeaderUint32:      {"uint32", unsignedClass, 4},
	HeaderUint64:      {"uint64", unsignedClass, 8},
	HeaderFloat32:     {"float32", floatClass, 4},
	HeaderFloat64:     {"float64", floatClass, 8},
	HeaderDecimal:     {"decimal", decimalClass, 0},
	HeaderUnixSeconds: {"unix_seconds", signedClass, 8},
	HeaderUnixMillis:  {"unix_millis", signedClass, 8},
	HeaderRawText:     {"raw_text", stringClass, 0},
	HeaderTable:       {"table", nestedClass, 0},
	HeaderArray:       {"array", nestedClass, 0},
}

// String is the type's name in JSON.
func (t HeaderType) String() string {
	if t >= headerTypeEnd {
		return "unknown"
	}
	return headerTypes[t].name
}

// HeaderTypeNames returns the name of each type, at the index of its number.
func HeaderTypeNames() []string {
	names := make([]string, headerTypeEnd)
	for t := range headerTypeEnd {
		names[t] = t.String()
	}
	return names
}

// isWellFormed reports whether the value is one of its type. It does not look inside a table or an array.
func (h Header) isWellFormed() bool {
	switch about := headerTypes[h.Type]; about.class {
	case unknownClass:
		return false
	case stringClass:
		return h.Type != HeaderText || utf8.Valid(h.Value)
	case decimalClass:
		scanner := Scanner{data: h.Value, noDetails: true}
		return scanner.skipNumber() == nil && scanner.pos == len(h.Value)
	case nestedClass:
		return true
	case boolClass:
		return len(h.Value) == 1 && h.Value[0] <= 1
	default:
		return len(h.Value) == about.width
	}
}

// check refuses a value that is not one of its type. depth is how many tables and arrays it lies in.
func (h Header) check(depth int) error {
	switch {
	case h.Type >= headerTypeEnd:
		return Errorf(Invalid, "the type %d is unknown; check the encoder against the binary form", h.Type)
	case !h.isWellFormed():
		return Errorf(Invalid, "%s is not a value of type %s; correct it, or give it the type bytes",
			Quote(h.Value), h.Type)
	case headerTypes[h.Type].class != nestedClass:
		return nil
	case depth >= MaxHeaderDepth:
		return Errorf(Invalid, "tables and arrays are nested more than %d deep; flatten them", MaxHeaderDepth)
	}

	for rest := h.Value; len(rest) > 0; {
		item, after, ok := nextItem(rest)
		if !ok {
			return Errorf(Invalid, "an item is cut short; check the encoder against the binary form")
		}
		if h.Type == HeaderArray && item.Name != "" {
			return Errorf(Invalid, "an item of an array has the name %s; leave it out, or use a table",
				Quote(item.Name))
		}
		if err := item.check(depth + 1); err != nil {
			return err
		}
		rest = after
	}
	return nil
}

// Text returns the value as UTF-8. ok is false for a null, a table, an array, and bytes that are not UTF-8.
// A time is given as its number.
func (h Header) Text() (text []byte, ok bool) {
	if !h.isWellFormed() {
		return nil, false
	}
	switch headerTypes[h.Type].class {
	case stringClass, decimalClass:
		return h.Value, h.Type == HeaderText || utf8.Valid(h.Value)
	case boolClass:
		return strconv.AppendBool(nil, h.Value[0] == 1), true
	case signedClass:
		return strconv.AppendInt(nil, h.signed(), 10), true
	case unsignedClass:
		return strconv.AppendUint(nil, h.unsigned(), 10), true
	case floatClass:
		return appendFloat(nil, h.float(), 8*len(h.Value)), true
	}
	return nil, false
}

// appendFloat uses an exponent only for the very large and the very small, as JSON's writers do.
func appendFloat(dst []byte, number float64, bits int) []byte {
	format := byte('f')
	if size := math.Abs(number); size != 0 && size < 1e-6 || size >= 1e21 {
		format = 'e'
	}
	return strconv.AppendFloat(dst, number, format, -1, bits)
}

func (h Header) unsigned() uint64 {
	var padded [8]byte
	copy(padded[8-len(h.Value):], h.Value)
	return binary.BigEndian.Uint64(padded[:])
}

func (h Header) signed() int64 {
	spare := 64 - 8*len(h.Value)
	return int64(h.unsigned()<<spare) >> spare
}

func (h Header) float() float64 {
	if h.Type == HeaderFloat32 {
		return float64(math.Float32frombits(uint32(h.unsigned())))
	}
	return math.Float64frombits(h.unsigned())
}

// numberHeader makes a header of a type with a fixed width from the lowest of these bits.
func numberHeader(name string, t HeaderType, bits uint64) Header {
	value := binary.BigEndian.AppendUint64(nil, bits)
	return Header{Name: name, Type: t, Value: value[8-headerTypes[t].width:]}
}

// ParseHeader makes a header from what [Header.Text] gives.
func ParseHeader(name string, t HeaderType, text string) (Header, error) {
	header := Header{Name: name, Type: t, Value: []byte(text)}
	var err error
	switch about := headerTypes[t]; about.class {
	case stringClass, decimalClass:
		err = header.check(0)
	case boolClass:
		var flag bool
		flag, err = strconv.ParseBool(text)
		header = boolHeader(name, flag)
	case signedClass:
		var number int64
		number, err = strconv.ParseInt(text, 10, 8*about.width)
		header = numberHeader(name, t, uint64(number))
	case unsignedClass:
		var number uint64
		number, err = strconv.ParseUint(text, 10, 8*about.width)
		header = numberHeader(name, t, number)
	case floatClass:
		var number float64
		number, err = strconv.ParseFloat(text, 8*about.width)
		header = floatHeader(name, t, number)
	default:
		err = Invalid
	}
	if err != nil {
		return Header{}, Errorf(Invalid, "%s is not a value of type %s; correct it, or choose another type",
			Quote(text), t)
	}
	return header, nil
}

func boolHeader(name string, flag bool) Header {
	if flag {
		return numberHeader(name, HeaderBool, 1)
	}
	return numberHeader(name, HeaderBool, 0)
}

func floatHeader(name string, t HeaderType, number float64) Header {
	if t == HeaderFloat32 {
		return numberHeader(name, t, uint64(math.Float32bits(float32(number))))
	}
	return numberHeader(name, t, math.Float64bits(number))
}
