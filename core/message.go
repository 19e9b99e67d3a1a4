package core

import (
	"encoding/binary"
	"maps"
	"slices"
	"time"
)

// BodyKind says which JSON field carries a message's body. A body is read back in the field that it was sent in.
type BodyKind uint8

// The four kinds of body.
const (
	Bytes     BodyKind = iota // "base64"
	Text                      // "text": UTF-8
	JSON                      // "value": kept byte for byte
	Tombstone                 // no body; deletes its key in a compacted log
)

// Message is a message with its fields decoded. Hot paths work on the encoded form, a [Record].
type Message struct {
	Kind BodyKind
	Body []byte
	// Key picks the partition. It may be any bytes. Nil is no key; an empty one is a key.
	Key []byte
	// Headers has, for each name, the last value that can be said as text.
	Headers map[string]string
	// ID makes a publish safe to repeat within the target's dedup window.
	ID            string
	Route         string
	ContentType   string
	ReplyTo       string
	CorrelationID string

	// Partition overrides the key in a log.
	Partition *int
	// ExpectOffset refuses the publish unless the message would get this offset.
	ExpectOffset *int64
	// ExpectKeyOffset refuses it unless this is its key's newest offset, or -1 and the key has none.
	ExpectKeyOffset *int64

	// Priority is from 0 to 9; a queue delivers higher ones first.
	Priority int
	// Delay or DeliverAt holds the message back in a queue.
	Delay     time.Duration
	DeliverAt time.Time
	// TTL is how long the message may wait in a queue once it is due.
	TTL time.Duration

	// Timestamp is the producer's own time, in Unix milliseconds.
	Timestamp *int64
	// TypedHeaders has all headers in order, if Headers alone cannot describe them: some are repeated, or not text.
	// A publish sends these, and then each entry of Headers that does not just say the same as text.
	TypedHeaders []Header
	Properties   *Properties
}

// AppendRecord appends the message's encoding to dst.
func (m *Message) AppendRecord(dst []byte) []byte {
	var scratch [128]byte
	return AppendRecord(dst, Record{Kind: m.Kind, Body: m.Body, Fields: m.AppendFields(scratch[:0])})
}

// AppendFields appends all of the message but its body.
func (m *Message) AppendFields(fields Fields) Fields {
	start := len(fields)
	if m.Key != nil {
		fields = AppendField(fields, FieldKey, m.Key)
	}
	// These are in the order of their tags, from FieldID.
	for i, text := range [...]string{m.ID, m.Route, m.ContentType, m.ReplyTo, m.CorrelationID} {
		if text != "" {
			fields = AppendField(fields, FieldID+Field(i), text)
		}
	}
	if len(m.Headers) > 0 {
		for _, name := range slices.Sorted(maps.Keys(m.Headers)) {
			fields = AppendHeader(fields, name, m.Headers[name])
		}
	}
	if m.Partition != nil {
		fields = AppendNumber(fields, FieldPartition, int64(*m.Partition))
	}
	if m.ExpectOffset != nil {
		fields = AppendNumber(fields, FieldExpectOffset, *m.ExpectOffset)
	}
	if m.ExpectKeyOffset != nil {
		fields = AppendNumber(fields, FieldExpectKeyOffset, *m.ExpectKeyOffset)
	}
	if m.Priority != 0 {
		fields = AppendNumber(fields, FieldPriority, int64(m.Priority))
	}
	if m.Delay != 0 {
		fields = AppendNumber(fields, FieldDelay, int64(m.Delay))
	}
	if !m.DeliverAt.IsZero() {
		fields = AppendNumber(fields, FieldDeliverAt, UnixNanos(m.DeliverAt))
	}
	if m.TTL != 0 {
		fields = AppendNumber(fields, FieldTTL, int64(m.TTL))
	}
	if m.Timestamp != nil {
		fields = AppendNumber(fields, FieldTimestamp, *m.Timestamp)
	}
	if m.Properties != nil {
		fields = m.Properties.AppendField(fields)
	}
	if len(m.TypedHeaders) > 0 {
		// The copy keeps a caller's scratch space on its stack.
		own := slices.Concat(fields[start:])
		fields = append(fields[:start], own.WithHeaders(m.TypedHeaders)...)
	}
	return fields
}

// DecodeNext is [NextRecord] and [Record.Decode] in one. For a record without fields it builds no Record,
// since copying one is most of what such a record costs to read.
func (m *Message) DecodeNext(data []byte) (rest []byte, ok bool) {
	head, n := binary.Uvarint(data)
	if size := head >> headBits; n > 0 && head&hasFields == 0 && size <= uint64(len(data)-n) {
		end := n + int(size)
		*m = Message{}
		m.Kind = BodyKind(head & kindMask)
		m.Body = data[n:end:end]
		return data[end:], true
	}
	record, rest, ok := NextRecord(data)
	record.Decode(m)
	return rest, ok
}

// Decode fills m with what a consumer sees of the record. The fields that only apply to publishing (partition,
// delay, ttl and expected offsets) are left out, so that the message can be published again as it is.
// Body, Key and the values of typed headers and properties share the record's memory.
func (r Record) Decode(m *Message) {
	*m = Message{Kind: r.Kind, Body: r.Body}
	hasTyped := false
	for field, value := range r.Fields.All {
		switch field {
		case FieldKey:
			m.Key = value
		case FieldID:
			m.ID = string(value)
		case FieldRoute:
			m.Route = string(value)
		case FieldContentType:
			m.ContentType = string(value)
		case FieldReplyTo:
			m.ReplyTo = string(value)
		case FieldCorrelationID:
			m.CorrelationID = string(value)
		case FieldHeader:
			if m.Headers == nil {
				m.Headers = map[string]string{}
			}
			name, text, _ := SplitHeader(value)
			m.Headers[string(name)] = string(text)
		case FieldPriority:
			priority, _ := binary.Varint(value)
			m.Priority = int(priority)
		case FieldTimestamp:
			timestamp, _ := binary.Varint(value)
			m.Timestamp = &timestamp
		case FieldTypedHeader:
			hasTyped = true
		case FieldProperties:
			table, _ := SplitProperties(value)
			m.Properties = &Properties{Protocol: table.Name, Values: slices.Collect(table.Items)}
		}
	}
	if hasTyped {
		m.decodeTypedHeaders(r.Fields)
	}
}

func (m *Message) decodeTypedHeaders(fields Fields) {
	m.TypedHeaders = slices.Collect(fields.Headers)
	for name, text := range fields.TextHeaders {
		if m.Headers == nil {
			m.Headers = map[string]string{}
		}
		m.Headers[string(name)] = string(text)
	}
}
