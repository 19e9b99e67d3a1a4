package recordbatch

import (
	"hash/maphash"
	"math"
	"math/bits"
	"unicode/utf8"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/internal/protoapi"
	"github.com/tandem-mq/tandem/internal/reason"
)

// Claim is the memory that a request may use, such as a load.Claim.
type Claim interface {
	Grow(bytes int) error
	Shrink(bytes int)
}

// Decoder reads the batches of one request.
type Decoder struct {
	Limits *core.Limits
	Claim  Claim
	// NoZstd is set for a version of the request that does not allow zstd.
	NoZstd bool

	// Held is how much the decoder has added to Claim for the batches that it has returned.
	Held int
	// Unpacked counts the bytes that have been decompressed, those of refused batches too.
	Unpacked int

	fields core.Fields
	names  nameSet
}

// Decode checks what a producer has sent to one partition. The result shares no memory with data, and lacks only its
// log and its partition.
func (d *Decoder) Decode(data []byte) (protoapi.ProduceBatch, error) {
	h, err := parseHeader(data)
	if err == nil {
		err = h.checkProduced()
	}
	if err != nil {
		return protoapi.ProduceBatch{}, err
	}
	if h.codec() >= codecs || h.codec() == codecZstd && d.NoZstd {
		return protoapi.ProduceBatch{}, reason.UnknownCompression.Errorf(core.Invalid,
			"this version of Produce has no compression type %d; use gzip, snappy or lz4, or zstd from version 7",
			h.codec())
	}

	batch := protoapi.ProduceBatch{
		Producer:      h.producer,
		Sequence:      h.sequence,
		Transactional: h.attributes&isTransactional != 0,
		SentBytes:     len(data),
	}
	err = d.withUnpacked(h.codec(), data[headerBytes:], func(records []byte) error {
		need, err := d.measure(&h, records)
		if err != nil {
			return err
		}
		batch.LargestRecord = need.largest
		batch.HighestTime = new(need.highestTime)
		batch.Records, err = d.convert(&h, records, need)
		return err
	})
	return batch, err
}

// measures are what a first pass over a batch finds.
type measures struct {
	// These are upper bounds of the memory for converting it. data is for all records, and fields and headers are for
	// the record that has the most.
	data, fields, headers int
	// largest is the size of the largest record.
	largest     int
	highestTime int64
}

// convert turns a batch's uncompressed records into Tandem's.
func (d *Decoder) convert(h *header, records []byte, need measures) (core.Batch, error) {
	const endBytes, slotBytes = 4, 4
	kept := need.data + endBytes*int(h.count)
	scratch := need.fields + slotBytes*slotsFor(need.headers)
	if err := d.Claim.Grow(kept + scratch); err != nil {
		return core.Batch{}, err
	}
	defer d.Claim.Shrink(scratch)
	d.Held += kept
	d.fields = make(core.Fields, 0, need.fields)
	d.names.slots = make([]uint32, slotsFor(need.headers))

	batch := core.Batch{Data: make([]byte, 0, need.data), Ends: make([]uint32, 0, h.count)}
	in := reader{rest: records}
	var record wireRecord
	// Bare records of one millisecond have the same fields, but for the last of a compressed batch.
	wasBare, timeDelta := false, int64(0)
	for index := range h.count {
		in.record(&record)
		if !wasBare || !record.isBare() || record.timeDelta != timeDelta || index == h.lastDelta {
			batch.Uses |= d.setFields(h, &record)
			wasBare = record.isBare()
			timeDelta = record.timeDelta
		}
		batch.Append(core.Record{Kind: d.kindOf(record.value), Fields: d.fields, Body: record.value})
	}
	d.fields = nil
	d.names = nameSet{}
	return batch, nil
}

// measure checks all the records.
func (d *Decoder) measure(h *header, records []byte) (need measures, err error) {
	// The leader applies the limit of the batch's own log.
	anyLogsLimit := max(d.Limits.MessageBytes, d.Limits.RequestBytes)
	need.highestTime = math.MinInt64
	in := reader{rest: records}
	var record wireRecord
	for index := range int(h.count) {
		if !in.record(&record) {
			return need, errInvalid("a record is malformed, or there are fewer than it counts")
		}
		if record.offsetDelta != int64(index) {
			return need, errInvalid("the offsets of its records do not count up from 0")
		}
		fields, ok := fieldsSize(h, &record)
		if !ok {
			return need, errInvalid("the headers of a record are malformed")
		}
		size := fields + len(record.value)
		if size > anyLogsLimit {
			return need, core.Errorf(core.TooLarge,
				"record %d has %d bytes and no topic takes over %d; send a reference to it, or raise --max-request",
				index, size, anyLogsLimit)
		}
		need.largest = max(need.largest, size)
		need.highestTime = max(need.highestTime, h.firstTime+record.timeDelta)
		const kindBits = 3
		need.data += uvarintSize(uint64(len(record.value))<<kindBits) + len(record.value) + sizedSize(fields)
		need.fields = max(need.fields, fields)
		need.headers = max(need.headers, int(record.headerCount))
	}
	if len(in.rest) > 0 {
		return need, errInvalid("it has more records than it counts")
	}
	return need, nil
}

// fieldsSize checks a record's headers, and returns at least the size of what setFields makes.
func fieldsSize(h *header, record *wireRecord) (size int, ok bool) {
	size = fieldSize(varintSize(h.firstTime + record.timeDelta))
	if h.codec() != codecNone {
		size += fieldSize(1)
	}
	if record.key != nil {
		size += fieldSize(len(record.key))
	}
	in := reader{rest: record.headers}
	for left := record.headerCount; left > 0 && !in.failed; left-- {
		name := in.take(in.varint())
		value := in.nullable()
		size += fieldSize(sizedSize(len(name)) + 1 + len(value))
	}
	return size, record.headerCount >= 0 && !in.failed && len(in.rest) == 0
}

func sizedSize(length int) int { return uvarintSize(uint64(length)) + length }

func fieldSize(length int) int { return 1 + sizedSize(length) }

// setFields leaves the fields of a checked record in d.fields, and returns which ones it has.
func (d *Decoder) setFields(h *header, record *wireRecord) (uses core.FieldSet) {
	fields := d.fields[:0]
	if record.key != nil {
		fields = core.AppendField(fields, core.FieldKey, record.key)
		uses |= 1 << core.FieldKey
	}
	if !utf8.Valid(record.key) {
		uses |= core.BinaryKey
	}
	fields = core.AppendNumber(fields, core.FieldTimestamp, h.firstTime+record.timeDelta)
	uses |= 1 << core.FieldTimestamp
	if h.codec() != codecNone {
		packing := protoapi.NewPacking(int(h.codec()), record.offsetDelta < int64(h.lastDelta))
		fields = core.AppendNumber(fields, core.FieldPacking, int64(packing))
		uses |= 1 << core.FieldPacking
	}

	d.names.reset(record)
	in := reader{rest: record.headers}
	for range record.headerCount {
		at := len(record.headers) - len(in.rest)
		name := in.take(in.varint())
		value := in.nullable()
		isFirst := d.names.add(name, at)
		valueType := typeOf(value)
		if isFirst && valueType == core.HeaderText && len(name) > 0 && utf8.Valid(name) {
			fields = core.AppendHeader(fields, name, value)
			uses |= 1 << core.FieldHeader
		} else {
			fields = core.AppendTypedHeader(fields, name, valueType, value)
			uses |= 1 << core.FieldTypedHeader
		}
	}
	d.fields = fields
	return uses
}

func typeOf(value []byte) core.HeaderType {
	switch {
	case value == nil:
		return core.HeaderNull
	case utf8.Valid(value):
		return core.HeaderText
	}
	return core.HeaderBytes
}

func (d *Decoder) kindOf(value []byte) core.BodyKind {
	switch {
	case value == nil:
		return core.Tombstone
	case core.IsJSON(value, d.Limits.JSONDepth):
		return core.JSON
	case utf8.Valid(value):
		return core.Text
	}
	return core.Bytes
}

// nameSeed is secret, so that no client can choose names that collide.
var nameSeed = maphash.MakeSeed()

// nameSet is the names of one record's headers so far. Unlike a map, it copies no name and is cheap to empty.
type nameSet struct {
	headers []byte
	// slots is a hash table with linear probing. A slot is 0, or 1 more than where a header begins in headers.
	slots []uint32
}

// slotsFor is a power of two that keeps the table at most half full. A single name needs no table.
func slotsFor(names int) int {
	if names < 2 {
		return 0
	}
	return 2 << bits.Len(uint(names-1))
}

func (s *nameSet) reset(record *wireRecord) {
	s.headers = record.headers
	s.slots = s.slots[:slotsFor(int(record.headerCount))]
	clear(s.slots)
}

// add takes the name of the header that begins at that position, and reports whether it is new.
func (s *nameSet) add(name []byte, at int) bool {
	if len(s.slots) == 0 {
		return true
	}
	for hash := maphash.Bytes(nameSeed, name); ; hash++ {
		slot := &s.slots[hash&uint64(len(s.slots)-1)]
		if *slot == 0 {
			*slot = uint32(at + 1)
			return true
		}
		earlier := reader{rest: s.headers[*slot-1:]}
		earlierName := earlier.take(earlier.varint())
		if string(earlierName) == string(name) {
			return false
		}
	}
}
