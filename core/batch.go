package core

import (
	"bytes"
	"encoding/binary"
	"unicode/utf8"
)

// Batch is a sequence of encoded records, with an index of where each one ends.
type Batch struct {
	Data []byte `json:"Data" wire:"Data"`
	// Ends holds where each record ends in Data.
	Ends []uint32 `json:"Ends" wire:"Ends"`
	// Uses is the set of fields that at least one record has, so that a batch without keys, ids or delays
	// can skip the work for them. Only Add and ParseBatch fill it.
	Uses FieldSet `json:"Uses" wire:"Uses"`
}

// Len is the number of records.
func (b *Batch) Len() int { return len(b.Ends) }

// Slice returns the encoding of records from up to, but not including, to.
func (b *Batch) Slice(from, to int) []byte { return b.Data[b.start(from):b.start(to)] }

// Size is the length of record i's encoding.
func (b *Batch) Size(i int) int { return int(b.Ends[i] - b.start(i)) }

func (b *Batch) start(i int) uint32 {
	if i == 0 {
		return 0
	}
	return b.Ends[i-1]
}

// Record returns record i.
func (b *Batch) Record(i int) Record {
	record, _, _ := NextRecord(b.Data[b.start(i):])
	return record
}

// Add checks a record's size and fields and appends it. It does not check that the body is of the
// record's kind; see [CheckBody].
func (b *Batch) Add(r Record, limits *Limits) error {
	if err := b.admit(r, limits); err != nil {
		return err
	}
	b.Append(r)
	return nil
}

// Append adds a record without checking it, or noting its fields in Uses.
func (b *Batch) Append(r Record) {
	b.Data = AppendRecord(b.Data, r)
	b.Ends = append(b.Ends, uint32(len(b.Data)))
}

// ParseBatch checks and indexes records that a client sent. The batch shares data's memory.
func ParseBatch(data []byte, limits *Limits) (Batch, error) {
	batch := Batch{Data: data, Ends: make([]uint32, 0, min(len(data)/64+1, 512))}
	for rest := data; len(rest) > 0; {
		record, after, ok := NextRecord(rest)
		if !ok {
			err := Errorf(Invalid, "the record at byte %d is cut short; check the lengths that the encoder wrote",
				len(data)-len(rest))
			return Batch{}, InMessage(err, batch.Len())
		}

		err := batch.admit(record, limits)
		if err == nil {
			err = CheckBody(record.Kind, record.Body, limits)
		}
		if err != nil {
			return Batch{}, InMessage(err, batch.Len())
		}

		rest = after
		batch.Ends = append(batch.Ends, uint32(len(data)-len(rest)))
	}
	return batch, nil
}

// IndexBatch finds the boundaries of count records that were checked when they were published.
func IndexBatch(data []byte, count int) (Batch, bool) {
	batch := Batch{Data: data, Ends: make([]uint32, count)}
	rest, ok := data, true
	for i := 0; i < count && ok; i++ {
		_, rest, ok = NextRecord(rest)
		batch.Ends[i] = uint32(len(data) - len(rest))
	}
	return batch, ok && len(rest) == 0
}

// InMessage says which message of a request an error is about.
func InMessage(err error, index int) *Error {
	return AsError(err).In("messages[%d]", index).With("index", index)
}

// CheckBody refuses a body that is not what its kind says.
func CheckBody(kind BodyKind, body []byte, limits *Limits) error {
	switch kind {
	case Text:
		if !utf8.Valid(body) {
			return Errorf(Invalid, "the body is declared as text but is not UTF-8; "+
				"convert it, or send it as bytes (application/octet-stream, or \"base64\")")
		}
	case JSON:
		if err := CheckJSON(body, limits.JSONDepth); err != nil {
			return AsError(err).In("the body is declared as JSON")
		}
	case Tombstone:
		if len(body) > 0 {
			return Errorf(Invalid, "a tombstone has no body; send either the body or the tombstone")
		}
	}
	return nil
}

// admit checks that the batch may take one more record and that this one is within the limits.
// It notes the record's fields in Uses, but does not append it.
func (b *Batch) admit(r Record, limits *Limits) error {
	if b.Len() >= limits.Messages {
		return Errorf(TooLarge, "a request takes at most %d messages; split it, or raise --max-messages",
			limits.Messages)
	}
	if len(r.Body) > limits.MessageBytes {
		return Errorf(TooLarge,
			"the body has %d bytes and the limit is %d; send a reference to it, or raise --max-message",
			len(r.Body), limits.MessageBytes)
	}
	if len(r.Fields) == 0 {
		return nil
	}
	uses, err := checkFields(r.Fields, limits)
	b.Uses |= uses
	return err
}

// checkFields validates a record's fields, and returns which ones it has.
func checkFields(fields Fields, limits *Limits) (FieldSet, error) {
	var seen FieldSet
	var headers headerCounter
	for rest := fields; len(rest) > 0; {
		field := Field(rest[0])
		value, after, ok := cutSized(rest[1:])
		var err error
		switch {
		case !ok || field < FieldKey || field >= fieldEnd:
			err = Errorf(Invalid,
				"the field with tag %d is unknown or cut short; check the encoder against the binary form", field)
		case field == FieldHeader:
			err = headers.add(value, fields[:len(fields)-len(rest)], limits)
		case seen.Has(field):
			err = Errorf(Invalid, "%q is given twice; keep one", field)
		case field < FieldHeader:
			err = checkText(field, value, limits)
		default:
			err = checkNumber(field, value)
		}
		if err != nil {
			return 0, err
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
	case !utf8.Valid(value):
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

// headerCounter counts one message's headers against the limits.
type headerCounter struct{ count, bytes int }

// add checks one more header. earlier is the fields before it, in which its name must not occur.
func (t *headerCounter) add(header []byte, earlier Fields, limits *Limits) error {
	name, value, ok := SplitHeader(header)
	t.count++
	t.bytes += len(name) + len(value)
	switch {
	case !ok || len(name) == 0:
		return Errorf(Invalid, "a header has no name; give it one")
	case !utf8.Valid(name) || !utf8.Valid(value):
		return Errorf(Invalid, "header %s is not UTF-8; encode it as hex or base64", Quote(name))
	case t.count > limits.Headers:
		return Errorf(TooLarge, "a message takes at most %d headers; move some into the body, or raise --max-headers",
			limits.Headers)
	case t.bytes > limits.HeaderBytes:
		return Errorf(TooLarge,
			"a message's headers take at most %d bytes; move some into the body, or raise --max-header-bytes",
			limits.HeaderBytes)
	}

	for field, other := range earlier.All {
		if otherName, _, _ := SplitHeader(other); field == FieldHeader && bytes.Equal(name, otherName) {
			return Errorf(Invalid, "header %s is given twice; keep one", Quote(name))
		}
	}
	return nil
}
