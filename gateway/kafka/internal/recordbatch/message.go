package recordbatch

import (
	"bytes"
	"encoding/binary"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/internal/protoapi"
)

// message is a stored record as Kafka's clients see it.
type message struct {
	// time is in Unix milliseconds.
	offset, time int64
	// key and value are nil for null.
	key, value []byte
	// headers is how many of the fields become headers.
	fields  core.Fields
	headers int
	// bytes is the encoded size of the key, the value and the headers, and fieldBytes that without the value.
	bytes, fieldBytes int
	// isStamped is set if the fields have the time.
	isStamped bool

	codec codec
	// continues is set unless the record was the last of its producer's batch, or that was not compressed.
	continues bool
}

// propertyNames has the header's name for each native field that Kafka has no place of its own for.
var propertyNames = func() (names [256][]byte) {
	for _, field := range []core.Field{
		core.FieldID, core.FieldRoute, core.FieldContentType, core.FieldReplyTo, core.FieldCorrelationID,
	} {
		names[field] = []byte(field.String())
	}
	return names
}()

// set replaces all but the offset.
func (m *message) set(record *core.Record, appendTime int64) {
	// Records without keys often have the same fields as the one before, down to the millisecond.
	if !m.isStamped || !bytes.Equal(record.Fields, m.fields) {
		m.setFields(record.Fields, appendTime)
	}
	m.value = nil
	if record.Kind != core.Tombstone {
		m.value = record.Body
	}
	m.bytes = m.fieldBytes + nullableSize(m.value)
}

func (m *message) setFields(fields core.Fields, appendTime int64) {
	*m = message{offset: m.offset, time: appendTime, fields: fields}
	for field, content := range fields.All {
		switch field {
		case core.FieldKey:
			m.key = content
		case core.FieldTimestamp:
			m.time, _ = binary.Varint(content)
			m.isStamped = true
		case core.FieldPacking:
			packing := protoapi.ParsePacking(content)
			m.codec = codec(packing.Codec())
			m.continues = packing.Continues()
		default:
			if name, value, ok := asHeader(field, content); ok {
				m.headers++
				m.fieldBytes += nullableSize(name) + nullableSize(value)
			}
		}
	}
	m.fieldBytes += nullableSize(m.key) + varintSize(int64(m.headers))
}

func (m *message) appendHeaders(dst []byte) []byte {
	dst = binary.AppendVarint(dst, int64(m.headers))
	if m.headers == 0 {
		return dst
	}
	for field, content := range m.fields.All {
		if name, value, ok := asHeader(field, content); ok {
			dst = appendNullable(dst, name)
			dst = appendNullable(dst, value)
		}
	}
	return dst
}

// asHeader returns the header that a field becomes, if any. Its value is nil for null.
func asHeader(field core.Field, content []byte) (name, value []byte, ok bool) {
	switch field {
	case core.FieldHeader:
		return core.SplitHeader(content)
	case core.FieldTypedHeader:
		name, valueType, value, ok := core.SplitTypedHeader(content)
		return name, untyped(valueType, value), ok
	default:
		return propertyNames[field], content, propertyNames[field] != nil
	}
}

// untyped returns a header's value as text if it is a number or a truth value, and otherwise as it is stored.
func untyped(valueType core.HeaderType, value []byte) []byte {
	switch valueType {
	case core.HeaderNull:
		return nil
	case core.HeaderText, core.HeaderBytes:
		return value
	}
	if text, ok := (core.Header{Type: valueType, Value: value}).Text(); ok {
		return text
	}
	return value
}
