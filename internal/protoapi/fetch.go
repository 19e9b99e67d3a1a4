package protoapi

import (
	"encoding/binary"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
)

// FetchPartitions is the most partitions that one fetch may ask for.
const FetchPartitions = 1 << 16

// FetchRecordBytes is how much larger than stored a record usually is at most in Kafka's form. With
// core.AnswerOverhead for each run, it counts toward the limits of a fetch.
const FetchRecordBytes = 12

// FetchRequest reads partitions of many logs, each up to its stable offset, with one wait for all of them.
type FetchRequest struct {
	Logs       []LogRef         `wire:"Logs"`
	Partitions []FetchPartition `wire:"Partitions"`
	// Turn is the index in Partitions at which the fetch begins. The first from there on that has messages gets one,
	// and the rest of its compressed batch, whatever the limits on bytes say.
	Turn int `wire:"Turn"`
	// The fetch waits up to Wait for MinBytes of messages, unless a partition has an error.
	MinBytes int          `wire:"MinBytes"`
	MaxBytes int          `wire:"MaxBytes"`
	Wait     api.Duration `wire:"Wait"`
}

// FetchPartition is where to read in one partition.
type FetchPartition struct {
	// Log is an index in the request's Logs.
	Log       int   `wire:"Log"`
	Partition int   `wire:"Partition"`
	Offset    int64 `wire:"Offset"`
	MaxBytes  int   `wire:"MaxBytes"`
}

// LimitBytes implements [api.Sized].
func (r *FetchRequest) LimitBytes(maxBytes int) { r.MaxBytes = min(r.MaxBytes, maxBytes) }

// MayWait implements [api.Sized].
func (r *FetchRequest) MayWait() bool { return r.Wait > 0 && r.MinBytes > 0 }

// FetchAnswer has a result for each partition of the request, in the same order. Its runs are in that order too, and
// have no Source.
type FetchAnswer struct {
	api.Messages `wire:"Messages"`
	Results      []FetchResult `wire:"Results"`
	// Turn is the index of the first partition that has messages and was left out, or else 0. If the next fetch begins
	// there, no partition starves.
	Turn int `wire:"Turn"`
}

// FetchResult is what a fetch has found in one partition. With an error, the rest is empty.
type FetchResult struct {
	// Runs is how many of the answer's runs are this partition's.
	Runs int `wire:"Runs"`
	// Latest is the next offset to be used. Those from Stable on cannot be read until a transaction has ended.
	Earliest int64 `wire:"Earliest"`
	Stable   int64 `wire:"Stable"`
	Latest   int64 `wire:"Latest"`
	// EndsInGap is set if the read has reached Stable, and the offset before that has no message.
	EndsInGap     bool        `wire:"EndsInGap"`
	UseAppendTime bool        `wire:"UseAppendTime"`
	Err           *core.Error `wire:"Err"`
}

// Packing is the number in a core.FieldPacking, which each record of a producer's compressed batch has. It is stored.
type Packing int64

// NewPacking takes Kafka's number for a codec, and whether another record of the same batch follows.
func NewPacking(codec int, continues bool) Packing {
	packing := Packing(codec) << 1
	if continues {
		packing |= 1
	}
	return packing
}

// ParsePacking reads the field's value, which is nil for a record without one.
func ParsePacking(field []byte) Packing {
	number, _ := binary.Varint(field)
	return Packing(number)
}

// Codec is Kafka's number for the compression, from 0 to 7.
func (p Packing) Codec() int { return int(p >> 1 & 7) }

// Continues reports whether another record of the same batch follows.
func (p Packing) Continues() bool { return p&1 != 0 }
