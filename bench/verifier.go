package bench

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/bits"
	"math/rand/v2"
	"sync/atomic"
)

const (
	// Each body starts with its message's number, in numberBytes bytes. Each holds four
	// bits as a character from @ to O, so all eight are read as one word.
	numberBytes = 8
	numberMark  = 0x4040404040404040
	numberBits  = 0x0f0f0f0f0f0f0f0f
	// textBytes is longer than any batch, so that no batch compresses by repeating itself.
	textBytes = 4 << 20
)

// verifier generates a workload's bodies and checks those that come back. A body is
// its number, followed by a slice of one random text at an offset derived from that
// number. Checking a body therefore costs one comparison and one bit.
type verifier struct {
	total, size int
	text        []byte
	seen        []atomic.Uint64

	altered, doubled, disordered atomic.Int64
}

func newVerifier(total, size int) *verifier {
	const alphabet = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789 ."
	text := make([]byte, textBytes+size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(text)
	for i, random := range text {
		text[i] = alphabet[int(random)%len(alphabet)]
	}
	return &verifier{total: total, size: size, text: text, seen: make([]atomic.Uint64, total/64+1)}
}

func (v *verifier) textOf(number int) []byte {
	start := uint64(number) * uint64(v.size+1) % textBytes
	return v.text[start:][:v.size-numberBytes]
}

// fill writes a message into body, which has the verifier's size.
func (v *verifier) fill(body []byte, number int) {
	word := uint64(number) | uint64(number>>4)<<32
	binary.LittleEndian.PutUint64(body, word&numberBits|numberMark)
	copy(body[numberBytes:], v.textOf(number))
}

// check records that a body came back, and returns its number if it is whole and new.
func (v *verifier) check(body []byte) (number int, ok bool) {
	number, ok = v.numberOf(body)
	if !ok || !bytes.Equal(body[numberBytes:], v.textOf(number)) {
		v.altered.Add(1)
		return 0, false
	}
	bit := uint64(1) << (number % 64)
	if v.seen[number/64].Or(bit)&bit != 0 {
		v.doubled.Add(1)
		return 0, false
	}
	return number, true
}

func (v *verifier) numberOf(body []byte) (int, bool) {
	if len(body) != v.size {
		return 0, false
	}
	word := binary.LittleEndian.Uint64(body) ^ numberMark
	number := uint32(word) | uint32(word>>32)<<4
	return int(number), word&^numberBits == 0 && number < uint32(v.total)
}

// verify returns nil if every message came back once, whole and in order.
func (v *verifier) verify() error {
	missing := v.total
	for i := range v.seen {
		missing -= bits.OnesCount64(v.seen[i].Load())
	}
	doubled, altered, disordered := v.doubled.Load(), v.altered.Load(), v.disordered.Load()
	if missing == 0 && doubled+altered+disordered == 0 {
		return nil
	}
	return fmt.Errorf("of %d messages, %d missing, %d doubled, %d altered, %d out of order",
		v.total, missing, doubled, altered, disordered)
}
