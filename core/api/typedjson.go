package api

import (
	"bytes"
	"encoding/base64"
	"unicode/utf8"

	"github.com/tandem-mq/tandem/core"
)

// In JSON a typed header is {"name":"retries","type":"int32","value":3}. A name that is not UTF-8 is "name_base64".
// Where "value" cannot say a value exactly, "base64" has its encoded bytes.

// appendTypedHeaders writes all of a record's headers, in order, as the value of "typed_headers".
func appendTypedHeaders(dst []byte, fields core.Fields) []byte {
	return appendItems(dst, fields.Headers, true, 0)
}

// appendProperties writes the value of "properties".
func appendProperties(dst, field []byte) []byte {
	table, _ := core.SplitProperties(field)
	dst = core.AppendJSONString(append(dst, `{"protocol":`...), []byte(table.Name))
	dst = appendItems(append(dst, `,"values":`...), table.Items, true, 1)
	return append(dst, '}')
}

// AppendCompoundField appends the JSON of a record's "typed_headers" or "properties".
func AppendCompoundField(dst []byte, fields core.Fields, field core.Field) []byte {
	if field == core.FieldProperties {
		return appendProperties(dst, fields.Get(field))
	}
	return appendTypedHeaders(dst, fields)
}

func appendItems(dst []byte, items func(func(core.Header) bool), named bool, depth int) []byte {
	dst = append(dst, '[')
	for item := range items {
		dst = append(dst, '{')
		if named {
			dst = appendTextOrBase64(dst, "name", []byte(item.Name))
			dst = append(dst, ',')
		}
		dst = append(dst, `"type":"`...)
		dst = append(dst, item.Type.String()...)
		dst = appendItemValue(append(dst, `",`...), item, depth)
		dst = append(dst, '}', ',')
	}
	return closeList(dst, ']')
}

func appendItemValue(dst []byte, item core.Header, depth int) []byte {
	const label = `"value":`
	switch item.Type {
	case core.HeaderNull:
		return append(dst, label+"null"...)
	case core.HeaderTable, core.HeaderArray:
		if depth < core.MaxHeaderDepth {
			return appendItems(append(dst, label...), item.Items, item.Type == core.HeaderTable, depth+1)
		}
	case core.HeaderText, core.HeaderRawText, core.HeaderDecimal:
		// A decimal is a string, since most readers of JSON would round a number.
		if text, ok := item.Text(); ok {
			return core.AppendJSONString(append(dst, label...), text)
		}
	case core.HeaderBytes:
	default:
		// JSON has no word for an infinity or a NaN.
		if text, ok := item.Text(); ok && !bytes.ContainsAny(text, "IN") {
			return append(append(dst, label...), text...)
		}
	}
	return appendBase64(append(dst, `"base64":`...), item.Value)
}

// appendTextOrBase64 writes a member of that name, or of that name and _base64 if the value is not UTF-8.
func appendTextOrBase64(dst []byte, name string, value []byte) []byte {
	dst = append(append(dst, '"'), name...)
	if utf8.Valid(value) {
		return core.AppendJSONString(append(dst, `":`...), value)
	}
	return appendBase64(append(dst, `_base64":`...), value)
}

func appendBase64(dst, data []byte) []byte {
	dst = base64.StdEncoding.AppendEncode(append(dst, '"'), data)
	return append(dst, '"')
}

// decodeBase64 takes the standard alphabet, with or without padding.
func decodeBase64(text []byte) ([]byte, error) {
	encoding := base64.StdEncoding
	if len(text)%4 != 0 {
		encoding = base64.RawStdEncoding
	}
	data, err := encoding.AppendDecode([]byte{}, text)
	if err != nil {
		return nil, core.Errorf(core.Invalid, "%v; use the standard alphabet, with + and /", err)
	}
	return data, nil
}
