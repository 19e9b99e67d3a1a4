package core

import (
	"encoding/json"
	"slices"
	"time"
	"unicode/utf8"
)

// NewHeader makes a header from a Go value: nil, a string, []byte, a bool, an integer or a float of any size, a
// json.Number for a decimal, a time.Time (kept to the millisecond), []Header for a table, or []any for an array.
func NewHeader(name string, value any) (Header, error) {
	header, err := newHeader(name, value, 0)
	if err == nil {
		err = header.check(0)
	}
	if err != nil {
		return Header{}, AsError(err).In("header %s", Quote(name))
	}
	return header, nil
}

func newHeader(name string, value any, depth int) (Header, error) {
	switch v := value.(type) {
	case nil:
		return Header{Name: name, Type: HeaderNull}, nil
	case string:
		if !utf8.ValidString(v) {
			return Header{Name: name, Type: HeaderRawText, Value: []byte(v)}, nil
		}
		return Header{Name: name, Type: HeaderText, Value: []byte(v)}, nil
	case []byte:
		return Header{Name: name, Type: HeaderBytes, Value: v}, nil
	case bool:
		return boolHeader(name, v), nil
	case json.Number:
		return Header{Name: name, Type: HeaderDecimal, Value: []byte(v)}, nil
	case time.Time:
		return numberHeader(name, HeaderUnixMillis, uint64(v.UnixMilli())), nil
	case []Header:
		table := Header{Name: name, Type: HeaderTable}
		for _, item := range v {
			table.Value = item.AppendItem(table.Value)
		}
		return table, nil
	case []any:
		return newArray(name, v, depth)
	}
	return newNumber(name, value)
}

func newArray(name string, values []any, depth int) (Header, error) {
	array := Header{Name: name, Type: HeaderArray}
	if err := array.check(depth); err != nil {
		return Header{}, err
	}
	for _, value := range values {
		item, err := newHeader("", value, depth+1)
		if err != nil {
			return Header{}, err
		}
		array.Value = item.AppendItem(array.Value)
	}
	return array, nil
}

func newNumber(name string, value any) (Header, error) {
	switch v := value.(type) {
	case int8:
		return numberHeader(name, HeaderInt8, uint64(v)), nil
	case int16:
		return numberHeader(name, HeaderInt16, uint64(v)), nil
	case int32:
		return numberHeader(name, HeaderInt32, uint64(v)), nil
	case int64:
		return numberHeader(name, HeaderInt64, uint64(v)), nil
	case int:
		return numberHeader(name, HeaderInt64, uint64(v)), nil
	case uint8:
		return numberHeader(name, HeaderUint8, uint64(v)), nil
	case uint16:
		return numberHeader(name, HeaderUint16, uint64(v)), nil
	case uint32:
		return numberHeader(name, HeaderUint32, uint64(v)), nil
	case uint64:
		return numberHeader(name, HeaderUint64, v), nil
	case uint:
		return numberHeader(name, HeaderUint64, uint64(v)), nil
	case float32:
		return floatHeader(name, HeaderFloat32, float64(v)), nil
	case float64:
		return floatHeader(name, HeaderFloat64, v), nil
	}
	return Header{}, Errorf(Invalid, "a header cannot hold a %T; convert it to a string, a number or bytes", value)
}

// Decode returns the value as the Go type that [NewHeader] takes for it. It is nil if the value is malformed.
func (h Header) Decode() any {
	if !h.isWellFormed() {
		return nil
	}
	switch h.Type {
	case HeaderText, HeaderRawText:
		return string(h.Value)
	case HeaderBytes:
		return h.Value
	case HeaderBool:
		return h.Value[0] == 1
	case HeaderDecimal:
		return json.Number(h.Value)
	case HeaderUnixSeconds:
		return time.Unix(h.signed(), 0).UTC()
	case HeaderUnixMillis:
		return time.UnixMilli(h.signed()).UTC()
	case HeaderTable:
		return slices.Collect(h.Items)
	case HeaderArray:
		values := []any{}
		for item := range h.Items {
			values = append(values, item.Decode())
		}
		return values
	}
	return h.decodeNumber()
}

func (h Header) decodeNumber() any {
	switch h.Type {
	case HeaderInt8:
		return int8(h.signed())
	case HeaderInt16:
		return int16(h.signed())
	case HeaderInt32:
		return int32(h.signed())
	case HeaderInt64:
		return h.signed()
	case HeaderUint8:
		return uint8(h.unsigned())
	case HeaderUint16:
		return uint16(h.unsigned())
	case HeaderUint32:
		return uint32(h.unsigned())
	case HeaderUint64:
		return h.unsigned()
	case HeaderFloat32:
		return float32(h.float())
	case HeaderFloat64:
		return h.float()
	}
	return nil
}
