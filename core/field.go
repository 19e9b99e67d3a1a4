package core

// Field tags one optional part of a record. The numbers are part of the format.
type Field uint8

// The fields of a record.
const (
	FieldKey Field = iota + 1 // any bytes
	FieldID
	FieldRoute
	FieldContentType
	FieldReplyTo
	FieldCorrelationID
	FieldHeader // repeated: uvarint len(name), name, value
	FieldPartition
	FieldPriority
	FieldDelay     // nanoseconds
	FieldDeliverAt // Unix nanoseconds
	FieldTTL       // nanoseconds
	FieldExpectOffset
	FieldExpectKeyOffset
	FieldTimestamp   // the producer's time, in Unix milliseconds
	FieldTypedHeader // repeated: uvarint len(name), name, a HeaderType, value
	FieldProperties  // uvarint len(protocol), protocol, then the value of a HeaderTable
	FieldPacking     // how the Kafka batch that brought the message was compressed
	fieldEnd
)

// fieldShape is how a field's value is encoded.
type fieldShape uint8

const (
	unknownShape  fieldShape = iota
	stringShape              // the bytes themselves
	numberShape              // a signed varint
	compoundShape            // parts, as the field's constant says
)

// fieldTable describes every tag, so that any byte may index it.
var fieldTable = [256]struct {
	// name is the field's name in JSON.
	name  string
	shape fieldShape
	// onlyForPublish marks an instruction to the server, which consumers do not see.
	onlyForPublish bool
	// internal marks a protocol's note to itself, which only the binary form has.
	internal bool
}{
	FieldKey:             {name: "key", shape: stringShape},
	FieldID:              {name: "id", shape: stringShape},
	FieldRoute:           {name: "route", shape: stringShape},
	FieldContentType:     {name: "content_type", shape: stringShape},
	FieldReplyTo:         {name: "reply_to", shape: stringShape},
	FieldCorrelationID:   {name: "correlation_id", shape: stringShape},
	FieldHeader:          {name: "headers", shape: compoundShape},
	FieldPartition:       {name: "partition", shape: numberShape, onlyForPublish: true},
	FieldPriority:        {name: "priority", shape: numberShape},
	FieldDelay:           {name: "delay", shape: numberShape, onlyForPublish: true},
	FieldDeliverAt:       {name: "delay", shape: numberShape, onlyForPublish: true},
	FieldTTL:             {name: "ttl", shape: numberShape, onlyForPublish: true},
	FieldExpectOffset:    {name: "expect_offset", shape: numberShape, onlyForPublish: true},
	FieldExpectKeyOffset: {name: "expect_key_offset", shape: numberShape, onlyForPublish: true},
	FieldTimestamp:       {name: "timestamp", shape: numberShape},
	FieldTypedHeader:     {name: "typed_headers", shape: compoundShape},
	FieldProperties:      {name: "properties", shape: compoundShape},
	FieldPacking:         {name: "packing", shape: numberShape, internal: true},
}

// NamedFields yields the fields that a publisher can give by name, in the order of their tags.
func NamedFields(yield func(Field) bool) {
	for field := FieldKey; field < fieldEnd; field++ {
		if !fieldTable[field].internal && !yield(field) {
			return
		}
	}
}

// String is the field's name in JSON.
func (f Field) String() string {
	if fieldTable[f].shape == unknownShape {
		return "unknown"
	}
	return fieldTable[f].name
}

// IsString reports whether the field holds a string. All but a key are UTF-8.
func (f Field) IsString() bool { return fieldTable[f].shape == stringShape }

// IsNumber reports whether the field holds a signed varint.
func (f Field) IsNumber() bool { return fieldTable[f].shape == numberShape }

// IsOnlyForPublish reports whether the field is an instruction to the server, which consumers do not see.
func (f Field) IsOnlyForPublish() bool { return fieldTable[f].onlyForPublish }

// IsShown reports whether consumers see the field, in JSON and in headers.
func (f Field) IsShown() bool { return !fieldTable[f].onlyForPublish && !fieldTable[f].internal }

// FieldSet is a set of fields.
type FieldSet uint32

// BinaryKey is in a set, beside FieldKey, if some key is not UTF-8. It takes the place of tag 0, which no field has.
const BinaryKey FieldSet = 1

// Has reports whether any of the fields is in the set.
func (s FieldSet) Has(fields ...Field) bool {
	for _, f := range fields {
		if s&(1<<f) != 0 {
			return true
		}
	}
	return false
}

// IsWide reports whether the set has anything that the first format of the store cannot hold.
func (s FieldSet) IsWide() bool {
	return s&BinaryKey != 0 || s.Has(FieldTimestamp, FieldTypedHeader, FieldProperties, FieldPacking)
}
