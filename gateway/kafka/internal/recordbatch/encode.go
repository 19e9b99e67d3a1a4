package recordbatch

import (
	"encoding/binary"
	"math"
	"time"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/internal/protoapi"
)

// batchBytes is where a batch stops taking records. Clients check and decompress a whole batch before they hand out
// its first record.
const batchBytes = 256 << 10

// Encoder writes messages as batches. The zero value is ready for use.
type Encoder struct {
	// UseAppendTime gives each message the time of its append, in place of its producer's.
	UseAppendTime bool
	// NoZstd is set for a client that cannot read zstd. It gets those records uncompressed.
	NoZstd bool
}

// Size is what [Encoder.Append] adds before it compresses.
func (e Encoder) Size(runs []api.Run) (size int) {
	var b openBatch
	for m := (messages{Encoder: e, runs: runs}); m.next(); {
		if !b.takes(&m.message) {
			b = e.begin(&m.message)
			size += headerBytes
		}
		size += recordSize(b.add(&m.message))
	}
	return size
}

// LikelySize is more than Size for all but unusual messages, and does not read them. That saves a third of the time of
// encoding small ones.
func LikelySize(runs []api.Run) (size int) {
	for i := range runs {
		size += headerBytes + len(runs[i].Records) + runs[i].Count*protoapi.FetchRecordBytes
	}
	return size
}

// Append encodes runs of one partition. Their offsets must rise, and may have gaps. It writes no empty batch.
func (e Encoder) Append(dst []byte, runs []api.Run) []byte {
	dst, _ = e.AppendWithin(dst, runs, math.MaxInt)
	return dst
}

// AppendWithin is Append, but gives up if dst would ever be longer than limit.
func (e Encoder) AppendWithin(dst []byte, runs []api.Run, limit int) (_ []byte, fits bool) {
	var b openBatch
	start := len(dst)
	for m := (messages{Encoder: e, runs: runs}); m.next(); {
		if !b.takes(&m.message) {
			dst = b.finish(dst, start)
			b = e.begin(&m.message)
			start = len(dst)
			if len(dst)+headerBytes > limit {
				return nil, false
			}
			dst = append(dst, make([]byte, headerBytes)...)
		}
		length := b.add(&m.message)
		if len(dst)+recordSize(length) > limit {
			return nil, false
		}
		dst = binary.AppendVarint(dst, int64(length))
		dst = append(dst, 0) // the attributes
		dst = binary.AppendVarint(dst, m.time-b.firstTime)
		dst = binary.AppendVarint(dst, m.offset-b.firstOffset)
		dst = appendNullable(dst, m.key)
		dst = appendNullable(dst, m.value)
		dst = m.appendHeaders(dst)
	}
	return b.finish(dst, start), true
}

func recordSize(length int) int { return varintSize(int64(length)) + length }

// messages steps through runs. Its message is the one that next has moved to.
type messages struct {
	Encoder
	message
	// runs have not been begun. records is the rest of the current one, which has the offsets before end.
	runs            []api.Run
	records         []byte
	end, appendTime int64
}

func (m *messages) next() bool {
	m.offset++
	for m.offset >= m.end {
		if len(m.runs) == 0 {
			return false
		}
		run := &m.runs[0]
		m.runs = m.runs[1:]
		m.records = run.Records
		m.offset = run.First
		m.end = run.First + int64(run.Count)
		m.appendTime = run.Time / int64(time.Millisecond)
	}
	record, rest, ok := core.NextRecord(m.records)
	if !ok {
		return false
	}
	m.records = rest
	m.set(&record, m.appendTime)
	if m.UseAppendTime {
		m.time = m.appendTime
	}
	if m.codec >= codecs || m.codec == codecZstd && m.NoZstd {
		m.codec = codecNone
	}
	return true
}

// openBatch is a batch that is being written. The zero value takes no message.
type openBatch struct {
	header
	bytes int
	// continues is set if the producer's batch did not end with the last message.
	continues bool
}

// begin returns a batch for its first message. Readers see no producer: they have no use for one, since they are never
// sent the records of an open or aborted transaction.
func (e Encoder) begin(m *message) openBatch {
	h := header{
		firstOffset: m.offset,
		attributes:  uint16(m.codec),
		firstTime:   m.time,
		maxTime:     m.time,
		producer:    protoapi.Producer{ID: none, Epoch: none},
		sequence:    none,
	}
	if e.UseAppendTime {
		h.attributes |= isAppendTime
	}
	return openBatch{header: h}
}

func (b *openBatch) takes(m *message) bool {
	elapsed := m.time - b.firstTime
	switch {
	case b.count == 0 || m.codec != b.codec() || m.offset-b.firstOffset >= math.MaxInt32:
		return false
	case b.attributes&isAppendTime != 0 && elapsed != 0: // clients take that time from the header
		return false
	case elapsed != int64(int32(elapsed)): // some clients read only 32 bits
		return false
	}
	return b.continues || b.bytes+m.bytes <= batchBytes
}

// add counts a message, and returns the length of its record.
func (b *openBatch) add(m *message) int {
	b.count++
	b.lastDelta = int32(m.offset - b.firstOffset)
	b.maxTime = max(b.maxTime, m.time)
	b.continues = m.continues
	length := 1 + varintSize(m.time-b.firstTime) + varintSize(int64(b.lastDelta)) + m.bytes
	b.bytes += length
	return length
}

// finish compresses and seals the batch, which is all of dst from start on.
func (b *openBatch) finish(dst []byte, start int) []byte {
	if b.count == 0 {
		return dst
	}
	if b.codec() != codecNone {
		records := dst[start+headerBytes:]
		length := b.codec().packInPlace(records)
		if length == len(records) {
			b.attributes &^= codecMask
		}
		dst = dst[:start+headerBytes+length]
	}
	b.seal(dst[start:])
	return dst
}

// abortRecord is the control record that ends an aborted transaction.
const abortRecord = "\x20\x00\x00\x00" + // its length, attributes, time and offset
	"\x08\x00\x00\x00\x00" + // the key: version 0, type 0
	"\x0c\x00\x00\x00\x00\x00\x00" + // the value: version 0, the coordinator's epoch
	"\x00" // no headers

// AbortBytes is what [AppendAbort] adds.
const AbortBytes = headerBytes + len(abortRecord)

// AppendAbort appends the marker of an aborted transaction, which moves a reader past that offset.
func AppendAbort(dst []byte, offset int64) []byte {
	start := len(dst)
	dst = append(dst, make([]byte, headerBytes)...)
	dst = append(dst, abortRecord...)
	h := header{
		firstOffset: offset,
		attributes:  isControl | isTransactional,
		firstTime:   none,
		maxTime:     none,
		sequence:    none,
		count:       1,
	}
	h.seal(dst[start:])
	return dst
}
