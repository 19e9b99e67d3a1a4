package client

import (
	"bytes"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
)

// Batch collects messages for [Target.PublishBatch], which stores all of them or none. The zero value is an empty
// batch. It is not safe for concurrent use.
type Batch struct {
	// ID makes the whole batch safe to publish again within the target's dedup window.
	ID string

	// data is the request's body: the magic, then the records.
	data []byte
	// ends holds where each record ends in data.
	ends []int
	// inUse is set after a failed request, because net/http may still be reading data. Reset must not reuse it then.
	inUse bool
}

// Add appends a copy of the message to the batch, so the caller may reuse the message's memory.
func (b *Batch) Add(message *Message) {
	if len(b.data) == 0 {
		b.data = append(b.data, api.BatchMagic...)
	}
	b.data = appendRecord(b.data, message)
	b.ends = append(b.ends, len(b.data))
}

// appendRecord encodes a message. It drops a byte order mark from the start of a JSON body, where one is invalid but
// common in text read from a file.
func appendRecord(dst []byte, message *Message) []byte {
	if message.Kind != JSON || !bytes.HasPrefix(message.Body, []byte(core.ByteOrderMark)) {
		return message.AppendRecord(dst)
	}
	unmarked := *message
	unmarked.Body = message.Body[len(core.ByteOrderMark):]
	return unmarked.AppendRecord(dst)
}

// Len returns the number of messages.
func (b *Batch) Len() int { return len(b.ends) }

// Size returns the batch's encoded size in bytes.
func (b *Batch) Size() int { return len(b.data) }

// Reset empties the batch, clears its ID and keeps its memory.
func (b *Batch) Reset() {
	if b.inUse {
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
	lacksID := func(record core.Record) bool { return len(record.Fields.Get(core.FieldID)) == 0 }
	return b.ID != "" || !b.contains(lacksID)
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
