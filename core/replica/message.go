package replica

import (
	"encoding/binary"
	"errors"
	"hash/crc32"

	"github.com/tandem-mq/tandem/core/store"
)

// A message of the stream holds a checksum, a version, a kind, the term's epoch, and one part of a journal entry.
const (
	messageVersion = 1
	// wideMessageVersion has the same layout. It is written once the store has store.WideFormat, so that a node of an
	// earlier release that joins later refuses the entries, which it would otherwise apply unread.
	wideMessageVersion = 2

	sumBytes  = 4
	headBytes = sumBytes + 2 + 8
)

type kind byte

const (
	// kindClaim begins a term. It voids the parts of an entry that the previous leader left unfinished.
	kindClaim kind = iota + 1
	// An entry is any number of kindPart messages, and then one kindLast.
	kindPart
	kindLast
)

var (
	errGap      = errors.New("this node's copy of the journal lacks a message that its store needs")
	errDiverged = errors.New("a message of the journal does not follow from what this node's store has applied")
	errTooNew   = errors.New("the leader writes a journal that this build cannot read; upgrade this node")
)

// sumAfter chains a message's checksum to that of the message before it.
func sumAfter(previous uint32, message []byte) uint32 {
	return crc32.Update(previous, crc32.MakeTable(crc32.Castagnoli), message[sumBytes:])
}

// appendMessage builds, in dst's memory, the message that follows a position. It also returns the position after it.
func appendMessage(dst []byte, at store.Applied, version byte, k kind, part []byte) ([]byte, store.Applied) {
	at.Seq++
	if k == kindClaim {
		at.Epoch = at.Seq
	}
	dst = append(dst[:0], 0, 0, 0, 0) // the checksum, filled in below
	dst = append(dst, version, byte(k))
	dst = binary.BigEndian.AppendUint64(dst, at.Epoch)
	dst = append(dst, part...)
	at.Sum = sumAfter(at.Sum, dst)
	binary.BigEndian.PutUint32(dst, at.Sum)
	return dst, at
}

// assembler checks the stream's messages in order, and puts their parts together into entries.
type assembler struct {
	at    store.Applied
	parts []byte
}

// add takes the next message. If that is a claim or completes an entry, whole is set and effects is the entry.
func (a *assembler) add(seq uint64, message []byte) (effects []byte, whole bool, err error) {
	if seq != a.at.Seq+1 {
		return nil, false, errGap
	}
	if len(message) < headBytes || sumAfter(a.at.Sum, message) != binary.BigEndian.Uint32(message) {
		return nil, false, errDiverged
	}
	k := kind(message[sumBytes+1])
	epoch := binary.BigEndian.Uint64(message[sumBytes+2:])
	part := message[headBytes:]
	version := message[sumBytes]
	if version < messageVersion || version > wideMessageVersion || k < kindClaim || k > kindLast {
		return nil, false, errTooNew
	}
	if k == kindClaim {
		a.at.Epoch = seq
		a.parts = nil
	}
	if epoch != a.at.Epoch {
		return nil, false, errDiverged
	}

	a.at.Seq = seq
	a.at.Sum = binary.BigEndian.Uint32(message)
	if k == kindPart || a.parts != nil {
		part = append(a.parts, part...)
	}
	a.parts = nil
	if k == kindPart {
		a.parts = part
		return nil, false, nil
	}
	return part, true, nil
}
