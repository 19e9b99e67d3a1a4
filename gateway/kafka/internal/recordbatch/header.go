package recordbatch

import (
	"encoding/binary"
	"hash/crc32"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/internal/protoapi"
	"github.com/tandem-mq/tandem/internal/reason"
)

// Where each part of a batch's header begins.
const (
	atFirstOffset = 0
	atLength      = 8
	atLeaderEpoch = 12 // the length counts from here
	atMagic       = 16
	atChecksum    = 17
	atAttributes  = 21 // the checksum covers the rest from here
	atLastDelta   = 23
	atFirstTime   = 27
	atMaxTime     = 35
	atProducer    = 43
	atEpoch       = 51
	atSequence    = 53
	atCount       = 57
	headerBytes   = 61
)

const magic = 2

// The parts of a batch's attributes.
const (
	codecMask       = 0b111
	isAppendTime    = 1 << 3
	isTransactional = 1 << 4
	isControl       = 1 << 5
)

// none stands for a length, a producer, a sequence or a time that is absent.
const none = -1

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

type header struct {
	firstOffset        int64
	attributes         uint16
	lastDelta          int32
	firstTime, maxTime int64
	producer           protoapi.Producer
	sequence, count    int32
}

func (h *header) codec() codec { return codec(h.attributes & codecMask) }

// parseHeader checks that data is exactly one undamaged batch.
func parseHeader(data []byte) (header, error) {
	if len(data) <= atMagic {
		return header{}, errInvalid("it is missing or cut short")
	}
	length := int(int32(binary.BigEndian.Uint32(data[atLength:])))
	switch {
	case data[atMagic] < magic:
		return header{}, reason.InvalidBatch.Errorf(core.Invalid,
			"the records have format %d, from before Kafka 0.11; upgrade the client, or set its protocol version",
			data[atMagic])
	case data[atMagic] > magic || length < headerBytes-atLeaderEpoch:
		return header{}, errCorrupt("its header is not that of a batch")
	case length > len(data)-atLeaderEpoch:
		return header{}, errInvalid("it is cut short")
	case length < len(data)-atLeaderEpoch:
		return header{}, errInvalid("more follows it, and a request takes one batch for each partition")
	case crc32.Checksum(data[atAttributes:], castagnoli) != binary.BigEndian.Uint32(data[atChecksum:]):
		return header{}, errCorrupt("it fails its checksum")
	}
	return header{
		firstOffset: int64(binary.BigEndian.Uint64(data[atFirstOffset:])),
		attributes:  binary.BigEndian.Uint16(data[atAttributes:]),
		lastDelta:   int32(binary.BigEndian.Uint32(data[atLastDelta:])),
		firstTime:   int64(binary.BigEndian.Uint64(data[atFirstTime:])),
		maxTime:     int64(binary.BigEndian.Uint64(data[atMaxTime:])),
		producer: protoapi.Producer{
			ID:    int64(binary.BigEndian.Uint64(data[atProducer:])),
			Epoch: int16(binary.BigEndian.Uint16(data[atEpoch:])),
		},
		sequence: int32(binary.BigEndian.Uint32(data[atSequence:])),
		count:    int32(binary.BigEndian.Uint32(data[atCount:])),
	}, nil
}

// checkProduced refuses what no producer may send.
func (h *header) checkProduced() error {
	switch {
	case h.firstOffset != 0:
		return errInvalid("its first offset is not 0")
	case h.count < 1:
		return errInvalid("it has no records")
	case h.lastDelta != h.count-1:
		return errInvalid("its last offset does not match its count of records")
	case h.attributes&isControl != 0:
		return errInvalid("it is a control batch, which only a broker writes")
	case h.producer.ID >= 0 && (h.sequence < 0 || h.producer.Epoch < 0):
		return errInvalid("it has a producer id, but a negative sequence or epoch")
	case h.producer.ID < 0 && h.attributes&isTransactional != 0:
		return errInvalid("it is transactional, but has no producer id")
	case h.attributes&isAppendTime != 0:
		return reason.InvalidTimestamp.Errorf(core.Invalid,
			"a producer cannot set the append time; set message.timestamp.type on the topic instead")
	}
	return nil
}

// seal fills in the header of a batch whose records are complete. Its leader epoch stays 0, which never changes.
func (h *header) seal(batch []byte) {
	binary.BigEndian.PutUint64(batch[atFirstOffset:], uint64(h.firstOffset))
	binary.BigEndian.PutUint32(batch[atLength:], uint32(len(batch)-atLeaderEpoch))
	batch[atMagic] = magic
	binary.BigEndian.PutUint16(batch[atAttributes:], h.attributes)
	binary.BigEndian.PutUint32(batch[atLastDelta:], uint32(h.lastDelta))
	binary.BigEndian.PutUint64(batch[atFirstTime:], uint64(h.firstTime))
	binary.BigEndian.PutUint64(batch[atMaxTime:], uint64(h.maxTime))
	binary.BigEndian.PutUint64(batch[atProducer:], uint64(h.producer.ID))
	binary.BigEndian.PutUint16(batch[atEpoch:], uint16(h.producer.Epoch))
	binary.BigEndian.PutUint32(batch[atSequence:], uint32(h.sequence))
	binary.BigEndian.PutUint32(batch[atCount:], uint32(h.count))
	binary.BigEndian.PutUint32(batch[atChecksum:], crc32.Checksum(batch[atAttributes:], castagnoli))
}

// errInvalid is for a batch that would fail again if it were sent again.
func errInvalid(cause string) error {
	return reason.InvalidBatch.Errorf(core.Invalid,
		"the record batch is not valid: %s; check the client's encoder", cause)
}

// errCorrupt is for a batch that may have been damaged on its way.
func errCorrupt(cause string) error {
	return reason.CorruptBatch.Errorf(core.Invalid, "the record batch is corrupt: %s; send it again", cause)
}
