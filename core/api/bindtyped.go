package api

import (
	"bytes"
	"slices"

	"github.com/tandem-mq/tandem/core"
)

// typedJSONDepth is how deep the JSON of typed headers or properties can be: an array and an object for each level.
const typedJSONDepth = 2*core.MaxHeaderDepth + 3

// ParseTypedHeaders reads the JSON of "typed_headers". The limits bound the work; [core.Batch.Add] applies them.
func ParseTypedHeaders(text []byte, limits *core.Limits) ([]core.Header, error) {
	scanner := core.Scan(text, typedJSONDepth)
	headers, err := scanTypedHeaders(&scanner, limits)
	if err != nil {
		return nil, err
	}
	return headers, scanner.End()
}

func scanTypedHeaders(scanner *core.Scanner, limits *core.Limits) (headers []core.Header, err error) {
	if scanner.Null() {
		return nil, nil
	}
	err = scanner.Array(func() error {
		if len(headers) >= limits.Headers {
			return core.Errorf(core.TooLarge,
				"a message takes at most %d headers; move some into the body, or raise --max-headers", limits.Headers)
		}
		header, err := scanItem(scanner, true)
		if err != nil {
			return core.AsError(err).In("item %d", len(headers))
		}
		headers = append(headers, header)
		return nil
	})
	return headers, err
}

// appendParsedProperties reads the JSON of "properties", and appends their field.
func appendParsedProperties(fields core.Fields, text []byte) (core.Fields, error) {
	scanner := core.Scan(text, typedJSONDepth)
	var protocol, values []byte
	err := scanner.Object(func(name []byte) (err error) {
		switch string(name) {
		case "protocol":
			protocol, err = scanner.String()
		case "values":
			values, err = scanNested(&scanner, true)
		default:
			err = core.Unknown("field", string(name), []string{"protocol", "values"})
		}
		return err
	})
	if err != nil {
		return fields, err
	}
	data := append(core.AppendSized(nil, protocol), values...)
	return core.AppendField(fields, core.FieldProperties, data), scanner.End()
}

// scanNested reads the items of a table or an array, and returns their encoding.
func scanNested(scanner *core.Scanner, named bool) (encoded []byte, err error) {
	err = scanner.Array(func() error {
		item, err := scanItem(scanner, named)
		encoded = item.AppendItem(encoded)
		return err
	})
	return encoded, err
}

// itemJSON is the members of a typed header. They may come in any order, so the value is read last.
type itemJSON struct {
	name, typeName []byte
	// value is JSON. encoded is set in its place by "base64".
	value, encoded []byte
	names, values  int
}

func scanItem(scanner *core.Scanner, named bool) (core.Header, error) {
	var item itemJSON
	err := scanner.Object(func(member []byte) error { return item.scanMember(scanner, string(member)) })
	switch {
	case err != nil:
		return core.Header{}, err
	case named && item.names != 1:
		return core.Header{}, core.Errorf(core.Invalid, `give exactly one of "name" and "name_base64"`)
	case item.values > 1 || item.values == 0 && string(item.typeName) != core.HeaderNull.String():
		return core.Header{}, core.Errorf(core.Invalid, `give exactly one of "value" and "base64"`)
	}
	return item.header()
}

func (item *itemJSON) scanMember(scanner *core.Scanner, member string) (err error) {
	switch member {
	case "name":
		item.names++
		item.name, err = scanner.String()
	case "name_base64":
		item.names++
		item.name, err = scanBase64(scanner)
	case "type":
		item.typeName, err = scanner.String()
	case "value":
		item.values++
		item.value, err = scanner.Value()
	case "base64":
		item.values++
		item.encoded, err = scanBase64(scanner)
	default:
		return core.Unknown("field", member, []string{"name", "name_base64", "type", "value", "base64"})
	}
	if err != nil {
		return core.AsError(err).In("%s", member)
	}
	return nil
}

func scanBase64(scanner *core.Scanner) ([]byte, error) {
	text, err := scanner.String()
	if err != nil {
		return nil, err
	}
	return decodeBase64(text)
}

var headerTypeNames = core.HeaderTypeNames()

// valueType returns the type that is given, or else the one that the value suggests.
func (item *itemJSON) valueType() (core.HeaderType, error) {
	if item.typeName != nil {
		index := slices.Index(headerTypeNames, string(item.typeName))
		if index < 0 {
			return 0, core.Unknown("type", string(item.typeName), headerTypeNames)
		}
		return core.HeaderType(index), nil
	}
	if item.value == nil {
		return core.HeaderBytes, nil
	}

	switch item.value[0] {
	case '"':
		return core.HeaderText, nil
	case 'n':
		return core.HeaderNull, nil
	case 't', 'f':
		return core.HeaderBool, nil
	case '[', '{':
		return 0, core.Errorf(core.Invalid, `a nested value needs "type":"table" or "type":"array"`)
	}
	if bytes.ContainsAny(item.value, ".eE") {
		return core.HeaderFloat64, nil
	}
	return core.HeaderInt64, nil
}

func (item *itemJSON) header() (core.Header, error) {
	valueType, err := item.valueType()
	header := core.Header{Name: string(item.name), Type: valueType, Value: item.encoded}
	if err != nil || item.value == nil {
		return header, err
	}

	scanner := core.Scan(item.value, typedJSONDepth)
	text := item.value
	switch valueType {
	case core.HeaderNull:
		if !scanner.Null() {
			err = scanner.Expected("null")
		}
		return header, err
	case core.HeaderTable, core.HeaderArray:
		header.Value, err = scanNested(&scanner, valueType == core.HeaderTable)
		return header, err
	case core.HeaderText, core.HeaderBytes, core.HeaderRawText:
		text, err = scanner.String()
	default:
		if scanner.Peek() == '"' {
			text, err = scanner.String()
		}
	}
	if err != nil {
		return header, core.AsError(err).In("value")
	}
	return core.ParseHeader(header.Name, valueType, string(text))
}
