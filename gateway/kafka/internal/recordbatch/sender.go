package recordbatch

import (
	"encoding/binary"

	"github.com/tandem-mq/tandem/internal/protoapi"
)

// Sender returns the producer and the sequence that a batch names, without checking anything else of it. The
// producer's ID is -1 if there is none.
func Sender(data []byte) (producer protoapi.Producer, sequence int32) {
	if len(data) < headerBytes || data[atMagic] != magic {
		return protoapi.Producer{ID: none}, 0
	}
	producer.ID = int64(binary.BigEndian.Uint64(data[atProducer:]))
	producer.Epoch = int16(binary.BigEndian.Uint16(data[atEpoch:]))
	return producer, int32(binary.BigEndian.Uint32(data[atSequence:]))
}
