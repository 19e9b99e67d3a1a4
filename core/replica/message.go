package replica

import (
	"encoding/binary"
	"errors"
	"hash/crc32"

	"github.com/tandem-mq/tandem/core/store"
)

// A message of the stream is a checksum, a version, a kind, the epoch, and a part of an entry.
const (
	messageVersion = 1
	sumBytes       = 4
	headBytes      = sumBytes + 2 + 8
)

type kind byte

const (
	// kindClaim begins a term, and voids the parts before it that had no last one.
	kindClaim kind = iota + 1
	kindPart
	kindLast
)

var (
	errGap      = errors.New("this node's copy of the journal lacks a message that its store needs")
	errDiverged = errors.New("a message of the journal does not follow from what this node's store has applied")
	errTooNew   = errors.New("the leader writes a journal that this build cannot read; upgrade this node")
)

func sumAfter(previous uint32, message []byte) uint32 {
	return crc32.Update(previous, crc32.MakeTable(crc32.Castagnoli), message[sumBytes:])
}

// appendMessage makes the message that follows a place, and returns the place after it.
func appendMessage(dst []byte, at store.Applied, k kind, part []byte) ([]byte, store.Applied) {
	at.Seq++
	if k == kindClaim {
		at.Epoch = at.Seq
	}
	dst = append(binary.BigEndian.AppendUint64(append(dst[:0], 0, 0, 0, 0, messageVersion, byte(k)), at.Epoch), part...)
	at.Sum = sumAfter(at.Sum, dst)
	binary.BigEndian.PutUint32(dst, at.Sum)
	return dst, at
}

// cursor puts entries together from the messages that follow a place.
type cursor struct {
	at    store.Applied
	parts []byte
}

// take checks the next message. If that completes an entry or is a claim, whole is set.
func (c *cursor) take(seq uint64, message []byte) (effects []byte, whole bool, err error) {
	if seq != c.at.Seq+1 {
		return nil, false, errGap
	}
	if len(message) < headBytes || sumAfter(c.at.Sum, message) != binary.BigEndian.Uint32(message) {
		return nil, false, errDiverged
	}
	k, epoch, part := kind(message[sumBytes+1]), binary.BigEndian.Uint64(message[sumBytes+2:]), message[headBytes:]
	if message[sumBytes] != messageVersion || k < kindClaim || k > kindLast {
		return nil, false, errTooNew
	}
	if k == kindClaim {
		c.at.Epoch, c.parts = seq, nil
	}
	if epoch != c.at.Epoch {
		return nil, false, errDiverged
	}
	c.at.Seq, c.at.Sum = seq, binary.BigEndian.Uint32(message)
	if k == kindPart || c.parts != nil {
		part = append(c.parts, part...)
	}
	c.parts = nil
	if k == kindPart {
		c.parts = part
		return nil, false, nil
	}
	return part, true, nil
}
