package kafka

import (
	"encoding/binary"
	"math"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/internal/protoapi"
)

// topicIDPrefix begins every topic's id. The rest is its log's id, which is never used twice.
const topicIDPrefix = "TandemMQ"

// unknownLogID stands for every topic id that this server cannot have made.
const unknownLogID = math.MaxUint64

// leaderEpoch never changes, since no leader ever takes back a record that another has confirmed.
const leaderEpoch = 0

func topicID(log uint64) (id [16]byte) {
	copy(id[:], topicIDPrefix)
	binary.BigEndian.PutUint64(id[len(topicIDPrefix):], log)
	return id
}

// logByID refers to a topic's log. An id that this server cannot have made refers to one that does not exist.
func logByID(id [16]byte) protoapi.LogRef {
	log := binary.BigEndian.Uint64(id[len(topicIDPrefix):])
	if string(id[:len(topicIDPrefix)]) != topicIDPrefix || log == 0 {
		log = unknownLogID
	}
	return protoapi.LogRef{ID: log}
}

func logByName(topic string) protoapi.LogRef { return protoapi.LogRef{Name: core.EscapeName(topic)} }
