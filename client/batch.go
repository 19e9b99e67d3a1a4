package client

import (
	"bytes"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
)

// Batch gathers messages that are stored all or not at all. Its zero value is
// empty. It is not safe for concurrent use.
type Batch struct {
	// ID makes the whole batch safe to publish again within the target's dedup window.
	ID string

	// data is the request's body: the magic, then the records.
	data []byte
	// ends holds where each record ends in data.
	ends []int
	// lent is set when a failed request may still be reading data.
	lent bool
}

// Add encodes a message into the batch, so the caller may then reuse its memory.
func (b *Batch) Add(message *Message) {
	if len(b.data) == 0 {
		b.data = append(b.data, api.BatchMagic...)
	}
	b.data = appendRecord(b.data, message)
	b.ends = append(b.ends, len(b.data))
}

// appendRecord drops the byte-order mark that JSON has when it was read from some editors' files.
func appendRecord(dst []byte, message *Message) []byte {
	if message.Kind != JSON || !bytes.HasPrefix(message.Body, []byte(core.ByteOrderMark)) {
		return message.AppendRecord(dst)
	}
	unmarked := *message
	unmarked.Body = message.Body[len(core.ByteOrderMark):]
	return unmarked.AppendRecord(dst)
}

// Len is the number of messages.
func (b *Batch) Len() int { return len(b.ends) }

// Size is the number of bytes that publishing the batch sends.
func (b *Batch) Size() int { return len(b.data) }

// Reset empties the batch, clears its ID and keeps its memory.
func (b *Batch) Reset() {
	if b.lent {
		b.data = nil
	}
	*b = Batch{data: b.data[:0], ends: b.ends[:0]}
}

// isConditional reports whether any message has ExpectOffset or ExpectKeyOffset.
func (b *Batch) isConditional() bool {
	return b.contains(func(record core.Record) bool {
		return record.Fields.Get(core.FieldExpectOffset) != nil || record.Fields.Get(core.FieldExpectKeyOffset) != nil
	})
}

// isIdentified reports whether the batch has an ID, or every message has one.
func (b *Batch) isIdentified() bool {
	return b.ID != "" || !b.contains(func(record core.Record) bool { return len(record.Fields.Get(core.FieldID)) == 0 })
}

func (b *Batch) contains(matches func(core.Record) bool) bool {
	record, rest, ok := core.NextRecord(b.data[len(api.BatchMagic):])
	for ; ok; record, rest, ok = core.NextRecord(rest) {
		if matches(record) {
			return true
		}
	}
	return false
}

// halves splits a batch of two or more messages.
func (b *Batch) halves() (first, second *Batch) {
	middle := b.Len() / 2
	cut := b.ends[middle-1]
	first = &Batch{data: b.data[:cut:cut], ends: b.ends[:middle:middle]}
	second = &Batch{data: append([]byte(api.BatchMagic), b.data[cut:]...)}
	for _, end := range b.ends[middle:] {
		second.ends = append(second.ends, end-cut+len(api.BatchMagic))
	}
	return first, second
}
