package core

import (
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
	end := 0
	for i := range batch.Ends {
		size, ok := recordSize(data[end:])
		if !ok {
			return batch, false
		}
		end += size
		batch.Ends[i] = uint32(end)
	}
	return batch, end == len(data)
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
