package core

import (
	"bytes"
	"encoding/binary"
	"unicode/utf8"
)

// checkFields validates a record's fields, and returns which ones it has.
func checkFields(fields Fields, limits *Limits) (FieldSet, error) {
	var seen FieldSet
	var headers headerCounter
	for rest := fields; len(rest) > 0; {
		field := Field(rest[0])
		value, after, ok := cutSized(rest[1:])
		var err error
		switch {
		case !ok || fieldTable[field].shape == unknownShape:
			err = Errorf(Invalid,
				"the field with tag %d is unknown or cut short; check the encoder against the binary form", field)
		case field == FieldHeader:
			err = headers.add(value, fields[:len(fields)-len(rest)], limits)
		case field == FieldTypedHeader:
			err = headers.addTyped(value, limits)
		case seen.Has(field):
			err = Errorf(Invalid, "%q is given twice; keep one", field)
		case field == FieldProperties:
			err = headers.addProperties(value, limits)
		case field.IsString():
			err = checkText(field, value, limits)
		default:
			err = checkNumber(field, value)
		}
		if err != nil {
			return 0, err
		}
		if field == FieldKey && !utf8.Valid(value) {
			seen |= BinaryKey
		}
		seen |= 1 << field
		rest = after
	}
	if seen.Has(FieldDelay) && seen.Has(FieldDeliverAt) {
		return 0, Errorf(Invalid, "\"delay\" is given both as a duration and as a time; keep one")
	}
	return seen, nil
}

func checkText(field Field, value []byte, limits *Limits) error {
	switch {
	case len(value) > limits.KeyBytes:
		return Errorf(TooLarge, "%q has %d bytes and the limit is %d; shorten it, or raise --max-key",
			field, len(value), limits.KeyBytes)
	case field != FieldKey && !utf8.Valid(value):
		return Errorf(Invalid, "%q is not UTF-8; encode it as hex or base64", field)
	case field == FieldID && len(value) == 0:
		return Errorf(Invalid, "\"id\" is empty; give each message an id of its own, or leave the field out")
	}
	return nil
}

func checkNumber(field Field, value []byte) error {
	number, n := binary.Varint(value)
	switch {
	case n <= 0 || n != len(value):
		return Errorf(Invalid, "%q is not a varint; check the encoder against the binary form", field)
	case field == FieldTimestamp: // may be any number
	case field == FieldPriority && (number < 0 || number > MaxPriority):
		return Errorf(Invalid, "\"priority\" is %d; it must be from 0 to %d", number, MaxPriority)
	case field == FieldTTL && number <= 0:
		return Errorf(Invalid, "\"ttl\" must be longer than 0; leave it out for a message that never expires")
	case (field == FieldDelay || field == FieldTTL) && number > int64(MaxDuration):
		return Errorf(Invalid, "%q must be at most 100 years", field)
	case field == FieldExpectKeyOffset && number == -1: // expects that the key has no message
	case number < 0:
		return Errorf(Invalid, "%q is %d; it must not be negative", field, number)
	}
	return nil
}

// searchedHeaders is how many headers are searched for a repeated name. Past that, a set of the names costs less.
const searchedHeaders = 64

// headerCounter counts one message's headers and properties against the limits.
type headerCounter struct {
	count, bytes int
	// names has those of the text headers, once there are more than searchedHeaders.
	names map[string]bool
}

// add checks one more text header. earlier is the fields before it, in which its name must not occur.
func (t *headerCounter) add(header []byte, earlier Fields, limits *Limits) error {
	name, value, ok := SplitHeader(header)
	switch {
	case !ok || len(name) == 0:
		return Errorf(Invalid, "a header has no name; give it one")
	case !utf8.Valid(name) || !utf8.Valid(value):
		return Errorf(Invalid, "header %s is not UTF-8; encode it as hex or base64, or send it in \"typed_headers\"",
			Quote(name))
	}
	if err := t.spend(1, len(name)+len(value), limits); err != nil {
		return err
	}
	if t.isRepeated(name, earlier) {
		return Errorf(Invalid, "header %s is given twice; keep one", Quote(name))
	}
	return nil
}

func (t *headerCounter) isRepeated(name []byte, earlier Fields) bool {
	if t.names == nil {
		if t.count > searchedHeaders {
			t.names = map[string]bool{}
		}
		for field, header := range earlier.All {
			if field != FieldHeader {
				continue
			}
			other, _, _ := SplitHeader(header)
			if bytes.Equal(name, other) {
				return true
			}
			if t.names != nil {
				t.names[string(other)] = true
			}
		}
	}
	repeated := t.names[string(name)]
	if t.names != nil {
		t.names[string(name)] = true
	}
	return repeated
}

func (t *headerCounter) addTyped(header []byte, limits *Limits) error {
	name, valueType, value, ok := SplitTypedHeader(header)
	if !ok {
		return Errorf(Invalid, "a typed header is cut short; check the encoder against the binary form")
	}
	if err := t.spend(1, len(name)+len(value), limits); err != nil {
		return err
	}
	if err := (Header{Type: valueType, Value: value}).check(0); err != nil {
		return AsError(err).In("header %s", Quote(name))
	}
	return nil
}

func (t *headerCounter) addProperties(properties []byte, limits *Limits) error {
	if err := t.spend(0, len(properties), limits); err != nil {
		return err
	}
	table, ok := SplitProperties(properties)
	if !ok || !isPlainName(table.Name) {
		return Errorf(Invalid, `"properties" need the name of their protocol, such as "amqp"`)
	}
	if err := table.check(0); err != nil {
		return AsError(err).In("properties")
	}
	return nil
}

func (t *headerCounter) spend(count, bytes int, limits *Limits) error {
	t.count += count
	t.bytes += bytes
	switch {
	case t.count > limits.Headers:
		return Errorf(TooLarge, "a message takes at most %d headers; move some into the body, or raise --max-headers",
			limits.Headers)
	case t.bytes > limits.HeaderBytes:
		return Errorf(TooLarge,
			"a message's headers take at most %d bytes; move some into the body, or raise --max-header-bytes",
			limits.HeaderBytes)
	}
	return nil
}
